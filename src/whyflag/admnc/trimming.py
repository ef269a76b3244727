"""Keeping the anomalies among the training rows from hiding themselves.

A mixture would give a cluster of attacks a component of its own. So the rows that an isolation
forest finds oddest, the fringe, are fitted apart and count for little.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyflag.admnc.density import Cells
from whyflag.admnc.mixture import Mixture, Points
from whyflag.admnc.scaling import Scaling
from whyflag.arrays import Array, Bools, Floats

FRINGE = 0.1
_FOREST_ROWS = 4096
_BEYOND = 3  # times the distance from the middle of the core to its edge, in log density
_LEAST_SHARE, _LEAST_ROWS = 0.05, 10  # of the fringe, that make a cluster


@dataclass(frozen=True)
class Forest:
    """It sees a category as its log share, and which of the numbers with ``gaps`` are missing. Rows
    that it scores at most ``cut`` are the fringe."""

    scaling: Scaling
    gaps: Bools
    shares: Floats
    model: Any = None
    cut: float = -np.inf

    @classmethod
    def fit(
        cls, cells: Cells, weights: Floats, shares: Floats, rng: np.random.Generator
    ) -> tuple["Forest", Bools]:
        """Also mark the oddest of these rows."""
        from sklearn.ensemble import IsolationForest

        scaling = Scaling.fit("spread", cells.numbers, weights)
        forest = cls(scaling, np.isnan(cells.numbers).sum(axis=1) > 0, shares)
        table = forest._table(cells)
        drawn = rng.choice(len(table), _FOREST_ROWS, p=weights / weights.sum())
        model = IsolationForest(
            max_samples=min(256, round(weights.sum())), random_state=int(rng.integers(2**31))
        )
        scores = model.fit(table[drawn]).score_samples(table)
        order, fringe = np.argsort(scores, kind="stable"), np.zeros(len(table), bool)
        fringe[order] = np.cumsum(weights[order]) <= FRINGE * weights.sum()
        return replace(forest, model=model, cut=scores[fringe].max(initial=-np.inf)), fringe

    def fringe(self, cells: Cells) -> Bools:
        return self.model.score_samples(self._table(cells)) <= self.cut

    def _table(self, cells: Cells) -> Array:
        z = self.scaling.apply(cells.numbers)
        columns = [np.nan_to_num(z), np.isnan(z[self.gaps]), np.log(self.shares[cells.levels])]
        return np.ascontiguousarray(np.vstack(columns).T, np.float32)


def with_fringe(
    core: Mixture, outer: Mixture, points: Points, weights: Floats, fringe: Bools
) -> Mixture:
    """Add the fringe's large clusters, at a weight that leaves them odder than nearly all the rest.

    An honest minority then still ranks below the rows that are like no others.
    """
    rows = weights[fringe].sum()
    outer = outer.take(outer.weights >= max(_LEAST_SHARE, _LEAST_ROWS / rows))
    if not len(outer.weights):
        return core

    def quantiles(mixture: Mixture, own: Bools, shares: list[float]) -> Floats:
        logs = mixture.log_density(points.take(own))
        return np.quantile(logs, shares, weights=weights[own], method="inverted_cdf")

    (edge, middle), (peak,) = (
        quantiles(core, ~fringe, [0.001, 0.5]),
        quantiles(outer, fringe, [0.9]),
    )
    level = edge - _BEYOND * (middle - edge)
    return core.joined(outer, float(np.exp(np.clip(level - peak, -500, np.log(FRINGE)))))
