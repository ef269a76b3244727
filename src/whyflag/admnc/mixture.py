"""A mixture whose components each have a Gaussian for the numbers and a table for each category."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyflag.admnc.mixture_kernels import add_gaussians, gate, impute_rows, log_sums
from whyflag.arrays import Array, Floats
from whyflag.modelfile import require

_EACH = ("weights", "means", "covariances", "tables", "gaps")
_MARGIN = 40.0  # a component that the gate puts this far behind the best is not evaluated


@dataclass(frozen=True)
class Points:
    """Columns x rows: scaled numbers (float32, NaN if missing), and levels of categories (uint32).

    The levels of all category columns are numbered in one run.
    """

    z: Array
    levels: Array

    def __len__(self) -> int:
        return self.z.shape[1]

    def take(self, rows: Array | slice) -> "Points":
        return Points(*(np.ascontiguousarray(part[:, rows]) for part in (self.z, self.levels)))


@dataclass(frozen=True)
class Mixture:
    """For each component: its weight, mean and covariance, each level's probability, and each
    number's probability of being missing. ``tried`` components are evaluated for a row."""

    weights: Floats
    means: Floats
    covariances: Floats
    tables: Floats
    gaps: Floats
    tried: int

    @cached_property
    def whiteners(self) -> Floats:
        """Lower triangular matrices that turn offsets from a mean into independent residuals."""
        return np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))

    @cached_property
    def precisions(self) -> Floats:
        return self.whiteners.transpose(0, 2, 1) @ self.whiteners

    @cached_property
    def column_heights(self) -> Floats:
        """The log density at the mean of each column, given the columns before it."""
        return np.log(self.whiteners.diagonal(0, 1, 2) / np.sqrt(2 * np.pi))

    @cached_property
    def _gate(self) -> tuple[Array, ...]:
        slopes = np.sqrt(0.5 / self.covariances.diagonal(0, 1, 2))
        priors = np.log(self.weights) + np.log1p(-self.gaps).sum(axis=1)
        odds = np.log(self.gaps / (1 - self.gaps))
        parts = (
            slopes,
            slopes * self.means,
            np.log(self.tables),
            odds,
            priors,
            np.log(slopes).sum(axis=1),
        )
        return tuple(np.ascontiguousarray(part, np.float32) for part in parts)

    @cached_property
    def _gaussians(self) -> tuple[Array, ...]:
        more = -self.means.shape[1] % 4
        whiteners = np.pad(self.whiteners, ((0, 0), (0, more), (0, more))).astype(np.float32)
        return (
            self.means.astype(np.float32),
            whiteners,
            self.precisions,
            self.column_heights.sum(axis=1),
        )

    def check(self, width: int, levels: int) -> None:
        """Check a mixture that was read from a file."""
        count = len(self.weights)
        parts = self.weights, self.means, self.covariances, self.tables, self.gaps
        shapes = [(), (width,), (width, width), (levels,), (width,)]
        require([part.shape for part in parts] == [(count, *rest) for rest in shapes], "mixture")
        require(count and self.tried > 0 and all(np.isfinite(p).all() for p in parts), "mixture")
        shares = (
            self.weights,
            self.tables,
            self.gaps,
            1 - self.gaps,
            self.whiteners.diagonal(0, 1, 2),
        )
        require(all((part > 0).all() for part in shares), "probabilities")

    def take(self, chosen: Array) -> "Mixture":
        return replace(self, **{name: getattr(self, name)[chosen] for name in _EACH})

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """Add the other's components, with their weights multiplied by ``share``."""
        both = (
            replace(self, weights=self.weights * (1 - share)),
            replace(other, weights=other.weights * share),
        )
        parts: dict[str, Any] = {n: np.concatenate([getattr(m, n) for m in both]) for n in _EACH}
        return replace(self, **parts)

    def evaluate(self, points: Points, tried: int | None = None) -> tuple[Array, Floats]:
        """Return tried x rows: the picks (-1 for none) and their joint log densities."""
        count = len(self.weights)
        tried = min(tried or self.tried, count)
        picks, logs = np.empty((tried, len(points)), np.int32), np.empty((tried, len(points)))
        slopes, centres, tables, odds, priors, peaks = self._gate
        margin = np.inf if tried == count else _MARGIN
        gate(
            points.z,
            points.levels,
            slopes,
            centres,
            tables,
            odds,
            priors,
            peaks,
            margin,
            picks,
            logs,
        )
        means, whiteners, precisions, heights = self._gaussians
        add_gaussians(points.z, means, whiteners, precisions, heights, picks, logs)
        return picks, logs

    def filled(self, points: Points) -> Array:
        """Return rows x columns, with each missing number at its likeliest value."""
        z = points.z.T.copy()
        if len(rows := np.flatnonzero(np.isnan(z).any(axis=1))):
            picks, logs = self.evaluate(points.take(rows))
            best = picks[logs.argmax(axis=0), np.arange(len(rows))]
            offsets = z[rows] - self.means[best]
            impute_rows(self.precisions, best, offsets)
            z[rows] = np.where(np.isnan(z[rows]), offsets + self.means[best], z[rows])
        return z

    def log_density(self, points: Points) -> Floats:
        return log_sum(self.evaluate(points)[1])


def log_sum(logs: Floats) -> Floats:
    sums = np.empty(logs.shape[1])
    log_sums(logs, sums)
    return sums
