"""The lookahead search that picks the tuned tree.

It maximises the weight that the tree gets right, less a price for each split. The last two levels
are solved exactly from histograms of pairs of columns. Each level above tries a few promising
splits in full. A subtree hands up a front of options that trade gain against the columns and leaves
that they use, so the limits on both are met by choice and not by pruning afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Bools, Floats, Hashes, Ints
from whyflag.compute import in_threads
from whyflag.glassboost.candidates import Candidates
from whyflag.glassboost.draft import Draft
from whyflag.glassboost.search_kernels import BINS, add_rows, best_cuts, two_levels, undominated

_MOST_CHANNELS = 32
_EACH = 24  # options kept for each number of columns


@dataclass(frozen=True)
class Goal:
    """``costs`` weighs each class's rows, and ``prices`` is that of a split on each column."""

    depth: int
    columns: int | None
    leaves: int | None
    costs: Floats
    prices: Floats


@dataclass(frozen=True)
class _Front:
    """Subtrees by falling net gain, with the bit set of their columns and their leaf count."""

    gains: Floats
    columns: Hashes
    leaves: Ints
    build: Callable[[int], Draft | None]


@dataclass(frozen=True)
class _Node:
    rows: Ints
    singles: Floats
    pairs: Floats


class Search:
    """``widths`` is the number of splits tried at each level. Deeper levels try one."""

    def __init__(self, candidates: Candidates, goal: Goal, widths: tuple[int, ...]) -> None:
        self.candidates, self.goal, self.widths = candidates, goal, widths
        self.rows = rows = candidates.coarse
        self.weights = rows.weights * goal.costs[rows.labels]
        self.count = len(candidates.columns)
        self.is_category = np.array([bins.column.kind == "category" for bins in candidates.columns])
        totals = np.bincount(rows.labels, self.weights, candidates.classes)
        self.channels = np.zeros(2, np.intp)
        if candidates.classes > 2:
            self.channels = np.argsort(np.argsort(-totals, kind="stable"))
            self.channels[self.channels >= _MOST_CHANNELS] = -1
        # Columns and leaves are tracked only if their limit can bind. The last place is "no split".
        most_splits = min(2**goal.depth, goal.leaves or 2**goal.depth) - 1
        self.bits = np.zeros(self.count + 1, np.uint64)
        if goal.columns is not None and goal.columns < min(self.count, most_splits):
            self.bits[:-1] = np.uint64(1) << np.arange(self.count, dtype=np.uint64)
        self.leaf = int(goal.leaves is not None and goal.leaves < 2**goal.depth)
        self.prices = np.append(goal.prices, 0.0)
        self.splits = (np.arange(self.count + 1) < self.count).astype(np.intp)

    def run(self, threads: int) -> list[Draft | None]:
        """Return the best tree for each root that was tried, best first."""
        root = self._node(np.arange(len(self.weights)))
        fronts = self._fronts(root, self.goal.depth, threads)
        fronts = sorted((f for f in fronts if len(f.gains)), key=lambda front: -front.gains[0])
        return [front.build(0) for front in fronts]

    def _node(self, rows: Ints) -> _Node:
        singles = np.zeros((self.count, BINS, self.candidates.classes))
        pairs = np.zeros((self.count * (self.count + 1) // 2, self.channels.max() + 1, BINS, BINS))
        add_rows(
            self.rows.bins, rows, self.rows.labels, self.weights, self.channels, singles, pairs
        )
        return _Node(rows, singles, pairs)

    def _children(self, node: _Node, column: int, side: Bools) -> tuple[_Node, _Node]:
        """Count the smaller child, and get the other by subtraction."""
        yes = side[self.rows.bins[node.rows, column]]
        fewer = 2 * np.count_nonzero(yes) < len(yes)
        small = self._node(node.rows[yes == fewer])
        large = _Node(
            node.rows[yes != fewer], node.singles - small.singles, node.pairs - small.pairs
        )
        return (small, large) if fewer else (large, small)

    def _fronts(self, node: _Node, depth: int, threads: int = 1) -> list[_Front]:
        """Return the node as a leaf, its trees of two levels, and those of each deeper trial."""
        totals = node.singles[0].sum(axis=0)
        gain = (
            max(totals[1] - totals[0], 0) if len(totals) == 2 else totals[self.channels >= 0].max()
        )
        leaf = _Front(np.array([gain]), self.bits[-1:], np.array([self.leaf]), lambda _: None)
        if totals.sum() - totals.max() <= self.goal.prices.min():
            return [leaf]
        orders = self._orders(node.singles, totals)
        gains = np.empty((self.count, BINS, 2, self.count + 1))
        # A class that is lighter than a split's price cannot pay for a leaf of its own.
        heavy = (totals > self.goal.prices.min() / 2) & (self.channels >= 0)
        two_levels(node.pairs, orders, np.unique(self.channels[heavy]), gains)
        gains -= self.prices
        if depth == 1:
            gains[..., :-1] = -np.inf
        fronts = [leaf, self._two_levels(node.rows, orders, gains, gain)]
        if depth > 2:
            level = self.goal.depth - depth
            width = self.widths[level] if level < len(self.widths) else 1
            trials = self._promising(node.singles, orders, gains, width)
            fronts += in_threads(lambda trial: self._try(node, *trial, depth), trials, threads)
        return fronts

    def _orders(self, singles: Floats, totals: Floats) -> Ints:
        """Order each column's bins for cutting.

        Categories go by their share of the node's commonest class. Missing numbers go to the end
        whose share is more like theirs.
        """
        orders = np.tile(np.arange(BINS), (self.count, 1))
        weights, common = singles.sum(axis=2), singles[:, :, totals.argmax()]
        usual = totals.max() / totals.sum()
        excess = common - usual * weights
        shares = np.round(excess / (np.abs(weights) + 1.0), 9)
        orders[self.is_category] = np.argsort(shares[self.is_category], axis=1, kind="stable")
        for column in np.flatnonzero(~self.is_category & (weights[:, 0] > 1e-9)):
            running = np.cumsum(excess[column, 1:])
            if running[np.abs(running).argmax()] * excess[column, 0] < 0:
                orders[column] = np.roll(orders[column], -1)
        return orders

    def _promising(
        self, singles: Floats, orders: Ints, gains: Floats, width: int
    ) -> list[tuple[int, Bools]]:
        """Take by turns each column's best cut by two-level gain and by entropy, then others."""
        below = np.maximum(np.take_along_axis(singles, orders[:, :, None], 1), 0).cumsum(axis=1)
        above = below[:, -1:] - below
        scores = [gains.max(axis=3).sum(axis=2), -_entropy(below) - _entropy(above)]
        real = (below.sum(axis=2) > 1e-9) & (above.sum(axis=2) > 1e-9)
        places = []
        for score in scores:
            score = np.where(real, score, -np.inf)
            within = np.argsort(np.argsort(-score, axis=1, kind="stable"), axis=1)
            places.append(np.lexsort((-score.ravel(), within.ravel())))
        trials: dict[bytes, tuple[int, Bools]] = {}
        for place in np.column_stack(places).ravel():
            column, cut = divmod(int(place), BINS)
            if real[column, cut]:
                # Cuts that part the classes alike are nearly always one cut under two names.
                key = np.round(below[column, cut], 6).tobytes()
                key += bytes([column]) if width > self.count else b""
                trials.setdefault(key, (column, _side(orders[column], cut)))
            if len(trials) == width:
                break
        return list(trials.values())

    def _try(self, node: _Node, column: int, side: Bools, depth: int) -> _Front:
        yes, no = (
            self._join(self._fronts(child, depth - 1))
            for child in self._children(node, column, side)
        )

        def build(option: int) -> Draft:
            first, second = divmod(option, len(no.gains))
            return self._draft(column, side, yes.build(first), no.build(second))

        return self._prune(
            np.add.outer(yes.gains - self.prices[column], no.gains).ravel(),
            np.bitwise_or.outer(yes.columns | self.bits[column], no.columns).ravel(),
            np.add.outer(yes.leaves, no.leaves).ravel(),
            build,
        )

    def _two_levels(self, rows: Ints, orders: Ints, gains: Floats, leaf_gain: float) -> _Front:
        best = np.zeros((self.count, self.count + 1, self.count + 1))
        best_cuts(np.maximum(gains, -1e300), best)
        # A second split must beat both leaving it out and the leaf.
        useful = best - self.prices[:-1, None, None] > leaf_gain
        useful[:, :-1] &= best[:, :-1] > best[:, -1:]
        useful[:, :, :-1] &= best[:, :, :-1] > best[:, :, -1:]
        a, b, c = np.nonzero(useful)

        def build(option: int) -> Draft:
            column, below = a[option], (b[option], c[option])
            cut = (gains[column, :-1, 0, below[0]] + gains[column, :-1, 1, below[1]]).argmax()
            side = _side(orders[column], int(cut))
            yes = side[self.rows.bins[rows, column]]
            stumps = (self._stump(rows[yes == (at == 0)], below[at], orders) for at in (0, 1))
            return self._draft(column, side, *stumps)

        return self._prune(
            best[a, b, c] - self.prices[a],
            self.bits[a] | self.bits[b] | self.bits[c],
            (2 + self.splits[b] + self.splits[c]) * self.leaf,
            build,
        )

    def _stump(self, rows: Ints, column: int, orders: Ints) -> Draft | None:
        if column == self.count:
            return None
        classes = self.candidates.classes
        cells = self.rows.bins[rows, column].astype(np.intp) * classes + self.rows.labels[rows]
        counts = np.bincount(cells, self.weights[rows], BINS * classes).reshape(BINS, classes)
        below = counts[orders[column]].cumsum(axis=0)
        cut = (below.max(axis=1) + (below[-1] - below).max(axis=1)).argmax()
        return self._draft(column, _side(orders[column], int(cut)), None, None)

    def _draft(self, column: int, side: Bools, yes: Draft | None, no: Draft | None) -> Draft:
        return Draft(int(column), side[self.candidates.groups[column]], yes, no)

    def _join(self, fronts: list[_Front]) -> _Front:
        if len(fronts) == 1:
            return fronts[0]
        starts = np.cumsum([0, *(len(front.gains) for front in fronts)])

        def build(option: int) -> Draft | None:
            at = int(np.searchsorted(starts, option, "right")) - 1
            return fronts[at].build(option - starts[at])

        return self._prune(
            np.concatenate([front.gains for front in fronts]),
            np.concatenate([front.columns for front in fronts]),
            np.concatenate([front.leaves for front in fronts]),
            build,
        )

    def _prune(
        self, gains: Floats, columns: Hashes, leaves: Ints, build: Callable[[int], Draft | None]
    ) -> _Front:
        """Keep the best few options for each number of columns and of leaves within the limits."""
        used = np.bitwise_count(columns).astype(np.intp)
        within = used <= (self.goal.columns or self.count)
        options = np.flatnonzero(within & (leaves <= (self.goal.leaves or 0)))
        options = options[np.argsort(-gains[options], kind="stable")]
        if len(options):
            strata = (used + leaves * (self.count + 1))[options]
            kept = np.empty(len(options), np.intp)
            each = _EACH // 4 if self.leaf else _EACH
            options = options[
                kept[: undominated(columns[options], strata, leaves[options], each, kept)]
            ]
        return _Front(
            gains[options], columns[options], leaves[options], lambda at: build(options[at])
        )


def _side(order: Ints, cut: int) -> Bools:
    side = np.zeros(BINS, bool)
    side[order[: cut + 1]] = True
    return side


def _entropy(weights: Floats) -> Floats:
    """Return total weight times entropy along the last axis."""
    weights = np.maximum(weights, 1e-300)
    entropy: Floats = (weights * np.log(weights.sum(axis=-1, keepdims=True) / weights)).sum(axis=-1)
    return entropy
