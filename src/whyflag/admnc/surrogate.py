"""EADMNC's global explanation: a regression tree on the ranks of the scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whyflag.admnc.draw import Holding, held_whole
from whyflag.admnc.pruning import Complexity, prune, scatter
from whyflag.admnc.ranks import Ranks
from whyflag.admnc.regression import Rows, grow
from whyflag.arrays import Array, Bools, Floats, Hashes
from whyflag.batches import Batches
from whyflag.evaluation.metrics import Share
from whyflag.modelfile import require
from whyflag.rules import Rule, Rules
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch, Schema
from whyflag.trees.tree import Tree

RELATIVE_PENALTY = 0.003  # the default λ, as a share of the root's variance
_ROWS, _SUM, _SQUARES, _FLAGGED, _DISTINCT = range(5)


@dataclass(frozen=True)
class TreeSettings:
    """The paper's ADT, NDT, λ (``None`` for the default) and L_MAX."""

    adt: float
    ndt: float
    penalty: float | None
    depth: int


@dataclass(frozen=True)
class Scored:
    """Training rows: their bins as columns x rows, the share of each that the density ``held`` out,
    whether the tree does, and their ``copies`` in all batches, as far as the sample knows them."""

    scores: Floats
    binned: Array
    held: Floats
    untaught: Bools
    copies: Array

    @classmethod
    def of(cls, scores: Floats, binned: Array, hashes: Hashes, holding: Holding) -> "Scored":
        copies = holding.copies_of(hashes).astype(np.uint32)
        return cls(scores, binned, holding.held_out(hashes), held_whole(hashes), copies)

    def on(self, grid: Grid, batch: Batch) -> "Scored":
        return replace(self, binned=grid.of(batch.stack(grid.names)))


@dataclass(frozen=True)
class Surrogate:
    """The tree before pruning, and the sums of each of its leaves.

    ``sums`` is (rows of the fit, held-out rows) x leaves x (rows, sum of targets, sum of their
    squares, flagged rows, distinct rows). The target is ``min(rank / N, ndt)``, and rank 0 is the
    oddest row. A leaf whose mean is below ``adt`` is anomalous.
    """

    full: Tree
    sums: Floats
    adt: float
    ndt: float
    penalty: float

    @classmethod
    def fit(
        cls,
        rows: Batches[Scored],
        ranks: Ranks,
        offset: float,
        grid: Grid,
        schema: Schema,
        settings: TreeSettings,
    ) -> "Surrogate":
        normal = ranks.knots[np.searchsorted(ranks.counts, settings.ndt * ranks.rows)]

        def targets(part: Scored) -> Floats:
            own, odd = np.full(len(part.scores), settings.ndt), part.scores <= normal
            own[odd] = np.minimum(ranks.below(part.scores[odd]) / ranks.rows, settings.ndt)
            return own

        def taught(part: Scored) -> Rows:
            whole = np.round((settings.ndt - targets(part)) * 4 * ranks.rows)
            return Rows(part.binned, whole, part.untaught)

        columns = [grid.bins(at, schema.by_name) for at in range(len(grid.names))]
        splits = grow(rows.map(taught), columns, settings.depth)
        tree = splits.tree(columns)
        leaves = len(tree.paths)

        def add(part: Scored) -> Floats:
            places, own = splits.leaves(part.binned) + leaves * part.untaught, targets(part)
            terms = None, own, own * own, part.scores < offset, 1 / part.copies
            return np.stack([np.bincount(places, term, 2 * leaves) for term in terms], axis=1)

        sums = rows.total(add).reshape(2, leaves, -1)
        root = sums[0, :, :_FLAGGED].sum(axis=0)
        default = RELATIVE_PENALTY * float(scatter(root)) / max(root[_ROWS], 1)
        penalty = float(default if settings.penalty is None else settings.penalty)
        return cls(tree, sums, settings.adt, settings.ndt, penalty)

    def check(self, schema: Schema) -> None:
        """Check a tree that was read from a file."""
        self.full.check(schema)
        require(self.sums.shape == (2, len(self.full.paths), 5), "shape of the leaves")
        require(np.isfinite(self.sums).all() and (self.sums >= 0).all(), "leaves")

    @cached_property
    def _pruned(self) -> tuple[Tree, Floats]:
        tree, leaves = prune(self.full, self.sums[0], self.penalty)
        return tree, np.add.reduceat(self.sums, np.unique(leaves, return_index=True)[1], axis=1)

    @property
    def tree(self) -> Tree:
        """The pruned tree."""
        return self._pruned[0]

    @property
    def before_pruning(self) -> Complexity:
        return Complexity.of(self.full, self.sums[0], self.penalty)

    @property
    def after_pruning(self) -> Complexity:
        return Complexity.of(self.tree, self._pruned[1][0], self.penalty)

    @property
    def means(self) -> Floats:
        """Each pruned leaf's prediction."""
        fitted = self._pruned[1][0]
        return fitted[:, _SUM] / np.maximum(fitted[:, _ROWS], 1)

    @property
    def shares(self) -> Floats:
        """Each pruned leaf's share of all training rows."""
        rows = self._pruned[1][..., _ROWS].sum(axis=0)
        return rows / rows.sum()

    @property
    def mse(self) -> float | None:
        """The pruned tree's mean squared error on held-out rows."""
        held, means = self._pruned[1][1], self.means
        errors = held[:, _SQUARES] - 2 * means * held[:, _SUM] + means**2 * held[:, _ROWS]
        return max(float(errors.sum() / rows), 0.0) if (rows := held[:, _ROWS].sum()) else None

    @property
    def r2(self) -> float | None:
        """R² on held-out rows, or ``None`` if their targets are all equal."""
        held = self.sums[1].sum(axis=0)
        spread = float(scatter(held))
        return (
            1 - (self.mse or 0) * held[_ROWS] / spread if spread > 1e-9 * held[_SQUARES] else None
        )

    @cached_property
    def rules(self) -> Rules:
        """One rule for each pruned leaf. A row counts as right if the detector agrees."""

        def share(sums: Floats, flags: bool) -> Share:
            hits = sums[_FLAGGED] if flags else sums[_ROWS] - sums[_FLAGGED]
            return Share.of(round(hits), round(sums[_ROWS]), round(sums[_DISTINCT]))

        return Rules(
            Rule(
                leaf + 1,
                conditions,
                "anomalous" if flags else "normal",
                flags,
                *(share(s, flags) for s in self._pruned[1][:, leaf]),
            )
            for leaf, (conditions, flags) in enumerate(
                zip(self.tree.rules, (self.means < self.adt).tolist(), strict=True)
            )
        )
