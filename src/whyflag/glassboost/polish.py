"""Improving a searched tree one split at a time, on fine bins.

With its subtrees fixed, a split matters only to the rows that one subtree gets right and the other
wrong, so its best replacement is found exactly from one histogram. This is the step of
tree alternating optimisation (Carreira-Perpinan and Tavallali).
"""

import numpy as np

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.compute import kernel
from whyflag.glassboost.candidates import Candidates
from whyflag.glassboost.draft import Draft
from whyflag.glassboost.search import Goal

_PASSES = 4
_STEP = 0.25  # of a split's price: what a change must gain, so that noise does not move thresholds


class Polish:
    """Changes the draft in place. Splits are numbered depth first, and the leaves after them."""

    def __init__(self, draft: Draft, candidates: Candidates, goal: Goal) -> None:
        self.candidates, self.goal, self.rows = candidates, goal, candidates.fine
        self.weights = self.rows.weights * goal.costs[self.rows.labels]
        self.splits = list(draft.splits())
        numbers = {id(split): at for at, split in enumerate(self.splits)}
        leaves = iter(range(len(self.splits), 2 * len(self.splits) + 1))
        self.children = np.array(
            [[numbers[id(c)] if c else next(leaves) for c in (s.no, s.yes)] for s in self.splits]
        )
        self.columns = np.array([split.column for split in self.splits])
        self.sides = np.zeros((len(self.splits), max(map(len, candidates.columns))), np.uint8)
        for at, split in enumerate(self.splits):
            self.sides[at, : len(split.side)] = split.side

    def run(self) -> float:
        """Polish until nothing changes, and return the tree's net gain."""
        everything = np.arange(len(self.weights))
        verdicts, right = self._vote(everything)
        for _ in range(_PASSES):
            if not self._improve(0, everything, verdicts):
                break
            verdicts, right = self._vote(everything)
        for split, column, side in zip(self.splits, self.columns, self.sides, strict=True):
            split.column, split.side = int(column), side.astype(bool)
        return right - float(self.goal.prices[self.columns].sum())

    def _leaves(self, node: int, rows: Ints) -> Ints:
        leaves = np.empty(len(rows), np.intp)
        _descend(self.rows.bins, rows, self.columns, self.sides, self.children, node, leaves)
        return leaves

    def _vote(self, rows: Ints) -> tuple[Ints, float]:
        classes = self.candidates.classes
        cells = self._leaves(0, rows) * classes + self.rows.labels
        votes = np.bincount(cells, self.weights, (2 * len(self.splits) + 1) * classes)
        votes = votes.reshape(-1, classes)
        return votes.argmax(axis=1), float(votes.max(axis=1).sum())

    def _improve(self, node: int, rows: Ints, verdicts: Ints) -> bool:
        if node >= len(self.splits):
            return False
        labels = self.rows.labels[rows]
        right = [verdicts[self._leaves(int(c), rows)] == labels for c in self.children[node]]
        matter = right[0] != right[1]
        benefits = np.zeros((len(self.candidates.columns), self.sides.shape[1]))
        signed = np.where(right[1][matter], 1.0, -1.0) * self.weights[rows[matter]]
        _add_benefits(self.rows.bins, rows[matter], signed, benefits)
        changed = self._replace(node, benefits)
        no, yes = map(int, self.children[node])
        goes = self.sides[node].view(bool)[self.rows.bins[rows, self.columns[node]]]
        below = [self._improve(yes, rows[goes], verdicts), self._improve(no, rows[~goes], verdicts)]
        return changed or any(below)

    def _replace(self, node: int, benefits: Floats) -> bool:
        """Take the best split of the allowed columns, if it gains enough over the present one."""
        prices, own = self.goal.prices, self.columns[node]
        others = set(np.delete(self.columns, node).tolist())
        full = self.goal.columns is not None and len(others) >= self.goal.columns
        best = benefits[own] @ self.sides[node] - prices[own] + _STEP * prices.min()
        changed = False
        for column in sorted(others) if full else range(len(benefits)):
            for flipped in (False, True):
                signed = -benefits[column] if flipped else benefits[column]
                side = self._best_side(node, column, signed)
                gain = benefits[column] @ (side != flipped) - prices[column]
                if gain > best + 1e-9:
                    best, changed, found = gain, True, (column, side, flipped)
        if changed:
            self.columns[node], self.sides[node], flipped = found
            if flipped:
                split = self.splits[node]
                split.yes, split.no = split.no, split.yes
                self.children[node] = self.children[node, ::-1].copy()
        return changed

    def _best_side(self, node: int, column: int, benefits: Floats) -> Bools:
        side: Bools = benefits > 0
        if self.candidates.columns[column].column.kind == "numeric":
            running = np.concatenate([[0], benefits[1:].cumsum()])
            # Of the cuts that tie, the middle one is the safest for new rows.
            tied = np.flatnonzero(running[: len(self.candidates.columns[column])] == running.max())
            side[1:] = np.arange(1, len(side)) <= tied[len(tied) // 2]
        elif column == self.columns[node]:
            weak = np.abs(benefits) <= _STEP * self.goal.prices.min()
            side[weak] = self.sides[node, weak]
        return side


@kernel()
def _descend(
    bins: Array, rows: Ints, columns: Ints, sides: Array, children: Ints, start: int, leaves: Ints
) -> None:
    for at, row in enumerate(rows):
        node = start
        while node < len(columns):
            node = children[node, sides[node, bins[row, columns[node]]]]
        leaves[at] = node


@kernel()
def _add_benefits(bins: Array, rows: Ints, signed: Floats, benefits: Floats) -> None:
    for at, row in enumerate(rows):
        for column in range(bins.shape[1]):
            benefits[column, bins[row, column]] += signed[at]
