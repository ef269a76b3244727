"""Step 1 of the paper: the rows and columns that a fit learns from."""

from dataclasses import dataclass, replace

import numpy as np

from whyflag.arrays import Array, Floats, Hashes, Ints
from whyflag.errors import WhyflagError
from whyflag.table.hashing import hash_rows, mix, redundant_columns
from whyflag.table.sampling import distinct, sample
from whyflag.table.schema import Batch


@dataclass(frozen=True)
class Training:
    """Distinct labelled rows: the ``rows`` of the batch, in the order of their hashes.

    Each has the ``weights`` of all its copies, so repeating a row and weighting it are the same.
    Only ``columns`` are to be used.
    """

    batch: Batch
    columns: list[str]
    classes: int
    rows: Ints
    labels: Ints
    weights: Floats
    hashes: Hashes

    @classmethod
    def of(cls, batch: Batch, labels: Ints, weights: Floats, classes: int, seed: int) -> "Training":
        """Merge copies of a row, and drop constant columns and copies of a column."""
        hashes = mix(mix(hash_rows(batch), labels), seed)
        rows, weights = distinct(hashes, weights)
        redundant = redundant_columns(batch)
        columns = [name for name in batch.columns if name not in redundant]
        if not columns:
            raise WhyflagError("Every column is constant, so no rule can tell the classes apart.")
        return cls(batch, columns, classes, rows, labels[rows], weights, hashes[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Floats:
        return self.batch[name][self.rows]

    def subset(self, chosen: Array) -> "Training":
        parts: tuple[Array, ...] = (self.rows, self.labels, self.weights, self.hashes)
        return Training(self.batch, self.columns, self.classes, *(part[chosen] for part in parts))

    def at_most(self, size: int) -> "Training":
        """Return a weighted sample that keeps heavy rows and rare classes."""
        chosen, weights = sample(self.hashes, self.weights, size, self.labels)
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
