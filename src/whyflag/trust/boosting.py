"""Choosing the tuned representatives one after another, and fitting their evidence jointly."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Bools, Floats
from whyflag.table.grid import Grid
from whyflag.trust.boosting_kernels import (
    add_histograms,
    best_split,
    draw,
    exact_histogram,
    gradients,
    part,
    step,
)
from whyflag.trust.curves import Patch

_ROUNDS = 900
_BURST = 3  # rounds on one sample of rows, for one class
_RATE = 0.8
_SAMPLE = 12_000
_NEW_TERM = 0.6  # of its gain counts, for a split that needs a term of its own
_LEAST_GAIN = 0.05
_PATIENCE = 200  # patches


@dataclass(frozen=True)
class Lesson:
    """Columns x rows of bins, classes x rows of the model's probabilities, and the rows'
    weights. If it is ``watching``, the rows of no weight tell when to stop."""

    binned: Array
    targets: Floats
    weights: Floats
    watching: bool = False


class _Terms:
    """The terms in use. ``used[i, j]`` marks a pair, and ``used[i, i]`` a column."""

    def __init__(self, width: int, most: int) -> None:
        self.used, self.left = np.zeros((width, width), bool), most

    def merits(self, root: int | None) -> Floats:
        """Return how much of a split's gain counts, at the root or below one."""
        costs = 1 - self.used.diagonal() + (0 if root is None else 1 - self.used[root])
        return np.where(costs <= self.left, _NEW_TERM**costs, 0.0)

    def add(self, i: int, j: int) -> None:
        for a, b in ((j, j), (i, j)):
            self.left -= not self.used[a, b]
            self.used[a, b] = self.used[b, a] = True


def boost(
    lesson: Lesson, grid: Grid, most: int, rng: np.random.Generator
) -> tuple[Floats, list[Patch]]:
    """Return each class's intercept, and the patches of at most ``most`` terms.

    Of two classes, the first keeps a margin of zero.
    """
    binned, by_row = lesson.binned, np.ascontiguousarray(lesson.binned.T)
    targets, weights = lesson.targets.astype(np.float32), lesson.weights.astype(np.float32)
    count, sizes, categorical = len(targets), grid.sizes, np.array(grid.categorical)
    intercepts = np.log(lesson.targets @ lesson.weights + 1)
    intercepts -= intercepts[0]
    margins = np.repeat(intercepts[:, None], len(weights), axis=1).astype(np.float32)
    slopes, curves = np.empty((2, len(weights)), np.float32)
    whole, half = np.empty((2, len(binned), sizes.max()), np.complex64)
    exact, every = np.empty_like(whole[:1]), np.empty(len(weights), np.uint32)
    luck = rng.random(2 * len(weights), np.float32)
    terms, patches = _Terms(len(binned), most), []
    # The class whose last trees gained most is the next to get some.
    promise: dict[int, float] = dict.fromkeys(range(count == 2, count), np.inf)

    def split(sums: Array, root: int | None) -> tuple[int, float, Bools]:
        side = np.empty(sizes.max(), bool)
        return *best_split(sums, sizes, categorical, terms.merits(root), side), side

    watched, best = np.flatnonzero(weights == 0), (np.inf, 0)
    for _ in range(int(_ROUNDS * np.sqrt(count - 1)) // _BURST):
        code = max(promise, key=promise.__getitem__)
        if promise[code] < _LEAST_GAIN:
            break
        rest = _rest(margins, code)
        own, promise[code] = margins[code] - rest, 0.0
        for turn in range(_BURST):
            gradients(own, targets[code], weights, slopes, curves)
            if not turn:
                rows, factors = draw(
                    slopes, curves, luck[rng.integers(len(weights)) :][: len(weights)], _SAMPLE
                )
            add_histograms(by_row, rows, slopes, curves, factors, whole)
            root, gain, side = split(whole, None)
            if root < 0:
                break
            terms.add(root, root)
            inside = side[binned[root][rows]]
            if 2 * np.count_nonzero(inside) > len(rows):
                side, inside = ~side, ~inside
            add_histograms(by_row, rows[inside], slopes, curves, factors[inside], half)
            middle = part(binned[root], side, every)
            for outer, sums, members in (
                (side, half, every[:middle]),
                (~side, whole - half, every[middle:]),
            ):
                column, _, inner = split(sums, root)
                column = root if column < 0 else column
                terms.add(root, column)
                exact_histogram(members, binned[column], slopes, curves, exact[0])
                more = best_split(exact, sizes[column:], categorical[column:], np.ones(1), inner)[1]
                values = step(members, binned[column], exact[0], inner, _RATE, own)
                patches.append(Patch(code, root, outer, column, inner, *values))
                gain += more
            promise[code] += gain / _BURST
        margins[code] = own + rest
        if lesson.watching:
            own = margins[:, watched] - margins[:, watched].max(axis=0)
            loss = np.log(np.exp(own).sum(axis=0)).sum() - np.vdot(own, targets[:, watched])
            best = min(best, (loss, len(patches)))
            if len(patches) > 2 * best[1] + _PATIENCE:
                break
    return intercepts, patches[: best[1]] if lesson.watching else patches


def _rest(margins: Array, code: int) -> Array:
    """Return the logarithm of the other classes' summed odds."""
    others = np.delete(margins, code, axis=0)
    if len(others) == 1:
        return others[0]
    top = others.max(axis=0)
    others -= top
    return top + np.log(np.exp(others, out=others).sum(axis=0))
