"""Splitting a mixture's negative log density among the columns.

First the most surprising column given all the others is repaired: a number is moved to its
likeliest value, and a category is marginalised out. That column is credited with the rise in log
density, and this repeats while a repair gains much. What is left is split by the chain rule, in
the order of the columns. Both steps telescope, so the parts add up.
"""

from typing import NamedTuple

import numpy as np

from whyflag.admnc.mixture import Mixture, Points
from whyflag.arrays import Array, Floats
from whyflag.compute import kernel

_REPAIRS = 4
_LEAST_GAIN = 2.0
_NEGLIGIBLE = -12.0  # a component this far behind the best adds nothing to a sum


class Layout(NamedTuple):
    """A mixture in float32, with components last so that loops across them vectorise.

    ``z @ whiten - whiten_means`` gives the whitened residuals, and ``z @ pull - pull_means`` the
    gradients of the negative log density, both as flat columns x components, as are ``heights``
    and the conditional ``variances``. ``discrete`` has a row for each level, then for each number
    being present, and then for it being missing.
    """

    priors: Array
    heights: Array
    whiten: Array
    whiten_means: Array
    pull: Array
    pull_means: Array
    variances: Array
    discrete: Array

    @classmethod
    def of(cls, mixture: Mixture) -> "Layout":
        # Vector loops run best over a multiple of 16, so copies of no weight are added.
        weights = np.pad(
            mixture.weights, (0, -len(mixture.weights) % 16 * (len(mixture.weights) > 4))
        )
        mixture = mixture.take(np.arange(len(weights)) % len(mixture.weights))
        count, width = mixture.means.shape
        maps = []
        for matrices in (mixture.whiteners, mixture.precisions):
            shifts = np.einsum("kij,kj->ik", matrices, mixture.means)
            maps += [matrices.transpose(2, 1, 0).reshape(width, width * count), shifts.ravel()]
        parts = (
            np.where(weights > 0, np.log(mixture.weights), -1e30),
            mixture.column_heights.T.ravel(),
            *maps,
            1 / mixture.precisions.diagonal(0, 1, 2).T.ravel(),
            np.log(np.hstack([mixture.tables, 1 - mixture.gaps, mixture.gaps])).T,
        )
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))


def surprises(mixture: Mixture, layout: Layout, points: Points) -> Floats:
    """Return rows x columns, the numbers first. All components count, with no gate."""
    width, levels = len(points.z), mixture.tables.shape[1]
    absent = np.isnan(points.z.T)
    # That a number is there says nothing in a column where it always is.
    telling = absent | (mixture.gaps.max(axis=0) > 1e-2)
    gaps = np.where(telling, levels + np.arange(width) + width * absent, -1)
    terms = np.ascontiguousarray(np.hstack([gaps, points.levels.T]), np.intp)
    values = np.zeros(terms.shape)
    _split(layout, mixture.filled(points), terms, values)
    return values


