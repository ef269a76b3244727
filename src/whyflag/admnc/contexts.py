"""What is usual for similar rows: each column's histogram, given the bins of its partners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import kernel
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch

_COARSE = 4  # bins of a number that are taken together in a coarse context; a power of 2
_BLOCK = 4096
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
    """A cell's extremes are in its outermost bins, so only the rows of those are looked at, and
    not even those of a bin that holds one value."""
    firsts = np.flatnonzero(plan[:, 1] < 0)
    slots, rows = np.empty(_BLOCK, np.uint32), np.empty(binned.shape[1], np.uint32)
    for j, first in enumerate(firsts):
        last = firsts[j + 1] if j + 1 < len(firsts) else len(plan)
        values, bins, span, size = cells[j], binned[j], spans[j], shapes[first, 2]
        for row in range(len(values)):
            if values[row] < span[bins[row], 0]:
                span[bins[row], 0] = values[row]
            if values[row] > span[bins[row], 1]:
                span[bins[row], 1] = values[row]
        outermost, start = np.zeros(size, np.uint32), 0
        for c in range(first, last):
            for at in range(0, len(values), _BLOCK):
                a, b, own = binned[plan[c, 1], at:], binned[plan[c, 3], at:], bins[at : at + _BLOCK]
                steps = _steps(plan[c], shapes[c, 1])
                for row in range(len(own)):
                    slots[row] = _cell(a[row], b[row], steps) * np.uint32(size) + own[row]
                for row in range(len(own)):
                    counts[slots[row]] += 1
            for _ in range(shapes[c, 0] * shapes[c, 1]):
                low, high = 1, size - 1
                while low <= high and not counts[low]:
                    low += 1
                while low < high and not counts[high]:
                    high -= 1
                if low <= high:
                    extremes[start, 0], extremes[start, 1] = span[low, 1], span[high, 0]
                    outermost[low] = span[low, 0] < span[low, 1]
                    outermost[high] = span[high, 0] < span[high, 1]
                counts, start = counts[size:], start + 1
        found = 0
        for row in range(len(values)):
            rows[found] = row
            found += outermost[bins[row]]
        for c in range(first, last):
            a, b, steps = binned[plan[c, 1]], binned[plan[c, 3]], _steps(plan[c], shapes[c, 1])
            for at in range(found):
                value, cell = values[rows[at]], _cell(a[rows[at]], b[rows[at]], steps)
                if value < extremes[cell, 0] or value > extremes[cell, 1]:
                    extremes[cell, 0] = min(extremes[cell, 0], value)
                    extremes[cell, 1] = max(extremes[cell, 1], value)
            extremes = extremes[shapes[c, 0] * shapes[c, 1] :]


@kernel()
def _steps(context: Ints, width: int) -> tuple[Any, ...]:
    """Return for each partner what is added to its bin, the shift that divides by its step, and
    the cells that a group of it spans."""
    _, a, step_a, b, step_b = context
    u = np.uint32
    return (
        u(step_a - 1), u(np.log2(step_a)), u(width * (a >= 0)),
        u(step_b - 1), u(np.log2(step_b)), u(b >= 0),
    )  # fmt: skip


@kernel()
def _cell(a: int, b: int, s: tuple[Any, ...]) -> Any:
    return np.uint32(((a + s[0]) >> s[1]) * s[2] + ((b + s[3]) >> s[4]) * s[5])
