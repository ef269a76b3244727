"""What in a table would mislead a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from whyflag.arrays import Floats, Hashes, Ints
from whyflag.errors import WhyflagError, counted, listing
from whyflag.table.binning import Bins
from whyflag.table.frames import Table
from whyflag.table.hashing import hash_rows, mix, redundant_columns, uniform
from whyflag.table.labels import Classes, Labels, label_key
from whyflag.table.roles import Overrides
from whyflag.table.schema import Batch, Schema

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
_SHORTCUT = 0.2  # of the majority guess's errors
_SHORTCUT_ROWS = 20_000
_SENTINELS = {-1, -9, -99, -999, -9999, -99999, 99, 999, 9999, 99999, 999999, 2**31 - 1, 2**32 - 1}
_LABEL_NAME = re.compile(
    r"(?i)label|class|target|attack|verdict|malicious|anomal|threat|outcome|predict|truth"
)
_NORMAL_WORDS = {"normal", "benign"}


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
    """The schema with label-like columns set aside, each row's hash under it, and the findings."""

    schema: Schema
    hashes: Hashes
    findings: list[Finding]

    def require_numbers(self) -> None:
        """Refuse a numeric column that has text in it."""
        for finding in self.findings:
            if finding.kind == "text in numbers":
                raise WhyflagError(finding.message)


def inspect(
    table: Table, overrides: Overrides, labelled: tuple[Labels, Classes] | None = None
) -> Inspection:
    """Run every check on a table that has rows."""
    schema = Schema.infer(table, overrides)
    findings = list(_text_in_numbers(table, schema))
    unreadable = {name for finding in findings for name in finding.columns}
    batch = schema.encode(table, [name for name in schema.features if name not in unreadable])
    findings += _left_out(schema)
    if labelled:
        chosen = overrides.keep | overrides.categorical | overrides.numeric
        leaks = [n for n in batch.columns if n not in chosen and _restates(batch, n, *labelled)]
        reason = "it restates the label"
        columns = (
            replace(c, role="label", reason=reason) if c.name in leaks else c
            for c in schema.columns
        )
        schema = replace(schema, columns=tuple(columns))
        batch = replace(batch, columns={n: c for n, c in batch.columns.items() if n not in leaks})
        findings += (
            Finding("restates label", (name,), f"Left out {name!r}: {reason}.", True)
            for name in leaks
        )
    hashes = hash_rows(batch)
    redundant = redundant_columns(batch)
    if labelled:
        labels, classes = labelled
        useful = [name for name in batch.columns if name not in redundant]
        findings += _shortcuts(batch, useful, classes.of(labels), hashes)
        findings += _rare_labels(labels)
    findings += _copies(hashes, labelled[1].of(labelled[0]) if labelled else None)
    findings += _redundant(redundant)
    findings += _odd_values(batch)
    findings += _odd_text(table, schema)
    return Inspection(schema, hashes, findings)


def _names(names: list[str]) -> str:
    return listing(map(repr, names))


def _text_in_numbers(table: Table, schema: Schema) -> Iterator[Finding]:
    for column in schema.columns:
        if (column.role, column.kind, column.textual) == ("feature", "numeric", True):
            try:
                if not column.lenient:
                    column.encode(table.column(column.name))
            except WhyflagError as error:
                yield Finding("text in numbers", (column.name,), str(error), True)


def _left_out(schema: Schema) -> Iterator[Finding]:
    by_reason: dict[str, list[str]] = {}
    for column in schema.columns:
        if column.role != "feature":
            by_reason.setdefault(column.reason, []).append(column.name)
    for reason, names in by_reason.items():
        yield Finding("left out", tuple(names), f"Left out {_names(names)}: {reason}.", True)


