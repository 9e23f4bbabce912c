"""Real DGL loads and serves the parts. GRAPHSHUFFLE_DGL_PYTHON names its Python; by default, this one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphshuffle
from graphshuffle.io import dgl_reader
from tests.support.awkward import ALL_FORMATS, awkward_graph, write_awkward
from tests.support.graphs import edit_json, random_graph, write_graph
from tests.support.reference import expected_parts
from tests.support.running import TIMEOUT_SECONDS, free_port, public_data, shuffle

PYTHON = os.environ.get("GRAPHSHUFFLE_DGL_PYTHON", sys.executable)
HERE = Path(__file__).parent
pytestmark = pytest.mark.xdist_group("dgl")  # Servers' shared-memory names collide.


def load_with_dgl(outs):
    pairs = [word for out in outs for word in (out, out.with_suffix(".npz"))]
    subprocess.run([PYTHON, HERE / "load_with_dgl.py", *pairs], check=True, timeout=TIMEOUT_SECONDS)
    return [dict(np.load(out.with_suffix(".npz"))) for out in outs]


def test_dgl_sees_what_the_reference_expects(tmp_path):
    choices = [ALL_FORMATS, ("coo",), ("csc",), ("csr",), ("coo", "csc"), ("coo", "csr"), ("csc", "csr")]
    cases = {}
    for seed in [seed for seed in range(40) if awkward_graph(seed).edges][:14]:
        formats = choices[len(cases) % len(choices)]
        out = shuffle(write_awkward(seed, tmp_path / f"in{seed}"), tmp_path / f"out{seed}", graph_formats=formats)
        cases[out] = awkward_graph(seed), formats
    graph = random_graph()
    graph.features["user/bfloat16"] = graph.features["user/vector"].view("V2")
    cases[shuffle(write_graph(graph, tmp_path / "in"), tmp_path / "out")] = graph, ("coo",)
    for (graph, formats), seen in zip(cases.values(), load_with_dgl(list(cases)), strict=True):
        expected = {
            f"{part} {name} {key}": values
            for part, files in enumerate(expected_parts(graph))
            for name, held in files.items()
            for key, values in held.items()
            if name != "graph.dgl" or key.split("/")[0] in ("node", "edge", *formats)
        }
        assert seen.keys() == expected.keys()
        for key, values in expected.items():
            assert seen[key].tolist() == np.asarray(values).tolist(), key
            assert isinstance(values, list) or seen[key].dtype == ("uint8" if values.dtype == bool else values.dtype)


def test_public_graphs_load(tmp_path):
    folders = [public_data() / "chunked" / name for name in ("cora", "acm", "tolokers")]
    outs = [shuffle(folder, tmp_path / folder.name) for folder in folders]
    for folder, out, seen in zip(folders, outs, load_with_dgl(outs), strict=True):
        checked = graphshuffle.verify(folder, out, assignment=folder / "assignment")
        edges = sum(json.loads((folder / "metadata.json").read_text())["num_edges_per_type"])
        assert checked.edges == sum(len(seen[f"{part} graph.dgl coo/src"]) for part in range(4)) == edges


def serve(out, parts, tmp_path):
    ip_config, script = tmp_path / "ip_config.txt", HERE / "serve_with_dgl.py"
    ip_config.write_text("".join(f"127.0.0.1 {free_port()}\n" for _ in range(parts)))
    servers = [subprocess.Popen([PYTHON, script, "server", out, ip_config, str(part)]) for part in range(parts)]
    try:
        env = os.environ | {"CLIENT_PORT": str(free_port())}
        subprocess.run(
            [PYTHON, script, "client", out, ip_config, tmp_path / "seen.npz"],
            check=True,
            timeout=TIMEOUT_SECONDS,
            env=env,
        )
        for server in servers:
            server.wait(60)
    finally:
        for server in servers:
            server.kill()
    return np.load(tmp_path / "seen.npz")


@pytest.mark.parametrize("parts", [1, 2])
def test_a_distgraph_client_samples_the_right_neighbours_and_features(parts, tmp_path):
    graph = random_graph(parts=parts)
    folder = write_graph(graph, tmp_path / "in")
    edit_json(folder / "metadata.json", lambda meta: meta.update(graph_name=f"served{os.getpid()}"))
    out = shuffle(folder, tmp_path / "out")
    seen = serve(out, parts, tmp_path)

    def original(kind, name):
        paths = [out / f"part{part}" / f"orig_{kind}ids.dgl" for part in range(parts)]
        return np.concatenate([dgl_reader.open_tensors(str(path))[name].read() for path in paths])

    for name, pairs in graph.edges.items():
        source_type, _, destination_type = name.split(":")
        for ids, sources, destinations in (seen[f"{how} {name}"].T for how in ("sampled", "found")):
            assert sorted(ids) == list(range(len(pairs)))
            ends = np.stack([original("n", source_type)[sources], original("n", destination_type)[destinations]], 1)
            assert np.array_equal(ends, pairs[original("e", name)[ids]])
    for key, values in graph.features.items() if parts == 1 else ():
        owner = key.split("/")[0]
        assert np.array_equal(seen[key], values[original("e" if ":" in owner else "n", owner)])
