"""Reads DGL's tensor files and a part's `graph.dgl`, a range of rows at a time and without DGL."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from graphshuffle.arrays import Array, spans
from graphshuffle.errors import VerificationError
from graphshuffle.io import dgl_layout, storage
from graphshuffle.io.dgl_layout import GRAPH_FORMAT_BITS, Slot, Tensor
from graphshuffle.io.dtypes import DLPACK_CODES

_DTYPES = {(code, dtype.itemsize * 8): dtype for dtype, code in DLPACK_CODES.items()}
_FORMATS_OFFSET = 4345
_NODE_COUNT_OFFSET = 4578
_MAX_NAME_BYTES = 2**16
_MAX_AXES = 32


def _damaged(path: str, problem: str) -> VerificationError:
    return VerificationError(f"{path}: {problem}.")


@dataclass(frozen=True)
class DglFile:
    path: str
    slots: dict[str, Slot]

    def rows(self, name: str) -> int:
        return self.slots[name].tensor.shape[0]

    def blocks(self, name: str, block_rows: int, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        offset, tensor = self.slots[name]
        stop = tensor.shape[0] if stop is None else stop
        if start >= stop:
            return
        with storage.open_binary(self.path) as file:
            for first, last in spans(start, stop, block_rows):
                block = np.empty((last - first, *tensor.shape[1:]), tensor.dtype)
                storage.read_into(file, self.path, offset + first * tensor.row_bytes, block)
                yield block

    def read(self, name: str) -> Array:
        tensor = self.slots[name].tensor
        return next(self.blocks(name, max(1, tensor.shape[0])), np.empty((0, *tensor.shape[1:]), tensor.dtype))


def open_tensors(path: str) -> DglFile:
    slots = {}
    with storage.open_binary(path) as file:
        magic, count, again = _unpack(file, path, "<3Q")
        if magic != dgl_layout.TENSORS_MAGIC or count != again:
            raise _damaged(path, "this is not a DGL tensor file")
        size_bytes = _size_bytes(path)
        for _ in range(count):
            (length,) = _unpack(file, path, "<Q")
            name = file.read(min(length, _MAX_NAME_BYTES)).decode(errors="replace")
            tensor = _read_array_header(file, path)
            slots[name] = Slot(file.tell(), tensor)
            if file.tell() + tensor.size_bytes > size_bytes:
                raise _damaged(path, f"the file is cut short, inside {name!r}")
            file.seek(file.tell() + tensor.size_bytes)
        if file.tell() != size_bytes:
            raise _damaged(path, f"the file has {size_bytes} bytes, but its tensors end at {file.tell()}")
    return DglFile(path, slots)


def open_graph(path: str, edges: int) -> DglFile:
    """A graph with `edges` edges, whose every byte outside its arrays is as graphshuffle writes it."""
    with storage.open_binary(path) as file:
        size_bytes = _size_bytes(path)
        if size_bytes < _NODE_COUNT_OFFSET + 8:
            raise _damaged(path, "the file is cut short")
        file.seek(_FORMATS_OFFSET)
        (stored,) = _unpack(file, path, "<Q")
        file.seek(_NODE_COUNT_OFFSET)
        (nodes,) = _unpack(file, path, "<Q")
        formats = [name for name, bit in GRAPH_FORMAT_BITS.items() if stored & bit]
        if not formats or nodes > size_bytes:
            raise _damaged(path, "this is not a part's graph")
        layout = dgl_layout.graph_layout(nodes, edges, formats)
        if layout.size_bytes != size_bytes:
            problem = f"{nodes} nodes and {edges} edges take {layout.size_bytes} bytes, but the file has {size_bytes}"
            raise _damaged(path, problem)
        for offset, expected in layout.literals:
            file.seek(offset)
            if file.read(len(expected)) != expected:
                raise _damaged(path, f"the header in bytes {offset} to {offset + len(expected)} is damaged")
    return DglFile(path, layout.slots)


def _size_bytes(path: str) -> int:
    found = storage.status(path)
    return found.size_bytes if found else 0


def _read_array_header(file: BinaryIO, path: str) -> Tensor:
    start = file.tell()
    axes, code, bits = _unpack(file, path, "<24xiBB2x")
    if (code, bits) in _DTYPES and 0 < axes <= _MAX_AXES:
        tensor = Tensor(_DTYPES[code, bits], _unpack(file, path, f"<{axes}Q"))
        file.seek(start)
        if tensor.size_bytes < 2**63 and file.read(len(header := dgl_layout.array_header(tensor))) == header:
            return tensor
    raise _damaged(path, f"the array header at byte {start} is damaged")


def _unpack(file: BinaryIO, path: str, pattern: str) -> tuple[int, ...]:
    content = file.read(struct.calcsize(pattern))
    if len(content) != struct.calcsize(pattern):
        raise _damaged(path, "the file is cut short")
    return struct.unpack(pattern, content)
