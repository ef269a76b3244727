"""Fitting no more detail than the rows support, as judged by the likelihood of other rows."""

from dataclasses import replace

import numpy as np

from whyflag.admnc import em
from whyflag.admnc.mixture import Mixture
from whyflag.arrays import Array, Floats
from whyflag.batches import Batches

_WATCHED = 7  # one row in so many
_MOST_WATCHED = 1500
_FEWER = 6  # times as few components are tried too
_STEPS = {"rows": 5.0, "floor": 3.0}
_MOST_STEPS = 6
_SPARSE = 0.05  # of the rows, at most, differ in a sparse column
_CHANGE = 10.0  # about what the scaling makes of any change in a constant column
_LEAST_GAIN = 0.05  # in mean log likelihood


def sparse_floors(z: Array, weights: Floats) -> Floats:
    """Return a variance for each column that nearly always has one value, and 0 for the others.

    A Gaussian would charge without bound for leaving that value. With this variance, a typical
    departure costs about 15 in log density after 100 rows, and 60 after 10,000.
    """
    floors = np.zeros(len(z))
    cost = 0.7 * np.log(weights.sum() + 2) ** 2
    for j, cells in enumerate(z):
        if len(seen := cells[~np.isnan(cells)]):
            away = np.abs(seen - np.median(seen))
            if np.count_nonzero(away) < _SPARSE * len(seen):
                floors[j] = (np.median(away[away > 0]) if away.any() else _CHANGE) ** 2 / (2 * cost)
    return floors


def fit_smoothed(
    sample: em.Weighted, count: int, prior: em.Prior, passes: int, rng: np.random.Generator
) -> tuple[Mixture, em.Prior]:
    """Run EM with ``count`` components or fewer, and with the prior or a stronger one."""
    points, weights = sample
    # A row with copies will be seen again, so only single rows can stand for new ones.
    watched = np.flatnonzero(weights <= np.quantile(weights, 0.5))[::_WATCHED][:_MOST_WATCHED]
    if len(watched) < 5:
        return em.improve(
            em.seed(sample, count, prior, rng), Batches([sample]), prior, passes
        ), prior
    others = np.setdiff1d(np.arange(len(points)), watched)
    learned, checked = (points.take(others), weights[others]), points.take(watched)

    def merit(mixture: Mixture) -> float:
        logs = mixture.log_density(checked)
        return float(np.maximum(logs, np.quantile(logs, 0.05)).mean())

    def best_with(components: int) -> tuple[float, Mixture, em.Prior]:
        start = em.seed(learned, components, prior, rng)
        mixture = em.improve(start, Batches([learned]), prior, max(passes - 2, 1))
        statistics = em.gather(mixture, learned)
        best = merit(fitted := em.update(mixture, statistics, prior)), fitted, prior
        for name, factor in _STEPS.items():
            for _ in range(_MOST_STEPS):
                stronger = replace(best[2], **{name: getattr(best[2], name) * factor})
                fitted = em.update(mixture, statistics, stronger)
                if (reached := merit(fitted)) < best[0] + _LEAST_GAIN:
                    break
                best = reached, fitted, stronger
        return best

    best = best_with(count)
    # Components that had to be smoothed may be too many.
    while best[2] is not prior and count > 1:
        fewer = best_with(count := max(count // _FEWER, 1))
        if fewer[0] < best[0] + _LEAST_GAIN:
            break
        best = fewer
    return em.improve(best[1], Batches([sample]), best[2], 1), best[2]
