"""How well scores put the anomalies first."""

from dataclasses import dataclass

import numpy as np

from whyflag import wording
from whyflag.arrays import Bools, Floats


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
    def of(cls, anomalous: Bools, scores: Floats, tops: tuple[int, ...]) -> "Ranking":
        """Higher scores are odder. Both kinds of row must be present."""
        from sklearn.metrics import average_precision_score, roc_auc_score

        _, places, counts = np.unique(-scores, return_inverse=True, return_counts=True)
        seen, hits = (np.cumsum([0, *each]) for each in (counts, np.bincount(places, anomalous)))
        return cls(
            len(scores),
            int(anomalous.sum()),
            float(roc_auc_score(anomalous, scores)),
            float(average_precision_score(anomalous, scores)),
            {
                top: float(np.interp(top, seen, hits) / top)
                for top in sorted(set(tops))
                if 0 < top <= len(scores)
            },
        )

    def __str__(self) -> str:
        tops = "".join(
            f", {wording.percent(share)} of the top {n:,}" for n, share in self.precision_at.items()
        )
        return (
            f"AUROC {self.auroc:.3f}, average precision {self.average_precision:.3f}. "
            "Anomalies are "
            f"{wording.percent(self.anomalies / self.rows)} of the {self.rows:,} labelled "
            f"rows{tops}."
        )
