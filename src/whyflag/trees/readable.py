"""Restating a split so that it reads well and still parts the same rows."""

import numpy as np

from whyflag.arrays import Bools, Floats
from whyflag.table.binning import MISSING_BIN, OTHER_BIN, Bins
from whyflag.table.rounding import roundest
from whyflag.table.schema import Column
from whyflag.trees.conditions import Condition, Membership, Range


def restate(column: Column, cells: Floats, weights: Floats, yes: Bools) -> Condition:
    """Return the plainest condition that holds for just the ``yes`` cells, neither all nor none.

    If no cell is missing, missing values go with the heavier side of a numeric split. Unseen
    categories go with the side that has more categories, and so do missing ones if there are none.
    """
    absent = np.isnan(cells)
    missing = bool(yes[absent][0]) if absent.any() else None
    first, second = cells[yes & ~absent], cells[~yes & ~absent]
    heavier = bool(2 * weights[yes].sum() >= weights.sum())
    if column.kind == "category":
        sides = [np.flatnonzero(np.bincount(side.astype(np.intp))) for side in (first, second)]
        inside = len(sides[0]) < len(sides[1]) or (len(sides[0]) == len(sides[1]) and not heavier)
        names = tuple(column.categories[code] for code in sides[0 if inside else 1])
        return Membership(column.name, names, inside, not inside if missing is None else missing)
    if not len(first) or not len(second):
        return Range(column.name, missing=bool(missing), numbers=not missing)
    upper = roundest(float(first.max()), float(second.min()))
    return Range(column.name, upper=upper, missing=heavier if missing is None else missing)


def split_of(bins: Bins, side: Bools) -> Condition:
    """Return the condition that holds in the marked bins. Of numbers, those are the lowest."""
    column, missing = bins.column, bool(side[MISSING_BIN])
    if column.kind == "category":
        inside = not side[OTHER_BIN]
        codes = bins.edges[side[2 : len(bins)] == inside].astype(np.intp)
        return Membership(column.name, tuple(column.categories[c] for c in codes), inside, missing)
    below = int(side[1 : len(bins)].sum())
    if 0 < below <= len(bins.edges):
        return Range(column.name, upper=float(bins.edges[below - 1]), missing=missing)
    return Range(column.name, missing=missing, numbers=below > 0)
