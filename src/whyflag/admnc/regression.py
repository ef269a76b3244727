"""Growing EADMNC's regression tree, one level at a time, from histograms of each batch."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whyflag.arrays import Array, Bools, Floats
from whyflag.compute import Batches, kernel
from whyflag.table.binning import MISSING_BIN, OTHER_BIN, Bins
from whyflag.trees.readable import split_of
from whyflag.trees.tree import Branch, Tree

_LEAST_LEAF = 2


@dataclass(frozen=True)
class Rows:
    """Columns x rows of bins, each row's target, and its node in the level that is being split.

    The targets are whole numbers, so that their sums do not depend on the order of the rows.
    """

    binned: Array
    targets: Floats
    nodes: Array


def grow(rows: Batches[Rows], columns: list[Bins], depth: int) -> Tree:
    """CART with variance as the impurity. The children of node ``n`` are ``2n`` and ``2n + 1``."""
    size = max(map(len, columns))
    categorical = np.array([bins.column.kind == "category" for bins in columns])
    levels: list[tuple[Array, Bools]] = []
    for level in range(depth):
        histograms = rows.total(partial(_histograms, 2**level, size))
        splits = [_best_split(node, categorical) for node in histograms]
        chosen, sides = (np.array(each) for each in zip(*splits, strict=True))
        levels.append((chosen, sides))
        rows = rows.map(partial(_descend, chosen, sides))

    def branch(level: int, node: int) -> Branch | None:
        if level == depth or levels[level][1][node].all():
            return None
        column, side = (each[node] for each in levels[level])
        children = (branch(level + 1, 2 * node + child) for child in (0, 1))
        return Branch(split_of(columns[column], side), *children)

    return Tree(branch(0, 0))


def _histograms(nodes: int, size: int, rows: Rows) -> Floats:
    """Return nodes x columns x bins x (rows, sum of targets)."""
    sums = np.zeros((len(rows.binned), nodes, size, 2))
    _add(rows.binned, rows.targets, rows.nodes, sums)
    return sums.transpose(1, 0, 2, 3)


def _descend(columns: Array, sides: Bools, rows: Rows) -> Rows:
    bins = rows.binned[columns[rows.nodes], np.arange(len(rows.nodes))]
    return replace(rows, nodes=2 * rows.nodes + ~sides[rows.nodes, bins])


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
def _add(binned: Array, targets: Floats, nodes: Array, sums: Floats) -> None:
    """Most targets are zero, and counting in integers is the faster for runs of one bin."""
    starts, odd = nodes.astype(np.uint32) * np.uint32(sums.shape[2]), np.flatnonzero(targets)
    for j in range(len(binned)):
        bins, own = binned[j], sums[j].reshape(-1, 2)
        counts = np.zeros(len(own), np.int64)
        for row in range(len(targets)):
            counts[starts[row] + bins[row]] += 1
        for cell in range(len(own)):
            own[cell, 0] = counts[cell]
        for at in odd:
            own[starts[at] + bins[at], 1] += targets[at]
