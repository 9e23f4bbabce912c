import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphshuffle.lookup.numbering import Numbering

SIZES = st.sampled_from([0, 1, 2, 1000, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**45])


@given(st.lists(st.tuples(SIZES, SIZES), min_size=1, max_size=12))
def test_the_first_and_last_id_of_every_part_find_it(counts):
    numbering, start = Numbering(np.array(counts)), 0
    for part, (first, second) in enumerate(counts):
        assert numbering.starts[part].tolist() == [start, start + first]
        if first + second:
            ids = np.array([start, start + first + second - 1], numbering.dtype)
            assert numbering.parts_of(ids).tolist() == [part, part]
        start += first + second


@pytest.mark.parametrize("before", [2**31 - 1, 2**32 - 4, 2**32 - 3, 2**32 - 1, 2**40])
def test_ids_narrow_only_when_they_fit(before):
    numbering = Numbering(np.array([[before], [3]]))
    ids = numbering.number(np.array([1, 0, 1, 1], np.uint16), numbering.starts[:, 0].copy())
    assert ids.tolist() == [before, 0, before + 1, before + 2]
    assert ids.itemsize == (4 if before + 3 < 2**32 else 8)
