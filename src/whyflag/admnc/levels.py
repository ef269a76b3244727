"""Categories as the levels of the model's tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag.arrays import Array, Floats

_MOST_LEVELS = 500  # of one column
_UNSEEN_ROWS = 0.5  # the rows that each category is credited with, seen or not


def slots(codes: Floats) -> Array:
    """Number encoded cells from 0: missing, unseen, and then each category."""
    return np.where(np.isnan(codes), 0, codes + 2).astype(np.intp)


@dataclass(frozen=True)
class Levels:
    """``counts`` has, for each category column, the training rows in each of its slots.

    A column's level 0 is missing. Level 1 is shared by the unseen and the rare categories, which
    are told apart by their counts alone. The levels of all columns are numbered in one run.
    """

    counts: tuple[Floats, ...]

    @cached_property
    def _own(self) -> list[Array]:
        """Each slot's level within its column."""
        levels = []
        for counts in self.counts:
            common = 2 + np.argsort(-counts[2:], kind="stable")[:_MOST_LEVELS]
            common = np.sort(common[counts[common] > 1.5])
            own = np.minimum(np.arange(len(counts)), 1)
            own[common] = np.arange(2, len(common) + 2)
            levels.append(own)
        return levels

    @cached_property
    def starts(self) -> Array:
        """Each column's first level, and then the number of levels."""
        return np.cumsum([0, *(own.max() + 1 for own in self._own)])

    @cached_property
    def shares(self) -> Floats:
        """Each level's share of the rows."""
        sums = [
            np.bincount(*pair) + _UNSEEN_ROWS for pair in zip(self._own, self.counts, strict=True)
        ]
        return np.concatenate([np.zeros(0), *(each / each.sum() for each in sums)])

    @cached_property
    def _lookup(self) -> tuple[Array, Array, Floats]:
        levels, logs = [np.zeros(0, np.uint32)], [np.zeros(0)]
        for own, counts, start in zip(self._own, self.counts, self.starts, strict=False):
            levels.append((own + start).astype(np.uint32))
            logs.append(
                np.log((counts + _UNSEEN_ROWS) / (np.bincount(own, counts) + _UNSEEN_ROWS)[own])
            )
        first_slots = np.cumsum([len(each) for each in levels[:-1]], dtype=np.intp)
        return first_slots[:, None], np.concatenate(levels), np.concatenate(logs)

    def of(self, codes: Floats) -> tuple[Array, Floats]:
        """Return each cell's level, and its log probability within that level; columns x rows."""
        first_slots, levels, logs = self._lookup
        places = slots(codes) + first_slots
        return levels[places], logs[places]
