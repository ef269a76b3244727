"""The tuned explainer: tables of evidence over single columns and pairs of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.compute import kernel
from whyflag.modelfile import require
from whyflag.table.grid import Grid

_MOST_CACHED = 64  # pairs of classes


class Patch(NamedTuple):
    """Evidence for a class where the column ``first`` is in an ``outer`` bin: ``yes`` if the
    column ``second`` is in an ``inner`` one, and else ``no``."""

    code: int
    first: int
    outer: Bools
    second: int
    inner: Bools
    yes: float
    no: float


@dataclass(frozen=True)
class Curves:
    """Term ``t`` puts a row in the cell ``offsets[t, 0, a] + offsets[t, 1, b]``, where ``a`` and
    ``b`` are its bins in the columns ``pairs[t]``. A term on one column names it twice.

    The cells of all terms are numbered in one run, and ``shapes`` has each term's rows and columns
    of cells. ``evidence`` and ``densities`` are classes x cells: the log odds that a cell adds, and
    its share of the rows that the model gives that class.
    """

    pairs: Ints
    shapes: Ints
    offsets: Ints
    intercepts: Floats
    evidence: Floats
    densities: Floats

    @classmethod
    def of(
        cls,
        intercepts: Floats,
        patches: list[Patch],
        binned: Array,
        verdicts: Ints,
        weights: Floats,
    ) -> "Curves":
        """Add the patches up, term by term, and count the real rows in each cell."""
        size, count = len(patches[0].outer) if patches else 1, len(intercepts)
        terms: dict[tuple[int, int], list[tuple[int, Bools, Bools, float]]] = {}
        for pair, piece in (each for patch in patches for each in _pieces(patch)):
            terms.setdefault(pair, []).append(piece)
        offsets, tables, start = np.zeros((len(terms), 2, size), np.int64), [], 0
        for own, pieces in zip(offsets, terms.values(), strict=True):
            codes, firsts, seconds, values = map(np.array, zip(*pieces, strict=True))
            (firsts, own[0]), (seconds, own[1]) = _groups(firsts), _groups(seconds)
            scaled = (codes == np.arange(count)[:, None]) * values
            tables.append((firsts.T * scaled[:, None, :]) @ seconds)
            own[0] = start + own[0] * seconds.shape[1]
            start += tables[-1][0].size
        pairs, shapes = (
            np.array(each, np.int64).reshape(-1, 2)
            for each in (list(terms), [t.shape[1:] for t in tables])
        )
        densities = np.zeros((count, start))
        _count(
            binned,
            pairs,
            offsets,
            verdicts,
            weights / np.bincount(verdicts, weights)[verdicts],
            densities,
        )
        evidence = np.hstack(
            [np.zeros((count, 0)), *(table.reshape(count, -1) for table in tables)]
        )
        return cls(pairs, shapes, offsets, intercepts, evidence, densities)

    def check(self, grid: Grid, classes: int) -> None:
        """Check tables that were read from a file."""
        terms, cells = len(self.pairs), int(self.shapes.prod(axis=1).sum())
        parts = self.pairs, self.shapes, self.intercepts, self.evidence, self.densities
        require(
            [p.shape for p in parts] == [(terms, 2)] * 2 + [(classes,)] + [(classes, cells)] * 2,
            "shapes",
        )
        require(
            np.isin(self.pairs, np.arange(len(grid.names))).all() and (self.shapes > 0).all(),
            "terms",
        )
        require(not terms or self.offsets.shape == (terms, 2, grid.sizes.max()), "bins")
        require(
            not terms
            or (self.offsets.min() >= 0 and self.offsets.max(axis=2).sum(axis=1).max() < cells),
            "cells",
        )

    @property
    def columns(self) -> list[list[int]]:
        """The columns of each term."""
        return [sorted(set(pair)) for pair in self.pairs.tolist()]

    def cells(self, binned: Array) -> Ints:
        """Return terms x rows."""
        terms = np.arange(len(self.pairs))[:, None]
        first, second = (self.offsets[terms, side, binned[self.pairs[:, side]]] for side in (0, 1))
        return first + second

    def by_term(self, cells: Floats, binned: Array) -> Floats:
        """Return rows x terms x classes of evidence, centred on each row's mean over the
        classes."""
        centred = self.evidence - self._overall[:, self._places[0]]
        evidence = centred[:, self.cells(binned)].T
        return evidence - evidence.mean(axis=2, keepdims=True)

    def margins(self, cells: Floats, binned: Array) -> Floats:
        """Return classes x rows."""
        margins = np.repeat(self.intercepts[:, None], binned.shape[1], axis=1)
        skipped = int(len(margins) == 2)
        _add_up(binned, self.pairs, self._offsets, self.evidence[skipped:], margins[skipped:])
        return margins

    def contributions(
        self, cells: Floats, binned: Array, code: int, other: int
    ) -> tuple[Floats, float]:
        """Return columns x rows of Shapley values for one class against another, and their base.

        They are taken against the rows of the other class, within each term.
        """
        if (code, other) not in self._shares:
            if len(self._shares) == _MOST_CACHED:
                self._shares.clear()
            self._shares[code, other] = self._share_out(code, other)
        shares, base = self._shares.get((code, other)) or self._share_out(code, other)
        values = np.zeros(binned.shape)
        _add_shares(binned, self.pairs, self._offsets, shares, values)
        return values, base

    @cached_property
    def _shares(self) -> dict[tuple[int, int], tuple[Floats, float]]:
        return {}

    @cached_property
    def _offsets(self) -> Array:
        return self.offsets.astype(np.uint32)

    @cached_property
    def _places(self) -> Ints:
        """Each cell's term, and its row and column among those of all terms."""
        sizes = self.shapes.prod(axis=1)
        terms = np.repeat(np.arange(len(sizes)), sizes)
        within = np.divmod(
            np.arange(len(terms)) - (np.cumsum(sizes) - sizes)[terms], self.shapes[terms, 1]
        )
        return np.vstack([terms, within + (np.cumsum(self.shapes, axis=0) - self.shapes)[terms].T])

    @cached_property
    def _overall(self) -> Floats:
        """Each class's mean evidence in each term, with the classes weighted equally."""
        density = self.densities.mean(axis=0)
        return np.array([np.bincount(self._places[0], each * density) for each in self.evidence])

    def _share_out(self, code: int, other: int) -> tuple[Floats, float]:
        terms, rows, columns = self._places
        gaps, density = self.evidence[code] - self.evidence[other], self.densities[other]
        bases = np.bincount(terms, gaps * density)
        given_first = np.bincount(rows, gaps * np.bincount(columns, density)[columns])[rows]
        given_second = np.bincount(columns, gaps * np.bincount(rows, density)[rows])[columns]
        first = (gaps - bases[terms] + given_first - given_second) / 2
        base = float(bases.sum() + self.intercepts[code] - self.intercepts[other])
        return np.column_stack([first, gaps - bases[terms] - first]), base


