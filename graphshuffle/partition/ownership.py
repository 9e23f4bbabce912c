"""Which rank builds which part, and how a block's rows are packed for their owners."""

from collections.abc import Sequence

import numpy as np

from graphshuffle.arrays import Array, prefix_sums
from graphshuffle.runtime.communicator import Message


class Ownership:
    """Part `p` belongs to rank `p % ranks`."""

    def __init__(self, parts: int, ranks: int) -> None:
        self.parts, self.ranks = parts, ranks
        self._by_owner = np.argsort(np.arange(parts) % ranks, kind="stable")

    def parts_of(self, rank: int) -> range:
        return range(rank, self.parts, self.ranks)

    def starts(self, counts: Array) -> Array:
        """Where each part's rows start in a block that is grouped by owner, and within that by part."""
        starts = np.empty(self.parts, np.int64)
        starts[self._by_owner] = prefix_sums(counts[self._by_owner])[:-1]
        return starts

    def messages(self, grouped: Array, counts: Array, tag: Sequence[int]) -> dict[int, Message]:
        """One for each rank that gets rows. Its head is the tag, then the count for each of that rank's parts."""
        messages, start = {}, 0
        for rank in range(min(self.ranks, self.parts)):
            theirs = counts[rank :: self.ranks]
            if rows := int(theirs.sum()):
                messages[rank] = Message(
                    grouped[start : start + rows], np.concatenate([np.array(tag, np.int64), theirs])
                )
            start += rows
        return messages
