"""The paper's explainer: class densities on the factors that say most about the verdicts."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import in_threads
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.trust.famd import Design, factors, information
from whyflag.trust.modes import MOST_MODES, Search, fit_modes, log_likelihoods

_MAIN_COLUMNS = 3


@dataclass(frozen=True)
class Factors:
    """``loadings`` is representatives x coordinates, and ``weights`` is equation 8. ``mixtures`` is
    representatives x classes x 3 x modes, and ``centres`` each class's mean coordinates."""

    design: Design
    loadings: Floats
    weights: Floats
    mixtures: Floats
    centres: Floats

    @classmethod
    def fit(
        cls,
        grid: Grid,
        cells: Floats,
        verdicts: Ints,
        weights: Floats,
        most: int,
        search: Search,
        threads: int,
    ) -> tuple["Factors", dict[str, float]]:
        """Also return the seconds that each stage took."""
        marks, binned = [time.perf_counter()], grid.of(cells)
        design = Design.fit(grid, cells, binned, weights)
        z = design.of(cells, binned)
        axes = factors(z, weights)
        values = axes @ z
        marks.append(time.perf_counter())
        merits = np.array(
            in_threads(lambda own: information(own, verdicts, weights), values, threads)
        )
        chosen = np.argsort(-merits, kind="stable")[:most]
        marks.append(time.perf_counter())
        mixtures = in_threads(
            lambda own: fit_modes(own, verdicts, weights, search), values[chosen], threads
        )
        marks.append(time.perf_counter())
        members = (verdicts == np.arange(verdicts.max() + 1)[:, None]) * weights
        fitted = cls(
            design,
            axes[chosen],
            merits[chosen] / merits[chosen].sum(),
            np.reshape(mixtures, (len(chosen), len(members), 3, MOST_MODES)),
            members @ z.T / members.sum(axis=1, keepdims=True),
        )
        return fitted, dict(
            zip(("factors", "representatives", "densities"), np.diff(marks).tolist(), strict=True)
        )

    def check(self, grid: Grid, classes: int) -> None:
        """Check factors that were read from a file."""
        terms, width = len(self.weights), len(self.design.owners)
        found = [
            part.shape
            for part in (*vars(self.design).values(), self.loadings, self.mixtures, self.centres)
        ]
        require(
            found
            == [(width,)] * 4 + [(terms, width), (terms, classes, 3, MOST_MODES), (classes, width)],
            "shapes",
        )
        require(np.isin(self.design.owners, np.arange(len(grid.names))).all(), "columns")

    @cached_property
    def columns(self) -> list[list[int]]:
        """The main columns of each factor, by their squared loadings."""
        shares = (np.bincount(self.design.owners, own**2) for own in self.loadings)
        return [
            [int(j) for j in np.argsort(-own, kind="stable")[:_MAIN_COLUMNS] if own[j] > 0.01]
            for own in shares
        ]

    def project(self, cells: Floats, binned: Array) -> Floats:
        """Return representatives x rows."""
        return np.einsum("fc,cr->fr", self.loadings, self.design.of(cells, binned))

    def by_term(self, cells: Floats, binned: Array) -> Floats:
        """Return rows x representatives x classes: equation 6."""
        return self._logs(self.project(cells, binned)).transpose(2, 0, 1)

    def margins(self, cells: Floats, binned: Array) -> Floats:
        """Return classes x rows: equation 9."""
        return np.einsum("f,fcr->cr", self.weights, self._logs(self.project(cells, binned)))

    def contributions(
        self, cells: Floats, binned: Array, code: int, other: int
    ) -> tuple[Floats, float]:
        """Return columns x rows for one class against another, and their base.

        A factor's change in evidence from the other class's mean row is shared among the columns
        in proportion to how far each moves the factor.
        """
        offsets = self.design.of(cells, binned) - self.centres[other, :, None]
        moves = np.column_stack(
            [np.einsum("fc,cr->fr", self.loadings, offsets), np.zeros(len(self.weights))]
        )
        logs = self._logs(moves + (self.loadings @ self.centres[other])[:, None])
        gaps = (logs[:, code] - logs[:, other]) * self.weights[:, None]
        slopes = (gaps - gaps[:, -1:]) / np.where(moves == 0, 1, moves)
        values = np.zeros(cells.shape)
        np.add.at(
            values,
            self.design.owners,
            offsets * np.einsum("fc,fr->cr", self.loadings, slopes[:, :-1]),
        )
        return values, float(gaps[:, -1].sum())

    def _logs(self, values: Floats) -> Floats:
        logs = [
            [log_likelihoods(each, own) for each in mixtures]
            for mixtures, own in zip(self.mixtures, values, strict=True)
        ]
        return np.reshape(logs, (*self.mixtures.shape[:2], values.shape[1]))
