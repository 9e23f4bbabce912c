"""The table from original to shuffle-global ID, whole on each rank or sharded across them."""

import numpy as np

from graphshuffle.arrays import Array, id_dtype, prefix_sums
from graphshuffle.kernel import kernel
from graphshuffle.lookup.numbering import Numbering
from graphshuffle.runtime.communicator import Communicator, Message
from graphshuffle.runtime.grouping import count_labels
from graphshuffle.runtime.paged import PagedArray


class ReplicatedTable:
    """Answers without talking, so any thread may ask at any time."""

    collective = False

    def __init__(self, values: PagedArray) -> None:
        self.values = values

    def take(self, ids: Array) -> Array:
        return self.values.take(ids)


class ShardedTable:
    """Each rank holds a contiguous range of original IDs. All ranks must ask together."""

    collective = True

    def __init__(self, comm: Communicator, values: PagedArray, shard_sizes: Array) -> None:
        self.values, self._comm = values, comm
        self._shards = Numbering(shard_sizes.reshape(-1, 1))  # A shard is to an original ID as a part to a new one.
        self._request_dtype = np.dtype(id_dtype(int(shard_sizes.max())))

    def take(self, ids: Array) -> Array:
        """The IDs must be in range. Answers come in the order asked."""
        shards = self._shards.parts_of(ids)
        starts = prefix_sums(count_labels(shards, self._comm.size))
        requests = np.empty(len(ids), self._request_dtype)
        _group_requests(ids, shards, self._shards.part_starts, starts.copy(), requests)
        answers = np.empty(len(ids), self.values.dtype)
        done, ends, quota = starts[:-1], starts[1:], self._ids_per_message()
        more = True
        while more:
            stops = np.minimum(done + quota, ends)
            more = self._round(requests, answers, done, stops, more=bool((stops < ends).any()))
            done = stops
        in_order = np.empty_like(answers)
        _ungroup(answers, shards, starts.copy(), in_order)
        return in_order

    def _ids_per_message(self) -> int:
        """Under the cap both ways, and small enough that one rank can hold an answer for every other."""
        comm = self._comm
        size_bytes = min(comm.max_message_bytes, max(4096, 2 * comm.receive_window_bytes // comm.size))
        return size_bytes // max(self._request_dtype.itemsize, self.values.dtype.itemsize)

    def _round(self, requests: Array, answers: Array, starts: Array, stops: Array, more: bool) -> bool:
        replies: dict[int, Message] = {}

        def answer(rank: int, request: Message) -> None:
            replies[rank] = Message(self.values.take(request.body.view(self._request_dtype)))

        def keep(rank: int, reply: Message) -> None:
            answers[starts[rank] : stops[rank]] = reply.body.view(answers.dtype)

        asked = {
            rank: Message(requests[starts[rank] : stops[rank]]) for rank in np.flatnonzero(stops > starts).tolist()
        }
        more = self._comm.exchange(asked, answer, more)
        self._comm.exchange(replies, keep)
        return more


Table = ReplicatedTable | ShardedTable


@kernel
def _group_requests(ids: Array, shards: Array, shard_starts: Array, cursors: Array, requests: Array) -> None:
    for item in range(len(ids)):
        shard = shards[item]
        requests[np.uint64(cursors[shard])] = ids[item] - shard_starts[shard]
        cursors[shard] += 1


@kernel
def _ungroup(answers: Array, shards: Array, cursors: Array, in_order: Array) -> None:
    for item in range(len(shards)):
        in_order[item] = answers[np.uint64(cursors[shards[item]])]
        cursors[shards[item]] += 1
