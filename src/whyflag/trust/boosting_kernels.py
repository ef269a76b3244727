"""Kernels that boost trees of depth two on binned rows, for one class against the rest.

Columns are chosen on a sample that favours the rows that are still wrong or unsure. The lower
thresholds and the leaves' values then come from all rows.
"""

import numpy as np

from whyflag.arrays import Array, Bools, Floats
from whyflag.compute import kernel

_RIDGE = 2.0
_LARGEST_STEP = 3.0


@kernel(fastmath=True)
def gradients(margins: Array, targets: Array, weights: Array, slopes: Array, curves: Array) -> None:
    """Fill in the logistic loss's first and second derivatives."""
    one = np.float32(1)
    for row in range(len(margins)):
        # (1 + x/64 + ...)^64 stands for exp(x), and vectorises.
        x = min(max(-margins[row], np.float32(-16)), np.float32(16)) * np.float32(1 / 64)
        x = one + x * (one + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
        for _ in range(6):
            x *= x
        chance = one / (one + x)
        slopes[row] = weights[row] * (chance - targets[row])
        curves[row] = weights[row] * chance * (one - chance)


@kernel(fastmath=True)
def draw(slopes: Array, curves: Array, luck: Array, size: int) -> tuple[Array, Array]:
    """Return about ``size`` rows, and the factor that makes each unbiased."""
    merits = np.abs(slopes) + np.float32(0.3) * curves
    cut = np.float32(merits.sum() / size + 1e-30)
    rows = np.flatnonzero(merits > luck * cut)
    return rows, np.maximum(cut / merits[rows], np.float32(1))


@kernel(fastmath=True)
def add_histograms(
    by_row: Array, rows: Array, slopes: Array, curves: Array, factors: Array, sums: Array
) -> None:
    """Fill columns x bins of complex numbers, whose two parts sum the two derivatives at once."""
    sums[:] = 0
    for at in range(len(rows)):
        row = rows[at]
        both = np.complex64(complex(slopes[row] * factors[at], curves[row] * factors[at]))
        for j in range(by_row.shape[1]):
            sums[j, by_row[row, j]] += both


@kernel(fastmath=True)
def best_split(
    sums: Array, sizes: Array, categorical: Bools, merits: Floats, side: Bools
) -> tuple[int, float]:
    """Return the best column and its gain times its merit, and mark the bins of one ``side``."""
    total = sums[0].sum()
    whole = total.real**2 / (total.imag + _RIDGE)
    best, column, last, flipped = 0.0, -1, 0, False
    for j in range(len(sums)):
        if not merits[j]:
            continue
        own = sums[j, : sizes[j]]
        if categorical[j]:
            own = own[np.argsort(own.real / (own.imag + _RIDGE))]
        # Missing values, in bin 0, are tried on each side.
        for turn in range(1 + (own[0].imag > 0 and not categorical[j])):
            slope = curve = 0.0
            for at in range(turn, len(own) - 1 + turn):
                slope, curve = slope + own[at].real, curve + own[at].imag
                rest = (total.real - slope) ** 2 / (abs(total.imag - curve) + _RIDGE)
                gain = (slope * slope / (abs(curve) + _RIDGE) + rest - whole) * merits[j]
                if gain > best:
                    best, column, last, flipped = gain, j, at, turn == 1
    side[:] = False
    if column >= 0:
        own = sums[column, : sizes[column]]
        if categorical[column]:
            side[np.argsort(own.real / (own.imag + _RIDGE))[: last + 1]] = True
        else:
            side[int(flipped) : last + 1] = True
    return column, best


@kernel(fastmath=True)
def exact_histogram(rows: Array, bins: Array, slopes: Array, curves: Array, sums: Array) -> None:
    """Fill one column's histogram from all of the given rows."""
    sums[:] = 0
    for row in rows:
        sums[bins[row]] += np.complex64(complex(slopes[row], curves[row]))


@kernel(fastmath=True)
def step(
    rows: Array, bins: Array, sums: Array, inner: Bools, rate: float, margins: Array
) -> tuple[float, float]:
    """Take a Newton step on the rows, and return it for the ``inner`` bins and for the others."""
    inside = sums[inner].sum()
    outside = sums.sum() - inside
    yes = -rate * min(max(inside.real / (abs(inside.imag) + _RIDGE), -_LARGEST_STEP), _LARGEST_STEP)
    no = -rate * min(
        max(outside.real / (abs(outside.imag) + _RIDGE), -_LARGEST_STEP), _LARGEST_STEP
    )
    table = np.where(inner, np.float32(yes), np.float32(no))
    for row in rows:
        margins[row] += table[bins[row]]
    return yes, no


@kernel()
def part(bins: Array, side: Bools, rows: Array) -> int:
    """Fill ``rows`` with those of the side and then the others, and count the first."""
    low, high = 0, len(rows) - 1
    for row in range(len(bins)):
        rows[np.uint64(low)] = rows[np.uint64(high)] = row
        low += side[bins[row]]
        high -= 1 - side[bins[row]]
    return low
