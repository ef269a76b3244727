"""Step 3 of the paper: a Gini CART on the top columns."""

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.glassboost.training import Training
from whyflag.table.schema import Column
from whyflag.trees.readable import restate
from whyflag.trees.tree import Branch, Tree


def grow_cart(
    training: Training, columns: list[str], costs: Floats, depth: int, leaves: int | None
) -> Tree:
    """Fit scikit-learn's tree on ranks, so that its float32 cannot merge large integers."""
    from sklearn.tree import DecisionTreeClassifier

    weights = training.weights * costs[training.labels]
    cells = [training[name] for name in columns]
    kinds = [training.batch.columns[name] for name in columns]
    ranks = np.column_stack(
        [_ranks(*pair, training.labels, weights) for pair in zip(kinds, cells, strict=True)]
    )
    cart = DecisionTreeClassifier(max_depth=depth, max_leaf_nodes=leaves, random_state=0)
    nodes = cart.fit(ranks, training.labels, sample_weight=weights).tree_

    def convert(node: int, rows: Ints) -> Branch | None:
        if nodes.children_left[node] < 0:
            return None
        at = nodes.feature[node]
        yes = ranks[rows, at] <= nodes.threshold[node]
        return Branch(
            restate(kinds[at], cells[at][rows], weights[rows], yes),
            convert(nodes.children_left[node], rows[yes]),
            convert(nodes.children_right[node], rows[~yes]),
        )

    return Tree(convert(0, np.arange(len(training))))


def _ranks(column: Column, cells: Floats, labels: Ints, weights: Floats) -> Ints:
    """Rank numbers by value, and categories by their share of the commonest class."""
    _, ranks = np.unique(cells, return_inverse=True)
    if column.kind == "numeric":
        return ranks
    commonest = labels == np.bincount(labels, weights).argmax()
    shares = np.bincount(ranks, weights * commonest) / np.bincount(ranks, weights)
    return np.argsort(np.argsort(shares, kind="stable"))[ranks]
