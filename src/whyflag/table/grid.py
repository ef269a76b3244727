"""Bins for many columns at once, with round edges that reach far into the tails."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag.arrays import Array, Bools, Floats
from whyflag.compute import kernel
from whyflag.modelfile import require
from whyflag.table.binning import OTHER_BIN, Bins
from whyflag.table.rounding import roundest
from whyflag.table.schema import Batch, Column

MOST_BINS = 256
_BLOCK = 512


@dataclass(frozen=True)
class Grid:
    """Each column's ``edges`` are those of a ``Bins``."""

    names: tuple[str, ...]
    categorical: tuple[bool, ...]
    edges: tuple[Floats, ...]

    @classmethod
    def fit(cls, batch: Batch, names: Sequence[str], weights: Floats, most: int) -> "Grid":
        """Make at most ``most`` bins a column, besides that of the missing values."""
        columns = [batch.columns[name] for name in names]
        edges = (
            Bins.fit(column, batch[column.name], most + 1, weights, least_weight=2).edges
            if column.kind == "category"
            else _round_edges(batch[column.name], weights, most - 1)
            for column in columns
        )
        return cls(tuple(names), tuple(c.kind == "category" for c in columns), tuple(edges))

    def check(self, columns: dict[str, Column]) -> None:
        """Check a grid that was read from a file."""
        for name, categorical, edges in zip(self.names, self.categorical, self.edges, strict=True):
            column = columns[name]
            require(categorical == (column.kind == "category"), "kind")
            require(edges.ndim == 1 and len(edges) + 2 <= MOST_BINS, "bins")
            require(np.isfinite(edges).all() and (np.diff(edges) > 0).all(), "edges")
            require(
                not categorical or np.isin(edges, np.arange(len(column.categories))).all(), "codes"
            )

    @cached_property
    def sizes(self) -> Array:
        return np.array([len(edges) + 2 for edges in self.edges])

    def bins(self, at: int, columns: dict[str, Column]) -> Bins:
        return Bins(columns[self.names[at]], self.edges[at])

    @cached_property
    def _padded(self) -> tuple[Floats, Array, Bools]:
        lengths = np.array([len(edges) for edges in self.edges])
        padded = np.full((len(lengths), lengths.max() + 4), np.inf)
        for row, edges in zip(padded, self.edges, strict=True):
            row[: len(edges)] = edges
        return padded, lengths, np.array(self.categorical)

    def of(self, cells: Floats) -> Array:
        """Return the bin of each cell of columns x rows."""
        bins = np.empty(cells.shape, np.uint8)
        _bin(*self._padded, cells, bins)
        return bins


def _round_edges(cells: Floats, weights: Floats, most: int) -> Floats:
    """Give each heavy value a bin, and spread the other edges evenly in the log odds of rank."""
    seen = ~np.isnan(cells)
    values, places = np.unique(cells[seen], return_inverse=True)
    gaps = len(values) - 1
    if gaps < 0:
        return values
    lows = highs = np.arange(gaps)
    if gaps > (most := most - 2):
        masses = np.bincount(places, weights[seen])
        heavy = np.flatnonzero(masses > 6 * masses.sum() / most)
        heavy = heavy[: most // 2]
        masses[heavy] = masses.min()
        reach = np.log(min(gaps, 2000))
        steps = np.linspace(-reach, reach, 3 * (most - 2 * len(heavy)))
        ranks = np.searchsorted(np.cumsum(masses), masses.sum() / (1 + np.exp(-steps)))
        # An edge may lie anywhere in a window, which lets it be round.
        fixed = np.concatenate([heavy - 1, heavy])
        lows, highs = (np.clip(np.concatenate([fixed, ranks[at::3]]), 0, gaps - 1) for at in (0, 2))
    windows = set(zip(values[lows].tolist(), values[highs + 1].tolist(), strict=True))
    # Values beyond all of these get bins of their own.
    low, high = values[[0, -1]].tolist()
    if np.isfinite(low) and np.isfinite(high):
        windows |= {
            (low - min(abs(low) / 100 or 1, 1e300), low),
            (high, high + min(abs(high) / 100 or 1e-300, 1e300)),
        }
    edges = np.sort([roundest(*window) for window in windows if window[0] < window[1]])
    return edges[np.unique(np.searchsorted(values, edges, "right"), return_index=True)[1]]


@kernel()
def _bin(edges: Floats, lengths: Array, categorical: Bools, cells: Floats, bins: Array) -> None:
    """Count the edges below each cell. With so few edges, that is faster than a search."""
    below = np.empty(_BLOCK, np.int64)
    for j in range(len(cells)):
        own = edges[j]
        for start in range(0, cells.shape[1], _BLOCK):
            block, out = cells[j, start : start + _BLOCK], bins[j, start : start + _BLOCK]
            for row in range(len(block)):
                below[row] = block[row] == block[row]
            for at in range(0, lengths[j], 4):
                a, b, c, d = own[at], own[at + 1], own[at + 2], own[at + 3]
                for row in range(len(block)):
                    x = block[row]
                    below[row] += (
                        np.int64(x > a) + np.int64(x > b) + np.int64(x > c) + np.int64(x > d)
                    )
            for row in range(len(block)):
                out[row] = below[row]
            for row in range(len(block) if categorical[j] else 0):
                if below[row]:
                    out[row] = below[row] + 1 if own[below[row] - 1] == block[row] else OTHER_BIN
