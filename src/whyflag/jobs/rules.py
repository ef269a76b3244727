"""The job behind ``whyflag rules``: read, check, split, fit, measure and write."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag import wording
from whyflag.arrays import Bools
from whyflag.errors import WhyflagError, counted
from whyflag.evaluation.metrics import Share, Truth
from whyflag.evaluation.splits import hold_out, hold_out_latest
from whyflag.flows.fields import NEEDED, find_fields, lacking
from whyflag.flows.log import FlowLog
from whyflag.flows.support import FalseAlerts, Support, conversation_hashes, false_alerts, supports
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.jobs.checking import Labelled
from whyflag.jobs.outputs import text_writer
from whyflag.jobs.reading import read_with_notes
from whyflag.jobs.storage import write_run
from whyflag.names import find_column, match_names
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, Inspection
from whyflag.table.formats import recognise
from whyflag.table.hashing import hash_rows
from whyflag.table.labels import Classes, Labels
from whyflag.table.schema import Schema


@dataclass(frozen=True)
class Split:
    """Which rows are held out: other files, the latest by a column, or a share at random.

    ``time`` may be ``True`` for the table's own time column. A flow log is split by conversation
    rather than at random, unless ``rows`` is set.
    """

    test: Paths | None = None
    time: str | bool = False
    share: float = 0.3
    rows: bool = False


@dataclass(frozen=True)
class RulesRun:
    """A fitted model with its held-out figures, and what is needed to judge them.

    ``copies`` counts the held-out rows that also occur in training, and ``fresh`` is the accuracy
    on the others. ``supports`` has an entry for each rule if the table is a flow log.
    """

    model: GlassBoostClassifier
    split: str
    copies: int
    fresh: Share
    findings: list[Finding]
    notes: list[Note] = field(repr=False)
    test: Labelled = field(repr=False)
    supports: list[Support] | None = None
    false_alerts: FalseAlerts | None = None

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``rules.txt``, in place of an earlier run's
        files.

        ``command`` is what makes them again.
        """
        from whyflag.reports.of_rules import rules_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        page = rules_report(
            self.model,
            self.test.X,
            self.test.y,
            Provenance(self.findings, self.notes, command),
            self.split,
            tuple(self.remarks()),
            self.supports,
        )
        return write_run(
            folder,
            self.model,
            page,
            "rules.txt",
            text_writer("".join(f"{line}\n" for line in self._lines())),
        )

    def remarks(self) -> Iterator[str]:
        """Say what else was measured."""
        model = self.model
        if model.max_false_positive_rate is not None and model.held_out_:
            yield (
                f"The false-positive budget was {wording.percent(model.max_false_positive_rate)}; "
                f"held-out rows reached {model.held_out_.quality.false_positive_rate}."
            )
        if self.false_alerts:
            yield str(self.false_alerts)
        if self.copies:
            yield (
                f"{self.copies:,} held-out rows are copies of training rows. On the other "
                f"{self.fresh.rows:,}, accuracy is {self.fresh}."
            )

    def _lines(self) -> Iterator[str]:
        yield from filter(None, [self.model.rules_.warning()])
        for at, rule in enumerate(self.model.rules_):
            yield f"{rule} {self.supports[at]}" if self.supports else str(rule)


def learn_rules(
    paths: Paths,
    label: str | int,
    model: GlassBoostClassifier | None = None,
    *,
    split: Split | None = None,
    options: ReadOptions | None = None,
    distill: bool = False,
    fields: Mapping[str, str] | None = None,
    benign: Paths | None = None,
) -> RulesRun:
    """Fit a copy of ``model`` on the files, and measure it on rows that it has not seen.

    With ``distill``, the label column holds another model's verdicts. ``fields`` names a flow log's
    fields, and ``benign`` is a log on which false alerts are counted.
    """
    model = clone(model or GlassBoostClassifier())
    split, options = split or Split(), options or ReadOptions()
    if split.test and split.time:
        raise WhyflagError("Give --test or a split by time, not both.")
    if not 0 < split.share < 1:
        raise WhyflagError(f"The test share is {split.share}; it must be between 0 and 1.")
    reading = read_with_notes(paths, options, label=label)
    notes, name = list(reading.notes), find_column(label, reading.frame.columns, "label")
    rows = _labelled(reading.frame, name, model)
    labels = Labels.of(rows.y, len(rows.y))
    roles = None if lacking(rows.X.columns, fields) else find_fields(rows.X.columns, fields)[0]
    if roles:
        _use_flow_roles(model, roles, reading.frame.columns)
    found = rows.inspect(
        model.overrides(reading.frame.columns), labels, Classes.choose(labels.values, model.normal)
    )
    _pin_roles(model, found, reading.frame.columns)
    if split.test:
        other = read_with_notes(split.test, replace(options, text=found.schema.text_columns))
        training, test = rows, _labelled(other.frame, _label_in(other.frame, name), model)
        notes += other.notes
        found.findings.extend(test.findings)
        how = "the test file"
    else:
        held, how = _held_out(rows, labels, found, split, model.random_state or 0, roles)
        training, test = (
            Labelled(rows.X.filter(side), rows.y.filter(side), []) for side in (~held, held)
        )
    if training.y.n_unique() < 2:
        raise WhyflagError(f"Holding out {how} leaves only one class to learn from.")
    stage("Fitting")
    model.fit(training.X, training.y, eval_set=(test.X, test.y))
    model.schema_.origin.update(reading.origin)
    if distill:
        model.mark_distilled()
    run = RulesRun(model, how, *_overlap(model, training, test), found.findings, notes, test)
    if roles:
        leaves = model.tree_.apply(model.schema_.encode(training.X, model.features_))
        run = replace(
            run, supports=supports(FlowLog.of(training.X, roles), leaves, len(model.rules_))
        )
    if benign:
        good = read_with_notes(benign, replace(options, text=found.schema.text_columns))
        notes += good.notes
        normal = model.classes_[model.model_.about.classes.require_normal("--benign")]
        run = replace(
            run,
            false_alerts=false_alerts(
                FlowLog.of(good.frame, fields), model.predict(good.frame) != normal
            ),
        )
    return run


