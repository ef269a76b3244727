"""The job behind ``whyflag explain``: read, fit an explainer, explain every row and write."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag.errors import WhyflagError
from whyflag.jobs.checking import Labelled
from whyflag.jobs.foreign import load_foreign
from whyflag.jobs.reading import read_with_notes
from whyflag.jobs.results import beside, csv_writer
from whyflag.jobs.storage import write_run
from whyflag.names import find_column
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, inspect
from whyflag.table.frames import as_table
from whyflag.table.labels import Classes, Labels
from whyflag.table.schema import Schema
from whyflag.trust.explainer import TrustExplainer
from whyflag.trust.explanation import TrustExplanation


@dataclass(frozen=True)
class ExplanationsRun:
    """``results`` has each row's ``row`` (from 1), ``model_verdict``, what ``to_frame`` gives of
    its explanation, and its own columns."""

    explainer: TrustExplainer
    why: TrustExplanation = field(repr=False)
    results: pl.DataFrame = field(repr=False)
    findings: list[Finding]
    notes: list[Note] = field(repr=False)

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``explanations.csv``, in place of an earlier
        run's files.

        ``command`` is what makes them again.
        """
        from whyflag.reports.of_explanations import explanations_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        page = explanations_report(
            self.explainer,
            self.why,
            Provenance(self.findings, self.notes, command),
            self.results["row"].to_numpy(),
        )
        return write_run(folder, self.explainer, page, "explanations.csv", csv_writer(self.results))


def explain_model(
    paths: Paths,
    explainer: TrustExplainer | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    predictions: str | int | None = None,
    run_model_code: bool = False,
    verify: int = 0,
    options: ReadOptions | None = None,
) -> ExplanationsRun:
    """Fit a copy of ``explainer`` to a ``model`` file, or to the column of its ``predictions``.

    ``verify`` is the number of highest-scoring rows whose reasons are tested against the model.
    """
    explainer = clone(explainer or TrustExplainer())
    if (model is None) == (predictions is None):
        raise WhyflagError(
            "Give either the model with --model FILE, or its verdicts with --predictions COL."
        )
    if verify and model is None:
        raise WhyflagError("--verify needs the model itself: give --model FILE.")
    foreign = None if model is None else load_foreign(Path(model), run_code=run_model_code)
    reading = read_with_notes(paths, options, label=predictions)
    frame, rows, verdicts = reading.frame, np.arange(reading.frame.height), None
    if frame.is_empty():
        raise WhyflagError("The table is empty: it has a header but no rows.")
    overrides = explainer.overrides(frame.columns)
    if foreign:
        X = frame.select(
            frame[name] for name in foreign.columns(frame, Schema.infer(frame, overrides).features)
        )
        # Whatever the model is given can be a reason, even if it looks like an identifier.
        ignored, findings = overrides.ignore, []
        used = [name for name in X.columns if name not in ignored]
        explainer.set_params(
            model=foreign, keep=used, ignore=[n for n in X.columns if n in ignored]
        )
        for option in ("categorical", "numeric"):
            explainer.set_params(
                **{option: [n for n in X.columns if n in getattr(overrides, option)]}
            )
    else:
        assert predictions is not None
        name = find_column(predictions, frame.columns, "predictions")
        numbered = Labelled.of(
            frame.select(verdict=frame[name]).with_row_index(), "verdict", explainer.normal
        )
        rows, verdicts = numbered.X["index"].to_numpy(), numbered.y
        if not len(rows) or frame.width == 1:
            raise WhyflagError(
                f"The table needs verdicts in {name!r}, and other columns beside it."
            )
        X = frame.drop(name)[rows]
        found = inspect(as_table(X), explainer.overrides(X.columns), _classes(verdicts, explainer))
        found.require_numbers()
        findings = numbered.findings + [each for each in found.findings if each.kind != "shortcut"]
        explainer.set_params(
            keep=found.schema.features,
            ignore=[n for n in X.columns if n not in found.schema.features],
        )
    stage("Fitting and explaining")
    why = explainer.fit(X, verdicts).explain(X, verdicts)
    explainer.schema_.origin.update(reading.origin)
    own = why.to_frame().drop(
        f"why:{name}" for name in X.columns if name not in explainer.features_
    )
    if verify:
        top = np.argsort(-why.output, kind="stable")[:verify]
        own = own.with_columns(
            own["reason"].scatter(top, explainer.explain(X[top], verify=True).texts())
        )
    first = pl.DataFrame({"row": rows + 1, "model_verdict": why.model_verdicts})
    return ExplanationsRun(
        explainer, why, beside(first.hstack(own), frame[rows]), findings, list(reading.notes)
    )


def _classes(verdicts: pl.Series, explainer: TrustExplainer) -> tuple[Labels, Classes]:
    labels = Labels.of(verdicts, len(verdicts))
    return labels, Classes.choose(labels.values, explainer.normal)
