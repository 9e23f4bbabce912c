"""An array for random reads that stays within a memory allowance however long it is."""

import mmap
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from graphshuffle.arrays import Array, as_bytes
from graphshuffle.io import regions
from graphshuffle.runtime.counters import Counters
from graphshuffle.runtime.grouping import group_order
from graphshuffle.sizes import MiB

WINDOW_BYTES = 8 * MiB  # What each reading thread maps at once.


class MemoryArray:
    def __init__(self, length: int, dtype: DTypeLike) -> None:
        self.values = np.empty(length, dtype)
        self.dtype = self.values.dtype

    def write(self, start: int, values: Array) -> None:
        self.values[start : start + len(values)] = values

    def take(self, indices: Array) -> Array:
        """The indices must be in range."""
        return self.values.take(indices, mode="clip")

    def close(self) -> None:
        self.values = np.empty(0, self.dtype)


class DiskArray:
    """Mapped pages count as resident, so reads are grouped by window and one window is mapped at a time."""

    def __init__(self, length: int, dtype: DTypeLike, scratch: str, counters: Counters) -> None:
        self.dtype = np.dtype(dtype)
        self._length, self._scratch, self._counters = length, scratch, counters
        self._file = tempfile.TemporaryFile(dir=scratch, buffering=0)  # noqa: SIM115
        self._file.truncate(length * self.dtype.itemsize)

    def write(self, start: int, values: Array) -> None:
        content = as_bytes(values.astype(self.dtype, copy=False)).data
        try:
            regions.write_at(self._file.fileno(), start * self.dtype.itemsize, content)
        except OSError as error:
            error.filename = self._scratch
            raise
        self._counters.add("spilled_bytes", len(content))

    def take(self, indices: Array) -> Array:
        window_items = WINDOW_BYTES // self.dtype.itemsize
        windows = (indices // window_items).astype(np.uint32)
        order, starts = group_order(windows, self._length // window_items + 1)
        values = np.empty(len(indices), self.dtype)
        for window in np.flatnonzero(np.diff(starts)).tolist():
            first, positions = window * window_items, order[starts[window] : starts[window + 1]]
            size_bytes = min(window_items, self._length - first) * self.dtype.itemsize
            with mmap.mmap(
                self._file.fileno(), size_bytes, access=mmap.ACCESS_READ, offset=window * WINDOW_BYTES
            ) as pages:
                values[positions] = np.frombuffer(pages, self.dtype).take(indices[positions] - first, mode="clip")
        return values

    def close(self) -> None:
        self._file.close()


PagedArray = MemoryArray | DiskArray