def _use_flow_roles(model: GlassBoostClassifier, roles: dict[str, str], columns: list[str]) -> None:
    """Leave out who and when, and make the port a category, unless the user says otherwise."""
    given = model.overrides(columns)
    chosen = given.keep | given.numeric | given.categorical | given.ignore
    known = recognise(columns)

    def unsettled(*wanted: str) -> list[str]:
        names = (roles[role] for role in wanted if role in roles)
        return [
            name for name in names if name not in chosen and not (known and known.role_of(name))
        ]

    model.set_params(
        ignore=[*given.ignore, *unsettled(*NEEDED, "source_port", "id")],
        categorical=[*given.categorical, *unsettled("port", "protocol")],
    )


def _labelled(frame: pl.DataFrame, name: str, model: GlassBoostClassifier) -> Labelled:
    if frame.is_empty():
        raise WhyflagError("The table is empty: it has a header but no rows.")
    if frame.width == 1:
        raise WhyflagError(f"The table has no column but the label {name!r}.")
    rows = Labelled.of(frame, name, model.normal)
    if rows.y.is_empty():
        raise WhyflagError(f"No row has a label in {name!r}.")
    return rows


def _pin_roles(model: GlassBoostClassifier, found: Inspection, columns: list[str]) -> None:
    """Make the fit use the roles that were found, which a part of the rows might not show."""
    found.require_numbers()
    schema, given = found.schema, model.overrides(columns)
    if schema.features:
        model.set_params(
            keep=schema.features,
            ignore=[name for name in schema.names if name not in schema.features],
            categorical=[
                name for name in schema.features if schema.by_name[name].kind == "category"
            ],
            numeric=[name for name in schema.features if name in given.numeric],
        )
    else:
        reasons = " ".join(finding.message for finding in found.findings if finding.serious)
        raise WhyflagError(f"No column is usable. {reasons} Name some with --keep.")


def _label_in(frame: pl.DataFrame, name: str) -> str:
    """Find the label in a test file, where a known format may have another name for it."""
    known = recognise(frame.columns)
    declared = [column for column in frame.columns if known and known.role_of(column) == "label"]
    if not match_names([name], frame.columns) and len(declared) == 1:
        return declared[0]
    return find_column(name, frame.columns, "label of the test file")


def _held_out(
    rows: Labelled,
    labels: Labels,
    found: Inspection,
    split: Split,
    seed: int,
    roles: dict[str, str] | None,
) -> tuple[Bools, str]:
    if roles and not split.time and not split.rows:
        held = hold_out(conversation_hashes(rows.X, roles), labels.codes, split.share, seed)
        # With few conversations, a whole one on either side would leave a class untested or
        # unlearned.
        shares = np.bincount(labels.codes, held) / np.bincount(labels.codes)
        if abs(held.mean() - split.share) < 0.25 and (shares > 0).all() and (shares < 0.9).all():
            return held, f"{split.share:.0%} of the conversations, at random"
    if split.time or (roles and not split.rows):
        named = roles["time"] if roles and isinstance(split.time, bool) else split.time
        times = rows.X[_time_column(found.schema, rows.X, named)]
        if times.has_nulls() or not (times.dtype.is_temporal() or times.dtype.is_numeric()):
            raise WhyflagError(
                f"A split by time needs a time or a number in every row of {times.name!r}. "
                "If it holds dates such as 01/02/2024, give --dates dmy or --dates mdy."
            )
        held, how = (
            hold_out_latest(times.to_physical().to_numpy(), split.share),
            f"the latest by {times.name!r}",
        )
    else:
        held = hold_out(found.hashes, labels.codes, split.share, seed)
        how = f"{split.share:.0%} of the distinct rows, at random"
    if held.all() or not held.any():
        distinct = counted(len(np.unique(found.hashes)), "distinct row")
        cause = "Every column is constant" if distinct.startswith("1 ") else f"With {distinct}"
        raise WhyflagError(
            f"{cause}, so no rows can be held out by taking {how}. Give --test FILE."
        )
    return held, how


def _time_column(schema: Schema, frame: pl.DataFrame, given: str | bool) -> str:
    if isinstance(given, str):
        return find_column(given, schema.names, "time")
    times = [column.name for column in schema.columns if column.role == "time"]
    if known := recognise(frame.columns):
        times = [*match_names(known.roles.get("time", "").split(), times).values(), *times]
    if not times:
        raise WhyflagError("No column holds times. Name the one to split by with --time COL.")
    return times[0]


def _overlap(model: GlassBoostClassifier, training: Labelled, test: Labelled) -> tuple[int, Share]:
    schema, about = model.schema_, model.model_.about
    batch = schema.encode(test.X)
    hashes = hash_rows(batch)
    copies = (
        pl.Series(hashes)
        .is_in(pl.Series(hash_rows(schema.encode(training.X))).implode())
        .to_numpy()
    )
    truth = Truth.of(
        Labels.of(test.y, len(batch)), about.classes, np.unique(hashes, return_index=True)[1]
    )
    right = np.array(about.verdicts)[about.tree.apply(batch)] == truth.codes
    return int(copies.sum()), truth.share(right, ~copies)
