"""A table of any size with an explainer's reasons."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats
from whyflag.batches import Batches
from whyflag.table.leading import Leading
from whyflag.table.parts import Part, Parts
from whyflag.trust.explanation import TrustExplanation
from whyflag.trust.model import Explainer

HIGHEST = 2000  # rows, among which a summary looks for different reasons


@dataclass(frozen=True)
class Explained:
    """``rows`` have the model's verdicts as their labels, if those are ``known``. ``highest`` is
    the rows with the highest scores."""

    explainer: Explainer
    rows: Batches[Part]
    known: bool
    height: int
    unreliable: int
    highest: Part

    @classmethod
    def of(cls, explainer: Explainer, parts: Parts, count: int, *, known: bool) -> "Explained":
        def score(part: Part) -> tuple[Floats, int]:
            why = explain_part(explainer, part, known)
            return why.output, int(np.count_nonzero(~why.reliable))

        rows = parts.encoded(explainer.schema)
        scored = rows.attach(score)
        highest = Leading.of(scored.map(lambda pair: (pair[0], pair[1][0])), count).part
        return cls(
            explainer, rows, known, parts.height, scored.total(lambda pair: pair[1][1]), highest
        )

    @property
    def why(self) -> TrustExplanation:
        """The explanation of the highest rows."""
        return explain_part(self.explainer, self.highest, self.known)


def explain_part(explainer: Explainer, part: Part, known: bool) -> TrustExplanation:
    batch = explainer.schema.encode(part.table)
    ask = part.codes.copy if known else None
    return TrustExplanation.of(explainer, batch, explainer.attribute(batch), ask, None)
