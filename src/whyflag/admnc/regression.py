"""Growing EADMNC's regression tree, one level at a time, from histograms of each batch."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from whyflag.arrays import Array, Bools, Floats
from whyflag.batches import Batches
from whyflag.compute import kernel
from whyflag.table.binning import MISSING_BIN, OTHER_BIN, Bins
from whyflag.trees.readable import split_of
from whyflag.trees.tree import Branch, Tree

_LEAST_LEAF = 2


@dataclass(frozen=True)
class Rows:
    """Columns x rows of bins, each row's target, and the rows that are to be ``passed`` over.

    The targets are whole numbers, so that their sums do not depend on the order of the rows.
    """

    binned: Array
    targets: Floats
    passed: Bools


@dataclass(frozen=True)
class Splits:
    """For each node, its column and the bins that go to ``yes``, which are all if it is a leaf.

    The root is node 1, and the children of node ``n`` are ``2n`` and ``2n + 1``.
    """

    columns: Array
    sides: Bools

    def nodes(self, binned: Array) -> Array:
        """Return each row's node in the level below the last, from 0."""
        nodes = np.ones(binned.shape[1], np.uint32)
        _descend(binned, self.columns, self.sides, nodes)
        return nodes - np.uint32(len(self.columns))

    def leaves(self, binned: Array) -> Array:
        """Return each row's leaf in ``tree``."""
        reached = np.ones(1, bool)
        while (count := len(reached)) < len(self.columns):
            splitting = reached & ~self.sides[count : 2 * count].all(axis=1)
            reached = np.column_stack([reached, splitting]).ravel()
        return (np.cumsum(reached) - 1)[self.nodes(binned)]

    def tree(self, columns: list[Bins]) -> Tree:
        def branch(node: int) -> Branch | None:
            if node >= len(self.columns) or self.sides[node].all():
                return None
            condition = split_of(columns[self.columns[node]], self.sides[node])
            return Branch(condition, branch(2 * node), branch(2 * node + 1))

        return Tree(branch(1))


def grow(rows: Batches[Rows], columns: list[Bins], depth: int) -> Splits:
    """CART with variance as the impurity."""
    categorical = np.array([bins.column.kind == "category" for bins in columns])
    splits = Splits(np.zeros(1, np.intp), np.ones((1, max(map(len, columns))), bool))
    nodes = rows.total(partial(_histograms, splits, np.ones(1, bool)))
    for level in range(depth):
        chosen, sides = zip(*(_best_split(node, categorical) for node in nodes), strict=True)
        splits = Splits(np.append(splits.columns, chosen), np.vstack([splits.sides, sides]))
        if level + 1 < depth:
            # Only the smaller child is counted. The other has the rest of its parent.
            counts = nodes[np.arange(len(nodes)), chosen, :, 0]
            yes = 2 * (counts * sides).sum(axis=1) <= counts.sum(axis=1)
            smaller = np.column_stack([yes, ~yes]).ravel()
            counted = rows.total(partial(_histograms, splits, smaller))
            nodes = np.repeat(nodes - counted, 2, axis=0)
            nodes[smaller] = counted
    return splits


def _histograms(splits: Splits, wanted: Bools, rows: Rows) -> Floats:
    """Return the wanted nodes of the last level x columns x bins x (rows, sum of targets)."""
    sums = np.zeros((len(rows.binned), wanted.sum(), splits.sides.shape[1], 2))
    nodes = splits.nodes(rows.binned)
    chosen = np.flatnonzero(wanted[nodes] & ~rows.passed).astype(np.uint32)
    places = (np.cumsum(wanted) - 1).astype(np.uint32)[nodes[chosen]]
    _add(rows.binned, chosen, rows.targets[chosen], places, sums)
    return sums.transpose(1, 0, 2, 3)


def _best_split(histogram: Floats, categorical: Bools) -> tuple[int, Bools]:
    """Return the column and the bins that go to ``yes``: all of them if no split gains."""
    width, size, _ = histogram.shape
    counts, sums = histogram[..., 0], histogram[..., 1]
    # For variance, the best subset of categories is a run in the order of their means.
    by_mean = np.argsort(sums / np.maximum(counts, 1), axis=1, kind="stable")
    orders = np.stack(
        [np.where(categorical[:, None], by_mean, np.roll(np.arange(size), s)) for s in (0, -1)]
    )
    left, left_sums = (
        np.cumsum(each[np.arange(width)[:, None], orders], axis=2) for each in (counts, sums)
    )
    total, total_sum = counts[0].sum(), sums[0].sum()
    gains = (left_sums * total - total_sum * left) ** 2 / np.maximum(left * (total - left), 1)
    gains[np.minimum(left, total - left) < _LEAST_LEAF] = 0
    order, column, last = np.unravel_index(gains.argmax(), gains.shape)
    side = np.ones(size, bool)
    if gains.max() > 0:
        side[orders[order, column, last + 1 :]] = False
        seen = counts[column] > 0
        if categorical[column]:
            # Categories that the node lacks go where they keep the printed list short.
            more = 2 * side[seen].sum() > seen.sum()
            side[~seen] = side[OTHER_BIN] if seen[OTHER_BIN] else more
        elif not seen[MISSING_BIN]:
            side[MISSING_BIN] = 2 * left[order, column, last] >= total
    return int(column), side


@kernel()
def _descend(binned: Array, columns: Array, sides: Bools, nodes: Array) -> None:
    width = 1
    while width < len(columns):
        for row in range(len(nodes)):
            node = nodes[row]
            nodes[row] = 2 * node + 1 - sides[node, binned[columns[node], row]]
        width *= 2


@kernel()
def _add(binned: Array, rows: Array, targets: Floats, nodes: Array, sums: Floats) -> None:
    """Most targets are zero, and counting in integers is the faster for runs of one bin."""
    starts, odd = nodes * np.uint32(sums.shape[2]), np.flatnonzero(targets)
    for j in range(len(binned)):
        bins, own = binned[j], sums[j].reshape(-1, 2)
        counts = np.zeros(len(own), np.int64)
        for at in range(len(rows)):
            counts[starts[at] + bins[rows[at]]] += 1
        for cell in range(len(own)):
            own[cell, 0] = counts[cell]
        for each in odd:
            own[starts[each] + bins[rows[each]], 1] += targets[each]
