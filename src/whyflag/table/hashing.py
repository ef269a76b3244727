"""Hashes of rows and columns. They depend on values alone, never on order or on a batch."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from whyflag.arrays import Array, Hashes, Ints
from whyflag.compute import kernel
from whyflag.table.schema import Batch

_SKETCH = 512
_NAN = np.uint64(0x7FF8000000000000)


def mix(hashes: Hashes, salt: int | Ints) -> Hashes:
    """Return new hashes that also depend on a seed, or on a number for each row."""
    mixed = hashes.copy()
    _absorb(mixed, np.broadcast_to(np.asarray(salt, np.float64), hashes.shape).copy())
    return mixed


def hash_rows(batch: Batch) -> Hashes:
    """Hash each row. All NaNs are equal, and so are 0.0 and -0.0."""
    return hash_columns([batch[name] for name in batch.columns], len(batch))


def hash_columns(columns: list[Array], rows: int) -> Hashes:
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        _absorb(hashes, np.require(column, np.float64, ["C", "W"]))
    return hashes


def find(ordered: Hashes, hashes: Hashes) -> Ints:
    """Return each hash's place among the ordered ones, or -1."""
    places = np.empty(len(hashes), np.int64)
    ordered, hashes = (np.require(own, np.uint64, ["C", "W"]) for own in (ordered, hashes))
    _find(ordered, hashes, places)
    return places


def uniform(hashes: Hashes) -> Array:
    """Turn hashes into numbers that are uniform in (0, 1)."""
    return ((hashes >> np.uint64(12)) + 0.5) / 2.0**52


def sketch(hashes: Hashes) -> Hashes:
    """Return the lowest few distinct hashes, by which their rows can be recognised."""
    return pl.Series(hashes).unique().bottom_k(_SKETCH).sort().to_numpy()


def overlap(sketched: Sequence[int], hashes: Hashes) -> float | None:
    """Estimate the share of distinct rows that are among the sketched ones, if that can be told.
    ``hashes`` is a sketch of them."""
    known = np.array(sketched, np.uint64)
    low = np.unique(hashes if len(known) < _SKETCH else hashes[hashes <= known[-1]])
    return float(np.isin(low, known).mean()) if len(low) >= min(5, len(hashes)) else None


@kernel()
def _find(ordered: Hashes, hashes: Hashes, places: Ints) -> None:
    """A table by the first bits says where to search. Hashes are even, so it is mostly nowhere."""
    bits = int(np.log2(8 * min(len(ordered), len(hashes)) + 2))
    shift, starts = np.uint64(64 - bits), np.zeros(2**bits + 1, np.uint32)
    for own in ordered:
        starts[np.int64(own >> shift) + 1] += 1
    for at in range(2**bits):
        starts[at + 1] += starts[at]
    for row in range(len(hashes)):
        key = np.int64(hashes[row] >> shift)
        low, high = np.int64(starts[key]), np.int64(starts[key + 1])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if ordered[middle] <= hashes[row] else (low, middle)
        places[row] = low if low < high and ordered[low] == hashes[row] else -1


@kernel()
def _absorb(hashes: Hashes, column: Array) -> None:
    """Fold a column into each row's hash with SplitMix64's finaliser."""
    words = column.view(np.uint64)
    for row in range(len(hashes)):
        value = column[row]
        word = _NAN if value != value else np.uint64(0) if value == 0 else words[row]
        state = (hashes[row] + np.uint64(0x9E3779B97F4A7C15)) ^ word
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        hashes[row] = state ^ (state >> np.uint64(31))
