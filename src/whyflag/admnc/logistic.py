"""The paper's model of the categories given the numbers: equations 3 to 5."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from whyflag.admnc.em import Weighted
from whyflag.admnc.mixture import Points
from whyflag.arrays import Array, Floats
from whyflag.compute import Batches

# Every row has the same number of ones, so with no penalty the best shared slope is exactly zero.
PENALTY = 1e-4
_CELLS = 2**20  # levels x rows at a time


@dataclass(frozen=True)
class Logistic:
    """The term of level ``j`` is one with log odds ``slopes @ z + intercepts[j]``."""

    slopes: Floats
    intercepts: Floats

    @classmethod
    def fit(cls, batches: Batches[Weighted], width: int, shares: Floats) -> "Logistic":
        """Maximise the first sum of equation 6, less a ridge penalty, by L-BFGS."""
        from scipy.optimize import minimize

        def loss(flat: Floats) -> tuple[float, Floats]:
            sums = batches.total(partial(gather, cls(flat[:width], flat[width:])))
            return sums[1] / sums[0] + PENALTY * flat @ flat / 2, sums[2:] / sums[
                0
            ] + PENALTY * flat

        start = np.concatenate([np.zeros(width), np.log(shares / (1 - shares))])
        flat = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
        return cls(flat[:width], flat[width:])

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
        step = _CELLS // len(self.intercepts) + 1
        pieces = (points.take(slice(at, at + step)) for at in range(0, max(len(points), 1), step))
        logs = (-np.logaddexp(0, -self.log_odds(piece)) for piece in pieces)
        return np.hstack([np.add.reduceat(each, starts[:-1]) for each in logs])


def gather(model: Logistic, batch: Weighted) -> Floats:
    """Return the batch's weight, its loss and the loss's gradient, in one array."""
    points, weights = batch
    odds = model.log_odds(points)
    losses = np.logaddexp(0, -odds)
    errors = -np.expm1(-losses) * weights
    errors[points.levels, np.arange(len(points))] *= -1
    slopes = np.nan_to_num(points.z) @ errors.sum(axis=0)
    return np.concatenate(
        [[weights.sum(), losses.sum(axis=0) @ weights], slopes, errors.sum(axis=1)]
    )
