"""The counts that show a value to be odd, from the context in which it is rarest."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from whyflag import wording
from whyflag.admnc.contexts import Contexts
from whyflag.admnc.levels import slots
from whyflag.arrays import Array, Floats, Ints
from whyflag.table.binning import MISSING_BIN, OTHER_BIN
from whyflag.table.grid import Grid
from whyflag.table.rounding import outward
from whyflag.table.schema import Column
from whyflag.trees.conditions import Condition, Membership, Range, conjunction

_LEAST_ROWS = 20  # of a context
_RARE = 0.05  # a larger share shows nothing
_PREFERENCE = 1.5  # for each condition, since similar rows tell the reader more than all rows
# Any narrow range holds few rows, so it must be this much emptier than a tail to say as much.
_NARROW_INSIDE, _NARROW_IN_A_TAIL = 4, 30


class Claim(IntEnum):
    """What few rows are: above or below a bound, within a closed range, inside an open one, or
    the same as the row in their category or in being missing."""

    ABOVE, BELOW, WITHIN, INSIDE, SAME = range(5)


@dataclass(frozen=True)
class Evidence:
    """Of ``rows`` training rows that meet the conditions, ``usual_rows`` are as ``usual`` says, and
    ``rare_rows`` as ``claim`` and ``bounds`` do.

    ``usual`` is a closed range, a category, or ``None`` for missing.
    """

    conditions: tuple[Condition, ...]
    rows: int
    usual: tuple[float, float] | str | None
    usual_rows: int
    claim: Claim
    bounds: tuple[float, ...]
    rare_rows: int

    def text(self, noun: str) -> str:
        """Write the sentence. ``noun`` is what the training rows are called."""
        among = f"similar {noun} ({conjunction(self.conditions)})" if self.conditions else noun
        if isinstance(self.usual, tuple):
            usual = _span(*self.usual)
        else:
            usual = "no value" if self.usual is None else wording.category(self.usual)
        forms = "more than {}", "less than {}", "", "more than {} and less than {}", "the same"
        rare = forms[self.claim].format(*map(wording.number, self.bounds)) or _span(*self.bounds)
        few = {0: "none has", 1: "only 1 has"}.get(self.rare_rows, f"only {self.rare_rows:,} have")
        many = f"{self.usual_rows:,} {'has' if self.usual_rows == 1 else 'have'} {usual} and "
        return f"Of {self.rows:,} {among}, {many * (self.usual_rows > self.rare_rows)}{few} {rare}."


def _span(low: float, high: float) -> str:
    return wording.number(low) + ("" if low == high else f" to {wording.number(high)}")


@dataclass(frozen=True)
class Witness:
    """Finds evidence about one column. ``slots`` is the training rows of each of its categories."""

    at: int
    grid: Grid
    contexts: Contexts
    columns: dict[str, Column]
    slots: Ints | None

    def find(self, values: Floats, binned: Array) -> list[Evidence | None]:
        """``binned`` is columns x rows. A row gets ``None`` if no context shows it to be rare."""
        own, bins = np.flatnonzero(self.contexts.plan[:, 0] == self.at), binned[self.at]
        found = np.array([self._weigh(context, values, binned) for context in own.tolist()])
        best = found[:, 0].argmin(axis=0)
        shares, cells, claims, counts = found[best, :, np.arange(len(best))].T
        # Between the values that were seen, the gap is named by the bin above it.
        bins = bins + (claims == Claim.INSIDE) * (values > self.contexts.spans[self.at, bins, 1])
        keys = map(tuple, np.array([own[best], cells, claims, counts, bins], np.int64).T.tolist())
        known: dict[tuple[int, ...], Evidence] = {}
        return [
            (known.get(key) or known.setdefault(key, self._evidence(*key))) if shown else None
            for key, shown in zip(keys, np.isfinite(shares), strict=True)
        ]

    def _weigh(self, context: int, values: Floats, binned: Array) -> list[Array]:
        """Return for each row how rare this context makes it (infinite if not), its cell, the best
        claim there, and the rows that this counts."""
        histograms, extremes = self.contexts.histograms(context)
        partners = [at for at in self.contexts.plan[context, [1, 3]] if at >= 0]
        cells, bins = self.contexts.cells(context, binned), binned[self.at]
        sums = np.cumsum(histograms, axis=1)
        rows, counts = sums[cells, -1], histograms[cells, bins]
        usable = rows >= (_LEAST_ROWS if partners else 0)
        for partner in partners:
            if self.grid.categorical[partner]:
                usable &= binned[partner] != OTHER_BIN  # too long a list to print
        claims, costs = np.full(len(cells), Claim.SAME), counts + 1
        if self.slots is None:
            above = rows - sums[cells, bins] + counts
            below = sums[cells, bins] - histograms[cells, MISSING_BIN]
            options = self._numeric_options(
                values, bins, extremes[cells], rows, [above, below, counts]
            )
            numbers = (bins != MISSING_BIN) & (rows > histograms[cells, MISSING_BIN])
            claims = np.where(numbers, options[1].argmin(axis=0), claims)
            chosen = options[:, np.minimum(claims, Claim.INSIDE), np.arange(len(cells))]
            counts, costs = np.where(numbers, chosen, [counts, costs])
        elif partners:
            usable &= (bins != OTHER_BIN) | (counts == 0)  # that bin holds other categories too
        else:
            counts = self.slots[slots(values)]
            costs = counts + 1
        shares = costs / (rows + 1)
        usable &= (shares <= _RARE) | (costs == 1) | (costs == 2) & (rows >= _LEAST_ROWS // 2)
        return [
            np.where(usable, shares / _PREFERENCE ** len(partners), np.inf),
            cells,
            claims,
            counts,
        ]

    def _numeric_options(
        self, values: Floats, bins: Array, extremes: Floats, rows: Ints, counts: list[Ints]
    ) -> Ints:
        """Return (rows counted, cost) x the four claims on a number x rows."""
        above, below, within = counts
        (lowest, highest), (first, last) = extremes.T, self.contexts.spans[self.at, bins].T
        # A row of the fit counts itself. If its bin is thin, being the extreme says the most.
        thin = (first < last) & (within <= _RARE * rows)
        above = above * ((values < highest) | (values == highest) & ~thin)
        below = below * ((values > lowest) | (values == lowest) & ~thin)
        narrow = np.where(
            np.minimum(above, below) > _RARE * rows, _NARROW_INSIDE, _NARROW_IN_A_TAIL
        )
        seen, never = (first <= values) & (values <= last), rows + 9
        costs = (
            above + 1,
            below + 1,
            np.where(seen, (within + 1) * narrow, never),
            np.where(seen, never, narrow),
        )
        return np.array([(above, below, within, 0 * within), costs])

    def _evidence(self, context: int, cell: int, claim: int, count: int, own: int) -> Evidence:
        histograms, extremes = self.contexts.histograms(context)
        histogram, spans = histograms[cell], self.contexts.spans[self.at]
        under, over = spans[:own, 1].max(initial=-np.inf), spans[own:, 0].min(initial=np.inf)
        bounds: tuple[float, ...] = ()
        if claim == Claim.ABOVE:
            bounds = (outward(under, over) if count else extremes[cell, 1],)
        elif claim == Claim.BELOW:
            ends = spans[own + 1 :, 0].min(initial=np.inf), spans[: own + 1, 1].max()
            bounds = (outward(*ends) if count else extremes[cell, 0],)
        elif claim != Claim.SAME:
            bounds = (
                self._closed(own, own, (-np.inf, np.inf))
                if claim == Claim.WITHIN
                else (under, over)
            )
        usual = self._usual(histogram, extremes[cell], claim in (Claim.WITHIN, Claim.INSIDE))
        return Evidence(
            self._conditions(context, cell),
            int(histogram.sum()),
            *usual,
            Claim(claim),
            bounds,
            count,
        )

    def _usual(
        self, histogram: Ints, extremes: Floats, one_bin: bool
    ) -> tuple[tuple[float, float] | str | None, int]:
        """Return the commonest category, the central 90% of numbers or their fullest bin, or
        missing if that is commoner; and its rows."""
        usual: tuple[float, float] | str | None = None
        rows, sums = 0, np.cumsum(histogram[1:])
        if self.slots is not None and len(histogram) > 2:
            best = int(histogram[2:].argmax())
            column = self.columns[self.grid.names[self.at]]
            usual, rows = (
                column.categories[int(self.grid.edges[self.at][best])],
                histogram[best + 2],
            )
        elif self.slots is None and sums[-1]:
            ends = np.searchsorted(sums, np.array([_RARE, 1 - _RARE]) * sums[-1])
            first, last = (1 + (np.repeat(histogram[1:].argmax(), 2) if one_bin else ends)).tolist()
            usual, rows = (
                self._closed(first, last, tuple(extremes)),
                histogram[first : last + 1].sum(),
            )
        return (
            (usual, int(rows))
            if rows > histogram[MISSING_BIN]
            else (None, int(histogram[MISSING_BIN]))
        )

    def _closed(self, first: int, last: int, limits: tuple[float, ...]) -> tuple[float, float]:
        """Return round ends around these bins' values within the limits, and no other bin's."""
        spans = self.contexts.spans[self.at]
        low = max(spans[first : last + 1, 0].min(), limits[0])
        high = min(spans[first : last + 1, 1].max(), limits[1])
        if low == high:
            return float(low), float(high)
        return outward(low, spans[:first, 1].max()), outward(
            high, spans[last + 1 :, 0].min(initial=np.inf)
        )

    def _conditions(self, context: int, cell: int) -> tuple[Condition, ...]:
        _, a, step_a, b, step_b = self.contexts.plan[context].tolist()
        places = divmod(cell, int(self.contexts.shapes[context, 1]))
        return tuple(
            self._condition(*each)
            for each in zip((a, b), (step_a, step_b), places, strict=True)
            if each[0] >= 0
        )

    def _condition(self, at: int, step: int, place: int) -> Condition:
        name, edges = self.grid.names[at], self.grid.edges[at].tolist()
        if self.grid.categorical[at]:
            listed = (self.columns[name].categories[int(edges[place - 2])],) if place else ()
            return Membership(name, listed, missing=not place)
        if place == MISSING_BIN:
            return Range(name, missing=True, numbers=False)
        # A bound that no training row is beyond is left out.
        first, last, spans = (place - 1) * step + 1, place * step, self.contexts.spans[at]
        filled = spans[:, 0] <= spans[:, 1]
        lower = edges[first - 2] if filled[:first].any() else None
        return Range(name, lower, edges[last - 1] if filled[last + 1 :].any() else None)
