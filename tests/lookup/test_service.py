import numpy as np
import pytest

import graphshuffle
from graphshuffle import InputError, LookupService
from graphshuffle.lookup.table import ShardedTable
from tests.support.ranks import on_ranks

PARTS = np.random.default_rng(0).integers(7, size=5000)
SHUFFLE_IDS = np.argsort(np.argsort(PARTS, kind="stable"))


def ask_everything(comm, replicate):
    bounds = [0, 4000, 4000, 5000] if comm.size == 3 else [0, 5000]  # Uneven, and one shard is empty.
    service = LookupService(comm, PARTS[bounds[comm.rank] : bounds[comm.rank + 1]], 7, replicate=replicate)
    rng = np.random.default_rng(comm.rank)
    lopsided = rng.integers(5000, size=9000 if comm.rank == 1 else 0)
    for ids in ([], [4999, 0, 4999, 4000], rng.integers(5000, size=(30, 100)), np.full(3000, 17, np.int16), lopsided):
        parts, shuffle_ids = service.lookup(ids)
        assert np.array_equal(parts, PARTS[np.asarray(ids, int)])
        assert np.array_equal(shuffle_ids, SHUFFLE_IDS[np.asarray(ids, int)])


@pytest.mark.parametrize("replicate", [False, True])
def test_alone(replicate):
    with graphshuffle.connect() as comm:
        ask_everything(comm, replicate)


class Doubling:
    """A shard that stores nothing, so that it can be billions long."""

    dtype = np.dtype(np.int64)

    def __init__(self, first):
        self.first = first

    def take(self, indices):
        return (indices.astype(np.int64) + self.first) * 2


def ask_on_ranks():
    from graphshuffle.runtime import gloo

    sizes, tensor = [], gloo._tensor
    gloo._tensor = lambda content: sizes.append(content.nbytes) or tensor(content)
    with graphshuffle.connect(max_message=1000) as comm:
        for replicate in (False, True):
            ask_everything(comm, replicate)
        assert max(sizes) == 1000
        for shard in (2**31 + 3, 2**33):
            table = ShardedTable(comm, Doubling(comm.rank * shard), np.full(3, shard))
            ids = np.array([3 * shard - 1, 2**31, 0, 2**32, shard, 2**32 - 1])
            assert np.array_equal(table.take(ids), ids * 2)
    with pytest.raises(InputError, match="ID 3 at position 1"), graphshuffle.connect() as comm:
        LookupService(comm, [0], 1).lookup([0, 3 if comm.rank == 2 else 1])


def test_on_three_ranks_under_a_small_cap():
    on_ranks(3, ask_on_ranks)


@pytest.mark.parametrize(
    ("assignment", "ids", "mention"), [([0, 2], [], "part 2"), ([0], [-1], "ID -1"), ([0], [0.5], "float")]
)
def test_values_out_of_range(assignment, ids, mention):
    with pytest.raises(InputError, match=mention), graphshuffle.connect() as comm:
        LookupService(comm, assignment, 2).lookup(ids)
