"""The quality of a clustering, equations 8 to 10, and the pruning that maximises it."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats
from whyflag.trees.tree import Branch, Tree


@dataclass(frozen=True)
class Complexity:
    """The paper's #Cl, WV, NV (the sum of the leaves' depths) and Q = -WV - λ NV."""

    clusters: int
    weighted_variance: float
    variables: int
    quality: float

    @classmethod
    def of(cls, tree: Tree, moments: Floats, penalty: float) -> "Complexity":
        variance = float(scatter(moments).sum() / moments[:, 0].sum())
        variables = sum(map(len, tree.paths))
        return cls(len(moments), variance, variables, float(-variance - penalty * variables))


def scatter(moments: Floats) -> Floats:
    """Return rows x variance, from the rows, the sum and the sum of squares on the last axis."""
    return np.maximum(moments[..., 2] - moments[..., 1] ** 2 / np.maximum(moments[..., 0], 1), 0)


def prune(tree: Tree, moments: Floats, penalty: float) -> tuple[Tree, list[int]]:
    """Return the subtree of highest Q, and the new leaf that each old leaf falls into.

    Figure 3 of the paper weighs a split by its own node's rows and looks one level down, so it
    misses the maximum. Here each node compares its cost as a leaf with its best subtree's.
    """
    total, leaves = moments[:, 0].sum(), iter(moments)

    def visit(branch: Branch | None, depth: int) -> tuple[Branch | None, Floats, float, list[int]]:
        if branch is None:
            sums = next(leaves)
            return None, sums, scatter(sums) / total + penalty * depth, [1]
        yes, no = visit(branch.yes, depth + 1), visit(branch.no, depth + 1)
        sums, cost, spans = yes[1] + no[1], yes[2] + no[2], yes[3] + no[3]
        if (as_leaf := scatter(sums) / total + penalty * depth) <= cost:
            return None, sums, as_leaf, [sum(spans)]
        return Branch(branch.condition, yes[0], no[0]), sums, cost, spans

    root, _, _, spans = visit(tree.root, 0)
    return Tree(root), np.repeat(np.arange(len(spans)), spans).tolist()