def _pieces(patch: Patch) -> Iterator[tuple[tuple[int, int], tuple[int, Bools, Bools, float]]]:
    """Yield a patch as rectangles of terms."""
    code, i, outer, j, inner, yes, no = patch
    every = np.ones(len(outer), bool)
    yield (i, i), (code, outer, every, no)
    if i == j:
        yield (i, i), (code, outer & inner, every, yes - no)
    else:
        yield (
            (min(i, j), max(i, j)),
            (code, *((outer, inner) if i < j else (inner, outer)), yes - no),
        )


def _groups(masks: Bools) -> tuple[Bools, Ints]:
    """Merge the bins that no mask tells apart. Return masks x groups, and each bin's group."""
    known: dict[bytes, int] = {}
    groups = np.array(
        [known.setdefault(bits.tobytes(), len(known)) for bits in np.packbits(masks, axis=0).T]
    )
    return masks[:, np.unique(groups, return_index=True)[1]], groups


@kernel()
def _count(
    binned: Array, pairs: Ints, offsets: Ints, verdicts: Ints, weights: Floats, sums: Floats
) -> None:
    for t in range(len(pairs)):
        first, second = binned[pairs[t, 0]], binned[pairs[t, 1]]
        for row in range(len(weights)):
            sums[verdicts[row], offsets[t, 0, first[row]] + offsets[t, 1, second[row]]] += weights[
                row
            ]


@kernel()
def _add_up(binned: Array, pairs: Ints, offsets: Array, evidence: Floats, sums: Floats) -> None:
    for t in range(len(pairs)):
        first, second, of_first, of_second = (
            binned[pairs[t, 0]],
            binned[pairs[t, 1]],
            offsets[t, 0],
            offsets[t, 1],
        )
        for code in range(len(sums)):
            table, out = evidence[code], sums[code]
            for row in range(len(out)):
                out[row] += table[of_first[first[row]] + of_second[second[row]]]


@kernel()
def _add_shares(binned: Array, pairs: Ints, offsets: Array, shares: Floats, values: Floats) -> None:
    for t in range(len(pairs)):
        first, second, of_first, of_second = (
            binned[pairs[t, 0]],
            binned[pairs[t, 1]],
            offsets[t, 0],
            offsets[t, 1],
        )
        to_first, to_second = values[pairs[t, 0]], values[pairs[t, 1]]
        for row in range(len(first)):
            cell = of_first[first[row]] + of_second[second[row]]
            to_first[row] += shares[cell, 0]
            to_second[row] += shares[cell, 1]
