"""Runs one command for each rank, and ends them all when one fails."""

import contextlib
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from graphshuffle.errors import InputError

_EXPLAIN_SECONDS = 3  # Ranks that have met end by themselves, and say why.
_EXIT_SECONDS = 10


class Failure(NamedTuple):
    rank: int
    status: int  # As a shell gives it: 128 and the signal for a killed process.


def supervise(commands: Sequence[Sequence[str]]) -> Failure | None:
    """The first failure. A command must end when its stdin closes, which also reaches it through ssh."""
    children: list[subprocess.Popen[bytes]] = []
    endings: queue.SimpleQueue[Failure] = queue.SimpleQueue()
    try:
        for rank, command in enumerate(commands):
            children.append(_start(command))
            threading.Thread(target=_report, args=(rank, children[-1], endings), daemon=True).start()
        for _ in children:
            if (ending := endings.get()).status:
                _wait(children, _EXPLAIN_SECONDS)
                return ending
        return None
    finally:
        _end(children)


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    try:  # In a session of its own, so that Ctrl-C does not end ssh before the rank behind it.
        return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{command[0]}: cannot be run ({error.strerror}). Check the path.") from None


def _report(rank: int, child: subprocess.Popen[bytes], endings: queue.SimpleQueue[Failure]) -> None:
    status = child.wait()
    endings.put(Failure(rank, 128 - status if status < 0 else status))


def _wait(children: Sequence[subprocess.Popen[bytes]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for child in children:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(max(0, deadline - time.monotonic()))


def _end(children: Sequence[subprocess.Popen[bytes]]) -> None:
    for child in children:
        assert child.stdin
        child.stdin.close()
    try:
        _wait(children, _EXIT_SECONDS)
    finally:
        for child in children:
            child.send_signal(signal.SIGKILL)
            child.wait()
