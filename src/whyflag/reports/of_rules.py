"""The report on rules."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from whyflag.errors import WhyflagError
from whyflag.evaluation.metrics import Truth
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.glassboost.figures import Figures, count_leaves
from whyflag.glassboost.sweep import rankings, sweep
from whyflag.reports.page import Provenance, render
from whyflag.reports.rule_plots import (
    plot_confusion,
    plot_correlations,
    plot_rankings,
    plot_recall,
    plot_sweep,
)
from whyflag.reports.tree_plot import plot_tree
from whyflag.table.census import sketch_of, with_hashes
from whyflag.table.hashing import overlap
from whyflag.table.parts import Parts

_SAMPLE = 4000  # rows for the sweep, the rankings and the correlations
_FEW = 10  # rows of a label


def rules_report(
    model: GlassBoostClassifier,
    parts: Parts,
    provenance: Provenance,
    split: str | None = None,
    remarks: tuple[str, ...] = (),
    supports: list[Any] | None = None,
) -> str:
    """``split`` says how the rows were held out, if they are those of the fit's ``eval_set``."""
    about, schema, seen = model.model_.about, model.schema_, None
    figures, rows = about.held_out, f"held-out rows ({split})"
    if split is None or figures is None:
        hashed = with_hashes(parts, schema)
        cells, seen = (
            count_leaves(hashed, parts, schema, about.tree),
            overlap(about.sketch, sketch_of(hashed)),
        )
        truth = Truth.of(cells, parts.labels, about.classes)
        measured = Figures.of(truth, cells.keys[1], np.array(about.verdicts))
        figures = figures if figures and figures.quality == measured.quality else measured
        rows = "training rows" if seen and seen > 0.9 else "given rows"
    quality = figures.quality
    missed = [
        label
        for label, share in quality.by_label.items()
        if share.rows >= _FEW and (share.value or 0) < 0.5
    ]
    doubts = [
        model.rules_.warning(),
        "These are the training rows, so every figure here flatters the rules."
        if rows == "training rows"
        else None,
        f"About {seen:.0%} of these rows were also training rows, which flatters the figures."
        if seen and 0.05 < seen <= 0.9
        else None,
        "If these rows were used in training, the figures flatter the rules."
        if split is None and seen is None
        else None,
        f"The rules get most rows wrong of: {', '.join(missed[:8])}." if missed else None,
        *remarks,
        "Kinds of row that the training data lacks are not measured here.",
    ]
    drawn = parts.spread(_SAMPLE)
    table = drawn.table
    sample = pl.DataFrame(
        [
            table.column(own).alias(name)
            for name, own in model.schema_.locate(table, model.schema_.features).items()
        ]
    )
    charts = {"The rules' verdicts against labels": partial(plot_confusion, model, quality)}
    if figures.booster:
        charts["The booster's verdicts against labels"] = partial(
            plot_confusion, model, figures.booster
        )
    charts |= {
        "Recall for each label, with its rows": partial(plot_recall, quality, figures.booster),
        "Rank correlations of the numeric columns in use": partial(
            plot_correlations, model, sample
        ),
        "What the booster relies on": partial(plot_rankings, model.importances_),
    }
    with suppress(WhyflagError):  # the sample may hold one class only
        settings: dict[str, Any] = {
            "normal": about.classes.normal,
            "keep": sample.columns,
            "categorical": [c.name for c in model.schema_.columns if c.categories],
        }
        codes = about.classes.each(parts.labels)[drawn.codes]
        swept = sweep(sample, codes, n_features=(1, 2, 4, 8, 16), rankings=["gain"], **settings)
        ranked = rankings(sample, codes, **settings)["column", "gain", "shap"]
        charts[f"SHAP beside gain, refitted on {len(drawn):,} of these rows"] = partial(
            plot_rankings, ranked
        )
        charts["Greedy trees by columns and depth, on the same rows"] = partial(plot_sweep, swept)
    return render(
        "rules.html",
        model,
        provenance,
        doubts,
        rules=model.rules_,
        columns=model.features_,
        figures=figures,
        rows=rows,
        supports=supports,
        distilled=about.distilled,
        tree=partial(plot_tree, model),
        charts=charts,
    )
