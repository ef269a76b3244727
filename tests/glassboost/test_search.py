from functools import cache
from itertools import combinations

import numpy as np
import pytest

from whyflag import GlassBoostClassifier, Tree
from whyflag.glassboost.budget import _best_leaves
from whyflag.glassboost.candidates import Candidates
from whyflag.glassboost.polish import Polish
from whyflag.glassboost.search import Goal, Search


def problem(seed, classes, values=4, rows=70):
    rng = np.random.default_rng(seed)
    X = rng.integers(values, size=(rows, 4)).astype(float)
    pattern = (X[:, 0] > values // 2) ^ (X[:, 1] > values // 3)
    y = np.where(rng.random(rows) < 0.6, pattern, rng.integers(classes, size=rows))
    weights = rng.integers(1, 5, rows).astype(float)
    training = GlassBoostClassifier().prepare(X, y, weights).training()
    return (
        X,
        y,
        weights,
        training,
        Candidates.of(training, dict.fromkeys(training.columns, np.zeros(0)), 1),
    )


def brute_force(X, y, weights, goal):
    """Try every tree on every allowed set of columns."""

    @cache
    def best(rows, depth, leaves, columns):
        at = np.array(rows)
        found = np.bincount(y[at], weights[at] * goal.costs[y[at]]).max()
        for column in columns if depth else ():
            for value in np.unique(X[at, column])[:-1]:
                low = X[at, column] <= value
                for share in range(1, leaves):
                    sides = ((at[low], share), (at[~low], leaves - share))
                    below = sum(
                        best(tuple(r), depth - 1, min(n, 2 ** (depth - 1)), columns)
                        for r, n in sides
                    )
                    found = max(found, below - goal.prices[column])
        return found

    subsets = combinations(range(4), goal.columns or 4)
    return max(
        best(tuple(range(len(y))), goal.depth, goal.leaves or 2**goal.depth, s) for s in subsets
    )


def net_gain(draft, training, candidates, goal):
    tree = Tree(draft and draft.to_branch(candidates.columns))
    assert tree.depth <= goal.depth
    assert len(tree.columns) <= (goal.columns or 4)
    assert len(tree.paths) <= (goal.leaves or 2**goal.depth)
    votes = np.zeros((len(tree.paths), training.classes))
    np.add.at(votes, (tree.apply(training.batch)[training.rows], training.labels), training.weights)
    return (votes * goal.costs).max(axis=1).sum() - goal.prices[0] * (len(tree.paths) - 1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("depth", "columns", "leaves"),
    [
        (1, None, None),
        (2, None, None),
        (2, 1, None),
        (3, None, None),
        (3, 2, None),
        (3, 3, 5),
        (4, 2, 7),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_search_of_full_width_finds_the_best_tree(seed, classes, depth, columns, leaves):
    X, y, weights, training, candidates = problem(seed, classes)
    goal = Goal(depth, columns, leaves, np.linspace(1, 1.5, classes), np.full(4, 0.7))
    draft = Search(candidates, goal, (99, 99)).run(threads=2)[0]
    assert net_gain(draft, training, candidates, goal) == pytest.approx(
        brute_force(X, y, weights, goal)
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_polish_improves_and_reports_truly(seed):
    *_, training, candidates = problem(seed, 2, values=200, rows=3000)
    goal = Goal(3, 2, None, np.ones(2), np.full(4, 2.0))
    draft = Search(candidates, goal, (4,)).run(threads=1)[0]
    before = net_gain(draft, training, candidates, goal)
    reported = Polish(draft, candidates, goal).run()
    assert reported == pytest.approx(net_gain(draft, training, candidates, goal))
    assert reported > before


@pytest.mark.parametrize("seed", range(5))
def test_the_knapsack_of_leaves_is_exact(seed):
    alarms, attacks = np.random.default_rng(seed).integers(20, size=(2, 9)).astype(float)
    sets = np.array([[bits >> leaf & 1 for leaf in range(9)] for bits in range(2**9)])
    chosen = _best_leaves(alarms, attacks, 30)
    assert alarms[chosen].sum() <= 30
    assert attacks[chosen].sum() == (sets @ attacks)[sets @ alarms <= 30].max()
