"""Runs the product as a user does, and reads what it wrote."""

import contextlib
import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import graphshuffle

PROGRAM = [sys.executable, "-m", "graphshuffle"]
TIMEOUT_SECONDS = 240
_PORTS_PER_WORKER = 500
_FIRST_PORT = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20 * _PORTS_PER_WORKER
_OWN_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + _PORTS_PER_WORKER))


def command(*arguments, program=PROGRAM, env=None, **options):
    words = [*program, *map(str, arguments)]
    environ = os.environ | (env or {})
    return subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, env=environ, **options)


def shuffle(folder, out, **options):
    """In this process, by the graph's own assignment."""
    graphshuffle.run(folder, out, assignment=folder / "assignment", **{"fsync": False, **options})
    return out


def output_bytes(out):
    """The files that must be the same however the job was run."""
    paths = [out / "metadata.json", *out.glob("part*/*")]
    return {str(path.relative_to(out)): path.read_bytes() for path in paths}


def free_port():
    """Below the ports that the kernel hands out, and from this worker's own, so that nobody takes it meanwhile."""
    for port in itertools.islice(_OWN_PORTS, _PORTS_PER_WORKER):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise OSError("no port is free")


def from_environment(name, what):
    """A path that a variable names. Without it, the test is skipped."""
    if not os.environ.get(name):
        pytest.skip(f"set {name} to {what}")
    return Path(os.environ[name])


def public_data():
    return from_environment("GRAPHSHUFFLE_DATA", "the folder of public graphs")
