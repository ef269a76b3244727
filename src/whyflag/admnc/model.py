"""A fitted detector, as it is saved, applied and explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag import wording
from whyflag.admnc import details
from whyflag.admnc.contexts import Contexts
from whyflag.admnc.density import Density
from whyflag.admnc.evidence import Evidence, Witness
from whyflag.admnc.ranks import Ranks
from whyflag.admnc.surrogate import Surrogate
from whyflag.arrays import Floats, Ints
from whyflag.compute import in_threads
from whyflag.explanation import Explanation, WordedExplanation
from whyflag.modelfile import require
from whyflag.table.schema import Batch, Schema

_BATCH_ROWS = 2**15
_REASONS = 3  # columns in one row's reason
_LEAST_PART = 0.25  # of the top contribution, for another column to be named


@dataclass(frozen=True)
class Detector:
    """``training`` ranks the scores of all training rows, and ``held_out`` those of the rows that
    the density has not seen. ``usual`` is each column's mean surprise, ``slots`` the rows of each
    category, and ``groups`` what the paper's rules 1 and 2 need of each mixture."""

    schema: Schema
    density: Density
    offset: float
    training: Ranks
    held_out: Ranks
    usual: Floats
    contexts: Contexts
    slots: tuple[Ints, ...]
    surrogate: Surrogate
    groups: tuple[details.Groups, ...]
    clean: bool

    def check(self) -> None:
        """Check a detector that was read from a file."""
        fields = self.density.fields
        self.schema.check()
        self.density.check(self.schema)
        self.contexts.check(fields.grid)
        self.surrogate.check(self.schema)
        self.training.check()
        self.held_out.check()
        require(set(self.surrogate.full.columns) <= set(fields.names), "tree")
        require([s.shape for s in self.slots] == [c.shape for c in fields.levels.counts], "slots")
        require(self.usual.shape == (len(fields.names),), "usual surprises")
        shapes = [part.mixture.weights.shape for part in self.density.parts]
        require([groups.shares.shape for groups in self.groups] == shapes, "groups")

    def scores(self, batch: Batch, threads: int = 1) -> Floats:
        """Return log densities: higher is more normal."""
        return np.concatenate(
            in_threads(self.density.log_density, batch.split(_BATCH_ROWS), threads)
        )

    def median(self, name: str) -> float:
        """Return the highest training value in the bin that holds a number's median."""
        at = self.density.fields.names.index(name)
        context = int(np.flatnonzero(self.contexts.plan[:, 0] == at)[0])
        sums = np.cumsum(self.contexts.histograms(context)[0][0, 1:])
        return float(self.contexts.spans[at, 1 + np.searchsorted(sums, sums[-1] / 2), 1])

    def explain(self, batch: Batch, threads: int = 1, scores: Floats | None = None) -> Explanation:
        names, scores = self.schema.names, self.scores(batch, threads) if scores is None else scores
        places = [names.index(name) for name in self.density.fields.names]
        own = np.vstack(in_threads(self.density.surprises, batch.split(2048), threads))
        own -= self.usual
        # The gate leaves components out, which can only raise a row's surprise. The columns that
        # speak against the row share that part.
        shares = np.maximum(own, 1e-12)
        rest = -scores - self.usual.sum() - own.sum(axis=1)
        own += shares * (rest / shares.sum(axis=1))[:, None]
        values = np.zeros((len(batch), len(names)))
        values[:, places] = own
        return WordedExplanation(
            values=values,
            base_values=np.full(len(batch), self.usual.sum()),
            output=-scores,
            feature_names=names,
            verdicts=np.where(scores < self.offset, -1, 1),
            classes=np.broadcast_to([-1, 1], (len(batch), 2)),
            batch=batch,
            describe=lambda rows: self._sentences(
                batch, rows, values[rows][:, places], scores[rows]
            ),
        )

    def evidence(self, batch: Batch, values: Floats) -> list[dict[str, Evidence | None]]:
        """Return each row's leading columns with their counts. ``values`` are the contributions
        of the modelled columns. After the first come only those with evidence of their own."""
        fields = self.density.fields
        order = np.argsort(-values, axis=1, kind="stable")[:, :_REASONS]
        leading = np.take_along_axis(values, order, axis=1)
        order[:, 1:][leading[:, 1:] <= np.maximum(_LEAST_PART * leading[:, :1], 0)] = -1
        cells = batch.stack(fields.names)
        binned, found = fields.grid.of(cells), np.empty(order.shape, object)
        for at in np.unique(order[order >= 0]):
            rows, places = np.nonzero(order == at)
            found[rows, places] = self._witnesses[at].find(cells[at, rows], binned[:, rows])
        reasons: list[dict[str, Evidence | None]] = [{} for _ in order]
        for reason, columns, own in zip(reasons, order.tolist(), found, strict=True):
            named: set[str] = set()
            for at, each in zip(columns, own, strict=True):
                if not reason or (each and fields.names[at] not in named):
                    reason[fields.names[at]] = each
                    named.update(
                        condition.column for condition in (each.conditions if each else ())
                    )
        return reasons

    def rarity(self, scores: Floats) -> list[str]:
        """Say how many held-out rows are as odd."""
        rows = self.held_out.rows

        def say(count: int) -> str:
            if not count:
                return f"Odder than all {rows:,} held-out rows."
            if 2 * count > rows:
                return "Most held-out rows are at least this odd."
            if 10 * count > rows:
                return f"About {count / rows:.0%} of held-out rows are this odd."
            return f"About 1 held-out row in {float(f'{rows / count:.2g}'):,.0f} is this odd."

        return [say(count) for count in self.held_out.at_most(scores).tolist()]

    def details(
        self, chosen: Batch, rows: Ints, t_filter: float, least_share: float
    ) -> list[details.Details]:
        """Return the paper's explanation of each row. ``rows`` has their positions."""
        density = self.density
        numbers: Sequence[details.Continuous | None] = [None] * len(rows)
        categories: Sequence[details.Categorical | None] = [None] * len(rows)
        if density.fields.numbers:
            numbers = details.continuous(
                density, density.fields.cells(chosen), self.groups, least_share
            )
        if density.fields.categories:
            categories = details.categorical(density, chosen, t_filter)
        rules, shares = self.surrogate.rules, self.surrogate.shares
        return [
            details.Details(row, rules[leaf], float(shares[leaf]), first, second)
            for row, leaf, first, second in zip(
                rows.tolist(), self.surrogate.tree.apply(chosen), numbers, categories, strict=True
            )
        ]

    @cached_property
    def _witnesses(self) -> list[Witness]:
        fields = self.density.fields
        slots = [None] * len(fields.numbers) + list(self.slots)
        return [
            Witness(at, fields.grid, self.contexts, self.schema.by_name, own)
            for at, own in enumerate(slots)
        ]

    def _sentences(self, batch: Batch, rows: Ints, values: Floats, scores: Floats) -> list[str]:
        noun, chosen = "normal rows" if self.clean else "rows", batch.take(rows)
        sentences = []
        for row, (found, rarity) in enumerate(
            zip(self.evidence(chosen, values), self.rarity(scores), strict=True)
        ):
            flagged = scores[row] < self.offset
            parts = [] if flagged else ["Not flagged."]
            for name, evidence in found.items():
                cell = f"{wording.column(name)} is {chosen.show(name, row)}"
                if evidence:
                    parts.append(f"{cell}. {evidence.text(noun)}")
                elif flagged:
                    parts.append(
                        f"{cell}, which the model finds odd beside the row's other values."
                    )
            sentences.append(" ".join([*parts, rarity]))
        return sentences
