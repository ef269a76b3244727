"""Telling whether new rows come from another distribution than the training rows.

A change counts only if it is both too large for chance and large enough to matter, so neither
a small sample nor a huge one raises false alarms.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from whyflag import wording
from whyflag.arrays import Floats, Ints
from whyflag.batches import Batches
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch, Schema

CHANCE = 0.002  # of any false alarm
_LEAST_MOVE = 0.1  # of a column's rows
_LEAST_RATIO, _LEAST_GAP = 1.5, 0.02  # of two rates
_BINS = 24
_LEAST_EXPECTED = 10  # rows of a bin, for the chi-square test to hold


@dataclass(frozen=True)
class Change:
    """``size`` is the share of rows that would have to move, and ``chance`` the p-value. A rate
    also has its values ``before`` and ``now``."""

    subject: str
    size: float
    chance: float
    matters: bool
    before: float | None = None
    now: float | None = None

    @classmethod
    def of_rate(cls, subject: str, before: tuple[int, int], now: tuple[int, int]) -> "Change":
        """Each is a count and the rows that it is among."""
        from scipy.stats import fisher_exact

        old, new = (hits / max(rows, 1) for hits, rows in (before, now))
        chance = fisher_exact([[hits, rows - hits] for hits, rows in (before, now)]).pvalue
        ratios = (max(a, b) / max(min(a, b), 1e-12) for a, b in ((old, new), (1 - old, 1 - new)))
        return cls(
            subject,
            abs(new - old),
            float(chance),
            abs(new - old) > _LEAST_GAP and max(ratios) > _LEAST_RATIO,
            old,
            new,
        )

    def __str__(self) -> str:
        if self.before is None:
            return f"{self.subject}: {self.size:.0%} of the rows have moved to other values."
        return (
            f"{self.subject}: from {wording.percent(self.before)} to {wording.percent(self.now)}."
        )


@dataclass(frozen=True)
class Profile:
    """For each column in use, the edges of its bins and the training rows in each."""

    columns: dict[str, tuple[list[float], list[int]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, grid: Grid, counts: Sequence[Ints], used: Collection[str] | None = None
    ) -> "Profile":
        every = zip(grid.names, grid.edges, counts, strict=True)
        return cls(
            {
                n: (edges.tolist(), own[: len(edges) + 2].tolist())
                for n, edges, own in every
                if used is None or n in used
            }
        )

    @classmethod
    def fit(cls, sample: Batch, names: Sequence[str], rows: Batches[Batch]) -> "Profile":
        """Choose bins on some of the sample, and count all rows."""
        if not names:
            return cls()
        some = sample.take(np.arange(0, len(sample), len(sample) // 2000 + 1), names)
        grid = Grid.fit(some, names, np.ones(len(some)), _BINS)
        return cls.of(grid, list(rows.total(partial(_counts, grid))))

    def check(self, schema: Schema) -> None:
        """Check a profile that was read from a file."""
        self._grid(schema).check(schema.by_name)
        require(
            all(len(edges) + 2 == len(counts) for edges, counts in self.columns.values()), "profile"
        )

    def changes(self, rows: Batches[Batch], schema: Schema) -> Iterator[Change]:
        from scipy.stats import chi2

        grid = self._grid(schema)
        counts = rows.total(partial(_counts, grid)) if grid.names else ()
        for name, categorical, new in zip(grid.names, grid.categorical, counts, strict=True):
            old = self.columns[name][1]
            table = _merged(np.array([old, new[: len(old)]], float), categorical)
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            chance = chi2.sf(((table - expected) ** 2 / expected).sum(), max(table.shape[1] - 1, 1))
            size = float(
                np.abs(np.diff(table / table.sum(axis=1, keepdims=True), axis=0)).sum() / 2
            )
            yield Change(wording.column(name), size, float(chance), size > _LEAST_MOVE)

    def _grid(self, schema: Schema) -> Grid:
        kinds = tuple(schema.by_name[name].kind == "category" for name in self.columns)
        return Grid(
            tuple(self.columns),
            kinds,
            tuple(np.array(edges, float) for edges, _ in self.columns.values()),
        )


def drifted(changes: Sequence[Change]) -> list[Change]:
    """Return the changes that count, largest first."""
    found = (each for each in changes if each.matters and each.chance < CHANCE / len(changes))
    return sorted(found, key=lambda each: -each.size)


def _counts(grid: Grid, batch: Batch) -> Ints:
    counts = np.zeros((len(grid.names), grid.sizes.max()), np.int64)
    for part in batch.split(2**14):
        for total, bins in zip(counts, grid.of(part.stack(grid.names)), strict=True):
            total += np.bincount(bins, None, len(total))
    return counts


def _merged(table: Floats, categorical: bool) -> Floats:
    """Merge neighbouring bins, or the rarest categories, until each holds enough of both
    samples."""
    table = table[:, np.argsort(table.sum(axis=0), kind="stable")] if categorical else table
    least = table.sum() * max(_LEAST_EXPECTED / table.sum(axis=1).min(), 1 / (2 * _BINS))
    starts, held = [0], 0.0
    for at, rows in enumerate(table.sum(axis=0)):
        if held >= least and table[:, at:].sum() >= least:
            starts, held = [*starts, at], 0.0
        held += rows
    return np.add.reduceat(table, starts, axis=1)
