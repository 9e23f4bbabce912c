"""Makes SIGTERM unwind a process as Ctrl-C does."""

import signal
from types import FrameType

received: signal.Signals | None = None


def stop_on_sigterm() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)


def ignore_sigterm() -> None:
    """For a process that is already ending. Its launcher's SIGTERM must not cut the cleanup or the message."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _stop(number: int, _frame: FrameType | None) -> None:
    global received
    received = signal.Signals(number)
    ignore_sigterm()
    raise KeyboardInterrupt
