"""The tuned explainer: tables of evidence over single columns and pairs of columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.trust.curve_kernels import add_rows, add_shares, add_up, average, count_cells

_MOST_CACHED = 1024  # pairs of classes
_MANY = 6  # classes, from which the vector instructions run across classes and not rows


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
        count_cells(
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
        centred = self.evidence - self._overall[:, self._terms]
        evidence = centred[:, self.cells(binned)].T
        return evidence - evidence.mean(axis=2, keepdims=True)

    def margins(self, cells: Floats, binned: Array) -> Floats:
        """Return classes x rows."""
        if len(self.intercepts) >= _MANY:
            by_row = np.tile(self.intercepts, (binned.shape[1], 1))
            add_rows(binned, self.pairs, self._offsets, self._by_cell, by_row)
            return by_row.T
        margins = np.repeat(self.intercepts[:, None], binned.shape[1], axis=1)
        skipped = int(len(margins) == 2)
        add_up(binned, self.pairs, self._offsets, self.evidence[skipped:], margins[skipped:])
        return margins

    def contributions(
        self, cells: Floats, binned: Array, code: int, other: int
    ) -> tuple[Floats, float]:
        """Return columns x rows of Shapley values for one class against another, and their base.

        They are taken against the rows of the other class, within each term.
        """
        if (means := self._means.get((code, other))) is None:
            if len(self._means) == _MOST_CACHED:
                self._means.clear()
            means = self._means[code, other] = self._mean_gaps(code, other)
        values, evidence = np.zeros(binned.shape), (self.evidence[code], self.evidence[other])
        add_shares(binned, self.pairs, self._offsets, self._lines, *evidence, *means, values)
        return values, float(means[0].sum() + self.intercepts[code] - self.intercepts[other])

    def _mean_gaps(self, code: int, other: int) -> tuple[Floats, Floats]:
        """Return the mean gap in evidence in each term, and given each of its rows and columns."""
        bases, given = np.zeros(len(self.pairs)), np.zeros(self.shapes.sum())
        gaps = self.evidence[code] - self.evidence[other]
        average(self.shapes, gaps, self.densities[other], bases, given)
        return bases, given

    @cached_property
    def _means(self) -> dict[tuple[int, int], tuple[Floats, Floats]]:
        return {}

    @cached_property
    def _by_cell(self) -> Floats:
        return np.ascontiguousarray(self.evidence.T)

    @cached_property
    def _lines(self) -> Array:
        """Each bin's row or column in its term, numbered in one run over all terms."""
        sizes, widths = self.shapes.prod(axis=1, keepdims=True), self.shapes[:, 1:]
        rows = (self.offsets[:, 0] - (np.cumsum(sizes, axis=0) - sizes)) // widths
        within = np.clip(
            np.stack([rows, self.offsets[:, 1]], axis=1), 0, self.shapes[..., None] - 1
        )
        starts = np.cumsum(self.shapes).reshape(-1, 2) - self.shapes
        return (within + starts[..., None]).astype(np.uint32)

    @cached_property
    def _offsets(self) -> Array:
        return self.offsets.astype(np.uint32)

    @cached_property
    def _terms(self) -> Ints:
        """Each cell's term."""
        return np.repeat(np.arange(len(self.shapes)), self.shapes.prod(axis=1))

    @cached_property
    def _overall(self) -> Floats:
        """Each class's mean evidence in each term, with the classes weighted equally."""
        density = self.densities.mean(axis=0)
        return np.array([np.bincount(self._terms, each * density) for each in self.evidence])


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
