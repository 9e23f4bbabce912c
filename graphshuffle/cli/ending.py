"""Turns the end of a command into one message and an exit status."""

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from graphshuffle.errors import GraphShuffleError, InputError
from graphshuffle.runtime import allocator, signals
from graphshuffle.runtime.launchers import Placement, detect

_LINGER_SECONDS = 2
_INTERRUPTED = 130


def run_and_exit(command: Callable[[], object]) -> NoReturn:
    allocator.tune()
    signals.stop_on_sigterm()
    status = _status_of(command)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    # Tearing down torch and numba takes a fifth of a short run, and hangs if a failure left gloo waiting.
    os._exit(status)


def speaks() -> bool:
    """Whether this rank prints results."""
    return _placement().rank == 0


def _status_of(command: Callable[[], object]) -> int:
    try:
        command()
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        return _stopped() if status == _INTERRUPTED else status  # typer turns an interrupt into this status.
    except KeyboardInterrupt:
        return _stopped()
    except GraphShuffleError as error:
        _report(error)
        return error.exit_status
    except (OSError, MemoryError) as error:
        _report(GraphShuffleError(f"{type(error).__name__}: {error}"))
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _stopped() -> int:
    name = signals.received.name if signals.received else "SIGINT"
    print(f"graphshuffle: stopped by {name}.", file=sys.stderr)
    return 128 + signals.received if signals.received else _INTERRUPTED


def _report(error: GraphShuffleError) -> None:
    signals.ignore_sigterm()
    placement = _placement()
    if error.same_on_every_rank and placement.local_rank:
        time.sleep(_LINGER_SECONDS)  # Launchers end the rest when one rank exits, and this host's first must speak.
    else:
        rank = f" (rank {placement.rank})" if placement.size > 1 and not error.same_on_every_rank else ""
        print(f"graphshuffle{rank}: error: {error}", file=sys.stderr)


def _placement() -> Placement:
    try:
        return detect()
    except InputError:
        return Placement()
