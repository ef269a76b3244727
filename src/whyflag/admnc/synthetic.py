"""The paper's Synth-N tables."""

from typing import NamedTuple

import numpy as np
import polars as pl

from whyflag.arrays import Bools, Floats
from whyflag.estimator import check_number, check_whole

_FREE_BITS, _DEPENDENT_BITS, _NUMBERS = 20, 10, 100


class Synthetic(NamedTuple):
    """``changed`` is rows x columns, and marks the cells that make a row an anomaly."""

    X: pl.DataFrame
    anomalous: Bools
    changed: Bools


def make_synthetic(
    n_changed: int, rows: int = 10_000, share: float = 0.05, seed: int = 0
) -> Synthetic:
    """Return rows of 20 fair bits, 10 bits that follow from them, and 100 numbers.

    A dependent bit is on if most of its own subset of fair bits is. A number is q + U(0, 1) /
    (1 + q), where q is the share of its own subset of bits that is on. In a ``share`` of the rows,
    ``n_changed`` columns are flipped or get N(0, 1) noise.

    >>> make_synthetic(4, rows=100).changed.sum(axis=1).max().item()
    4
    """
    width = _FREE_BITS + _DEPENDENT_BITS + _NUMBERS
    check_whole("n_changed", n_changed, 1, width)
    check_whole("rows", rows, 1)
    check_number("share", share, 0, 1)
    rng = np.random.default_rng(seed)

    def shares_on(bits: Bools, count: int) -> Floats:
        subsets = rng.random((bits.shape[1], count)) < 0.5
        subsets[0] |= ~subsets.any(axis=0)
        return bits.astype(float) @ subsets / subsets.sum(axis=0)

    bits = rng.random((rows, _FREE_BITS)) < 0.5
    bits = np.hstack([bits, shares_on(bits, _DEPENDENT_BITS) > 0.5])
    q = shares_on(bits, _NUMBERS)
    numbers = q + rng.random(q.shape) / (1 + q)
    anomalous = rng.permutation(rows) < round(share * rows)
    changed = (rng.random((rows, width)).argsort(axis=1) < n_changed) & anomalous[:, None]
    bits ^= changed[:, : bits.shape[1]]
    numbers += rng.normal(size=q.shape) * changed[:, bits.shape[1] :]
    columns = {f"bit_{j}": cells for j, cells in enumerate(bits.T)} | {
        f"number_{j}": cells for j, cells in enumerate(numbers.T)
    }
    return Synthetic(pl.DataFrame(columns), anomalous, changed)
