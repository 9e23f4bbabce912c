"""What every step of an import shares: scratch space, the size of a block, threads and the notes."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import psutil

from graphshuffle.errors import InputError
from graphshuffle.sizes import format_size, parse_size

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_EXAMPLES = 5
_MAX_THREADS = 3  # One thread reads the input, and it cannot keep more than these busy.
_PROGRAM_BYTES = 250 * 10**6  # Python with NumPy, Arrow and numba.
_BLOCKS_IN_BUDGET = 100  # A block grows many times over as cells and numbers, and several are in flight.
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 2**19, 2**23


def block_bytes_for(memory: int | str | None) -> int:
    """Larger blocks are no faster, so most budgets are left largely unused."""
    budget = psutil.virtual_memory().available // 2 if memory is None else parse_size(memory, "--memory")
    least = _PROGRAM_BYTES + _BLOCKS_IN_BUDGET * _MIN_BLOCK_BYTES
    if memory is not None and budget < least:
        raise InputError(
            f"--memory: {format_size(budget)} is too little. Give {format_size(least + 10**6)} or more."
        )
    return max(_MIN_BLOCK_BYTES, min(_MAX_BLOCK_BYTES, (budget - _PROGRAM_BYTES) // _BLOCKS_IN_BUDGET))


@dataclass
class Workspace:
    scratch: Path
    block_bytes: int
    threads: int = field(default_factory=lambda: min(_MAX_THREADS, os.cpu_count() or 1))
    on_note: Callable[[str], None] | None = None
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # Unpacked copies, and the files they came from.
    _serial: Iterator[int] = field(default_factory=itertools.count)

    def new_path(self) -> Path:
        return self.scratch / f"{next(self._serial)}.tmp"

    def note(self, text: str) -> None:
        """Tell the user, once, what was detected, added or left out."""
        text = self.unaliased(text)
        if text not in self.notes:
            self.notes.append(text)
            if self.on_note:
                self.on_note(text)

    def unaliased(self, text: str) -> str:
        for copy, origin in reversed(self.aliases.items()):
            text = text.replace(copy, origin)
        return text

    def block_rows(self, row_bytes: int) -> int:
        return max(1, self.block_bytes // max(1, row_bytes))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Apply `function` on threads, in order. Unlike `Executor.map`, few items are held at a time."""
        with ThreadPoolExecutor(self.threads) as pool:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


@dataclass
class Tally:
    """Counts the rows with one fault and keeps the first few, so that one message can show them."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[str]) -> None:
        self.count += count
        self.examples += itertools.islice(examples, MAX_EXAMPLES - len(self.examples))

    def __str__(self) -> str:
        return "; ".join(self.examples) + ("; ..." if self.count > len(self.examples) else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(text: object, limit: int = 60) -> str:
    """A value from a file, quoted and short enough for a message."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")
