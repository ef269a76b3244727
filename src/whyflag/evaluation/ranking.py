"""How well scores put the anomalies first."""

from dataclasses import dataclass

import numpy as np

from whyflag import wording
from whyflag.arrays import Bools, Floats
from whyflag.batches import Batches
from whyflag.evaluation.sketch import Sketch


@dataclass(frozen=True)
class Ranking:
    """``precision_at`` maps a count of top rows to the share of anomalies among them. Rows that tie
    at the cut count in proportion, so the file's order cannot flatter it."""

    rows: int
    anomalies: int
    auroc: float
    average_precision: float
    precision_at: dict[int, float]

    @classmethod
    def of(cls, rows: Batches[tuple[Bools, Floats]], tops: tuple[int, ...]) -> "Ranking":
        """Each batch marks its anomalies and has their scores, where higher is odder. Both kinds
        of row must be present. Scores in one cell of a ``Sketch`` count as tied."""
        sketch = rows.reduce(
            lambda own: Sketch.of(-own[1], np.ones(len(own[0])), own[0]), Sketch.merge
        )
        seen, hits = np.cumsum(np.vstack([[0, 0], sketch.sums]), axis=0).T
        total, anomalies = int(seen[-1]), int(hits[-1])
        return cls(
            total,
            anomalies,
            float(np.trapezoid(hits / anomalies, (seen - hits) / (total - anomalies))),
            float(np.diff(hits) @ (hits[1:] / seen[1:]) / anomalies),
            {
                top: float(np.interp(top, seen, hits) / top)
                for top in sorted(set(tops))
                if 0 < top <= total
            },
        )

    def __str__(self) -> str:
        tops = "".join(
            f", {wording.percent(share)} of the top {n:,}" for n, share in self.precision_at.items()
        )
        return (
            f"AUROC {self.auroc:.3f}, average precision {self.average_precision:.3f}. Anomalies "
            f"are {wording.percent(self.anomalies / self.rows)} of the {self.rows:,} labelled "
            f"rows{tops}."
        )
