"""``whyflag.check``: each column's kind and role, and what would mislead a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from whyflag import wording
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, counted
from whyflag.limits import MAX_CLASSES
from whyflag.names import find_column
from whyflag.table.checks import Finding, Inspection, inspect
from whyflag.table.labelling import LabelColumn
from whyflag.table.labels import Classes, Normal, normal_keys
from whyflag.table.parts import Part, Parts
from whyflag.table.roles import Names, Overrides

_EXACT = 20_000


@dataclass(frozen=True)
class Findings:
    """``columns`` has each column's ``name``, ``kind``, ``role``, and ``distinct`` and ``missing``
    counts. Iterating gives the findings, the serious ones first.

    If they are ``estimated``, high counts of distinct values are within about 1%."""

    rows: int
    format: str | None
    columns: pl.DataFrame
    findings: tuple[Finding, ...]
    estimated: bool = False

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def heading(self) -> str:
        known = f", in the {self.format} format" if self.format else ""
        return (
            f"{counted(self.rows, 'row')} and {counted(self.columns.height, 'column')}{known}."
            + f" Counts of over {_EXACT:,} distinct values are estimates." * self.estimated
        )

    def __str__(self) -> str:
        columns = (f"{name}: {kind}, {role}" for name, kind, role, *_ in self.columns.iter_rows())
        return "\n".join(map(wording.visible, [self.heading(), *columns, *map(str, self)]))

    __repr__ = __str__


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
    parts = X if isinstance(X, Parts) else Parts.of(X, thread_count(None))
    if not parts.height or not parts.names:
        raise WhyflagError("The table is empty: it has no rows.")
    overrides = Overrides.resolve(
        parts.names, categorical=categorical, numeric=numeric, ignore=ignore, keep=keep
    )
    if label is None:
        found = inspect(parts, overrides)
    else:
        found = _with_label(parts, find_column(label, parts.names, "label"), normal, overrides)
    roles = {column.name: (column.kind, column.role) for column in found.schema.columns}
    columns = pl.DataFrame(
        [
            (name, *roles.get(name, ("category", "label")), *counts)
            for name, counts in zip(parts.names, _distinct_and_missing(parts), strict=True)
        ],
        ["name", "kind", "role", "distinct", "missing"],
        orient="row",
    )
    ordered = sorted(found.findings, key=lambda finding: not finding.serious)
    return Findings(parts.height, found.schema.format, columns, tuple(ordered), parts.whole is None)


def _with_label(parts: Parts, name: str, normal: Normal, overrides: Overrides) -> Inspection:
    if len(parts.names) == 1:
        raise WhyflagError(f"The table has no column but the label {name!r}.")
    column = LabelColumn.of(parts, name, normal)
    findings, count = column.findings, len(column.labels)
    if count > 1 and (normal_keys(normal) or count <= MAX_CLASSES):
        found = inspect(column.take(parts), overrides, Classes.choose(column.labels, normal))
    else:
        found = inspect(parts.drop(name), overrides)
        message = (
            f"The label {name!r} has {counted(count, 'value')}, so no rules can be learned from it."
        )
        findings = [Finding("unusable label", (name,), message, True), *findings]
    return replace(found, findings=findings + found.findings)


def _distinct_and_missing(parts: Parts) -> list[tuple[int, int]]:
    """In a large table, a high count of values is estimated from their lowest hashes."""
    most = _EXACT if parts.whole is None else parts.height + 1

    def of(part: Part) -> list[tuple[pl.Series, int]]:
        frame = part.table.to_frame().with_columns(pl.selectors.float().fill_nan(None) + 0.0)
        return [(c.drop_nulls().hash().unique().bottom_k(most), c.null_count()) for c in frame]

    def merge(found: list[list[tuple[pl.Series, int]]]) -> list[tuple[pl.Series, int]]:
        columns = (zip(*own, strict=True) for own in zip(*found, strict=True))
        return [(pl.concat(low).unique().bottom_k(most), sum(nulls)) for low, nulls in columns]

    return [
        (
            len(low)
            if len(low) < most
            else min(int(most * 2**64 / low.to_numpy().max()), parts.height - nulls),
            nulls,
        )
        for low, nulls in parts.batches.reduce(of, merge)
    ]
