"""How good verdicts are."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag import wording
from whyflag.arrays import Array, Bools, Ints
from whyflag.table.census import Cells
from whyflag.table.labels import Classes, Label, Labels

_Z = 1.959963984540054  # of a two-sided 95% interval


@dataclass(frozen=True)
class Share:
    """``hits`` of ``rows``, with a 95% Wilson interval that counts copies of a row once."""

    hits: int
    rows: int
    value: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, hits: int, rows: int, distinct: int) -> "Share":
        if not rows:
            return cls(0, 0, None, None, None)
        share, spread = hits / rows, _Z**2 / max(distinct, 1)
        middle = (share + spread / 2) / (1 + spread)
        half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
        low, high = (middle - half) * (hits > 0), 1.0 if hits == rows else middle + half
        return cls(int(hits), int(rows), float(share), float(abs(low)), float(high))

    @property
    def interval(self) -> str:
        return " to ".join(wording.percent(end, "", self.value) for end in (self.low, self.high))

    def __str__(self) -> str:
        return f"{wording.percent(self.value)} ({self.interval})" if self.rows else "n/a"


@dataclass(frozen=True)
class Truth:
    """Groups of labelled rows that a model treats alike: each one's label, its ``rows``, and how
    many of those are ``distinct``."""

    labels: Labels
    classes: Classes
    rows: Array
    distinct: Array

    @classmethod
    def of(cls, cells: Cells, labels: tuple[Label, ...], classes: Classes) -> "Truth":
        """The first key of the cells is their label."""
        return cls(Labels(labels, cells.keys[0]), classes, cells.rows, cells.distinct)

    @cached_property
    def codes(self) -> Ints:
        """Each group's class, or -1 for a new one."""
        return self.classes.of(self.labels)

    def shares(self, hits: Bools, groups: Ints, count: int) -> list[Share]:
        """Return the share of hits in each of ``count`` larger groups."""
        totals = (
            np.bincount(groups, w, count) for w in (hits * self.rows, self.rows, self.distinct)
        )
        return [Share.of(*map(int, numbers)) for numbers in zip(*totals, strict=True)]

    def share(self, hits: Bools, among: Bools | bool = True) -> Share:
        return self.shares(hits, np.broadcast_to(among, hits.shape).astype(np.intp), 2)[1]


@dataclass(frozen=True)
class Quality:
    """Figures of one model on one set of rows. Rows count once each, whatever their weight.

    ``confusion`` has a row for each true class and a column for each verdict. ``by_label`` is the
    share of each original label that got the right verdict. The last three need a normal class.
    """

    accuracy: Share
    mcc: float
    confusion: tuple[tuple[int, ...], ...]
    by_label: dict[str, Share]
    recall: Share | None = None
    precision: Share | None = None
    false_positive_rate: Share | None = None

    @classmethod
    def of(cls, truth: Truth, verdicts: Ints) -> "Quality":
        count, right = len(truth.classes.values), truth.codes == verdicts
        # Rows of a class that the model does not know take one more row and column.
        cells = np.bincount(
            truth.codes % (count + 1) * (count + 1) + verdicts, truth.rows, (count + 1) ** 2
        )
        confusion = cells.reshape(count + 1, count + 1).astype(np.int64)
        labels = truth.labels
        by_label = truth.shares(right, labels.codes, len(labels.values))
        flagged = truth.classes.flagged
        alarms = (
            ()
            if flagged is None
            else (
                truth.share(right, truth.codes == flagged),
                truth.share(right, verdicts == flagged),
                truth.share(~right, truth.codes != flagged),
            )
        )
        return cls(
            truth.share(right),
            mcc(confusion),
            tuple(map(tuple, confusion[:count, :count].tolist())),
            {str(label): share for label, share in zip(labels.values, by_label, strict=True)},
            *alarms,
        )

    @property
    def errors(self) -> int:
        return self.accuracy.rows - self.accuracy.hits


def mcc(confusion: Array) -> float:
    """Return the Matthews correlation for any number of classes, or 0 where it is undefined."""
    cells = confusion.astype(np.float64)
    total, true, given = cells.sum(), cells.sum(axis=1), cells.sum(axis=0)
    spread = (total**2 - true @ true) * (total**2 - given @ given)
    return float((total * cells.trace() - true @ given) / math.sqrt(spread)) if spread > 0 else 0.0
