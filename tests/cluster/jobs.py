"""Jobs on several real ranks, and the waiting that their tests share."""

import contextlib
import multiprocessing
import os
import shutil
import subprocess
import time

import psutil
import pytest

from tests.cluster import faults
from tests.support.running import TIMEOUT_SECONDS
from tools.forked_ranks import Ranks

STAGES = ("plan", "number nodes", "route edges", "route edge features", "build parts", "route node features", "publish")
END_SECONDS = 30  # The promise to users: after a failure, every rank has ended within this time.
FINISHED = {"manifest.json", "metadata.json", *(f"part{part}" for part in range(5))}

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.cluster.warm"])


def run_words(graph, out, *flags):
    return ["run", graph, out, "--assignment", graph / "assignment", *flags]


def start(commands, env=None):
    """One rank for each command. `env` is for all of them, or a list with one for each."""
    environments = env if isinstance(env, list) else [env or {}] * len(commands)
    return Ranks(_context, commands, environments, faults.install)


def finish(commands, env=None):
    with start(commands, env) as job:
        return job.wait(TIMEOUT_SECONDS)


def succeed(commands, env=None):
    endings = finish(commands, env)
    assert [ending.status for ending in endings] == [0] * len(commands), endings
    return endings


def assert_all_say(endings, status, text):
    for ending in endings:
        assert ending.status == status and text in ending.said, endings
        assert "Traceback" not in ending.said


def wait_until(condition, seconds=TIMEOUT_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def background(words, log, env=None, **options):
    """A program whose whole family is ended with the block."""
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, words)), stdout=file, stderr=file, env=os.environ | (env or {}), **options
        )
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.kill()
        process.wait()


def server_program(name):
    """From the conda-forge environment that GRAPHSHUFFLE_SERVERS names, or else from the PATH."""
    folder = os.environ.get("GRAPHSHUFFLE_SERVERS")
    found = (folder and shutil.which(name, path=f"{folder}/bin")) or shutil.which(name)
    return os.path.abspath(found) if found else pytest.skip(f"set GRAPHSHUFFLE_SERVERS to an environment with {name}")
