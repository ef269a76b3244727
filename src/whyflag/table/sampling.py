"""Distinct rows with their weights, and bounded samples of them, chosen by hash."""

import numpy as np

from whyflag.arrays import Floats, Hashes, Ints


def distinct(hashes: Hashes, weights: Floats) -> tuple[Ints, Floats]:
    """Return one row for each hash, in the order of the hashes, and the weight of its copies."""
    order = np.argsort(hashes)
    ordered = hashes[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return order[starts], np.add.reduceat(weights[order], starts)


def sample(priorities: Floats, weights: Floats, size: int, strata: Ints) -> tuple[Ints, Floats]:
    """Choose at most about ``size`` distinct rows, with weights that keep every sum unbiased.

    This is priority sampling (Duffield, Lund and Thorup). A row's priority is its copies over a
    uniform number from its hash, so a heavy row is never lost, and a sample can be sampled again.
    """
    cuts = cuts_of(priorities, strata, places_for(np.bincount(strata), size))
    chosen = np.flatnonzero(priorities > cuts[strata])
    return chosen, np.maximum(weights[chosen], cuts[strata[chosen]])


def places_for(counts: Ints, size: int, shared: float = 0.5) -> Ints:
    """Share some of the places equally among the strata, so that a rare one is kept whole, and
    the others by size."""
    if counts.sum() <= size:
        return counts
    places = np.minimum(counts, int(size * shared) // np.count_nonzero(counts) + 1)
    return places + (counts - places) * max(size - places.sum(), 0) // max(
        (counts - places).sum(), 1
    )


def cuts_of(priorities: Floats, strata: Ints, places: Ints) -> Floats:
    """Return the highest priority in each stratum that gets no place, or 0."""
    counts, cuts = np.bincount(strata, None, len(places)), np.zeros(len(places))
    for stratum in np.flatnonzero(places < counts):
        rank = counts[stratum] - places[stratum] - 1
        cuts[stratum] = np.partition(priorities[strata == stratum], rank)[rank]
    return cuts
