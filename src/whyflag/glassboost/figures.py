"""How a set of rules did on labelled rows."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Ints
from whyflag.batches import Batches
from whyflag.evaluation.metrics import Quality, Share, Truth
from whyflag.glassboost.booster import Booster
from whyflag.limits import MAX_CLASSES
from whyflag.table.census import Cells, Hashed
from whyflag.table.parts import Part, Parts
from whyflag.table.schema import Schema
from whyflag.trees.tree import Tree


@dataclass(frozen=True)
class Figures:
    """How the rules did on one set of rows, with each rule's precision among those it matched.

    ``booster`` and ``majority`` are given for held-out rows. ``majority`` always names the
    commonest class of the training rows.
    """

    quality: Quality
    rules: tuple[Share, ...]
    booster: Quality | None = None
    majority: Quality | None = None

    @classmethod
    def of(cls, truth: Truth, leaves: Ints, verdicts: Ints, *others: Ints) -> "Figures":
        """``verdicts`` is each leaf's class, and ``others`` each group's by two other models."""
        given = verdicts[leaves]
        return cls(
            Quality.of(truth, given),
            tuple(truth.shares(given == truth.codes, leaves, len(verdicts))),
            *(Quality.of(truth, np.broadcast_to(other, leaves.shape)) for other in others),
        )


def count_leaves(
    rows: Batches[Hashed],
    parts: Parts,
    schema: Schema,
    tree: Tree,
    booster: Booster | None = None,
) -> Cells:
    """Count the labelled rows of ``parts`` by label, by leaf, and by a booster's verdict."""
    names = schema.features if booster else tree.columns

    def keys(part: Part) -> list[Ints]:
        batch = part.encode(schema, names)
        return [
            part.codes,
            tree.apply(batch),
            booster.predict(batch) if booster else 0 * part.codes,
        ]

    shape = len(parts.labels) or 1, len(tree.paths), MAX_CLASSES
    return Cells.count(rows, parts.height, keys, shape)
