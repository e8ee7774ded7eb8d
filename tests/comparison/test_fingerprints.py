from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_gpkg_quality.comparison.hashing import codes_of, is_filled, needs_its_type
from airflow_gpkg_quality.comparison.pairing import count_distinct, is_among, pair_equal, pair_unique

CELLS = st.one_of(
    st.none(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-3, 3).map(float),
    st.floats(allow_nan=False),
    st.text("a \t\0é\u00a0", max_size=20),
    st.binary(max_size=10),
)
KEYS = st.lists(st.integers(0, 12), max_size=20)


@settings(max_examples=60, derandomize=True)
@given(st.lists(CELLS, min_size=1, max_size=30))
def test_codes_are_equal_for_equal_values_whatever_their_neighbours(cells):
    codes = codes_of(cells)
    assert codes.tolist() == [codes_of([cell])[0] for cell in cells]
    assert count_distinct(codes) == len(set(cells))
    assert is_filled(codes).tolist() == [cell is not None and bool(str(cell).strip()) for cell in cells]


def test_a_code_tells_whether_real_and_integer_can_both_hold_its_number():
    numbers = [0, 7, -7.0, 2**53, None, 1.5, 2**53 + 1, -(2**53) - 1]
    assert needs_its_type(codes_of(numbers)).tolist() == [False] * 5 + [True] * 3


def test_the_codes_that_destinations_keep_stay_as_they_are():
    assert codes_of([None, 1, 1.5, "Zoë", b"x"]).tolist() == [
        0,
        2095163244,
        160177303,
        3492606071,
        1331195641,
    ]


@settings(max_examples=60, derandomize=True)
@given(KEYS, KEYS, st.sampled_from([np.uint32, np.uint64]))
def test_pairing_agrees_with_counting(old, new, dtype):
    before, after = np.array(old, dtype), np.array(new, dtype)
    once = {key for key in old if old.count(key) == new.count(key) == 1}
    for pair, expected in ((pair_equal, Counter(old) & Counter(new)), (pair_unique, Counter(once))):
        first, second = pair(before, after)
        assert before[first].tolist() == after[second].tolist()
        assert Counter(before[first].tolist()) == expected
        assert len(set(first)) == len(set(second)) == len(first)
    assert is_among(before, after).tolist() == [key in new for key in old]
