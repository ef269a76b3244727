"""Choosing the rows that a fit does not see."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Bools, Floats, Hashes, Ints
from whyflag.batches import Batches
from whyflag.evaluation.sketch import Sketch
from whyflag.table.census import Census, Distinct
from whyflag.table.hashing import find, mix, uniform
from whyflag.table.parts import Part, Parts

_SMALL = 5000  # distinct rows of a stratum


def hold_out(hashes: Hashes, strata: Ints, share: float, seed: int) -> Bools:
    """Hold out a share of the distinct rows of each stratum, each with all of its copies.

    The choice depends on the rows' values and the seed, and not on their order. A stratum keeps at
    least one distinct row for training.
    """
    keys, groups = np.unique(mix(hashes, seed), return_inverse=True)
    stratum = np.zeros(len(keys), np.intp)
    np.maximum.at(stratum, groups, strata)
    counts = np.bincount(stratum)
    wanted = np.minimum(np.round(share * counts), counts - 1)
    order = np.argsort(stratum, kind="stable")
    held = np.empty(len(keys), bool)
    held[order] = np.arange(len(keys)) < (np.cumsum(counts) - counts + wanted)[stratum[order]]
    return held[groups]


@dataclass(frozen=True)
class Holdout:
    """``hold_out`` for a table of any size. A row of a large stratum is held out by chance, which
    comes to the same share, and the rows of the small ones are ``listed``."""

    share: float
    seed: int
    listed: Hashes
    held: Bools

    @classmethod
    def of(cls, census: Census, sizes: Ints, share: float, seed: int) -> "Holdout":
        small = census.where(lambda own: sizes[own.strata] <= _SMALL)
        return cls(share, seed, small.hashes, hold_out(small.hashes, small.strata, share, seed))

    def __call__(self, hashes: Hashes) -> Bools:
        held, places = uniform(mix(hashes, self.seed)) < self.share, find(self.listed, hashes)
        held[places >= 0] = self.held[places[places >= 0]]
        return held


def split_by_hash(
    parts: Parts,
    hashes: Callable[[Part], Hashes],
    share: float,
    seed: int,
    census: Census | None = None,
) -> tuple[Parts, Parts]:
    """Return the rows to learn from and the held-out ones, with their labels as strata. A
    ``census`` of these hashes and labels is used if it is at hand."""
    census = census or Census(
        parts.batches.map(lambda p: Distinct.of(hashes(p), p.codes)), parts.height
    )
    holdout = Holdout.of(census, census.sizes(len(parts.labels)), share, seed)
    return parts.split(lambda part: holdout(hashes(part)))


def latest_from(times: Batches[Floats], share: float) -> float:
    """Return the time from which rows are held out. Rows of one time stay together, on the side
    nearer to the share."""
    sketch = times.reduce(Sketch.of, Sketch.merge)
    later = 1 - np.cumsum(sketch.rows)[:-1] / sketch.rows.sum()
    last = sketch.values[np.abs(later - share).argmin() if len(later) else 0]
    return float(np.nextafter(last, np.inf))
