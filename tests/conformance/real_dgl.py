"""Runs scripts under real DGL. GRAPHSHUFFLE_DGL_PYTHON names its Python; by default, this one."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.support.graphs import edit_json, write_graph
from tests.support.running import TIMEOUT_SECONDS, free_port, shuffle

PYTHON = os.environ.get("GRAPHSHUFFLE_DGL_PYTHON", sys.executable)
HERE = Path(__file__).parent


def run_script(name, *arguments, env=None):
    subprocess.run([PYTHON, HERE / name, *arguments], check=True, timeout=TIMEOUT_SECONDS, env=os.environ | (env or {}))


def load(script, outs):
    run_script(script, *(word for out in outs for word in (out, out.with_suffix(".npz"))))
    return [dict(np.load(out.with_suffix(".npz"))) for out in outs]


def serve(graph, tmp_path, **options):
    """Returns the output, and what a client saw of it."""
    folder = write_graph(graph, tmp_path / "in")
    edit_json(folder / "metadata.json", lambda meta: meta.update(graph_name=f"served{os.getpid()}"))
    out = shuffle(folder, tmp_path / "out", **options)
    ip_config, script = tmp_path / "ip_config.txt", "serve_with_dgl.py"
    ip_config.write_text("".join(f"127.0.0.1 {free_port()}\n" for _ in range(graph.parts)))
    words = [PYTHON, HERE / script, "server", out, ip_config]
    servers = [subprocess.Popen([*words, str(part)]) for part in range(graph.parts)]
    try:
        run_script(script, "client", out, ip_config, tmp_path / "seen.npz", env={"CLIENT_PORT": str(free_port())})
        for server in servers:
            server.wait(60)
    finally:
        for server in servers:
            server.kill()
    return out, np.load(tmp_path / "seen.npz")
