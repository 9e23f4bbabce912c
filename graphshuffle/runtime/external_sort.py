"""A stable sort by integer key, in bounded memory and without comparisons."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphshuffle.arrays import Array, prefix_sums, spans
from graphshuffle.runtime.grouping import count_labels, group_rows
from graphshuffle.runtime.runs import RECORD_WIDTH, Runs
from graphshuffle.runtime.scratch import Scratch

_MAX_BUCKETS = 64


class Sorted(NamedTuple):
    """The next records in key order, and the counts of the next keys. Either may run ahead of the other."""

    records: Array
    key_counts: Array


@dataclass(frozen=True)
class ExternalSort:
    """Sorts records by their first column. It splits the key range on disk until a range's records fit."""

    dtype: np.dtype[Any]
    memory_rows: int
    scratch: Scratch

    def sort(self, blocks: Iterable[Array], count: int, keys: range) -> Iterator[Sorted]:
        nothing = np.empty((0, RECORD_WIDTH), self.dtype)
        if not count:
            yield from (
                Sorted(nothing, np.zeros(stop - start, np.int64))
                for start, stop in spans(0, len(keys), self.memory_rows)
            )
        elif len(keys) == 1:  # A hub is sorted as it is.
            yield Sorted(nothing, np.array([count]))
            yield from (Sorted(block, np.empty(0, np.int64)) for block in blocks)
        elif max(count, len(keys)) <= self.memory_rows:
            yield self._in_memory(next(self._batches(blocks, count)), keys)
        else:
            yield from self._by_buckets(blocks, count, keys)

    def _batches(self, blocks: Iterable[Array], count: int) -> Iterator[Array]:
        batch, filled = np.empty((min(count, self.memory_rows), RECORD_WIDTH), self.dtype), 0
        for block in blocks:
            while len(block):
                taken = min(len(block), len(batch) - filled)
                batch[filled : filled + taken], block, filled = block[:taken], block[taken:], filled + taken
                if filled == len(batch):
                    yield batch
                    filled = 0
        if filled:
            yield batch[:filled]

    def _in_memory(self, records: Array, keys: range) -> Sorted:
        labels = (records[:, 0] - keys.start).astype(np.uint32, copy=False)
        counts = count_labels(labels, len(keys))
        return Sorted(group_rows(records, labels, prefix_sums(counts)), counts)

    def _by_buckets(self, blocks: Iterable[Array], count: int, keys: range) -> Iterator[Sorted]:
        width = math.ceil(len(keys) / min(_MAX_BUCKETS, math.ceil(4 * max(count, len(keys)) / self.memory_rows)))
        ranges = [range(start, stop) for start, stop in spans(keys.start, keys.stop, width)]
        with contextlib.ExitStack() as stack:
            spill, spots, starts = self.scratch.spill(), [], []
            stack.callback(spill.remove)
            for batch in self._batches(blocks, count):
                labels = ((batch[:, 0] - keys.start) // width).astype(np.uint32, copy=False)
                starts.append(prefix_sums(count_labels(labels, len(ranges))))
                spots.append(spill.append(group_rows(batch, labels, starts[-1])))
            del batch, labels  # Deeper levels need the room.
            (files, offsets), edges = np.array(spots).T, np.array(starts)
            for bucket, bucket_keys in enumerate(ranges):
                first = offsets + edges[:, bucket] * RECORD_WIDTH * self.dtype.itemsize
                runs = Runs(spill.paths, self.dtype, files, first, edges[:, bucket + 1] - edges[:, bucket])
                with contextlib.closing(runs.blocks(max(1, self.memory_rows // 4))) as stored:
                    yield from self.sort((block.records for block in stored), runs.total, bucket_keys)
