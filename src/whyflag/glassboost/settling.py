"""Making a grown tree readable, and counting its leaves on all training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.glassboost.training import Training
from whyflag.trees.readable import restate
from whyflag.trees.tree import Branch, Tree

# From a grown tree's leaf, by its number and its weight in each class, to its class.
Judge = Callable[[int, Floats], int]


@dataclass(frozen=True)
class Settled:
    """``weights`` is leaves x classes, before class costs, and ``verdicts`` each leaf's class."""

    tree: Tree
    weights: Floats
    verdicts: Ints


def by_cost(costs: Floats) -> Judge:
    return lambda _, weights: int((weights * costs).argmax())


def settle(tree: Tree, training: Training, judge: Judge) -> Settled:
    """Drop splits that part nothing, merge siblings with one verdict, and round the thresholds."""
    cells = {name: training[name] for name in tree.columns}
    numbers = iter(range(len(tree.paths)))

    def visit(branch: Branch | None, rows: Ints) -> tuple[Branch | None, list[Floats], list[int]]:
        weights = training.weights[rows]
        if branch is None:
            totals = np.bincount(training.labels[rows], weights, training.classes).astype(float)
            return None, [totals], [judge(next(numbers), totals)]
        column = training.batch.columns[branch.condition.column]
        own = cells[column.name][rows]
        holds = branch.condition.holds(own, column)
        yes, no = visit(branch.yes, rows[holds]), visit(branch.no, rows[~holds])
        if holds.all() or not holds.any():
            return yes if holds.any() else no
        leaves, verdicts = yes[1] + no[1], yes[2] + no[2]
        if len(set(verdicts)) == 1:
            return None, [np.sum(leaves, axis=0)], verdicts[:1]
        return Branch(restate(column, own, weights, holds), yes[0], no[0]), leaves, verdicts

    root, leaves, verdicts = visit(tree.root, np.arange(len(training)))
    return Settled(Tree(root), np.array(leaves), np.array(verdicts))
