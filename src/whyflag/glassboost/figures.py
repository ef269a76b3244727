"""How a set of rules did on labelled rows."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Ints
from whyflag.evaluation.metrics import Quality, Share, Truth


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
        """``verdicts`` is each leaf's class, and ``others`` each row's by the two other models."""
        given = verdicts[leaves]
        return cls(
            Quality.of(truth, given),
            tuple(truth.shares(given == truth.codes, leaves, len(verdicts))),
            *(Quality.of(truth, np.broadcast_to(other, leaves.shape)) for other in others),
        )
