"""The job behind ``whyflag anomalies``: read, check, fit, score, explain and write."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag.admnc.detector import ADMNCDetector
from whyflag.arrays import Array, Floats, Ints
from whyflag.errors import WhyflagError, counted, listing
from whyflag.evaluation.ranking import Ranking
from whyflag.jobs.checking import Labelled
from whyflag.jobs.reading import read_with_notes
from whyflag.jobs.results import beside, csv_writer
from whyflag.jobs.storage import write_run
from whyflag.names import find_column, match_names
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, inspect
from whyflag.table.frames import as_table
from whyflag.table.labels import Classes, Labels, Normal
from whyflag.table.schema import Schema

_EXPLAINED_AT_ONCE = 50_000


@dataclass(frozen=True)
class Tables:
    """The rows to judge and those of the baseline, with the name of the label column."""

    rows: pl.DataFrame
    baseline: pl.DataFrame | None
    label: str | None
    notes: list[Note]
    origin: dict[str, str]

    @classmethod
    def read(
        cls, paths: Paths, baseline: Paths | None, label: str | int | None, options: ReadOptions
    ) -> "Tables":
        good, notes = None, []
        if baseline:
            reading = read_with_notes(baseline, options)
            good, notes = reading.frame, list(reading.notes)
            options = replace(options, text=options.text + _category_texts(good))
        reading = read_with_notes(paths, options, label=label)
        for frame, which in ((reading.frame, "table"), (good, "baseline")):
            if frame is not None and frame.is_empty():
                raise WhyflagError(f"The {which} is empty: it has a header but no rows.")
        name = None if label is None else find_column(label, reading.frame.columns, "label")
        return cls(reading.frame, good, name, [*reading.notes, *notes], reading.origin)

    def anomalous(self, normal: Normal) -> Array | None:
        """Return 1 for each anomaly, 0 for each normal row, and NaN where there is no label."""
        if self.label is None:
            return None
        numbered = self.rows.select(pl.col(self.label).alias("label")).with_row_index()
        labelled = Labelled.of(numbered, "label", normal)
        if labelled.y.is_empty():
            raise WhyflagError(f"No row has a label in {self.label!r}.")
        labels = Labels.of(labelled.y, len(labelled.y))
        classes = Classes.choose(labels.values, normal)
        truth = np.full(self.rows.height, np.nan)
        truth[labelled.X["index"]] = classes.of(labels) != classes.require_normal("--label")
        return truth


@dataclass(frozen=True)
class AnomaliesRun:
    """A fitted detector and its ``scores`` of ``rows``, where higher is odder.

    ``ranking`` is measured against the label, if one was named. ``every_row`` says that the passed
    rows are written too.
    """

    model: ADMNCDetector
    rows: pl.DataFrame = field(repr=False)
    scores: Floats = field(repr=False)
    baseline_rows: int | None
    ranking: Ranking | None
    findings: list[Finding]
    notes: list[Note] = field(repr=False)
    every_row: bool

    @property
    def flagged(self) -> int:
        return int(np.count_nonzero(-self.scores < self.model.offset_))

    @property
    def order(self) -> Ints:
        """The rows' positions, oddest first."""
        return np.argsort(-self.scores, kind="stable")

    def results(self, rows: Ints) -> pl.DataFrame:
        """Return ``row`` (from 1), ``score``, ``flagged``, ``reason`` and the rows' own columns."""
        model, chosen = self.model.model_, self.rows[rows]
        reasons = [
            text
            for part in chosen.iter_slices(_EXPLAINED_AT_ONCE)
            for text in model.explain(model.schema.encode(part)).texts()
        ]
        own = {
            "row": rows + 1,
            "score": self.scores[rows],
            "flagged": -self.scores[rows] < model.offset,
            "reason": pl.Series(reasons, dtype=pl.String),
        }
        return beside(pl.DataFrame(own), chosen)

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``anomalies.csv``, in place of an earlier
        run's files.

        ``command`` is what makes them again.
        """
        from whyflag.reports.of_anomalies import anomalies_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        page = anomalies_report(
            self.model,
            self.rows,
            Provenance(self.findings, self.notes, command),
            self.scores,
            str(self.ranking or ""),
        )
        return write_run(
            folder,
            self.model,
            page,
            "anomalies.csv",
            csv_writer(self.results(self.order[: None if self.every_row else self.flagged])),
        )


def find_anomalies(
    paths: Paths,
    model: ADMNCDetector | None = None,
    *,
    baseline: Paths | None = None,
    label: str | int | None = None,
    normal: Normal = None,
    every_row: bool = False,
    options: ReadOptions | None = None,
) -> AnomaliesRun:
    """Fit a copy of ``model`` on the files, or on a ``baseline`` of good rows, and score the files.

    ``label`` is used only to measure the ranking.
    """
    tables = Tables.read(paths, baseline, label, options or ReadOptions())
    return judge_rows(tables, model or ADMNCDetector(), normal, every_row=every_row)


def judge_rows(
    tables: Tables, model: ADMNCDetector, normal: Normal, *, every_row: bool
) -> AnomaliesRun:
    model, truth = clone(model), tables.anomalous(normal)
    training = tables.rows if tables.baseline is None else tables.baseline
    if tables.label is not None:
        training = training.drop(match_names([tables.label], training.columns).values())
    if not training.width:
        raise WhyflagError(f"The table has no column but the label {tables.label!r}.")
    ignored = model.overrides(list(dict.fromkeys(training.columns + tables.rows.columns))).ignore
    model.set_params(ignore=[name for name in training.columns if name in ignored] or None)
    found = inspect(as_table(training), model.overrides(training.columns))
    found.require_numbers()
    if tables.baseline is not None:
        model.set_params(assume_clean=True)
        _compare_columns(found.schema, tables.rows.drop(*ignored, tables.label or [], strict=False))
    stage("Fitting and scoring")
    scores = -model.fit(training).score_samples(tables.rows)
    model.schema_.origin.update(tables.origin)
    ranking = None
    if truth is not None:
        known, flagged = ~np.isnan(truth), int(np.count_nonzero(-scores < model.offset_))
        ranking = Ranking.of(truth[known] > 0, scores[known], (20, 100, flagged))
    rows = None if tables.baseline is None else training.height
    return AnomaliesRun(
        model, tables.rows, scores, rows, ranking, found.findings, tables.notes, every_row
    )


def _category_texts(frame: pl.DataFrame) -> tuple[str, ...]:
    return Schema.infer(frame.select(pl.col(pl.String))).text_columns if frame.height else ()


def _compare_columns(baseline: Schema, rows: pl.DataFrame) -> None:
    """Refuse a baseline that lacks a column of the table, or has one that the table lacks."""
    shared = match_names(baseline.names, rows.columns)
    unknown = [name for name in Schema.infer(rows).features if name not in shared.values()]
    absent = [name for name in baseline.features if name not in shared]
    for names, has, lacks in ((absent, "baseline", "table"), (unknown, "table", "baseline")):
        if names:
            raise WhyflagError(
                f"The {has} has {counted(len(names), 'column')} that the {lacks} lacks: "
                f"{listing(map(repr, names))}. Give a baseline of the same kind, "
                "or leave them out with --ignore."
            )
