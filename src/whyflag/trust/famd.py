"""Factor analysis of mixed data, algorithm 1: PCA of z-scores and of (indicator - p) / √p."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.table.grid import Grid

_LARGEST = 1e6  # spreads
_MOST_FACTORS = 128
_RARE = 0.002  # a rarer category would get a factor of its own that says nothing about other rows


@dataclass(frozen=True)
class Design:
    """The coordinates of a row. Each belongs to the column ``owners``, and is that column's number
    if ``bins`` is -1, or else whether it is in that bin. A missing number is at the mean."""

    owners: Ints
    bins: Ints
    means: Floats
    spreads: Floats

    @classmethod
    def fit(cls, grid: Grid, cells: Floats, binned: Array, weights: Floats) -> "Design":
        found: list[tuple[int, int, float, float]] = []
        for j, categorical in enumerate(grid.categorical):
            if categorical:
                shares = np.bincount(binned[j], weights) / weights.sum()
                found += [
                    (j, at, p, np.sqrt(p)) for at, p in enumerate(shares.tolist()) if p > _RARE
                ]
            elif (finite := np.isfinite(cells[j])).any():
                own, weight = np.clip(cells[j][finite], -1e150, 1e150), weights[finite]
                mean = own @ weight / weight.sum()
                spread = np.sqrt((own - mean) ** 2 @ weight / weight.sum())
                found.append((j, -1, mean, spread if own.min() < own.max() and spread else np.inf))
        owners, bins, means, spreads = np.reshape(found, (-1, 4)).T
        return cls(owners.astype(np.int64), bins.astype(np.int64), means.copy(), spreads.copy())

    def of(self, cells: Floats, binned: Array) -> Floats:
        """Return coordinates x rows."""
        z = np.empty((len(self.owners), cells.shape[1]))
        numeric = self.bins < 0
        z[numeric] = np.clip(cells[self.owners[numeric]], -1e150, 1e150)
        z[~numeric] = binned[self.owners[~numeric]] == self.bins[~numeric, None]
        z -= self.means[:, None]
        z /= np.maximum(self.spreads[:, None], 1e-150)
        z[np.isnan(z)] = 0
        return np.clip(z, -_LARGEST, _LARGEST, out=z)


def factors(z: Floats, weights: Floats) -> Floats:
    """Return factors x coordinates, by falling variance. Each one's largest loading is positive."""
    scaled = z * np.sqrt(weights / weights.sum())
    variances, axes = np.linalg.eigh(scaled @ scaled.T)
    axes = axes.T[variances > 1e-9 * variances.max(initial=0)][::-1][:_MOST_FACTORS]
    return (
        axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        if len(axes)
        else axes
    )


def information(values: Floats, verdicts: Ints, weights: Floats, bins: int = 64) -> float:
    """Equations 1 to 3: the mutual information of the classes and a factor's bins."""
    # A fixed width in spreads: a few extreme rows cannot squeeze all others into one bin.
    places = np.clip(values * (bins / 8 / (values.std() or 1)) + bins / 2, 0, bins).astype(np.intp)
    joint = np.bincount(verdicts * (bins + 1) + places, weights, (verdicts.max() + 1) * (bins + 1))
    joint = joint.reshape(-1, bins + 1) / weights.sum()
    chance = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return max(float(joint[joint > 0] @ np.log(joint[joint > 0] / chance[joint > 0])), 1e-12)
