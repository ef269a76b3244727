"""Pairs of columns: which go together, and which of their values clash.

Gaussians blur exact relations, such as that of a code and its name. A table of two columns' bins
does not, so values that are each common but hardly ever meet are charged for.
"""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.compute import kernel
from whyflag.modelfile import require
from whyflag.table.binning import MISSING_BIN
from whyflag.table.grid import Grid

_REACH = 128  # columns further apart are not compared
_CELLS = 2**27  # that are visited in comparing
_PARTNERS = 5
_ALL_PARTNERS = 1500  # of all columns together
# How much less often than by chance, in log, two bins may meet for free, if none, one or both of
# them hold a single value. Between ranges of numbers, the Gaussians are the better judge.
_TOLERATED = (np.inf, 1.3, 0.7)
_CHARGE = 8.0


def find_partners(binned: Array, weights: Floats, sizes: Array) -> list[list[int]]:
    """Return for each column the few that share most information with it, best first."""
    width = len(binned)
    reach = min(_REACH, width - 1)
    rows = max(_CELLS // (width * reach + 1), 500)
    shared = np.zeros((width, 2 * reach + 1))
    _information(np.ascontiguousarray(binned[:, :rows]), weights[:rows], sizes, shared)
    order = np.argsort(-shared, axis=1, kind="stable")[
        :, : np.clip(_ALL_PARTNERS // width, 1, _PARTNERS)
    ]
    return [[j + int(at) - reach for at in order[j] if shared[j, at] > 0] for j in range(width)]


@dataclass(frozen=True)
class Clashes:
    """``charges[p, a, b]`` is due when the columns ``pairs[p]`` are in bins ``a`` and ``b``."""

    pairs: Ints
    charges: Floats

    @classmethod
    def fit(
        cls, cells: Floats, grid: Grid, weights: Floats, partners: list[list[int]]
    ) -> "Clashes":
        """``cells`` is columns x rows."""
        binned, size = grid.of(cells), grid.sizes.max()
        exact = [_one_value(*each, size) for each in zip(cells, binned, strict=True)]
        pairs, charges = [], []
        for i, j in sorted({(min(i, j), max(i, j)) for i, own in enumerate(partners) for j in own}):
            counts = np.bincount(binned[i] * np.intp(size) + binned[j], weights, size**2).reshape(
                size, size
            )
            chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            tolerated = np.array(_TOLERATED)[exact[i][:, None].astype(int) + exact[j]]
            excess = np.log((chance + 1) / (counts + 1)) - tolerated
            if (excess > 0).any():
                pairs.append((i, j))
                charges.append(_CHARGE * np.maximum(excess, 0))
        return cls(np.array(pairs, np.int64).reshape(-1, 2), np.reshape(charges, (-1, size, size)))

    def check(self, width: int, size: int) -> None:
        """Check a model that was read from a file."""
        count = len(self.pairs)
        require(
            (self.pairs.shape, self.charges.shape) == ((count, 2), (count, size, size)), "pairs"
        )
        require(
            np.isin(self.pairs, np.arange(width)).all() and np.isfinite(self.charges).all(), "pairs"
        )

    def total(self, binned: Array) -> Floats:
        sums = np.zeros((1, binned.shape[1]))
        _charge(binned, self.pairs, self.charges, np.zeros(len(self.pairs), np.int64), sums)
        return sums[0]

    def by_column(self, binned: Array) -> Floats:
        """Return columns x rows. The two columns of a pair share its charge equally."""
        sums = np.zeros(binned.shape)
        for owners in self.pairs.T:
            _charge(binned, self.pairs, self.charges, owners.copy(), sums)
        return sums / 2


def _one_value(cells: Floats, bins: Array, size: int) -> Bools:
    """Mark the bins in which all cells are equal."""
    some = np.zeros(size)
    some[bins] = cells
    return np.bincount(bins, (cells != some[bins]) & (bins != MISSING_BIN), size) == 0


@kernel()
def _charge(binned: Array, pairs: Ints, charges: Floats, owners: Ints, sums: Floats) -> None:
    for p in range(len(pairs)):
        first, second, table, out = (
            binned[pairs[p, 0]],
            binned[pairs[p, 1]],
            charges[p],
            sums[owners[p]],
        )
        for row in range(len(out)):
            out[row] += table[first[row], second[row]]


@kernel()
def _information(binned: Array, weights: Floats, sizes: Array, shared: Floats) -> None:
    """Fill ``shared[i, reach + j - i]`` with the mutual information, less its bias."""
    reach, total = shared.shape[1] // 2, weights.sum()
    for i in range(len(binned)):
        for j in range(i + 1, min(i + reach + 1, len(binned))):
            counts = np.zeros((sizes[i], sizes[j]))
            first, second = binned[i], binned[j]
            for row in range(len(weights)):
                counts[first[row], second[row]] += weights[row]
            own, other, information = np.zeros(sizes[i]), np.zeros(sizes[j]), 0.0
            for a in range(sizes[i]):
                for b in range(sizes[j]):
                    own[a] += counts[a, b]
                    other[b] += counts[a, b]
            cells = 1
            for a in range(sizes[i]):
                cells -= own[a] > 0
                for b in range(sizes[j]):
                    cells -= a == 0 and other[b] > 0
                    if counts[a, b]:
                        cells += 1
                        information += counts[a, b] * np.log(
                            counts[a, b] * total / (own[a] * other[b])
                        )
            value = information / total - cells / (2 * len(weights)) - 1e-9
            shared[i, reach + j - i] = shared[j, reach + i - j] = value
