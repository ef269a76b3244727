"""A tree over bins while it is being searched and polished."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Bools
from whyflag.table.binning import MISSING_BIN, OTHER_BIN, Bins
from whyflag.trees.conditions import Condition, Membership, Range
from whyflag.trees.tree import Branch


@dataclass
class Draft:
    """A split on a candidate column. ``side`` marks the fine bins that go to ``yes``."""

    column: int
    side: Bools
    yes: "Draft | None" = None
    no: "Draft | None" = None

    def splits(self) -> Iterator["Draft"]:
        yield self
        for child in (self.yes, self.no):
            if child is not None:
                yield from child.splits()

    def to_branch(self, columns: list[Bins]) -> Branch:
        yes, no = (child.to_branch(columns) if child else None for child in (self.yes, self.no))
        return Branch(_condition(columns[self.column], self.side), yes, no)


def _condition(bins: Bins, side: Bools) -> Condition:
    column, missing = bins.column, bool(side[MISSING_BIN])
    if column.kind == "category":
        inside = not side[OTHER_BIN]
        codes = bins.edges[side[2 : len(bins)] == inside].astype(np.intp)
        return Membership(column.name, tuple(column.categories[c] for c in codes), inside, missing)
    below = int(side[1 : len(bins)].sum())
    if 0 < below <= len(bins.edges):
        return Range(column.name, upper=float(bins.edges[below - 1]), missing=missing)
    return Range(column.name, missing=missing, numbers=below > 0)
