"""Cutting a column into bins."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import kernel
from whyflag.table.schema import Column

MISSING_BIN = 0
OTHER_BIN = 1  # of a category column: the rare categories, and those that the fit did not see


@dataclass(frozen=True)
class Bins:
    """The bins of one column. Bin 0 holds the missing values.

    For numbers, bin ``i`` holds ``edges[i - 2] < x <= edges[i - 1]``, and the last one all above.
    For categories, ``edges`` holds the sorted codes that have a bin of their own, from bin 2 on.
    """

    column: Column
    edges: Floats

    @classmethod
    def fit(
        cls,
        column: Column,
        cells: Floats,
        most: int,
        weights: Floats | None = None,
        least_weight: float = 0.0,
    ) -> "Bins":
        """Make at most ``most`` bins. A category lighter than ``least_weight`` shares one."""
        seen = ~np.isnan(cells)
        if column.kind == "category":
            codes = cells[seen].astype(np.intp)
            totals = np.bincount(codes, None if weights is None else weights[seen])
            common = np.argsort(-totals, kind="stable")[: most - 2]
            common = common[(totals[common] >= least_weight) & (totals[common] > 0)]
            return cls(column, np.sort(common).astype(np.float64))
        ordered = np.sort(cells[seen])
        values = ordered[np.concatenate([ordered[1:] != ordered[:-1], [False]])[: len(ordered)]]
        if len(values) > most - 2:
            # Half of the edges follow the rows and half the distinct values, to resolve long tails.
            shares = np.linspace(0, 1, (most - 2) // 2 + 1, endpoint=False)[1:]
            picks = [source[(shares * len(source)).astype(np.intp)] for source in (ordered, values)]
            values = np.unique(np.concatenate(picks))
        return cls(column, values)

    def __len__(self) -> int:
        return len(self.edges) + 2

    def of(self, cells: Floats) -> Ints:
        """Return each cell's bin."""
        if self.column.kind == "category":
            # The last place serves UNSEEN, which is -1, and the one before it serves missing.
            table = np.full(len(self.column.categories) + 2, OTHER_BIN, np.uint16)
            table[self.edges.astype(np.intp)] = np.arange(2, len(self))
            table[-2] = MISSING_BIN
            return table[np.where(np.isnan(cells), -2, cells).astype(np.intp)]
        padded = np.full(2 ** len(self.edges).bit_length(), np.inf)
        padded[: len(self.edges)] = self.edges
        bins = np.empty(len(cells), np.uint16)
        _search(padded, np.require(cells, np.float64, ["C", "W"]), bins)
        return bins


@kernel()
def _search(edges: Floats, cells: Floats, bins: Array) -> None:
    """Count the edges below each cell. A block of rows takes each step together, with no branch."""
    for start in range(0, len(cells), 256):
        block, below = cells[start : start + 256], bins[start : start + 256]
        for row in range(len(block)):
            below[row] = 0
        step = len(edges) // 2
        while step:
            for row in range(len(block)):
                below[row] += step * (edges[np.uint64(below[row] + step - 1)] < block[row])
            step //= 2
        for row in range(len(block)):
            below[row] = below[row] + 1 if block[row] == block[row] else MISSING_BIN
