"""Rows that mix the columns of two real ones.

On real rows alone, a column that the model ignores can stand in for one that it uses. Mixed rows
part the two.
"""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Bools, Floats, Ints

_ALIKE = 0.5  # the share of mixes within one class
_FEW = 0.5


@dataclass(frozen=True)
class Mixes:
    """Each is the row ``bases``, with the ``swapped`` features (features x mixes) of ``donors``."""

    bases: Ints
    donors: Ints
    swapped: Bools

    @classmethod
    def draw(
        cls, verdicts: Ints, weights: Floats, features: int, count: int, rng: np.random.Generator
    ) -> "Mixes":
        """Half of them swap a few columns, as a test of a reason does, and half any number."""
        totals = np.bincount(verdicts, weights)
        # The square root gives a rare class more than its share.
        odds = np.sqrt(totals) / np.sqrt(totals).sum()
        own = rng.choice(len(totals), count, p=odds)
        other = rng.choice(len(totals), count, p=odds)
        while (same := (own == other) & (np.arange(count) >= _ALIKE * count)).any():
            other[same] = rng.choice(len(totals), same.sum(), p=odds)
        shares = np.where(rng.random(count) < _FEW, min(0.5, 4 / features), rng.random(count))
        swapped = rng.random((features, count), np.float32) < shares
        bases, donors = (of_classes(verdicts, np.sqrt(weights), each, rng) for each in (own, other))
        return cls(bases, donors, swapped)

    def sources(self, places: list[int], width: int) -> Ints:
        """Return columns x mixes: the row that each cell comes from. ``places`` has the position
        of each feature among the ``width`` columns."""
        sources = np.tile(self.bases.astype(np.int32), (width, 1))
        sources[places] = np.where(self.swapped, self.donors.astype(np.int32), sources[0])
        return sources


def of_classes(verdicts: Ints, weights: Floats, wanted: Ints, rng: np.random.Generator) -> Ints:
    """Draw a row of each wanted class, with a chance in proportion to its weight."""
    rows = np.empty(wanted.shape, np.intp)
    for code in np.unique(wanted):
        own = np.flatnonzero(verdicts == code)
        counts = rng.multinomial(
            np.count_nonzero(wanted == code), weights[own] / weights[own].sum()
        )
        rows[wanted == code] = rng.permutation(np.repeat(own, counts))
    return rows
