"""One-dimensional Gaussian mixtures, and the search for their modes: algorithms 3 to 6."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import Literal

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.compute import kernel
from whyflag.evaluation.metrics import mcc

Search = Literal["fast", "full", "none"]

MOST_MODES = 20
_ZONE = 5
_ATOMS = 192  # that stand for one class's values
_FLOOR = 1e-6  # of the factor's variance
_PASSES = 60


def atoms(values: Floats, weights: Floats) -> Floats:
    """Return the weight, mean and variance of runs of the sorted values.

    EM on these is much faster than on the values. Runs are short in the tails and across gaps.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    gaps = np.sqrt(np.diff(values, prepend=values[0]))
    progress = np.cumsum(weights) / weights.sum() + np.cumsum(gaps) / (gaps.sum() or 1)
    runs = np.cumsum(np.diff((progress * _ATOMS / 2).astype(int), prepend=-1) > 0) - 1
    sizes = np.bincount(runs, weights)
    means = np.bincount(runs, weights * values) / sizes
    return np.array(
        [sizes, means, np.bincount(runs, weights * (values - means[runs]) ** 2) / sizes]
    )


def log_likelihoods(mixture: Floats, values: Floats) -> Floats:
    """Equations 6 and 7. ``mixture`` has the weights, means and variances as its rows."""
    logs = np.empty(len(values))
    _log_likelihoods(np.ascontiguousarray(mixture), np.ascontiguousarray(values), logs)
    return logs


def fit_modes(values: Floats, verdicts: Ints, weights: Floats, search: Search) -> Floats:
    """Return classes x 3 x ``MOST_MODES``: each class's mixture, with the modes of highest MCC."""
    count = verdicts.max() + 1
    parts = [atoms(values[verdicts == code], weights[verdicts == code]) for code in range(count)]
    sizes, points, _ = np.hstack(parts)
    truth = np.repeat(np.arange(count), [part.shape[1] for part in parts])
    floor = _FLOOR * max(float(values.var()), 1e-12)

    @cache
    def fitted(code: int, modes: int) -> tuple[Floats, Floats]:
        mixture = fit_mixture(parts[code], modes, floor)
        return mixture, log_likelihoods(mixture, points)

    def score(modes: Sequence[int]) -> float:
        given = np.argmax([fitted(code, own)[1] for code, own in enumerate(modes)], axis=0)
        return mcc(np.bincount(truth * count + given, sizes, count**2).reshape(count, count))

    def best(options: Sequence[Sequence[int]]) -> Sequence[int]:
        if count <= 3:
            return max(product(*options), key=score)
        chosen, earlier = [own[0] for own in options], None
        while chosen != earlier:
            earlier = chosen
            for code, own in enumerate(options):
                tries: Iterable[list[int]] = (
                    [*chosen[:code], each, *chosen[code + 1 :]] for each in own
                )
                chosen = max([chosen, *tries], key=score)
        return chosen

    modes: Sequence[int] = [1] * count
    if search == "full":
        modes = best([range(1, MOST_MODES + 1)] * count)
    elif search == "fast":
        centres = best([range(_ZONE // 2 + 1, MOST_MODES, _ZONE)] * count)
        modes = best([range(centre - _ZONE // 2, centre + _ZONE // 2 + 1) for centre in centres])
    return np.array([fitted(code, own)[0] for code, own in enumerate(modes)])


def fit_mixture(parts: Floats, modes: int, floor: float) -> Floats:
    """Run EM from equal shares of the atoms. Modes that are not used have no weight."""
    mixture = np.tile([[0.0], [0.0], [1.0]], MOST_MODES)
    modes = min(modes, parts.shape[1])
    shares = np.eye(modes)[np.arange(parts.shape[1]) * modes // parts.shape[1]]
    _em(parts, shares, floor, _PASSES, mixture)
    return mixture


@kernel()
def _em(parts: Floats, shares: Floats, floor: float, passes: int, mixture: Floats) -> None:
    """``shares`` is atoms x modes, and is the start."""
    sizes, means, variances = parts[0], parts[1], parts[2]
    modes, earlier = shares.shape[1], -np.inf
    heights = np.empty(modes)
    for _ in range(passes):
        for m in range(modes):
            size, first, second = 1e-300, 0.0, 0.0
            for at in range(len(sizes)):
                size += shares[at, m] * sizes[at]
                first += shares[at, m] * sizes[at] * means[at]
            for at in range(len(sizes)):
                second += (
                    shares[at, m] * sizes[at] * ((means[at] - first / size) ** 2 + variances[at])
                )
            mixture[0, m], mixture[1, m], mixture[2, m] = (
                size / sizes.sum(),
                first / size,
                second / size + floor,
            )
            heights[m] = np.log(mixture[0, m] / np.sqrt(mixture[2, m]) + 1e-300)
        total = 0.0
        for at in range(len(sizes)):
            top, summed = -np.inf, 0.0
            for m in range(modes):
                shares[at, m] = (
                    heights[m]
                    - 0.5 * ((means[at] - mixture[1, m]) ** 2 + variances[at]) / mixture[2, m]
                )
                top = max(top, shares[at, m])
            for m in range(modes):
                shares[at, m] = np.exp(shares[at, m] - top) if shares[at, m] - top > -20 else 0.0
                summed += shares[at, m]
            for m in range(modes):
                shares[at, m] /= summed
            total += sizes[at] * (top + np.log(summed))
        if total - earlier < 1e-4 * sizes.sum():
            break
        earlier = total


@kernel()
def _log_likelihoods(mixture: Floats, values: Floats, logs: Floats) -> None:
    used = np.flatnonzero(mixture[0] > 0)
    means, precisions = mixture[1][used], 1 / mixture[2][used]
    alphas, terms = (
        np.log(mixture[0][used]) + 0.5 * np.log(precisions / (2 * np.pi)),
        np.empty(len(used)),
    )
    for row in range(len(values)):
        top, total = -np.inf, 0.0
        for m in range(len(used)):
            terms[m] = alphas[m] - 0.5 * (values[row] - means[m]) ** 2 * precisions[m]
            top = max(top, terms[m])
        for m in range(len(used)):
            total += np.exp(terms[m] - top) if terms[m] - top > -30 else 0.0
        logs[row] = top + np.log(total)
