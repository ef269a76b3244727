"""``whyflag.check``: each column's kind and role, and what would mislead a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from whyflag import wording
from whyflag.errors import WhyflagError, counted
from whyflag.limits import MAX_CLASSES
from whyflag.names import find_column
from whyflag.table.checks import Finding, Inspection, inspect, replaced_bytes
from whyflag.table.frames import as_table
from whyflag.table.labels import Classes, Labels, Normal, merge_spellings, normal_keys
from whyflag.table.roles import Names, Overrides


@dataclass(frozen=True)
class Findings:
    """``columns`` has each column's ``name``, ``kind``, ``role``, and ``distinct`` and ``missing``
    counts. Iterating gives the findings, the serious ones first."""

    rows: int
    format: str | None
    columns: pl.DataFrame
    findings: tuple[Finding, ...]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def heading(self) -> str:
        known = f", in the {self.format} format" if self.format else ""
        return f"{counted(self.rows, 'row')} and {counted(self.columns.height, 'column')}{known}."

    def __str__(self) -> str:
        columns = (f"{name}: {kind}, {role}" for name, kind, role, *_ in self.columns.iter_rows())
        return "\n".join(map(wording.visible, [self.heading(), *columns, *map(str, self)]))

    __repr__ = __str__


@dataclass(frozen=True)
class Labelled:
    """The rows that have a label, without the label column, and the findings on that column."""

    X: pl.DataFrame
    y: pl.Series
    findings: list[Finding]

    @classmethod
    def of(cls, frame: pl.DataFrame, label: str, normal: Normal) -> "Labelled":
        """Drop rows with no label, unless ``-`` is named as normal: Zeek logs leave that unset."""
        y, merges = merge_spellings(frame[label])
        y = y.fill_nan(None) if y.dtype.is_float() else y
        findings = [Finding("spelling", (label,), merge, True) for merge in merges]
        if y.dtype == pl.String:
            y = y.fill_null("-") if "-" in normal_keys(normal) else y
            findings += replaced_bytes(y.to_frame())
        if y.has_nulls():
            message = f"Left out {counted(y.null_count(), 'row')} with no label in {label!r}."
            findings.append(Finding("missing labels", (label,), message, True))
            frame, y = frame.filter(y.is_not_null()), y.drop_nulls()
        return cls(frame.drop(label), y, findings)

    def inspect(self, overrides: Overrides, labels: Labels, classes: Classes) -> Inspection:
        found = inspect(as_table(self.X), overrides, (labels, classes))
        return Inspection(found.schema, found.hashes, self.findings + found.findings)


def check(
    X: Any,
    label: str | int | None = None,
    *,
    normal: Normal = None,
    categorical: Names = None,
    numeric: Names = None,
    ignore: Names = None,
    keep: Names = None,
) -> Findings:
    """Check a table. ``label`` is a column's name, or its position from 1 (-1 is the last).

    >>> import polars as pl
    >>> [finding.kind for finding in check(pl.DataFrame({"a": [1, 2, 3], "b": [7, 7, 7]}))]
    ['constant']
    """
    table = as_table(X)
    if not table.height or not table.names:
        raise WhyflagError("The table is empty: it has no rows.")
    frame = table.to_frame()
    overrides = Overrides.resolve(
        table.names, categorical=categorical, numeric=numeric, ignore=ignore, keep=keep
    )
    name = None if label is None else find_column(label, table.names, "label")
    found = (
        inspect(as_table(frame), overrides)
        if name is None
        else _with_label(frame, name, normal, overrides)
    )
    roles = {column.name: (column.kind, column.role) for column in found.schema.columns}
    columns = pl.DataFrame(
        [
            (
                c.name,
                *roles.get(c.name, ("category", "label")),
                c.drop_nulls().n_unique(),
                c.null_count(),
            )
            for c in frame.with_columns(pl.selectors.float().fill_nan(None))
        ],
        ["name", "kind", "role", "distinct", "missing"],
        orient="row",
    )
    ordered = sorted(found.findings, key=lambda finding: not finding.serious)
    return Findings(table.height, found.schema.format, columns, tuple(ordered))


def _with_label(frame: pl.DataFrame, name: str, normal: Normal, overrides: Overrides) -> Inspection:
    if frame.width == 1:
        raise WhyflagError(f"The table has no column but the label {name!r}.")
    labelled = Labelled.of(frame, name, normal)
    count = labelled.y.n_unique()
    if count > 1 and (normal_keys(normal) or count <= MAX_CLASSES):
        labels = Labels.of(labelled.y, len(labelled.y))
        return labelled.inspect(overrides, labels, Classes.choose(labels.values, normal))
    found = inspect(as_table(frame.drop(name)), overrides)
    message = (
        f"The label {name!r} has {counted(count, 'value')}, so no rules can be learned from it."
    )
    unusable = Finding("unusable label", (name,), message, True)
    return Inspection(found.schema, found.hashes, [unusable, *labelled.findings, *found.findings])
