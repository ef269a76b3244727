"""The job behind ``whyflag anomalies``: read, check, fit, score, explain and write."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag.admnc.detector import ADMNCDetector
from whyflag.admnc.judged import Judged
from whyflag.arrays import Floats
from whyflag.errors import WhyflagError, counted, listing
from whyflag.evaluation.ranking import Ranking
from whyflag.jobs.results import beside, csv_writer
from whyflag.jobs.scanning import Scanner
from whyflag.jobs.storage import write_run
from whyflag.limits import Batching
from whyflag.names import find_column, match_names
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, inspect
from whyflag.table.labelling import LabelColumn
from whyflag.table.labels import Normal
from whyflag.table.parts import Part, Parts
from whyflag.table.roles import Overrides
from whyflag.table.schema import Schema

_MOST_BUCKETS = 256


@dataclass(frozen=True)
class Tables:
    """The rows to judge and those of the baseline. If a ``label`` was named, the rows are marked
    as ``LabelColumn.mark`` does."""

    rows: Parts
    baseline: Parts | None
    label: str | None
    notes: list[Note]
    origin: dict[str, str]

    @classmethod
    def read(
        cls,
        scanner: Scanner,
        paths: Paths,
        baseline: Paths | None,
        label: str | int | None,
        normal: Normal,
    ) -> "Tables":
        good = scanner(baseline, what="baseline") if baseline else None
        if good:
            scanner = scanner.with_text(good.parts.schema(Overrides()).text_columns)
        read = scanner(paths, label)
        rows, name = (
            read.parts,
            None if label is None else find_column(label, read.parts.names, "label"),
        )
        if name is not None:
            rows = LabelColumn.of(rows, name, normal).mark(rows, normal)
        notes = read.notes + (good.notes if good else [])
        return cls(rows, good.parts if good else None, name, notes, read.origin)


@dataclass(frozen=True)
class AnomaliesRun:
    """A fitted detector and the rows that it ``judged``.

    ``ranking`` is measured against the label, if one was named. ``every_row`` says that the passed
    rows are results too.
    """

    model: ADMNCDetector
    judged: Judged = field(repr=False)
    baseline_rows: int | None
    ranking: Ranking | None
    findings: list[Finding]
    notes: list[Note] = field(repr=False)
    every_row: bool

    def results(self) -> Iterator[pl.DataFrame]:
        """Yield ``row`` (from 1), ``score``, ``flagged``, ``reason`` and the rows' own columns, in
        batches and oddest first."""
        model, sketch, every_row = self.model.model_, self.judged.sketch, self.every_row
        count = self.judged.height if every_row else self.judged.flagged
        size = max(Batching.rows_of_a_part(2 * len(model.schema.columns)), count // _MOST_BUCKETS)
        cuts = sketch.values[np.searchsorted(np.cumsum(sketch.rows), np.arange(size, count, size))]

        def deal(pair: tuple[Part, Floats]) -> dict[int, tuple[Part, Floats]]:
            part, scores = pair
            chosen = np.flatnonzero(every_row | (scores < model.offset))
            buckets = np.searchsorted(cuts, scores[chosen])
            rows = {key: chosen[buckets == key] for key in {0, *np.unique(buckets).tolist()}}
            return {key: (part.take(own).alone(), scores[own]) for key, own in rows.items()}

        def merge(pairs: list[tuple[Part, Floats]]) -> pl.DataFrame:
            table = Part.join([part for part, _ in pairs]).table
            numbers = np.concatenate([part.table.rows for part, _ in pairs])
            scores = np.concatenate([own for _, own in pairs])[np.argsort(numbers)]
            reasons = model.explain(model.schema.encode(table), scores=scores).texts()
            own = {"row": table.rows + 1, "score": -scores, "flagged": scores < model.offset}
            results = pl.DataFrame(own | {"reason": pl.Series(reasons, dtype=pl.String)})
            return beside(results, table.to_frame()).sort("score", "row", descending=[True, False])

        yield from self.judged.rows.shuffle(deal, merge)

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``anomalies.csv``, in place of an earlier
        run's files. ``command`` is what makes them again."""
        from whyflag.reports.of_anomalies import anomalies_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        provenance = Provenance(self.findings, self.notes, command)
        page = anomalies_report(self.model, self.judged, provenance, str(self.ranking or ""))
        return write_run(folder, self.model, page, "anomalies.csv", csv_writer(self.results()))


def find_anomalies(
    paths: Paths,
    model: ADMNCDetector | None = None,
    *,
    baseline: Paths | None = None,
    label: str | int | None = None,
    normal: Normal = None,
    every_row: bool = False,
    options: ReadOptions | None = None,
    spark: Any = None,
) -> AnomaliesRun:
    """Fit a copy of ``model`` on the files, or on a ``baseline`` of good rows, and score the files.

    ``label`` is used only to measure the ranking. A ``spark`` session reads and holds the rows.
    """
    model = model or ADMNCDetector()
    scanner = Scanner(options or ReadOptions(), model.n_jobs, spark)
    return judge_rows(
        Tables.read(scanner, paths, baseline, label, normal), model, every_row=every_row
    )


def judge_rows(tables: Tables, model: ADMNCDetector, *, every_row: bool) -> AnomaliesRun:
    model, rows, training = clone(model), tables.rows, tables.baseline or tables.rows
    labels = [] if tables.label is None else [tables.label]
    training = training.drop(*match_names(labels, training.names).values())
    if not training.names:
        raise WhyflagError(f"The table has no column but the label {tables.label!r}.")
    ignored = model.overrides(list(dict.fromkeys(training.names + rows.names))).ignore
    model.set_params(ignore=[name for name in training.names if name in ignored] or None)
    found = inspect(training, model.overrides(training.names))
    found.require_numbers()
    if tables.baseline is None:
        scored, names = model.fit_and_judge(training).rows, rows.names
        # The label was only hidden from the fit, and is written with the results.
        scored = scored.map(lambda p: (replace(p[0], table=p[0].table.select(names)), p[1]))
        judged = Judged(model.model_, scored)
    else:
        _compare_columns(found.schema, rows.drop(*ignored, *labels))
        model.set_params(assume_clean=True).fit(training)
        stage("Scoring")
        judged = Judged.of(model.model_, rows)
    model.schema_.origin.update(tables.origin)
    ranking = judged.ranking(20, 100, judged.flagged) if labels else None
    height = None if tables.baseline is None else training.height
    return AnomaliesRun(model, judged, height, ranking, found.findings, tables.notes, every_row)


def _compare_columns(baseline: Schema, rows: Parts) -> None:
    """Refuse a baseline that lacks a column of the table, or has one that the table lacks."""
    shared = match_names(baseline.names, rows.names)
    unknown = [name for name in rows.schema(Overrides()).features if name not in shared.values()]
    absent = [name for name in baseline.features if name not in shared]
    for names, has, lacks in ((absent, "baseline", "table"), (unknown, "table", "baseline")):
        if names:
            raise WhyflagError(
                f"The {has} has {counted(len(names), 'column')} that the {lacks} lacks: "
                f"{listing(map(repr, names))}. Give a baseline of the same kind, "
                "or leave them out with --ignore."
            )
