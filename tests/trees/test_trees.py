import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from whyflag import Schema, Tree, wording
from whyflag.table.rounding import roundest
from whyflag.trees.conditions import Membership, Range, merge
from whyflag.trees.tree import Branch


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (28, 29, 28),
        (1485.2, 1510.0, 1500),
        (0.061, 0.0799, 0.07),
        (-3, 8, 0),
        (-math.inf, 0, -1),
        (2**24 + 1, 2**24 + 2, 2**24 + 1),
        (0.1, math.nextafter(0.1, 1), 0.1),
        (4.2e6, math.inf, 2e7),
    ],
)
def test_roundest(low, high, expected):
    assert roundest(low, high) == expected


@settings(max_examples=300)
@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_roundest_lies_between_and_prints_exactly(low, high):
    assume(low < high and high != -np.finfo(float).max)
    found = roundest(low, high)
    assert low <= found < high
    assert float(wording.number(found).replace(",", "")) == found
    if math.isfinite(low):
        digits = [len(Decimal(repr(x)).normalize().as_tuple().digits) for x in (found, low)]
        assert digits[0] <= digits[1]


def test_conditions_on_one_column_become_one():
    size, kinds = Range("size", upper=10.0, missing=True), Membership("kind", ("a", "b", "c"))
    merged = merge(
        [size, kinds, Range("size", upper=5.0).negated(), Membership("kind", ("b",)).negated()]
    )
    assert list(map(str, merged)) == ["5 < `size` ≤ 10 (or missing)", "`kind` is one of a, c"]


def test_float32_rows_are_compared_in_float64():
    rows = np.array([[0.1], [0.09], [np.nan]], np.float32)
    batch = Schema.infer(rows).encode(rows, copy=False)
    assert Tree(Branch(Range("x0", upper=0.1))).apply(batch).tolist() == [1, 0, 1]


def test_shares_never_round_to_all_or_nothing():
    shown = [wording.percent(share) for share in (0, 1e-6, 0.5, 0.9961, 0.999999, 1)]
    assert shown == ["0%", "0.0001%", "50.0%", "99.61%", "99.9999%", "100%"]
