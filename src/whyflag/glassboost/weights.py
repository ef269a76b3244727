"""Sample weights and class weights, as the fit uses them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyflag.arrays import Array, Floats
from whyflag.errors import WhyflagError, listing
from whyflag.table.labels import Classes, Label, label_key
from whyflag.table.parts import Parts

ClassWeight = Mapping[Any, float] | Literal["balanced"] | None


def row_weights(sample_weight: Any, rows: int) -> Floats:
    """Return a weight for each row, in units of one row of evidence.

    Whole numbers count as copies. Any other weights are scaled to a mean of 1.
    """
    if sample_weight is None:
        return np.ones(rows)
    try:
        weights = np.array(np.asarray(sample_weight), np.float64)
    except (TypeError, ValueError):
        raise WhyflagError("sample_weight must hold numbers.") from None
    if weights.shape != (rows,):
        raise WhyflagError(f"sample_weight has shape {weights.shape}, but X has {rows:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise WhyflagError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise WhyflagError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights if (weights % 1 == 0).all() else weights / weights[weights > 0].mean()


def weighted(parts: Parts, sample_weight: Any) -> tuple[Parts, Floats]:
    """Return the labelled rows that have a weight, with it, and the weight of each label."""
    if sample_weight is None:
        return parts, np.array(parts.label_rows, np.float64)
    weights = row_weights(sample_weight, parts.height)
    parts = parts.changed(lambda part: replace(part, weights=weights[part.table.rows]))
    if not weights.all():
        parts = parts.split(lambda part: weights[part.table.rows] > 0)[1]
    count = len(parts.labels)
    totals = parts.batches.total(lambda part: np.bincount(part.codes, part.weights, count))
    return parts, totals.astype(np.float64)


def class_costs(class_weight: ClassWeight, classes: Classes, totals: Array) -> Floats:
    """Return each class's weight, scaled so that the total weight of the rows stays the same."""
    costs = np.ones(len(totals))
    if isinstance(class_weight, Mapping):
        keys = [label_key(value) for value in classes.values]
        for label, weight in class_weight.items():
            if label_key(label) not in (*keys, *classes.passed) or not 0 < weight < np.inf:
                raise _wrong(label, weight, classes)
            costs[classes.index(label)] = weight
    elif class_weight == "balanced":
        costs = 1 / np.where(totals > 0, totals, totals.max())
    elif class_weight is not None:
        raise WhyflagError(f"class_weight is {class_weight!r}; it must be 'balanced' or a dict.")
    return costs * float(totals.sum() / (costs @ totals))


def _wrong(label: Label, weight: float, classes: Classes) -> WhyflagError:
    return WhyflagError(
        f"class_weight has {label!r}: {weight!r}. Weights must be above 0, and the classes are "
        f"{listing(map(repr, classes.values), 30)}."
    )
