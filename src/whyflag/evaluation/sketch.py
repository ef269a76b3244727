"""The distribution of any number of scores, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Floats
from whyflag.batches import Batches

_CELLS = 2**16
_EXACT = 1000  # lowest values


@dataclass(frozen=True)
class Sketch:
    """Rising ``values``, each the highest in its cell, and cells x amounts that were added up.

    Values share a cell if they differ only in their last ``dropped`` bits. Those are the fewest
    that leave 65,536 cells, so a sketch does not depend on the order of its rows. The sum up to
    each of its values is exact.
    """

    values: Floats
    sums: Floats
    dropped: int = 0

    @classmethod
    def of(cls, values: Floats, *amounts: Array) -> "Sketch":
        """With no amounts, rows are counted."""
        if not amounts:
            return cls.merge([cls(np.sort(values + 0.0), np.ones((len(values), 1)))])
        order = np.argsort(values)
        return cls.merge([cls(values[order] + 0.0, np.column_stack(amounts)[order].astype(float))])

    @classmethod
    def merge(cls, parts: list["Sketch"]) -> "Sketch":
        values = np.concatenate([part.values for part in parts])
        # A stable sort only has to merge the sorted runs.
        order, dropped = np.argsort(values, kind="stable"), max(part.dropped for part in parts)
        values, sums = values[order], np.concatenate([part.sums for part in parts])[order]
        if not len(values):
            return cls(values, sums)
        changes = values.view(np.uint64)[1:] ^ values.view(np.uint64)[:-1]
        if len(changes) >= _CELLS:
            dropped = max(dropped, int(np.partition(changes, -_CELLS)[-_CELLS]).bit_length())
        apart = changes >> dropped > 0
        apart[np.flatnonzero(changes)[:_EXACT]] = True
        ends = np.append(np.flatnonzero(apart), len(values) - 1)
        return cls(values[ends], np.add.reduceat(sums, np.append(0, ends[:-1] + 1)), dropped)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def rows(self) -> Floats:
        return self.sums[:, 0]

    def quantile(self, share: float, scores: Batches[Floats]) -> float:
        """Return NumPy's quantile of the sketched scores, with another pass where that takes
        one."""
        rank, fraction = divmod(share * (self.rows.sum() - 1), 1)
        low, high = self._at(np.array([rank, rank + (fraction > 0)]), scores)
        return float(np.quantile([low, high], fraction))

    def _at(self, ranks: Floats, scores: Batches[Floats]) -> Floats:
        ends = np.cumsum(self.rows)
        first, last = np.searchsorted(ends, ranks, "right")
        if not self.dropped or last < _EXACT:
            return self.values[[first, last]]
        low, high = self.values[first - 1], self.values[last]
        finer = scores.reduce(lambda own: Sketch.of(own[(own > low) & (own <= high)]), Sketch.merge)
        return finer._at(ranks - ends[first - 1], scores)
