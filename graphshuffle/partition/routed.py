"""The edges that have reached their owner, waiting in scratch files to be built into parts."""

import os
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from graphshuffle.arrays import Array, as_bytes, prefix_sums
from graphshuffle.io.regions import joined_crc32
from graphshuffle.runtime.communicator import Message
from graphshuffle.runtime.runs import RECORD_WIDTH, Runs
from graphshuffle.runtime.spill import Spill

_CHECK_ROWS = 2**16


@dataclass(frozen=True)
class PartEdges:
    """One part's edges in their final order, as (source, destination, row in its block) in shuffle-global IDs."""

    runs: Runs
    first_ids: Array  # For each run, the original ID of its block's first row.
    crc32: int

    def as_json(self) -> dict[str, Any]:
        table = np.stack([self.runs.files, self.runs.offsets, self.runs.counts, self.first_ids])
        return {"paths": self.runs.paths, "dtype": self.runs.dtype.str, "table": table.tolist(), "crc32": self.crc32}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "PartEdges":
        files, offsets, counts, first_ids = np.array(saved["table"], np.int64)
        return cls(Runs(saved["paths"], np.dtype(saved["dtype"]), files, offsets, counts), first_ids, saved["crc32"])

    def is_intact(self) -> bool:
        """Spills are never synced. After a crash their checksum decides whether they can be used."""
        runs = self.runs
        ends = runs.offsets + runs.counts * RECORD_WIDTH * runs.dtype.itemsize
        sizes = np.array([os.path.getsize(path) if os.path.isfile(path) else 0 for path in runs.paths], np.int64)
        if (ends > sizes[runs.files]).any():
            return False
        crc32 = 0
        for block in runs.blocks(_CHECK_ROWS):
            crc32 = zlib_ng.crc32(as_bytes(block.records).data, crc32)
        return crc32 == self.crc32


class EdgeInbox:
    """Spills each message whole, and remembers its piece and row, so that order never depends on timing."""

    def __init__(self, spill: Spill, dtype: np.dtype[Any], own_parts: int) -> None:
        self._spill, self._dtype, self._own_parts = spill, dtype, own_parts
        self._record_bytes = RECORD_WIDTH * dtype.itemsize
        self._blocks: list[tuple[tuple[int, ...], Array]] = []
        self._lock = threading.Lock()

    def receive(self, _: int, message: Message) -> None:
        (piece, row), starts = message.head[:2].tolist(), prefix_sums(message.head[2:])
        edges, content = (starts * self._record_bytes).tolist(), message.body.data
        crcs = [0, *(zlib_ng.crc32(content[edges[slot] : edges[slot + 1]]) for slot in range(self._own_parts))]
        entry = (piece, row, *self._spill.append(message.body)), np.array([starts, crcs], np.uint32)
        with self._lock:
            self._blocks.append(entry)

    def seal(self, piece_types: Array, piece_first_ids: Array) -> "EdgeIndex":
        self._blocks.sort(key=lambda entry: entry[0])
        pieces, rows, files, offsets = np.array([tag for tag, _ in self._blocks], np.int64).reshape(-1, 4).T
        tables = np.array([table for _, table in self._blocks], np.uint32).reshape(-1, 2, self._own_parts + 1)
        self._blocks.clear()
        return EdgeIndex(
            self._spill.paths, self._dtype, files, offsets, piece_types[pieces], piece_first_ids[pieces] + rows, tables
        )


@dataclass(frozen=True)
class EdgeIndex:
    """One row for each block received, in the input's order."""

    paths: list[str]
    dtype: np.dtype[Any]
    files: Array
    offsets: Array
    types: Array
    first_ids: Array
    tables: Array  # [block, 0] is where each own part's run starts, and [block, 1, 1:] are their checksums.

    def part(self, slot: int, type_count: int) -> tuple[PartEdges, Array]:
        """The edges of this rank's part number `slot`, and their count by type."""
        filled = np.flatnonzero(self.tables[:, 0, slot + 1] > self.tables[:, 0, slot])
        starts, stops = self.tables[filled, 0, slot : slot + 2].astype(np.int64).T
        record_bytes, counts, by_type = (
            RECORD_WIDTH * self.dtype.itemsize,
            stops - starts,
            np.zeros(type_count, np.int64),
        )
        np.add.at(by_type, self.types[filled], counts)
        crc32 = joined_crc32(
            zip((counts * record_bytes).tolist(), self.tables[filled, 1, slot + 1].tolist(), strict=True)
        )
        runs = Runs(self.paths, self.dtype, self.files[filled], self.offsets[filled] + starts * record_bytes, counts)
        return PartEdges(runs, self.first_ids[filled], crc32), by_type