def _restates(batch: Batch, name: str, labels: Labels, classes: Classes) -> bool:
    """Say whether a column is the label in other words, and not merely a good predictor.

    It must settle the class in every row, or follow from the label. It must also have one value for
    each class, or a label's name, or values that are spelled like labels.
    """
    cells, column, truth = batch[name], batch.columns[name], classes.of(labels)
    if len(cells) < _RARE_CLASS:
        return False
    named = bool(_LABEL_NAME.search(name))
    for rows in (slice(None, None, len(cells) // 500 + 1), slice(None)):
        values, codes = np.unique(cells[rows], return_inverse=True)
        settles = _determines(codes, truth[rows])
        if not settles and not (named and _determines(labels.codes[rows], codes)):
            return False
    words = set(map(label_key, column.categories))
    spelled_alike = not words.isdisjoint(
        {*_NORMAL_WORDS, *map(label_key, labels.values)} - set("01")
    )
    one_to_one = len(values) == len(classes.values) or (
        len(values) == len(labels.values) and _determines(labels.codes, codes)
    )
    return 1 < len(values) <= len(cells) // 4 and (one_to_one or named or spelled_alike)


def _determines(cause: Ints, effect: Ints) -> bool:
    seen = np.zeros(cause.max() + 1, effect.dtype)
    seen[cause] = effect
    return bool((seen[cause] == effect).all())


def _shortcuts(batch: Batch, names: list[str], truth: Ints, hashes: Hashes) -> Iterator[Finding]:
    """Find columns whose bins, labelled on half of the rows, get most of the others right."""
    rows = np.arange(0, len(truth), len(truth) // _SHORTCUT_ROWS + 1)
    truth, count = truth[rows], int(truth.max()) + 1
    learn = uniform(mix(hashes[rows], rows)) < 0.5
    usual = np.bincount(truth).argmax()
    guessed = int(np.count_nonzero(truth[~learn] != usual))
    if guessed < 10:
        return
    errors = {}
    for name in names:
        cells = batch[name][rows]
        bins = Bins.fit(batch.columns[name], cells[learn], int(np.clip(len(rows) // 20, 16, 256)))
        codes = bins.of(cells).astype(np.intp)
        votes = np.bincount(codes[learn] * count + truth[learn], minlength=len(bins) * count)
        verdicts = (votes.reshape(-1, count) + 0.5 * (np.arange(count) == usual)).argmax(axis=1)
        errors[name] = int(np.count_nonzero(verdicts[codes[~learn]] != truth[~learn]))
    found = sorted((n for n in names if errors[n] <= _SHORTCUT * guessed), key=errors.__getitem__)
    if found:
        tested = int(np.count_nonzero(~learn))
        others = f" {_names(found[1:])} also predict well alone." if found[1:] else ""
        yield Finding(
            "shortcut",
            tuple(found),
            f"{found[0]!r} alone gets {tested - errors[found[0]]:,} of {tested:,} sampled rows "
            f"right, and the majority guess {tested - guessed:,}.{others} Kept: make sure that "
            "this is real, and no artefact of how the data was made.",
            True,
        )


def _rare_labels(labels: Labels) -> Iterator[Finding]:
    counts = np.bincount(labels.codes)
    rare = [f"{labels.values[at]!r} ({counts[at]})" for at in np.argsort(counts, kind="stable")]
    rare = rare[: np.count_nonzero(counts < _RARE_CLASS)]
    if rare:
        message = f"Labels with under {_RARE_CLASS} rows, too few to judge by: {listing(rare)}."
        yield Finding("rare class", (), message)


def _copies(hashes: Hashes, truth: Ints | None) -> Iterator[Finding]:
    rows = pl.DataFrame({"row": hashes, "class": 0 if truth is None else truth})
    groups = rows.group_by("row").agg(
        pl.len(), mixed=pl.col("class").min() != pl.col("class").max()
    )
    if copies := len(hashes) - groups.height:
        message = f"{copies:,} of {len(hashes):,} rows are copies of others in the columns in use."
        yield Finding("duplicate rows", (), message, 10 * copies > len(hashes))
    if mixed := int(groups.filter("mixed")["len"].sum()):
        message = f"{mixed:,} rows have a copy with another label, so no model gets them all right."
        yield Finding("conflicting labels", (), message, 100 * mixed > len(hashes))


def _redundant(redundant: dict[str, str | None]) -> Iterator[Finding]:
    if constant := [name for name, twin in redundant.items() if twin is None]:
        yield Finding("constant", tuple(constant), f"Constant: {_names(constant)}.")
    if twins := {name: twin for name, twin in redundant.items() if twin is not None}:
        pairs = listing(f"{name!r} of {twin!r}" for name, twin in twins.items())
        yield Finding("duplicate column", tuple(twins), f"Exact copies: {pairs}.")


def _odd_values(batch: Batch) -> Iterator[Finding]:
    numeric = [name for name, column in batch.columns.items() if column.kind == "numeric"]
    missing = {name: np.count_nonzero(np.isnan(batch[name])) for name in batch.columns}
    infinite = {name: np.count_nonzero(np.isinf(batch[name])) for name in numeric}
    yield from _counts("missing", "Missing values", missing)
    yield from _counts("infinite", "Infinite values", infinite)
    if found := {name: odd for name in numeric if (odd := _sentinel(batch[name]))}:
        cases = listing(
            f"{v:.0f} in {name!r} ({counted(n, 'row')})" for name, (v, n) in found.items()
        )
        yield Finding("sentinel", tuple(found), f"Values that may stand for 'unknown': {cases}.")


def _counts(kind: FindingKind, title: str, counts: dict[str, Any]) -> Iterator[Finding]:
    if names := tuple(name for name, count in counts.items() if count):
        cases = listing(f"{name!r} ({counts[name]:,})" for name in names)
        yield Finding(kind, names, f"{title}: {cases}.")


def _sentinel(cells: Floats) -> tuple[float, int] | None:
    """Find a repeated code at either end of a column, set apart from all its other values."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    for end in (low, high):
        if end in _SENTINELS:
            count = int(np.count_nonzero(cells == end))
            rest = cells[(cells != end) & np.isfinite(cells)]
            if count > 1 and len(rest) and np.ptp(rest) > 1:
                apart = rest.min() >= min(0, end // 2 + 1) if end < 0 else rest.max() < end / 2
                if apart:
                    return float(end), count
    return None


def _odd_text(table: Table, schema: Schema) -> Iterator[Finding]:
    texts = (table.column(column.name) for column in schema.columns if column.textual)
    yield from replaced_bytes(pl.DataFrame([cells for cells in texts if cells.dtype == pl.String]))
    for column in schema.columns:
        spellings: dict[str, list[str]] = {}
        for category in column.categories:
            spellings.setdefault(category.strip(), []).append(category)
        if alike := next((group for group in spellings.values() if len(group) > 1), None):
            message = (
                f"{column.name!r} has categories that differ only in padding: {_names(alike)}."
            )
            yield Finding("spelling", (column.name,), message, True)


def replaced_bytes(text: pl.DataFrame) -> Iterator[Finding]:
    """Count the cells in which decoding had to replace a byte."""
    counts = {c.name: int(c.str.contains("\ufffd", literal=True).sum()) for c in text}
    yield from _counts("replaced bytes", "Cells with replaced bytes (see --encoding)", counts)
