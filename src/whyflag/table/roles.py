"""Deciding each column's kind and role from its name and values, without labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from whyflag.errors import WhyflagError
from whyflag.names import find_column
from whyflag.readers.cells import looks_like
from whyflag.readers.dates import DATE_LIKE
from whyflag.readers.numbers import MEASURE_LIKE, NUMBER_LIKE, are_codes, parse_numbers, present
from whyflag.table.formats import KnownFormat, Role

Kind = Literal["numeric", "category"]
Names = str | int | Iterable[str | int] | None

_FEW_VALUES = 20  # text with no more distinct numbers than this is a set of codes
_ENOUGH_ROWS = 20  # with fewer rows, values are all distinct by chance
_ADDRESS = (
    r"^(?:(?:[0-9]{1,3}\.){3}[0-9]{1,3}|[0-9a-fA-F:]*::[0-9a-fA-F:.]*"
    r"|(?:[0-9a-fA-F]{1,4}:){5,7}[0-9a-fA-F]{1,4})$"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\s_.\-])(id|uid|uuid|guid)$|^(index|idx|row|row.?(id|no|number)|no\.?|unnamed: \d+)$)"
    r"|[a-z](Id|ID)$"
)
_TIME_NAME = re.compile(r"(?i)(^|[\s_.\-])(ts|epoch|at)$|time|date|created|updated")
_DECLARED: dict[Role, str] = {
    "label": "a label",
    "identifier": "an identifier",
    "address": "an address",
    "time": "a time",
    "bookkeeping": "bookkeeping",
}


@dataclass(frozen=True)
class Overrides:
    """A user's corrections: the columns to treat as categories or numbers, leave out, or keep."""

    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    keep: frozenset[str] = frozenset()

    @classmethod
    def resolve(cls, columns: Sequence[str], **given: Names) -> "Overrides":
        """Look up names. An ``int`` is an index from 0, as elsewhere in Python."""
        found = {
            option: frozenset(_column(name, columns, option) for name in _several(names))
            for option, names in given.items()
        }
        overrides = cls(**found)
        for first, second in (("categorical", "numeric"), ("ignore", "keep")):
            if both := getattr(overrides, first) & getattr(overrides, second):
                raise WhyflagError(f"Column {min(both)!r} is in both {first} and {second}.")
        return overrides


def _several(names: Names) -> Iterable[str | int]:
    return [] if names is None else [names] if isinstance(names, str | int) else names


def _column(name: str | int, columns: Sequence[str], option: str) -> str:
    if not isinstance(name, str) and str(name) not in columns:
        if not -len(columns) <= name < len(columns):
            raise WhyflagError(f"{option}: index {name} is outside the {len(columns)} columns.")
        return columns[name]
    return find_column(name, columns, option)


def role_of(
    column: pl.Series, known: KnownFormat | None, overrides: Overrides, named: bool
) -> tuple[Role, str]:
    """Return the column's role and, unless it is a feature, the reason for leaving it out."""
    name, dtype = column.name, column.dtype
    if name in overrides.ignore:
        return "ignored", "ignored as asked"
    if dtype.is_nested() or dtype == pl.Object:
        return "ignored", f"its cells are of type {dtype.base_type()}"
    if name in overrides.keep | overrides.numeric | overrides.categorical:
        return "feature", ""
    if known and (role := known.role_of(name)):
        return role, f"{_DECLARED[role]} in the {known.name} format"
    if dtype in (pl.Date, pl.Datetime):
        return "time", "a time"
    if dtype in (pl.String, pl.Categorical):
        return _role_of_text(column.cast(pl.String))
    if named and dtype.is_numeric():
        return _role_of_numbers(column)
    return "feature", ""


def _role_of_text(column: pl.Series) -> tuple[Role, str]:
    if looks_like(column, _ADDRESS):
        return "address", "an address"
    if looks_like(column, DATE_LIKE):
        return "time", "a time"
    # Distinct values among the first rows rule most columns out cheaply.
    for cells in (column.head(2000).drop_nulls(), column.drop_nulls()):
        enough = 0.5 if _ID_NAME.search(column.name) else 0.9
        if cells.n_unique() < enough * len(cells):
            return "feature", ""
    measured = _number_share(cells) > 0.9 and not (_ID_NAME.search(column.name) or are_codes(cells))
    if len(cells) >= _ENOUGH_ROWS and not measured:
        return "identifier", "an identifier: hardly any value occurs twice"
    return "feature", ""


def _role_of_numbers(column: pl.Series) -> tuple[Role, str]:
    if _TIME_NAME.search(column.name) and column.count():
        cells = column.cast(pl.Float64).fill_nan(None)
        # Seconds, or a thousandth, millionth or billionth of them, from 2001 to 2065.
        if any(cells.is_between(10.0**power, 3 * 10.0**power).all() for power in (9, 12, 15, 18)):
            return "time", "a time"
    if len(column) < _ENOUGH_ROWS:
        return "feature", ""
    if _ID_NAME.search(column.name) and 2 * column.n_unique() > len(column):
        whole = column.dtype.is_integer() or (column.cast(pl.Float64) % 1 == 0).all()
        if whole:
            return "identifier", "an identifier, by its name and values"
    counter = column.dtype.is_integer() and column[0] in (0, 1) and column[1] == column[0] + 1
    if counter and (column.diff() == 1).sum() >= 0.99 * (len(column) - 1):
        return "identifier", "a row number"
    return "feature", ""


def kind_of(column: pl.Series, known: KnownFormat | None, overrides: Overrides) -> Kind:
    """Return the column's kind. Text is numeric if it spells many different numbers."""
    if column.name in overrides.categorical:
        return "category"
    if column.name in overrides.numeric:
        return "numeric"
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return "category" if known and known.is_code(column.name) else "numeric"
    if column.dtype != pl.String or _number_share(column) < 0.9:
        return "category"
    cells = present(column)
    return "category" if cells.n_unique() <= _FEW_VALUES or are_codes(cells) else "numeric"


def _number_share(column: pl.Series) -> float:
    cells = present(column.gather_every(len(column) // 1000 + 1)).drop_nulls()
    if not cells.str.contains(f"{NUMBER_LIKE}|{MEASURE_LIKE}").any():
        return 0.0
    numbers = parse_numbers(cells).is_not_null() | parse_numbers(cells, ",").is_not_null()
    return int((numbers | cells.str.contains(MEASURE_LIKE)).sum()) / len(cells)
