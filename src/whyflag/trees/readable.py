"""Restating a split so that it reads well and still parts the same rows."""

import math
from fractions import Fraction

import numpy as np

from whyflag.arrays import Bools, Floats
from whyflag.table.schema import Column
from whyflag.trees.conditions import Condition, Membership, Range


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits in ``low <= x < high``, nearest the middle."""
    if low <= 0 < high:
        return 0.0
    if math.isinf(low) and high == 0:
        return -1.0
    largest = float(np.finfo(np.float64).max)
    low = max(low, -largest, 10 * high if math.isinf(low) else low)
    high = min(high, largest, 10 * low if math.isinf(high) else high)
    middle = (Fraction(low) + Fraction(high)) / 2
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, top - 17, -1):
        step = Fraction(10) ** power
        nearest = round(middle / step)
        for multiple in (nearest, nearest - 1, nearest + 1):
            if abs(multiple * step) <= largest and low <= float(multiple * step) < high:
                return float(multiple * step)
    return low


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
