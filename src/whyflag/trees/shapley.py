"""Exact Shapley values of a tree, with absent columns averaged over the training rows' paths.

A leaf adds ``v * prod_j (holds_j if j is present else share_j)`` to a coalition's value, where
``share_j`` is the part of the training weight that the splits on column ``j`` let through. The
Shapley value of such a product is an integral of a polynomial, which quadrature gives exactly.
"""

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.table.hashing import hash_columns
from whyflag.table.schema import Batch
from whyflag.trees.conditions import Condition
from whyflag.trees.tree import Tree


def distinct_routes(tree: Tree, batch: Batch) -> tuple[Ints, Ints]:
    """Group the rows that every split treats alike. Return a row of each, and each row's group."""
    splits = list(dict.fromkeys(condition for path in tree.paths for condition in path))
    splits = [split for at, split in enumerate(splits) if split.negated() not in splits[:at]]
    words = [np.zeros(len(batch), np.uint32) for _ in range(0, len(splits), 32)]
    for at, split in enumerate(splits):
        holds = split.holds(batch[split.column], batch.columns[split.column])
        words[at // 32] |= holds.astype(np.uint32) << np.uint32(at % 32)
    _, groups = np.unique(hash_columns(words, len(batch)), return_inverse=True)
    rows = np.zeros(groups.max(initial=-1) + 1, np.intp)
    rows[groups] = np.arange(len(batch))
    return rows, groups


def shapley_values(tree: Tree, weights: Floats, values: Floats, batch: Batch) -> Floats:
    """Return rows x ``tree.columns``.

    ``weights`` is each leaf's training weight, and ``values`` is rows x leaves, since the class
    that is explained may differ by row. A row's values add up to its leaf's value less the mean.
    """
    passing: dict[tuple[Condition, ...], float] = {}
    for path, weight in zip(tree.paths, weights, strict=True):
        for level in range(len(path) + 1):
            passing[path[:level]] = passing.get(path[:level], 0.0) + weight
    points, spans = np.polynomial.legendre.leggauss(tree.depth // 2 + 1)
    points, spans = (points + 1) / 2, spans / 2
    result = np.zeros((len(batch), len(tree.columns)))
    for leaf, (path, rule) in enumerate(zip(tree.paths, tree.rules, strict=True)):
        if not rule:
            continue
        shares = {condition.column: 1.0 for condition in rule}
        for level, condition in enumerate(path):
            shares[condition.column] *= passing[path[: level + 1]] / passing[path[:level]]
        share = np.array(list(shares.values()))
        gaps = (
            np.column_stack([c.holds(batch[c.column], batch.columns[c.column]) for c in rule])
            - share
        )
        factors = share + points[:, None, None] * gaps
        others = np.tensordot(spans, factors.prod(axis=2, keepdims=True) / factors, 1)
        result[:, [tree.columns.index(name) for name in shares]] += (
            values[:, [leaf]] * gaps * others
        )
    return result
