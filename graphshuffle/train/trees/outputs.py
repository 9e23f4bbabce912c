"""What a run hands back, and how its files are written: checked before the work, and then whole or not at all."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from graphshuffle.arrays import Array
from graphshuffle.errors import InputError


@dataclass(frozen=True)
class Result:
    metrics: dict[str, Any]  # What `--metrics` writes.
    predictions: Array | None  # By original ID, if all nodes were predicted, and only on the label owner's rank.


def check_writable(path: str, flag: str) -> None:
    if "://" in path:
        raise InputError(f"{flag} {path}: expected a local path.")
    if path.endswith(os.sep) or (os.path.lexists(path) and not os.path.isfile(path)):
        raise InputError(f"{flag}: {path} is not a plain file. Name a file.")
    folder = os.path.dirname(os.path.abspath(path))
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: cannot write {path}, since {folder} is not a folder that you may write to.")


def write_json(path: str, value: object, indent: int | None = 2) -> None:
    with _replacing(path) as file:
        file.write(json.dumps(value, indent=indent, default=np.ndarray.tolist).encode() + b"\n")


def write_array(path: str, array: Array) -> None:
    with _replacing(path) as file:
        np.save(file, array)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = os.path.join(os.path.dirname(target), f".{uuid.uuid4().hex}")
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
