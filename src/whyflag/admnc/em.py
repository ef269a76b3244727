"""Fitting a mixture by EM: statistics of each batch, added up, and then an update."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from whyflag.admnc.mixture import Mixture, Points, log_sum
from whyflag.admnc.mixture_kernels import impute_rows
from whyflag.arrays import Floats
from whyflag.batches import Batches

_SEED_ROWS = 3000
_LEAST_SHARE = 1e-6  # of a row that a component must take to be told of it
_FAR = 6.0  # spreads, beyond which distance does not count in choosing seeds
_SETTLED = 1e-3  # the rise in mean log likelihood at which EM stops

Weighted = tuple[Points, Floats]


@dataclass(frozen=True)
class Prior:
    """What keeps a component of few rows sound.

    ``floor`` is added to every variance. Each covariance is pulled toward the pooled one, and each
    table toward ``levels``, as if by ``rows`` more rows. ``gaps`` is each number's missing share.
    """

    floor: Floats | float
    rows: float
    levels: Floats
    gaps: Floats
    tried: int


@dataclass(frozen=True)
class Statistics:
    """Sums for each component. ``first`` and ``second`` are moments about its present mean."""

    weights: Floats
    first: Floats
    second: Floats
    levels: Floats
    gaps: Floats
    log_likelihood: float

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*(own + vars(other)[name] for name, own in vars(self).items()))


def gather(mixture: Mixture, batch: Weighted) -> Statistics:
    """The E step for one batch."""
    points, weights = batch
    picks, logs = mixture.evaluate(points)
    totals = log_sum(logs)
    shares = np.exp(logs - totals)
    places, rows = np.nonzero(shares > _LEAST_SHARE)
    order = np.argsort(picks[places, rows].astype(np.int16), kind="stable")
    places, rows = places[order], rows[order]
    components, taken = picks[places, rows], shares[places, rows] * weights[rows]
    count, width = mixture.means.shape
    first, gaps = np.zeros((2, count, width))
    second, levels = np.zeros((count, width, width)), np.zeros(mixture.tables.shape)
    z = np.ascontiguousarray(points.z.T)
    bounds = np.searchsorted(components, np.arange(count + 1))
    for k, own in enumerate(map(slice, bounds, bounds[1:])):
        offsets, weight = z[rows[own]] - mixture.means[k], taken[own]
        if (absent := np.isnan(offsets)).any():
            impute_rows(mixture.precisions, components[own], offsets)
            gaps[k] = weight @ absent
            # An imputed value has no spread of its own. It brings half of the expected one, so
            # that a column which is always missing does not keep widening by the floor.
            second[k] = np.diag(gaps[k] / mixture.precisions[k].diagonal() / 2)
        first[k] = weight @ offsets
        offsets *= np.sqrt(weight)[:, None]
        second[k] += offsets.T @ offsets
    for column in points.levels:
        cells = components.astype(np.intp) * mixture.tables.shape[1] + column[rows]
        levels += np.bincount(cells, taken, levels.size).reshape(levels.shape)
    sizes = np.bincount(components, taken, count).astype(np.float64)
    return Statistics(sizes, first, second, levels, gaps, float(totals @ weights))


def update(mixture: Mixture, statistics: Statistics, prior: Prior) -> Mixture:
    """The M step. A component that took no rows is dropped."""
    kept = statistics.weights > 1e-3 * min(1.0, statistics.weights.max())
    sizes = statistics.weights[kept, None]
    shifts = statistics.first[kept] / sizes
    scatter = statistics.second[kept] - (sizes * shifts)[:, :, None] * shifts[:, None, :]
    pooled = scatter.sum(axis=0) / sizes.sum()
    covariances = (scatter + prior.rows * pooled) / (sizes + prior.rows)[:, :, None]
    # Rounding in a variance of 1e10 must not make the matrix indefinite.
    floors = prior.floor + 1e-9 * (covariances.diagonal(0, 1, 2) + shifts**2)
    rows = max(prior.rows, 1.0)
    return Mixture(
        sizes[:, 0] / sizes.sum(),
        mixture.means[kept] + shifts,
        covariances + floors[:, :, None] * np.eye(len(pooled)),
        (statistics.levels[kept] + rows * prior.levels) / (sizes + rows),
        (statistics.gaps[kept] + rows * prior.gaps) / (sizes + rows),
        prior.tried,
    )


def seed(sample: Weighted, count: int, prior: Prior, rng: np.random.Generator) -> Mixture:
    """Start from rows drawn as by k-means++. The first pass gives each row to the nearest."""
    step = len(sample[0]) // _SEED_ROWS + 1
    points, weights = sample[0].take(slice(None, None, step)), sample[1][::step]
    z = np.clip(np.nan_to_num(points.z), -_FAR, _FAR)
    nearest, chosen = np.full(len(points), 1e9), list[int]()
    while len(chosen) < count and nearest.any():
        odds = np.cumsum(weights * nearest)
        chosen.append(row := int(np.searchsorted(odds, rng.random() * odds[-1], "right")))
        differing = (points.levels != points.levels[:, [row]]).sum(axis=0)
        nearest = np.minimum(nearest, ((z - z[:, [row]]) ** 2).sum(axis=0) + 2 * differing)
    count, width = len(chosen), len(z)
    tables = np.full((count, len(prior.levels)), 0.05)
    np.put_along_axis(tables, points.levels[:, chosen].T.astype(np.intp), 1.0, axis=1)
    variance = max(float(z.var(axis=1).mean()), 1e-3) / 3 if width else 1.0
    covariances = np.tile(variance * np.eye(width), (count, 1, 1))
    means, gaps = z[:, chosen].T.astype(np.float64), np.tile(prior.gaps, (count, 1))
    return Mixture(np.full(count, 1 / count), means, covariances, tables, gaps, 1)


def improve(mixture: Mixture, batches: Batches[Weighted], prior: Prior, passes: int) -> Mixture:
    """Run EM until the mean log likelihood stops rising, or the passes are used up."""
    earlier = -np.inf
    for _ in range(passes):
        statistics = batches.total(partial(gather, mixture))
        mixture = update(mixture, statistics, prior)
        mean = statistics.log_likelihood / statistics.weights.sum()
        if abs(mean - earlier) < _SETTLED:
            break
        earlier = mean
    return mixture
