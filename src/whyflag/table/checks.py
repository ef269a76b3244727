"""What in a table would mislead a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from whyflag.arrays import Ints
from whyflag.errors import WhyflagError, counted, listing
from whyflag.progress import stage
from whyflag.table.census import Census, Distinct
from whyflag.table.hashing import hash_rows
from whyflag.table.labels import Classes
from whyflag.table.leaks import Shortcuts, restating
from whyflag.table.parts import Part, Parts
from whyflag.table.roles import Overrides
from whyflag.table.schema import Schema
from whyflag.table.survey import Survey

FindingKind = Literal[
    "left out",
    "restates label",
    "shortcut",
    "text in numbers",
    "constant",
    "duplicate column",
    "duplicate rows",
    "conflicting labels",
    "missing labels",
    "unusable label",
    "rare class",
    "missing",
    "infinite",
    "sentinel",
    "replaced bytes",
    "spelling",
]

_RARE_CLASS = 20  # rows


@dataclass(frozen=True)
class Finding:
    """One finding. The ``serious`` ones are shown by every fitting command."""

    kind: FindingKind
    columns: tuple[str, ...]
    message: str
    serious: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Inspection:
    """The schema with label-like columns set aside, the census of the rows' hashes under it with
    their labels as strata, and the findings."""

    schema: Schema
    census: Census
    findings: list[Finding]

    def require_numbers(self) -> None:
        """Refuse a numeric column that has text in it."""
        for finding in self.findings:
            if finding.kind == "text in numbers":
                raise WhyflagError(finding.message)


def inspect(parts: Parts, overrides: Overrides, classes: Classes | None = None) -> Inspection:
    """Run every check on a table that has rows. With ``classes``, the parts have labels."""
    stage("Checking")
    schema = parts.schema(overrides)
    findings = list(_text_in_numbers(parts, schema))
    unreadable = {name for finding in findings for name in finding.columns}
    names = [name for name in schema.features if name not in unreadable]
    findings += _left_out(schema)
    if classes:
        chosen = overrides.keep | overrides.categorical | overrides.numeric
        leaks = restating(parts, schema, [name for name in names if name not in chosen], classes)
        reason = "it restates the label"
        columns = (
            replace(c, role="label", reason=reason) if c.name in leaks else c
            for c in schema.columns
        )
        schema, names = (
            replace(schema, columns=tuple(columns)),
            [n for n in names if n not in leaks],
        )
        findings += (
            Finding("restates label", (name,), f"Left out {name!r}: {reason}.", True)
            for name in leaks
        )
    of_label = classes.each(parts.labels) if classes else None

    def look(part: Part) -> tuple[Survey, Distinct]:
        part = replace(part, ready=part.encode(schema, names))
        hashes = hash_rows(part.encode(schema))
        moments = () if of_label is None else (of_label[part.codes], of_label[part.codes] ** 2)
        return Survey.of(part, schema, names), Distinct.of(
            hashes, part.codes if classes else None, None, *moments
        )

    looked = parts.encoded(schema, names).map(look).keep()
    survey = looked.total(lambda pair: pair[0])
    census, redundant = Census(looked.map(lambda p: p[1]), parts.height), survey.redundancy.columns
    if classes:
        useful = [name for name in names if name not in redundant]
        findings += _shortcuts(Shortcuts.find(parts, schema, useful, classes))
        findings += _rare_labels(parts)
    findings += _copies(census, parts.height)
    findings += _redundant(redundant)
    findings += _odd_values(survey)
    findings += _padding(schema)
    return Inspection(schema, census, findings)


def _names(names: list[str]) -> str:
    return listing(map(repr, names))


def _text_in_numbers(parts: Parts, schema: Schema) -> Iterator[Finding]:
    strict = [
        c for c in schema.columns if (c.role, c.kind) == ("feature", "numeric") and not c.lenient
    ]

    def first(found: list[dict[str, tuple[int, str]]]) -> dict[str, tuple[int, str]]:
        cases = sorted((case, name) for own in found for name, case in own.items())
        return {name: case for case, name in reversed(cases)}

    def refusals(part: Part) -> dict[str, tuple[int, str]]:
        found = {}
        for column in (column for column in strict if column.textual):
            try:
                column.encode(part.table.column(column.name), part.table)
            except WhyflagError as error:
                found[column.name] = int(part.table.rows[0]), str(error)
        return found

    refused = parts.batches.reduce(refusals, first) if any(c.textual for c in strict) else {}
    for name in (column.name for column in strict if column.name in refused):
        yield Finding("text in numbers", (name,), refused[name][1], True)


def _left_out(schema: Schema) -> Iterator[Finding]:
    by_reason: dict[str, list[str]] = {}
    for column in schema.columns:
        if column.role != "feature":
            by_reason.setdefault(column.reason, []).append(column.name)
    for reason, names in by_reason.items():
        yield Finding("left out", tuple(names), f"Left out {_names(names)}: {reason}.", True)


def _shortcuts(found: Shortcuts) -> Iterator[Finding]:
    if names := list(found.right):
        others = f" {_names(names[1:])} also predict well alone." if names[1:] else ""
        yield Finding(
            "shortcut",
            tuple(names),
            f"{names[0]!r} alone gets {found.right[names[0]]:,} of {found.tested:,} sampled rows "
            f"right, and the majority guess {found.guessed:,}.{others} Kept: make sure that "
            "this is real, and no artefact of how the data was made.",
            True,
        )


def _rare_labels(parts: Parts) -> Iterator[Finding]:
    labels = sorted(zip(parts.label_rows, parts.labels, strict=True), key=lambda pair: pair[0])
    if rare := [f"{label!r} ({rows})" for rows, label in labels if rows < _RARE_CLASS]:
        message = f"Labels with under {_RARE_CLASS} rows, too few to judge by: {listing(rare)}."
        yield Finding("rare class", (), message)


def _copies(census: Census, height: int) -> Iterator[Finding]:
    def count(own: Distinct) -> Ints:
        # The copies of a row conflict if their classes have any variance.
        rows, *moments = own.sums.T
        mixed = rows[rows * moments[1] != moments[0] ** 2].sum() if moments else 0
        return np.array([len(own), mixed], np.int64)

    distinct, mixed = census.buckets.total(count).tolist()
    if copies := height - distinct:
        message = f"{copies:,} of {height:,} rows are copies of others in the columns in use."
        yield Finding("duplicate rows", (), message, 10 * copies > height)
    if mixed:
        message = f"{mixed:,} rows have a copy with another label, so no model gets them all right."
        yield Finding("conflicting labels", (), message, 100 * mixed > height)


def _redundant(redundant: dict[str, str | None]) -> Iterator[Finding]:
    if constant := [name for name, twin in redundant.items() if twin is None]:
        yield Finding("constant", tuple(constant), f"Constant: {_names(constant)}.")
    if twins := {name: twin for name, twin in redundant.items() if twin is not None}:
        pairs = listing(f"{name!r} of {twin!r}" for name, twin in twins.items())
        yield Finding("duplicate column", tuple(twins), f"Exact copies: {pairs}.")


def _odd_values(survey: Survey) -> Iterator[Finding]:
    order = list(survey.redundancy.twins)
    yield from _counts("missing", "Missing values", {n: survey.missing[n] for n in order})
    yield from _counts("infinite", "Infinite values", {n: survey.infinite[n] for n in order})
    if found := {name: odd for name in survey.ends if (odd := survey.sentinel(name))}:
        cases = listing(
            f"{v:.0f} in {name!r} ({counted(n, 'row')})" for name, (v, n) in found.items()
        )
        yield Finding("sentinel", tuple(found), f"Values that may stand for 'unknown': {cases}.")
    yield from replaced_bytes(dict(sorted(survey.replaced.items())))


def _counts(kind: FindingKind, title: str, counts: dict[str, Any]) -> Iterator[Finding]:
    if names := tuple(name for name, count in counts.items() if count):
        cases = listing(f"{name!r} ({counts[name]:,})" for name in names)
        yield Finding(kind, names, f"{title}: {cases}.")


def _padding(schema: Schema) -> Iterator[Finding]:
    for column in schema.columns:
        spellings: dict[str, list[str]] = {}
        for category in column.categories:
            spellings.setdefault(category.strip(), []).append(category)
        if alike := next((group for group in spellings.values() if len(group) > 1), None):
            message = (
                f"{column.name!r} has categories that differ only in padding: {_names(alike)}."
            )
            yield Finding("spelling", (column.name,), message, True)


def replaced_bytes(counts: dict[str, Any]) -> Iterator[Finding]:
    """``counts`` has each column's cells in which decoding had to replace a byte."""
    yield from _counts("replaced bytes", "Cells with replaced bytes (see --encoding)", counts)
