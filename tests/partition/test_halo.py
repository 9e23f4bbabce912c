import numpy as np

from graphshuffle.lookup.numbering import Numbering
from graphshuffle.partition.build.local import _add_offsets
from graphshuffle.partition.halo import _localise, _mark


def test_local_ids_past_32_bits():
    """The bitmap's pages are never touched but for a few, so this takes no real memory."""
    first, owned = 2**32 + 5, 2**31 + 9
    bits, ranks = np.zeros(2**27, np.uint64), np.zeros(2**27, np.int64)
    records = np.array([[2**31 + 1, first, 0], [first + owned - 1, first + 2**31, 1], [first + owned, first, 2]])
    assert _mark(records, first, owned, bits) == 2
    ranks[(first + owned) // 64] = 1
    sources, destinations = np.empty((2, 3), np.int64)
    _localise(records, first, owned, bits, ranks, sources, destinations)
    assert sources.tolist() == [owned, owned - 1, owned + 1]
    assert destinations.tolist() == [0, 2**31, 0]


def test_types_past_32_bits():
    numbering = Numbering(np.array([[2**31, 0, 2**31], [1, 2**33, 0]]))
    assert numbering.types_of(np.array([2**31 - 1, 2**31, 2**33, 2**32, 2**32 + 1])).tolist() == [0, 2, 1, 0, 1]


def test_original_edge_ids_past_32_bits_from_narrow_records():
    ids = np.empty(2, np.int64)
    _add_offsets(np.array([[0, 0, 7], [0, 0, 2**31]], np.uint32), np.array([2**32, 2**40]), np.array([1, 1]), ids)
    assert ids.tolist() == [2**32 + 7, 2**40 + 2**31]
