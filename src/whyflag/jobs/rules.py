"""The job behind ``whyflag rules``: read, check, split, fit, measure and write."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from whyflag import wording
from whyflag.arrays import Ints
from whyflag.errors import WhyflagError
from whyflag.evaluation.metrics import Share
from whyflag.flows.fields import NEEDED, find_fields, lacking
from whyflag.flows.flows import Flows
from whyflag.flows.support import FalseAlerts, Support, false_alerts, supports
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.jobs.holding import Split, held_out, overlap
from whyflag.jobs.outputs import text_writer
from whyflag.jobs.scanning import Scanner
from whyflag.jobs.storage import write_run
from whyflag.names import find_column, match_names
from whyflag.progress import stage
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.sources import Paths
from whyflag.table.checks import Finding, Inspection, inspect
from whyflag.table.formats import recognise
from whyflag.table.labelling import LabelColumn
from whyflag.table.labels import Classes
from whyflag.table.parts import Part, Parts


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
    test: Parts = field(repr=False)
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
            self.test,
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
    spark: Any = None,
) -> RulesRun:
    """Fit a copy of ``model`` on the files, and measure it on rows that it has not seen.

    With ``distill``, the label column holds another model's verdicts. ``fields`` names a flow log's
    fields, and ``benign`` is a log on which false alerts are counted. A ``spark`` session reads and
    holds the rows.
    """
    model = clone(model or GlassBoostClassifier())
    split, scanner = split or Split(), Scanner(options or ReadOptions(), model.n_jobs, spark)
    if split.test and split.time:
        raise WhyflagError("Give --test or a split by time, not both.")
    if not 0 < split.share < 1:
        raise WhyflagError(f"The test share is {split.share}; it must be between 0 and 1.")
    read = scanner(paths, label)
    notes, names = read.notes, read.parts.names
    name = find_column(label, names, "label")
    rows, findings = _labelled(read.parts, name, model)
    roles = None if lacking(rows.names, fields) else find_fields(rows.names, fields)[0]
    if roles:
        _use_flow_roles(model, roles, names)
    found = inspect(rows, model.overrides(names), Classes.choose(rows.labels, model.normal))
    _pin_roles(model, found, names)
    findings, scanner = findings + found.findings, scanner.with_text(found.schema.text_columns)
    if split.test:
        other = scanner(split.test)
        test, more = _labelled(other.parts, _label_in(other.parts.names, name), model)
        training, how, notes, findings = rows, "the test file", notes + other.notes, findings + more
    else:
        training, test, how = held_out(rows, found, split, model.random_state or 0, roles)
    if len(training.labels) < 2:
        raise WhyflagError(f"Holding out {how} leaves only one class to learn from.")
    model.fit(training, None, eval_set=(test, None))
    model.schema_.origin.update(read.origin)
    if distill:
        model.mark_distilled()
    about = model.model_.about
    # A split of the distinct rows has no copies on both sides.
    apart = about.held_out and "distinct" in how and (0, about.held_out.quality.accuracy)
    run = RulesRun(model, how, *(apart or overlap(about, training, test)), findings, notes, test)

    def leaves(part: Part) -> Ints:
        return about.tree.apply(part.encode(about.schema, about.tree.columns))

    if roles:
        run = replace(
            run, supports=supports(Flows.of(training.with_codes(leaves), roles), len(model.rules_))
        )
    if benign:
        good = scanner(benign, what="benign log")
        flags = np.array(about.verdicts) != about.classes.require_normal("--benign")
        marked = good.parts.with_codes(lambda part: flags[leaves(part)].astype(np.int8))
        run = replace(
            run, notes=notes + good.notes, false_alerts=false_alerts(Flows.of(marked, fields))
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


def _labelled(parts: Parts, name: str, model: GlassBoostClassifier) -> tuple[Parts, list[Finding]]:
    if len(parts.names) == 1:
        raise WhyflagError(f"The table has no column but the label {name!r}.")
    column = LabelColumn.of(parts, name, model.normal)
    return column.take(parts), column.findings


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


def _label_in(names: list[str], name: str) -> str:
    """Find the label in a test file, where a known format may have another name for it."""
    known = recognise(names)
    declared = [column for column in names if known and known.role_of(column) == "label"]
    if not match_names([name], names) and len(declared) == 1:
        return declared[0]
    return find_column(name, names, "label of the test file")
