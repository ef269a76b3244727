"""Choosing the rows that a fit does not see."""

import numpy as np

from whyflag.arrays import Array, Bools, Hashes, Ints
from whyflag.table.hashing import mix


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


def hold_out_latest(times: Array, share: float) -> Bools:
    """Hold out the latest rows. Rows of one time stay together, on the side nearer to the share."""
    cut = np.sort(times)[min(int(len(times) * (1 - share)), len(times) - 1)]
    sides: list[Bools] = [times >= cut, times > cut]
    return min(sides, key=lambda held: (held.all() or not held.any(), abs(held.mean() - share)))
