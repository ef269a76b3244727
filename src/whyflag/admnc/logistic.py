"""The paper's model of the categories given the numbers: equations 3 to 5."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from whyflag.admnc.em import Weighted
from whyflag.admnc.mixture import Points
from whyflag.arrays import Array, Floats
from whyflag.batches import Batches

# Every row has the same number of ones, so with no penalty the best shared slope is exactly zero.
PENALTY = 1e-4
_CELLS = 2**18  # levels x rows at a time
_PASSES = 20
_SETTLED = 1e-4  # the fall in mean loss that a step promises


@dataclass(frozen=True)
class Logistic:
    """The term of level ``j`` is one with log odds ``slopes @ z + intercepts[j]``."""

    slopes: Floats
    intercepts: Floats

    @classmethod
    def start(cls, width: int, shares: Floats) -> "Logistic":
        return cls(np.zeros(width), np.log(shares / (1 - shares)))

    def improved(self, batches: Batches[Weighted]) -> "Logistic":
        """Maximise the first sum of equation 6, less a ridge penalty, by Newton's method."""
        width, best = len(self.slopes), np.inf
        flat = kept = np.concatenate([self.slopes, self.intercepts])
        for _ in range(_PASSES):
            sums = batches.total(partial(gather, Logistic(flat[:width], flat[width:])))
            if (loss := sums.loss / sums.weight + PENALTY * flat @ flat / 2) > best:
                flat = (flat + kept) / 2
                continue
            gradient = sums.gradient / sums.weight + PENALTY * flat
            best, kept, flat = loss, flat, flat - sums.solve(gradient)
            if gradient @ (kept - flat) < _SETTLED:
                kept = flat
                break
        return Logistic(kept[:width], kept[width:])

    def log_odds(self, points: Points) -> Floats:
        """Return levels x rows: the log odds of each term's value, be it one or zero."""
        odds = -(self.addends(points).sum(axis=0) + self.intercepts[:, None])
        odds[points.levels, np.arange(len(points))] *= -1
        return odds

    def addends(self, points: Points) -> Floats:
        """Return numbers x rows: each number's part of the dot product."""
        return self.slopes[:, None] * np.nan_to_num(points.z)

    def log_probabilities(self, points: Points, starts: Array) -> Floats:
        """Return columns x rows: the logarithm of equation 4 over each column's terms."""
        logs = (-_losses(self.log_odds(points.take(own))) for own in self.pieces(len(points)))
        return np.hstack([np.add.reduceat(each, starts[:-1]) for each in logs])

    def pieces(self, rows: int) -> list[slice]:
        step = max(_CELLS // len(self.intercepts), 256)
        return [slice(at, at + step) for at in range(0, max(rows, 1), step)]


def _losses(odds: Floats) -> Floats:
    """``logaddexp(0, -odds)``, from functions that NumPy vectorises."""
    return np.log1p(np.exp(-np.abs(odds))) - np.minimum(odds, 0)


@dataclass(frozen=True)
class Statistics:
    """Sums of the loss and its derivatives. The second ones are among the ``slopes``, ``across``
    from slopes to intercepts, and of the ``intercepts``, which do not depend on one another."""

    weight: float
    loss: float
    gradient: Floats
    slopes: Floats
    across: Floats
    intercepts: Floats

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*(own + vars(other)[name] for name, own in vars(self).items()))

    def solve(self, gradient: Floats) -> Floats:
        """Return Newton's step. The intercepts are eliminated first."""
        width, across = len(self.slopes), self.across / self.weight
        diagonal = self.intercepts / self.weight + PENALTY
        reduced = self.slopes / self.weight + PENALTY * np.eye(width) - across / diagonal @ across.T
        slopes = np.linalg.solve(reduced, gradient[:width] - across @ (gradient[width:] / diagonal))
        return np.concatenate([slopes, (gradient[width:] - slopes @ across) / diagonal])


def gather(model: Logistic, batch: Weighted) -> Statistics:
    def of(rows: slice) -> Statistics:
        points, weights = batch[0].take(rows), batch[1][rows]
        losses, z = _losses(model.log_odds(points)), np.nan_to_num(points.z).astype(np.float64)
        right = np.exp(-losses)
        errors = (1 - right) * weights
        curves = errors * right
        errors[points.levels, np.arange(len(points))] *= -1
        return Statistics(
            weights.sum(),
            losses.sum(axis=0) @ weights,
            np.concatenate([z @ errors.sum(axis=0), errors.sum(axis=1)]),
            z * curves.sum(axis=0) @ z.T,
            z @ curves.T,
            curves.sum(axis=1),
        )

    return Batches[slice](model.pieces(len(batch[0]))).total(of)
