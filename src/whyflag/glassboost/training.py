"""Step 1 of the paper: the rows and columns that a fit learns from."""

from dataclasses import dataclass, replace

import numpy as np

from whyflag.arrays import Array, Floats, Hashes, Ints
from whyflag.batches import Batches
from whyflag.errors import WhyflagError
from whyflag.limits import Batching
from whyflag.table.census import Census, Distinct, Fetched, Hashed
from whyflag.table.hashing import mix
from whyflag.table.labels import Classes
from whyflag.table.parts import Parts
from whyflag.table.redundancy import Redundancy
from whyflag.table.sampling import sample
from whyflag.table.schema import Batch, Schema


@dataclass(frozen=True)
class Training:
    """Distinct labelled rows: the ``rows`` of the batch, in the order of their hashes.

    Each has the ``weights`` of all its copies, so repeating a row and weighting it are the same.
    Unless they are the ``whole`` table, the rows are a sample that also stands for those that were
    left out. Only ``columns`` are to be used.
    """

    batch: Batch
    columns: list[str]
    classes: int
    whole: bool
    rows: Ints
    labels: Ints
    weights: Floats
    hashes: Hashes
    priorities: Floats

    @classmethod
    def of(
        cls,
        rows: Batches[Hashed],
        parts: Parts,
        schema: Schema,
        classes: Classes,
        size: int,
        seed: int,
    ) -> "Training":
        """Merge copies of a row, sample by class, and drop constant columns and copies of a
        column. ``rows`` are of the labelled ``parts``."""
        of_label, count = classes.each(parts.labels), len(classes.values)
        keyed = rows.map(lambda pair: (pair[0], mix(mix(pair[1], of_label[pair[0].codes]), seed)))
        census = Census(
            keyed.map(lambda pair: Distinct.of(pair[1], of_label[pair[0].codes], pair[0].weights)),
            parts.height,
        )
        sizes = census.sizes(count)
        own, weights = census.sample(Batching.rows_of_a_sample(size, len(schema.features)), sizes)
        batch = Fetched.of(keyed, own.hashes, schema).batch
        redundant = Redundancy.of(batch).columns
        columns = [name for name in batch.columns if name not in redundant]
        if not columns:
            raise WhyflagError("Every column is constant, so no rule can tell the classes apart.")
        arrays = np.arange(len(own)), own.strata, weights, own.hashes, own.priorities
        return cls(batch, columns, count, len(own) == sizes.sum(), *arrays)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        return self.batch[name][self.rows]

    def subset(self, chosen: Array) -> "Training":
        names = "rows", "labels", "weights", "hashes", "priorities"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def at_most(self, size: int) -> "Training":
        """Return a weighted sample that keeps heavy rows and rare classes."""
        chosen, weights = sample(self.priorities, self.weights, size, self.labels)
        return replace(self.subset(chosen), weights=weights)

    def finite(self) -> "Training":
        """Drop the rows that have a missing or infinite number, as the paper does."""
        keep = np.ones(len(self.batch), bool)
        for name in self.columns:
            if self.batch.columns[name].kind == "numeric":
                keep &= np.isfinite(self.batch[name])
        kept = self.subset(keep[self.rows])
        if len(np.unique(kept.labels)) < 2:
            raise WhyflagError(
                "The paper's method drops rows with missing or infinite numbers, which leaves "
                "fewer than two classes. Use the tuned method, or ignore the columns with gaps."
            )
        return kept
