"""The sentence on one column: how often each of two classes has such a value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag import wording
from whyflag.arrays import Floats, Ints
from whyflag.table.binning import MISSING_BIN, OTHER_BIN
from whyflag.table.grid import Grid
from whyflag.table.schema import Column

_MOST_CACHED = 100_000


@dataclass(frozen=True)
class Contrast:
    """``counts`` is columns x classes x bins of training rows, by the model's verdict. ``noun`` is
    what those rows are called, and ``names`` is each class as it is printed."""

    grid: Grid
    counts: Ints
    columns: dict[str, Column]
    names: list[str]
    noun: str

    @cached_property
    def _known(self) -> dict[tuple[int, int, int, int], str]:
        return {}

    def text(self, at: int, own: int, code: int, other: int) -> str:
        """Describe the column's bin ``own`` for the class ``code`` against ``other``."""
        if (text := self._known.get(key := (at, own, code, other))) is None:
            if len(self._known) == _MOST_CACHED:
                self._known.clear()
            text = self._known[key] = self._write(at, own, code, other)
        return text

    def _write(self, at: int, own: int, code: int, other: int) -> str:
        both = self.counts[at][[code, other], : self.grid.sizes[at]]
        totals, first, last = both.sum(axis=1), own, own
        if not self.grid.categorical[at] and own != MISSING_BIN:
            first, last = _telling_run(both / np.maximum(totals, 1)[:, None], own)
        many, few = both[:, first : last + 1].sum(axis=1).tolist()
        usual = self._usual(at, both[1], first, last)
        return (
            f"{many:,} of {totals[0]:,} {self.noun} called {self.names[code]} have "
            f"{self._have(at, first, last)}, "
            f"and {few:,} of {totals[1]:,} called {self.names[other]}{usual}."
        )

    def _usual(self, at: int, counts: Ints, first: int, last: int) -> str:
        """Say what most rows of the other class have, if that is something else."""
        low = high = int(counts.argmax())
        if not self.grid.categorical[at] and 2 * counts[low] <= counts.sum():
            sums = np.cumsum(counts[1:])
            low, high = (1 + np.searchsorted(sums, np.array([0.1, 0.9]) * sums[-1])).tolist()
            low, high = (max(low, last + 1), high) if high > last else (low, min(high, first - 1))
        overlapping = low <= last and first <= high
        if (
            overlapping
            or (self.grid.categorical[at] and low == OTHER_BIN)
            or 2 * counts[low : high + 1].sum() <= counts.sum()
        ):
            return ""
        if not self.grid.categorical[at] and 0 < low <= high < first and not counts[1:low].any():
            low = 1  # a bound that none of them is beyond says nothing
        return f", most of which have {self._have(at, low, high)}"

    def _have(self, at: int, first: int, last: int) -> str:
        edges = self.grid.edges[at]
        if first == MISSING_BIN:
            return "no value"
        if self.grid.categorical[at]:
            names = self.columns[self.grid.names[at]].categories
            return (
                "a rare category"
                if first == OTHER_BIN
                else wording.category(names[int(edges[first - 2])])
            )
        ends = [f"more than {wording.number(edges[first - 2])}"] if first > 1 else []
        ends += [f"at most {wording.number(edges[last - 1])}"] if last <= len(edges) else []
        return " and ".join(ends) or "a value"


def _telling_run(shares: Floats, own: int) -> tuple[int, int]:
    """Return the run of bins around ``own`` in which the first class most exceeds the second.

    A run goes on to an end of the scale where that costs little, since one bound reads better.
    """
    gaps = shares[0] - shares[1]
    down, up = np.cumsum(gaps[own:0:-1]), np.cumsum(gaps[own:])
    first = 1 if down[-1] >= down.max() - 0.02 else own - int(down.argmax())
    last = len(gaps) - 1 if up[-1] >= up.max() - 0.02 else own + int(up.argmax())
    if (first, last) == (1, len(gaps) - 1):
        return own - int(down.argmax()), own + int(up.argmax())
    return first, last
