"""An assignment as a column of parts for each node type, whether it is stored or computed."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphshuffle.arrays import Array
from graphshuffle.io.columns import IdLimit
from graphshuffle.partition.survey import Deal


@dataclass(frozen=True)
class Assignment:
    parts: int
    method: str  # What chose the parts, as far as is known.
    deal: Deal
    origin: str  # Changes whenever the parts may have: the files' sizes and times, or the method and its options.

    def read(self, piece: int, block_rows: int, scratch: str | None) -> Iterator[Array]:
        limit = IdLimit(self.parts, "part", f"The assignment has {self.parts} parts")
        return (block.reshape(-1) for block in self.deal.pieces[piece].read_ids(block_rows, scratch, [limit]))
