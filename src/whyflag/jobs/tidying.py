"""The steps of reading that need all of a table: its dates, its labels and its missing cells."""

from collections.abc import Mapping
from functools import partial
from typing import get_args

import polars as pl

from whyflag.errors import counted, listing
from whyflag.names import find_column
from whyflag.readers.cells import looks_like, time_readings
from whyflag.readers.dates import DATE_LIKE
from whyflag.readers.numbers import present
from whyflag.readers.options import DateOrder, FileLog, Note, ReadOptions
from whyflag.table.formats import conform, recognise, with_optional_fields
from whyflag.table.labels import merge_spellings
from whyflag.table.parts import Part, Parts

_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)


def conformed(log: FileLog, frame: pl.DataFrame) -> pl.DataFrame:
    """Give a known format its one form, and make NaN null, so that missing has one form too."""
    if known := recognise(frame.columns):
        frame = conform(frame, known)
        frame = with_optional_fields(frame, known) if log.sparse else frame
    floats = (column for column in frame if column.dtype.is_float())
    return frame.with_columns(c.fill_nan(None) for c in floats if c.is_nan().any())


def tidied(
    parts: Parts,
    glance: pl.DataFrame,
    missing: Mapping[str, int],
    options: ReadOptions,
    label: str | int | None,
) -> tuple[Parts, list[Note]]:
    """``glance`` has a value of each column that has any, and ``missing`` counts the nulls."""
    known, notes = recognise(parts.names), list[Note]()
    for column in glance.select(pl.selectors.string()):
        if column.name not in options.text and looks_like(column, DATE_LIKE):
            parts = _settle_dates(
                parts, column, options.dates, known.dates if known else None, notes
            )
    names = [name for name in parts.names if known and known.role_of(name) == "label"]
    names += [] if label is None else [find_column(label, parts.names, "label")]
    texts = [
        n for n in dict.fromkeys(names) if glance.schema[n] in (pl.String, pl.Categorical, pl.Enum)
    ]
    for name, values in parts.distinct_values(texts).items():
        old = values["value"].cast(pl.String)
        new, merges = merge_spellings(old, values["rows"])
        changes = {a: b for a, b in zip(old, new, strict=True) if a != b}
        parts = parts.with_column(name, partial(_replaced, changes))
        notes += (Note(merge, serious=True) for merge in merges)
    if missing := {name: missing[name] for name in parts.names if missing[name]}:
        cases = listing(f"{name!r} ({count:,})" for name, count in missing.items())
        notes.append(Note(f"{counted(sum(missing.values()), 'cell')} with no value: {cases}."))
    return parts, notes


def _replaced(changes: dict[str, str | None], cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).replace(changes) if changes else cells.cast(pl.String)


def _settle_dates(
    parts: Parts,
    glance: pl.Series,
    given: DateOrder | None,
    usual: DateOrder | None,
    notes: list[Note],
) -> Parts:
    """Settle dates that one part left open, by the other parts or by the format's own order."""
    name = glance.name

    def fitting(part: Part) -> dict[DateOrder, set[pl.DataType]]:
        """Return the orders that fit, with their types. The first is alone where they agree."""
        cells = part.table.column(name)
        if not present(cells).count():
            return {order: set() for order in _ORDERS}
        found = {order: time_readings(cells, order) for order in ([given] if given else _ORDERS)}
        return {order: {times[0].dtype} for order, times in found.items() if times}

    def common(found: list[dict[DateOrder, set[pl.DataType]]]) -> dict[DateOrder, set[pl.DataType]]:
        shared = (order for order in _ORDERS if all(order in own for own in found))
        return {order: set().union(*(own[order] for own in found)) for order in shared}

    orders = {
        o: kinds for o, kinds in parts.batches.reduce(fitting, common).items() if len(kinds) == 1
    }
    if (
        len(orders) == 2
        and not usual
        and parts.batches.total(lambda p: len(time_readings(p.table.column(name), None)) > 1)
    ):
        text = (
            f"Column {name!r} is kept as text: {glance.drop_nulls()[0]!r} could have "
            "the day or the month first. Say which with --dates dmy or --dates mdy."
        )
        notes.append(Note(text, serious=True))
        return parts
    if not orders:
        return parts
    order = usual if usual in orders else next(iter(orders))
    (kind,) = orders[order]
    return parts.with_column(
        name,
        lambda cells: next(iter(time_readings(cells, order)), cells.clear(len(cells)).cast(kind)),
    )
