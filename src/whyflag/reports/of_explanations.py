"""The report on an explainer. It holds only the rows that it shows."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.reports.page import Provenance, render
from whyflag.reports.trust_plots import (
    plot_contributions,
    plot_densities,
    plot_importances,
    plot_mcc,
)
from whyflag.table.frames import spell
from whyflag.trust.explained import Explained
from whyflag.trust.explainer import TrustExplainer
from whyflag.trust.explanation import TrustExplanation

_ROWS = 100
_DENSITIES, _TERMS = 4, 12  # that are shown for a row


def explanations_report(
    explainer: TrustExplainer, explained: Explained, provenance: Provenance
) -> str:
    fidelity, unreliable, why = explainer.fidelity_, explained.unreliable, explained.why
    numbers, highest = explained.highest.table.rows + 1, np.arange(len(why))
    listed = (
        pl.DataFrame({"at": highest, "reason": why.texts(highest)})
        .unique("reason", keep="first", maintain_order=True)
        .head(_ROWS)
    )
    entries = [
        {
            "row": int(numbers[at]),
            "verdict": spell(why.verdicts[at]),
            "score": why.output[at],
            "reason": reason,
        }
        for at, reason in listed.rows()
    ]
    doubts = [
        "The explainer fits the model poorly. Do not trust its reasons." if fidelity.poor else None,
        None
        if fidelity.model_calls
        else (
            "Only logged verdicts were at hand, so the reasons could not be checked against a "
            "model."
        ),
        f"{unreliable:,} of {explained.height:,} rows have no confident reason."
        if unreliable
        else None,
        "The reasons say why the model decides as it does, and not whether it is right.",
    ]
    return render(
        "explanations.html",
        explainer,
        provenance,
        doubts,
        fidelity=fidelity,
        total=explained.height,
        terms=len(explainer.representatives_),
        leading=explainer.importances_["column"][:3].to_list(),
        entries=entries,
        charts={
            "What the model relies on": partial(plot_importances, explainer),
            "Fidelity against the number of representatives": partial(plot_mcc, explainer),
        },
        **_example(why, highest, numbers),
    )


def _example(why: TrustExplanation, highest: Ints, numbers: Ints) -> dict[str, Any]:
    """Describe the highest-scoring reliable row in full."""
    row = int(highest[why.reliable[highest].argmax()])
    classes = [spell(name) for name in why.classes[row]]
    table = why.likelihoods([row]).select(
        "representative", "columns", *(f"for:{name}" for name in classes), "vote"
    )
    table = table.sort((pl.nth(2) - pl.nth(3)).abs(), descending=True, maintain_order=True)
    charts = {"Contributions": partial(plot_contributions, why, row)}
    for term in table["representative"][:_DENSITIES]:
        charts[f"Representative {term}: class densities, with this row marked"] = partial(
            plot_densities, why, row, term
        )
    return {
        "example": int(numbers[row]),
        "example_reason": why.texts([row])[0],
        "example_charts": charts,
        "classes": classes,
        "likelihoods": table.head(_TERMS).rows(),
    }
