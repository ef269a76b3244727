"""Distinct rows with their weights, and bounded samples of them, chosen by hash."""

import numpy as np

from whyflag.arrays import Floats, Hashes, Ints
from whyflag.table.hashing import uniform


def distinct(hashes: Hashes, weights: Floats) -> tuple[Ints, Floats]:
    """Return one row for each hash, in the order of the hashes, and the weight of its copies."""
    order = np.argsort(hashes)
    ordered = hashes[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return order[starts], np.add.reduceat(weights[order], starts)


def sample(
    hashes: Hashes, weights: Floats, size: int, strata: Ints | None = None
) -> tuple[Ints, Floats]:
    """Choose at most about ``size`` distinct rows, with weights that keep every sum unbiased.

    This is priority sampling (Duffield, Lund and Thorup), so a heavy row is never lost. Half of the
    places are shared equally among the strata, so a rare one is kept whole.
    """
    if len(hashes) <= size:
        return np.arange(len(hashes)), weights
    strata = np.zeros(len(hashes), np.intp) if strata is None else strata
    counts = np.bincount(strata)
    places = np.minimum(counts, size // (2 * np.count_nonzero(counts)) + 1)
    places += (counts - places) * (size - places.sum()) // (counts - places).sum()
    priorities = weights / uniform(hashes)
    cuts = np.zeros(len(counts))
    for stratum in np.flatnonzero(places < counts):
        rank = counts[stratum] - places[stratum] - 1
        cuts[stratum] = np.partition(priorities[strata == stratum], rank)[rank]
    chosen = np.flatnonzero(priorities > cuts[strata])
    return chosen, np.maximum(weights[chosen], cuts[strata[chosen]])
