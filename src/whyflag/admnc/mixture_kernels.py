"""Kernels that evaluate a mixture.

A full covariance is too slow to evaluate for every row and component. So a gate ranks the
components by their diagonal densities, and only a row's best few are evaluated in full. Loops run
across rows and never reorder a sum, so a row's result does not depend on its batch.
"""

import numpy as np

from whyflag.arrays import Array
from whyflag.compute import kernel

_GATE_ROWS = 256
_TILE = 64
_SWEEPS = 12


@kernel(fastmath={"contract"})
def gate(
    z: Array,
    levels: Array,
    slopes: Array,
    centres: Array,
    tables: Array,
    gaps: Array,
    priors: Array,
    peaks: Array,
    margin: float,
    picks: Array,
    logs: Array,
) -> None:
    """Fill ``picks[i, row]`` with the row's ``i``-th best component, or -1 if it is ``margin``
    behind the best, and ``logs`` with that component's log probability apart from its Gaussian.

    ``z`` and ``levels`` are columns x rows. A component's diagonal log density is its ``peaks``
    less the sum of ``(z * slopes - centres) ** 2``. ``gaps`` has the log odds of each being NaN.
    """
    count, width = slopes.shape
    filled = np.empty((width, _GATE_ROWS), np.float32)
    others = np.empty((count, _GATE_ROWS), np.float32)
    merits = np.empty((count, _GATE_ROWS), np.float32)
    best, first = np.empty(_GATE_ROWS, np.float32), np.empty(_GATE_ROWS, np.float32)
    chosen = np.empty(_GATE_ROWS, np.int32)
    for start in range(0, z.shape[1], _GATE_ROWS):
        rows = min(_GATE_ROWS, z.shape[1] - start)
        for k in range(count):
            other, merit, table = others[k], merits[k], tables[k]
            for row in range(rows):
                other[row] = priors[k]
                merit[row] = peaks[k]
            for column in range(len(levels)):
                own = levels[column, start : start + rows]
                for row in range(rows):
                    other[row] += table[own[row]]
        for j in range(width):
            cells, target, absent = z[j, start : start + rows], filled[j], False
            for row in range(rows):
                target[row] = cells[row] if cells[row] == cells[row] else np.float32(0)
                absent |= cells[row] != cells[row]
            for k in range(count if absent else 0):
                gap, undone, other, merit = gaps[k, j], centres[k, j] ** 2, others[k], merits[k]
                for row in range(rows):
                    other[row] += gap if cells[row] != cells[row] else np.float32(0)
                    merit[row] += undone if cells[row] != cells[row] else np.float32(0)
        for k in range(count):
            merit, slope, centre, other = merits[k], slopes[k], centres[k], others[k]
            for j in range(0, width - 3, 4):
                s0, s1, s2, s3 = slope[j], slope[j + 1], slope[j + 2], slope[j + 3]
                c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
                for row in range(rows):
                    a, b = filled[j, row] * s0 - c0, filled[j + 1, row] * s1 - c1
                    c, d = filled[j + 2, row] * s2 - c2, filled[j + 3, row] * s3 - c3
                    merit[row] = merit[row] - a * a - b * b - c * c - d * d
            for j in range(width - width % 4, width):
                s0, c0 = slope[j], centre[j]
                for row in range(rows):
                    a = filled[j, row] * s0 - c0
                    merit[row] -= a * a
            for row in range(rows):
                merit[row] += other[row]
        for place in range(len(picks)):
            for row in range(rows):
                best[row], chosen[row] = -np.inf, 0
            for k in range(count):
                merit = merits[k]
                for row in range(rows):
                    better = merit[row] > best[row]
                    chosen[row] = np.int32(k) if better else chosen[row]
                    best[row] = merit[row] if better else best[row]
            for row in range(rows):
                first[row] = first[row] if place else best[row]
                near = place == 0 or best[row] > first[row] - margin
                picks[place, start + row] = chosen[row] if near else -1
                logs[place, start + row] = others[chosen[row], row] if near else -np.inf
                merits[chosen[row], row] = -np.inf


