"""A tree over bins while it is being searched and polished."""

from collections.abc import Iterator
from dataclasses import dataclass

from whyflag.arrays import Bools
from whyflag.table.binning import Bins
from whyflag.trees.readable import split_of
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
        return Branch(split_of(columns[self.column], self.side), yes, no)
