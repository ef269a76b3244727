"""Round numbers that say the same as exact ones."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction

import numpy as np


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


def outward(value: float, limit: float) -> float:
    """Round toward ``limit`` to three digits, or to as many as keep the result short of it."""
    rounding = ROUND_CEILING if limit > value else ROUND_FLOOR
    for digits in range(3, 17):
        rounded = float(Context(digits, rounding).plus(Decimal(repr(float(value)))))
        if rounded < limit if limit > value else rounded > limit:
            return rounded
    return float(value)
