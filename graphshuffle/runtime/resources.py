"""What a job may use. None of it changes a byte of the output."""

import os
import re
from dataclasses import dataclass

from graphshuffle import limits
from graphshuffle.errors import InputError
from graphshuffle.io import storage
from graphshuffle.sizes import parse_size

Size = int | str
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Resources:
    ranks: int | None = None  # None takes the launcher's, or one.
    memory_bytes: int | None = None
    max_message_bytes: int = limits.MAX_MESSAGE_BYTES
    scratch: str | None = None
    progress: bool = False
    sample_memory: bool = False

    def __post_init__(self) -> None:
        if self.ranks is not None and not 1 <= self.ranks <= limits.MAX_RANKS:
            raise InputError(f"--ranks is {self.ranks}; expected 1 to {limits.MAX_RANKS}.")
        if not limits.MIN_MESSAGE_BYTES <= self.max_message_bytes <= limits.MAX_MESSAGE_BYTES:
            raise InputError(
                f"--max-message is {self.max_message_bytes} bytes; expected {limits.MIN_MESSAGE_BYTES} bytes to 2GB."
            )
        if self.scratch is not None and "://" in self.scratch:
            raise InputError(f"--scratch {self.scratch}: expected a local folder.")


def resources_from(
    ranks: int | None = None,
    memory: Size | None = None,
    max_message: Size = limits.MAX_MESSAGE_BYTES,
    scratch: PathLike | None = None,
    progress: bool = False,
    sample_memory: bool = False,
) -> Resources:
    """From the values that public functions take."""
    memory_bytes = None if memory is None else parse_size(memory, "--memory")
    folder = None if scratch is None else os.path.expanduser(scratch)
    return Resources(ranks, memory_bytes, parse_size(max_message, "--max-message"), folder, progress, sample_memory)


def location(path: PathLike) -> str:
    """A local path or an `s3://` URL. An empty one is refused, as it is usually an unset shell variable."""
    text = os.fspath(path)
    if not text:
        raise InputError("A path is empty. Write . for the current folder.")
    if re.match(r"\w+://", text) and not storage.is_url(text):
        raise InputError(f"{text}: only local paths and s3:// URLs can be used.")
    return os.path.expanduser(text)
