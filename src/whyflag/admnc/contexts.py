"""What is usual for similar rows: each column's histogram, given the bins of its partners."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import kernel
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch

_COARSE = 4  # bins of a number that are taken together in a coarse context
_MOST_CELLS = 20_000  # of a context of two columns
_NARROW = 200  # columns, beyond which there are no coarse contexts


def choose_contexts(grid: Grid, partners: list[list[int]]) -> Ints:
    """Return a row for each context: its column, and two partners, each followed by its step.

    A partner of -1 is none. A column's first context has no partner.
    """
    steps = [1 if categorical else _COARSE for categorical in grid.categorical]
    plan = []
    for j, own in enumerate(partners):
        plan += [(j, partner, 1, -1, 1) for partner in (-1, *own)]
        if own and len(partners) <= _NARROW:
            a, b = own[0], next((b for b in own[1:] if grid.categorical[b]), own[:2][-1])
            plan += [(j, a, _COARSE, -1, 1)] * (steps[a] > 1)
            if a != b and np.prod(grid.sizes[[j, a, b]]) <= _MOST_CELLS * steps[a] * steps[b]:
                plan.append((j, a, steps[a], b, steps[b]))
    return np.array(plan, np.int64)


def group(bins: Array, step: int) -> Array:
    """Merge runs of ``step`` bins. The bin of the missing values stays apart."""
    return (bins.astype(np.intp) + step - 1) // step


@dataclass(frozen=True)
class Contexts:
    """A context has a cell for each combination of its partners' groups of bins.

    ``counts`` has a histogram for each cell of each context, in one run. ``extremes`` has the
    lowest and highest value in each cell, and ``spans`` those in each column's bins.
    """

    plan: Ints
    sizes: Ints
    counts: Ints
    extremes: Floats
    spans: Floats

    @classmethod
    def of(cls, plan: Ints, grid: Grid, batch: Batch, binned: Array) -> "Contexts":
        """Count one batch, whose bins are columns x rows."""
        cells = batch.stack(grid.names)
        shapes = _shapes(plan, grid.sizes)
        counts = np.zeros(shapes.prod(axis=1).sum(), np.int64)
        extremes = np.tile([np.inf, -np.inf], (shapes[:, :2].prod(axis=1).sum(), 1))
        spans = np.tile([np.inf, -np.inf], (len(cells), grid.sizes.max(), 1))
        _count(cells, binned, plan, shapes, counts, extremes, spans)
        return cls(plan, grid.sizes, counts, extremes, spans)

    def __add__(self, other: "Contexts") -> "Contexts":
        widest = (
            np.stack([np.minimum(a, b)[..., 0], np.maximum(a, b)[..., 1]], axis=-1)
            for a, b in ((self.extremes, other.extremes), (self.spans, other.spans))
        )
        return Contexts(self.plan, self.sizes, self.counts + other.counts, *widest)

    def check(self, grid: Grid) -> None:
        """Check counts that were read from a file."""
        plan, width = self.plan, len(grid.names)
        require(np.array_equal(self.sizes, grid.sizes) and plan.shape[1:] == (5,), "contexts")
        require(np.array_equal(plan[plan[:, 1] < 0, 0], np.arange(width)), "contexts")
        require(
            ((plan >= [0, -1, 1, -1, 1]) & (plan < [width, width, 99, width, 99])).all(), "contexts"
        )
        found = self.counts.shape, self.extremes.shape, self.spans.shape
        cells, bins = self._starts[-1]
        require(found == ((bins,), (cells, 2), (width, self.sizes.max(), 2)), "counts")

    @cached_property
    def shapes(self) -> Array:
        return _shapes(self.plan, self.sizes)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([(0, 0), *np.cumprod(self.shapes, axis=1)[:, 1:]], axis=0)

    def histograms(self, context: int) -> tuple[Ints, Floats]:
        """Return cells x bins of counts, and each cell's lowest and highest value."""
        cells, bins = map(slice, self._starts[context], self._starts[context + 1])
        return self.counts[bins].reshape(-1, self.shapes[context, 2]), self.extremes[cells]

    def cells(self, context: int, binned: Array) -> Ints:
        """Return the cell of each row."""
        _, a, step_a, b, step_b = self.plan[context].tolist()
        first, second = (
            group(binned[at], step) * (at >= 0) for at, step in ((a, step_a), (b, step_b))
        )
        return first * self.shapes[context, 1] + second


def _shapes(plan: Ints, sizes: Ints) -> Array:
    """Return contexts x (groups of the first partner, groups of the second, bins of the column)."""
    partners, steps = plan[:, [1, 3]], plan[:, [2, 4]]
    groups = np.where(partners < 0, 1, (sizes[partners] + steps - 2) // steps + 1)
    return np.column_stack([groups, sizes[plan[:, 0]]])


@kernel()
def _count(
    cells: Floats,
    binned: Array,
    plan: Ints,
    shapes: Array,
    counts: Ints,
    extremes: Floats,
    spans: Floats,
) -> None:
    places = np.zeros((2, 256), np.uint32)
    for c in range(len(plan)):
        j, a, b = plan[c, 0], plan[c, 1], plan[c, 3]
        for at in range(256):
            places[0, at] = (at + plan[c, 2] - 1) // plan[c, 2] * shapes[c, 1] if a >= 0 else 0
            places[1, at] = (at + plan[c, 4] - 1) // plan[c, 4] if b >= 0 else 0
        values, bins, first, second, size = (
            cells[j],
            binned[j],
            binned[a],
            binned[b],
            np.uint32(shapes[c, 2]),
        )
        for row in range(len(values)):
            cell, value = places[0, first[row]] + places[1, second[row]], values[row]
            counts[cell * size + bins[row]] += 1
            if value < extremes[cell, 0] or value > extremes[cell, 1]:
                extremes[cell, 0] = min(extremes[cell, 0], value)
                extremes[cell, 1] = max(extremes[cell, 1], value)
        for row in range(len(values) if a < 0 else 0):
            if values[row] < spans[j, bins[row], 0]:
                spans[j, bins[row], 0] = values[row]
            if values[row] > spans[j, bins[row], 1]:
                spans[j, bins[row], 1] = values[row]
        used = shapes[c, 0] * shapes[c, 1]
        counts, extremes = counts[used * shapes[c, 2] :], extremes[used:]
