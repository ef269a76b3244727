"""The job behind ``whyflag explain``: read, fit an explainer, explain every row and write."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag.errors import WhyflagError
from whyflag.jobs.foreign import load_foreign
from whyflag.jobs.results import beside, csv_writer
from whyflag.jobs.scanning import Scanner
from whyflag.jobs.storage import write_run
from whyflag.names import find_column
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, inspect
from whyflag.table.labelling import LabelColumn
from whyflag.table.labels import Classes
from whyflag.table.parts import Part
from whyflag.trust.explained import HIGHEST, Explained, explain_part
from whyflag.trust.explainer import TrustExplainer
from whyflag.trust.model import Explainer


@dataclass(frozen=True)
class ExplanationsRun:
    """``verified`` has the reasons that were tested against the model, by their rows from 1."""

    explainer: TrustExplainer
    explained: Explained = field(repr=False)
    verified: dict[int, str] = field(repr=False)
    findings: list[Finding]
    notes: list[Note] = field(repr=False)

    def results(self) -> Iterator[pl.DataFrame]:
        """Yield in batches each row's ``row`` (from 1), ``model_verdict``, what ``to_frame`` gives
        of its explanation, and its own columns."""
        yield from self.explained.rows.map(
            partial(_results, self.explained.explainer, self.verified)
        )

    def highest(self) -> pl.DataFrame:
        """Return the results of the rows with the highest scores."""
        return _results(self.explained.explainer, self.verified, self.explained.highest)

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``explanations.csv``, in place of an earlier
        run's files. ``command`` is what makes them again."""
        from whyflag.reports.of_explanations import explanations_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        provenance = Provenance(self.findings, self.notes, command)
        page = explanations_report(self.explainer, self.explained, provenance)
        return write_run(
            folder, self.explainer, page, "explanations.csv", csv_writer(self.results())
        )


def _results(explainer: Explainer, verified: dict[int, str], part: Part) -> pl.DataFrame:
    why, rows = explain_part(explainer, part, True), pl.Series("row", part.table.rows + 1)
    unused = set(explainer.schema.names) - set(explainer.schema.features)
    own = why.to_frame().drop(f"why:{name}" for name in unused)
    if verified:
        tested = rows.replace_strict(verified, default=None, return_dtype=pl.String)
        own = own.with_columns(reason=tested.fill_null(own["reason"]))
    first = pl.DataFrame([rows, pl.Series("model_verdict", why.model_verdicts)])
    return beside(first.hstack(own), part.table.to_frame())


def explain_model(
    paths: Paths,
    explainer: TrustExplainer | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    predictions: str | int | None = None,
    run_model_code: bool = False,
    verify: int = 0,
    options: ReadOptions | None = None,
    spark: Any = None,
) -> ExplanationsRun:
    """Fit a copy of ``explainer`` to a ``model`` file, or to the column of its ``predictions``.

    ``verify`` is the number of highest-scoring rows whose reasons are tested against the model. A
    ``spark`` session reads and holds the rows.
    """
    explainer = clone(explainer or TrustExplainer())
    if (model is None) == (predictions is None):
        raise WhyflagError(
            "Give either the model with --model FILE, or its verdicts with --predictions COL."
        )
    if verify and model is None:
        raise WhyflagError("--verify needs the model itself: give --model FILE.")
    foreign = None if model is None else load_foreign(Path(model), run_code=run_model_code)
    read = Scanner(options or ReadOptions(), explainer.n_jobs, spark)(paths, predictions)
    rows, names = read.parts, read.parts.names
    overrides, findings = explainer.overrides(names), []
    if foreign:
        X = rows.select(foreign.columns(names, rows.schema(overrides).features))
        # Whatever the model is given can be a reason, even if it looks like an identifier.
        explainer.set_params(model=foreign, keep=[n for n in X.names if n not in overrides.ignore])
        for option in ("ignore", "categorical", "numeric"):
            explainer.set_params(
                **{option: [n for n in X.names if n in getattr(overrides, option)]}
            )
    else:
        assert predictions is not None
        column = LabelColumn.of(
            rows, find_column(predictions, names, "predictions"), explainer.normal
        )
        X = column.take(rows)
        if not X.names:
            raise WhyflagError(
                f"The table needs verdicts in {column.name!r}, and other columns beside it."
            )
        found = inspect(X, explainer.overrides(X.names), Classes.choose(X.labels, explainer.normal))
        found.require_numbers()
        findings = column.findings + [each for each in found.findings if each.kind != "shortcut"]
        features = found.schema.features
        explainer.set_params(keep=features, ignore=[n for n in X.names if n not in features])
    stage("Fitting")
    explainer.fit(X).schema_.origin.update(read.origin)
    stage("Explaining")
    explained, verified = explainer.explain_all(X.select(names), max(verify, HIGHEST)), {}
    if verify:
        top = explained.highest.take(np.arange(min(verify, len(explained.highest)))).table
        texts = explainer.explain(top.to_frame(X.names), verify=True).texts()
        verified = dict(zip((top.rows + 1).tolist(), texts, strict=True))
    return ExplanationsRun(explainer, explained, verified, findings, read.notes)
