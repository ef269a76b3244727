"""The reports on odd rows and on incidents. They hold only the rows that they show."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from whyflag import wording
from whyflag.admnc.detector import ADMNCDetector
from whyflag.admnc.evidence import Evidence
from whyflag.admnc.judged import Judged
from whyflag.flows.finder import Incidents
from whyflag.reports.anomaly_plots import plot_scores, plot_timeline
from whyflag.reports.page import Provenance, render
from whyflag.reports.tree_plot import plot_tree
from whyflag.trees.conditions import conjunction

_ROWS = 100
_WEAK_TREE = 0.3


@dataclass(frozen=True)
class Strip:
    """A value against its usual range. The places are percentages of a line."""

    column: str
    value: str
    usual: str
    low: float
    high: float
    at: float

    @classmethod
    def of(cls, column: str, value: float, evidence: Evidence | None) -> "Strip | None":
        if not evidence or not isinstance(evidence.usual, tuple) or np.isnan(value):
            return None
        low, high, own = np.clip([*evidence.usual, value], -1e150, 1e150)
        # Linear near the range and logarithmic far from it, so that both stay visible.
        places = np.arcsinh(
            (np.array([low, high, own]) - (low + high) / 2)
            / ((high - low) / 2 or abs(own - low) or 1)
        )
        low, high, own = (
            (4 + 92 * (places - places.min()) / (np.ptp(places) or 1)).round(1).tolist()
        )
        usual = " to ".join(dict.fromkeys(map(wording.number, evidence.usual)))
        where = f" where {conjunction(evidence.conditions)}" * bool(evidence.conditions)
        return cls(wording.column(column), wording.number(value), usual + where, low, high, own)


def anomalies_report(
    model: ADMNCDetector, judged: Judged, provenance: Provenance, quality: str | None = None
) -> str:
    """``quality`` is a sentence."""
    detector, tree, oddest = model.model_, model.surrogate_, judged.oddest(_ROWS)
    shown, rows = detector.schema.encode(oddest.part.table), oddest.part.table.rows
    why = detector.explain(shown)
    evidence = detector.evidence(
        shown, why.values[:, [why.feature_names.index(n) for n in detector.density.fields.names]]
    )
    details = detector.details(shown, np.arange(len(rows)), model.t_filter, model.contamination)
    entries = [
        {
            "row": int(row) + 1,
            "copies": int(oddest.copies[at]),
            "score": oddest.scores[at],
            "column": next(iter(evidence[at])),
            "reason": reason,
            "strips": [
                strip
                for name, each in evidence[at].items()
                if (strip := Strip.of(name, shown[name][at], each))
            ],
            "details": str(details[at]).splitlines(),
        }
        for at, (row, reason) in enumerate(zip(rows, why.texts(), strict=True))
    ]
    doubts = [
        f"Odd need not mean bad. About {100 * model.contamination:g}% of rows like the "
        "training rows are flagged, whatever they hold.",
        None if quality else "No labels were given, so how many flags are right is not known.",
        None
        if detector.clean
        else "There was no baseline, so whatever is common in these rows counts as normal.",
        "The tree describes the scores poorly. Rely on each row's own reason."
        if (tree.r2 or 0) < _WEAK_TREE
        else None,
    ]
    causes = (
        pl.Series("column", [entry["column"] for entry in entries], pl.String)
        .value_counts()
        .sort("count", "column", descending=[True, False])
    )
    return render(
        "anomalies.html",
        model,
        provenance,
        doubts,
        total=judged.height,
        flagged=judged.flagged,
        quality=quality,
        entries=entries,
        causes=causes.head(3).rows(),
        surrogate=tree,
        checked=model.n_held_out_,
        columns=len(model.features_),
        tree=partial(plot_tree, model),
        distribution=partial(
            plot_scores, -judged.sketch.values, -model.offset_, rows=judged.sketch.rows
        ),
    )


def incidents_report(found: Incidents, provenance: Provenance, quality: str | None = None) -> str:
    doubts = [
        None if quality else "No labels were given, so which incidents are attacks is not known.",
        "Backups, monitoring and time or name services often rank high. An ignore file "
        "takes them off the list.",
        None
        if "stands_out" in found.table.columns
        else "There was no baseline, so the list is never empty, even for a harmless log.",
    ]
    return render(
        "incidents.html",
        found.model,
        provenance,
        doubts,
        found=found,
        quality=quality,
        entries=found.table.to_dicts(),
        timeline=partial(plot_timeline, found.table.head(20)),
    )
