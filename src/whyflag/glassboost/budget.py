"""The tree with the best recall within a budget of false alarms."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whyflag.arrays import Bools, Floats, Ints
from whyflag.glassboost.settling import Settled, by_cost, settle
from whyflag.glassboost.training import Training
from whyflag.trees.tree import Tree

_STEPS = 8
_FIRST_STEP = math.log(4)


def within_budget(
    grow: Callable[[Floats], Tree], training: Training, normal: int, rate: float
) -> Settled:
    """Search over the cost of a false alarm, and flag the best set of leaves of each tree."""
    allowed = _allowed(training.weights[training.labels == normal].sum(), rate)
    best: tuple[tuple[float, float], Settled] | None = None
    low, high, log_cost, step = -math.inf, math.inf, 0.0, _FIRST_STEP
    for _ in range(_STEPS):
        costs = np.ones(2)
        costs[normal] = math.exp(log_cost)
        grown = settle(grow(costs), training, by_cost(costs))
        verdicts = verdicts_within(grown.weights, normal, rate)
        caught = grown.weights[verdicts != normal].sum(axis=0)
        merit = (caught[1 - normal], -caught[normal])
        if best is None or merit > best[0]:
            best = merit, replace(grown, verdicts=verdicts)
        if grown.weights[grown.verdicts != normal, normal].sum() > allowed:
            low = log_cost
        else:
            high = log_cost
        bracketed = math.isfinite(low) and math.isfinite(high)
        log_cost = (low + high) / 2 if bracketed else low + step if low == log_cost else high - step
        step *= 1.5
    assert best is not None
    chosen = best[1]
    return settle(chosen.tree, training, lambda leaf, _: int(chosen.verdicts[leaf]))


def verdicts_within(weights: Floats, normal: int, rate: float) -> Ints:
    """Flag the leaves (x classes) that catch the most within the budget."""
    allowed = _allowed(weights[:, normal].sum(), rate)
    flagged = _best_leaves(weights[:, normal], weights[:, 1 - normal], allowed)
    return np.where(flagged, 1 - normal, normal)


def _allowed(normal_rows: float, rate: float) -> float:
    """The training rows must leave one standard error of the budget unspent, because a tree that
    just meets it on them would exceed it on new rows more often than not."""
    return max(rate * normal_rows - math.sqrt(rate * normal_rows * (1 - rate)), 0)


def _best_leaves(alarms: Floats, attacks: Floats, allowed: float) -> Bools:
    """Solve the knapsack of leaves exactly, keeping only the sets that no other set beats."""
    sets: list[tuple[float, float, int]] = [(0.0, 0.0, 0)]
    for leaf, (alarm, attack) in enumerate(zip(alarms, attacks, strict=True)):
        more = [
            (a + alarm, b + attack, bits | 1 << leaf) for a, b, bits in sets if a + alarm <= allowed
        ]
        ordered, sets = sorted(sets + more, key=lambda s: (s[0], -s[1])), []
        for option in ordered:
            if not sets or option[1] > sets[-1][1]:
                sets.append(option)
    return np.array([bool(sets[-1][2] >> leaf & 1) for leaf in range(len(alarms))])