@kernel(fastmath=True)
def _split(layout: Layout, z: Array, terms: Array, values: Floats) -> None:
    """``terms`` holds each cell's row of ``layout.discrete``, or -1."""
    priors, heights, whiten, whiten_means, pull, pull_means, variances, discrete = layout
    cells, count = len(heights), len(priors)
    width = cells // count
    residuals, pulls = np.empty(cells, np.float32), np.empty(cells, np.float32)
    # A step is one column's log density in each component: first the discrete ones, then numbers.
    most = terms.shape[1] + width
    steps, gains = np.empty(most * count, np.float32), np.empty(most * count, np.float32)
    owners, sums = np.empty(most, np.intp), np.empty((most + 1, count), np.float32)
    for row in range(len(z)):
        _project(z[row], whiten, whiten_means, count, residuals)
        _project(z[row], pull, pull_means, 0, pulls)
        first = 0
        for column in range(terms.shape[1]):
            if terms[row, column] >= 0:
                for k in range(count):
                    steps[first * count + k] = discrete[terms[row, column], k]
                owners[first] = column
                first += 1
        for column in range(width):
            owners[first + column] = column
        start, total, repaired = first * count, 0.0, -1
        for at in range(start):
            gains[at] = -steps[at]
        numeric_steps, numeric_gains = steps[start:], gains[start:]
        for repair in range(_REPAIRS + 1):
            for at in range(cells):
                numeric_steps[at] = heights[at] - np.float32(0.5) * residuals[at] * residuals[at]
                numeric_gains[at] = np.float32(0.5) * pulls[at] * pulls[at] * variances[at]
            _accumulate(priors, steps, first + width, sums)
            earlier, total = total, _log_sum(sums, first + width)
            if repaired >= 0:
                values[row, owners[repaired]] += total - earlier
            repaired, best = _best_repair(gains, sums, first + width, total + _LEAST_GAIN)
            if repaired < 0 or repair == _REPAIRS:
                break
            if repaired < first:
                steps[repaired * count : (repaired + 1) * count] = 0
                gains[repaired * count : (repaired + 1) * count] = 0
            else:
                column = repaired - first
                move = -pulls[column * count + best] * variances[column * count + best]
                for at in range(cells):
                    residuals[at] += move * whiten[column, at]
                    pulls[at] += move * pull[column, at]
        earlier = 0.0
        for step in range(first + width):
            total = _log_sum(sums, step + 1)
            values[row, owners[step]] += earlier - total
            earlier = total


@kernel(fastmath=True)
def _project(z: Array, matrix: Array, shifts: Array, skip: int, out: Array) -> None:
    """Fill ``out`` with ``z @ matrix - shifts``. Row ``j`` starts with ``j * skip`` zeros."""
    for at in range(len(out)):
        out[at] = -shifts[at]
    for j in range(0, len(z) - 3, 4):
        start = j * skip
        a, b, c, d = (
            matrix[j, start:],
            matrix[j + 1, start:],
            matrix[j + 2, start:],
            matrix[j + 3, start:],
        )
        z0, z1, z2, z3, rest = z[j], z[j + 1], z[j + 2], z[j + 3], out[start:]
        for at in range(len(rest)):
            rest[at] += z0 * a[at] + z1 * b[at] + z2 * c[at] + z3 * d[at]
    for j in range(len(z) - len(z) % 4, len(z)):
        z0, a = z[j], matrix[j]
        for at in range(len(out)):
            out[at] += z0 * a[at]


@kernel(fastmath=True)
def _accumulate(priors: Array, steps: Array, used: int, sums: Array) -> None:
    """Fill ``sums[s]`` with each component's joint log density of the first ``s`` steps."""
    count = len(priors)
    for k in range(count):
        sums[0, k] = priors[k]
    for step in range(used):
        for k in range(count):
            sums[step + 1, k] = sums[step, k] + steps[np.uint64(step * count + k)]


@kernel(fastmath=True)
def _best_repair(gains: Array, sums: Array, used: int, least: float) -> tuple[int, int]:
    """Return the step and component of the likeliest row that one repair gives. The step is -1 if
    no log density exceeds ``least``."""
    count, best, found_step, found_k = sums.shape[1], np.float32(least), -1, 0
    for step in range(used):
        better = np.int32(0)
        for k in range(count):
            better += np.int32(sums[used, k] + gains[np.uint64(step * count + k)] > best)
        for k in range(count if better else 0):
            reached = sums[used, k] + gains[step * count + k]
            if reached > best:
                best, found_step, found_k = reached, step, k
    return found_step, found_k


@kernel(fastmath=True)
def _log_sum(sums: Array, step: int) -> float:
    top, total, one = sums[step, 0], np.float32(0), np.float32(1)
    for k in range(sums.shape[1]):
        top = sums[step, k] if sums[step, k] > top else top
    for k in range(sums.shape[1]):
        # A series for exp(gap / 16), raised to the 16th power, vectorises where exp does not.
        x = max(sums[step, k] - top, np.float32(_NEGLIGIBLE)) * np.float32(1 / 16)
        x = one + x * (
            one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
        )
        x *= x
        x *= x
        x *= x
        total += x * x
    return float(top) + np.log(total)