@kernel()
def impute(precision: Array, offsets: Array) -> int:
    """Move the NaNs among a row's offsets from a mean to their likeliest values, and count them."""
    absent = np.flatnonzero(np.isnan(offsets))
    for j in absent:
        offsets[j] = 0
    for _ in range(_SWEEPS if len(absent) > 1 else 1):
        for j in absent:
            pull = 0.0
            for i in range(len(offsets)):
                pull += precision[j, i] * offsets[i]
            offsets[j] -= pull / precision[j, j]
    return len(absent)


@kernel()
def impute_rows(precisions: Array, components: Array, offsets: Array) -> None:
    for row in range(len(offsets)):
        impute(precisions[components[row]], offsets[row])


@kernel(fastmath={"contract"})
def add_gaussians(
    z: Array,
    means: Array,
    whiteners: Array,
    precisions: Array,
    heights: Array,
    picks: Array,
    logs: Array,
) -> None:
    """Add to ``logs`` the log density of each picked component.

    ``whiteners`` are lower triangular and padded with zeros to a multiple of 4 each way, and
    ``heights`` are the log densities at the means. A missing number counts as an ordinary one.
    """
    count, width = means.shape
    padded, total = whiteners.shape[1], z.shape[1]
    flat_picks, flat_logs = picks.reshape(-1), logs.reshape(-1)
    starts = np.zeros(count + 2, np.intp)
    for pick in flat_picks:
        starts[pick + 2] += pick >= 0
    starts = starts.cumsum()
    places = np.empty(starts[-1], np.uint32)
    for place, pick in enumerate(flat_picks):
        if pick >= 0:
            places[starts[pick + 1]] = place
            starts[pick + 1] += 1
    tile = np.zeros((padded, _TILE), np.float32)
    sums = np.empty((2, _TILE), np.float32)
    squares, rows = np.empty(_TILE, np.float32), np.empty(_TILE, np.uint32)
    offsets = np.empty(width)
    for k in range(count):
        whitener = whiteners[k]
        for start in range(starts[k], starts[k + 1], _TILE):
            size = min(_TILE, starts[k + 1] - start)
            for at in range(size):
                rows[at], squares[at] = places[start + at] % np.uint32(total), 0
            for j in range(width):
                cells, mean = z[j], means[k, j]
                for at in range(size):
                    tile[j, at] = cells[rows[at]] - mean
                for at in range(size):
                    squares[at] += tile[j, at]
            for at in range(size):
                absent = 0
                if squares[at] != squares[at]:
                    for j in range(width):
                        offsets[j] = tile[j, at]
                    absent = impute(precisions[k], offsets)
                    for j in range(width):
                        tile[j, at] = offsets[j]
                squares[at] = absent
            span = (size + 7) // 8 * 8
            for i in range(0, padded, 2):
                first, second, upper, lower = sums[0], sums[1], whitener[i], whitener[i + 1]
                for at in range(span):
                    first[at] = second[at] = 0
                for j in range(0, i + 2, 4):
                    a0, a1, a2, a3 = upper[j], upper[j + 1], upper[j + 2], upper[j + 3]
                    b0, b1, b2, b3 = lower[j], lower[j + 1], lower[j + 2], lower[j + 3]
                    for at in range(span):
                        t0, t1, t2, t3 = (
                            tile[j, at],
                            tile[j + 1, at],
                            tile[j + 2, at],
                            tile[j + 3, at],
                        )
                        first[at] = first[at] + a0 * t0 + a1 * t1 + a2 * t2 + a3 * t3
                        second[at] = second[at] + b0 * t0 + b1 * t1 + b2 * t2 + b3 * t3
                for at in range(span):
                    squares[at] = squares[at] + first[at] * first[at] + second[at] * second[at]
            for at in range(size):
                flat_logs[places[start + at]] += heights[k] - 0.5 * squares[at]


@kernel()
def log_sums(logs: Array, sums: Array) -> None:
    """Fill ``sums[row]`` with the logarithm of the sum of ``exp(logs[:, row])``."""
    for row in range(len(sums)):
        top, total = logs[0, row], 0.0
        for place in range(1, len(logs)):
            top = max(top, logs[place, row])
        for place in range(len(logs)):
            gap = logs[place, row] - top
            if gap > -30:
                total += np.exp(gap) if gap else 1.0
        sums[row] = top + np.log(total) if total > 1 else top
