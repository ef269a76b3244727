"""The only gate for input: columns frozen at fit, and their encoding as numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from whyflag import wording
from whyflag.arrays import Array, Floats, Ints
from whyflag.errors import WhyflagError, WhyflagWarning, counted, listing
from whyflag.modelfile import require
from whyflag.names import match_names
from whyflag.readers.cells import time_readings
from whyflag.readers.numbers import parse_numbers, present
from whyflag.table.formats import Role, recognise
from whyflag.table.frames import Table, as_table, spell, spelled
from whyflag.table.packing import Pack
from whyflag.table.roles import Kind, Overrides, kind_of, role_of

# Encoded cells are float64. A number is itself, infinities included, and a category is its index
# in Column.categories. NaN is missing in both, and this is a category that the fit did not see:
UNSEEN = -1.0
_TRUTHS = {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}


@dataclass(frozen=True)
class Column:
    """One column as it was at fit.

    ``reason`` says why it is not a feature. ``textual`` says that its categories came as text and
    not as numbers or booleans. In a ``lenient`` numeric column, text that is no number is missing.
    """

    name: str
    kind: Kind
    role: Role = "feature"
    reason: str = ""
    categories: tuple[str, ...] = ()
    textual: bool = False
    lenient: bool = False

    def encode(self, cells: pl.Series, table: Table | None = None) -> Array:
        """Return the cells as numbers of any dtype, with NaN for missing. Their ``table`` tells a
        message where they stand."""
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise WhyflagError(f"Column {self.name!r} holds {cells.dtype}, which is not supported.")
        return self._numbers(cells, table) if self.kind == "numeric" else self._codes(cells)

    def encode_pack(self, pack: Pack, out: Floats) -> bool:
        """Encode numbers as numbers, or known text as categories, and say whether it was so."""
        if not pack.plain or (self.kind == "numeric") == (pack.kind == pl.String):
            return False
        if pack.values is None:
            out[:] = pack.numbers
            return True
        known = pack.values.numbers if self.kind == "numeric" else self._codes(pack.values.series())
        known.astype(np.float64).take(pack.numbers, out=out, mode="clip")
        return self.kind == "numeric" or UNSEEN not in known or UNSEEN not in out

    def encode_plain(self, cell: object) -> float | None:
        """Encode a missing cell, a number of a numeric column or a known category."""
        if cell is None:
            return np.nan
        if self.kind == "numeric":
            return (
                float(cell)
                if type(cell) is float or (type(cell) is int and abs(cell) < 2**63)
                else None
            )
        if type(cell) in (int, bool) and not self.textual:
            cell = str(cell).lower()
        return self._code_of.get(cell) if type(cell) is str else None

    @cached_property
    def _code_of(self) -> dict[str, float]:
        return {category: float(code) for code, category in enumerate(self.categories)}

    def _numbers(self, cells: pl.Series, table: Table | None) -> Array:
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            cells = self._parse(cells.cast(pl.String), table)
        if cells.dtype.is_temporal():
            seconds = cells.dt.epoch("us") if cells.dtype in (pl.Date, pl.Datetime) else None
            if seconds is None:
                seconds = cells.cast(pl.Duration("us")).dt.total_microseconds()
            cells = seconds / 1e6
        if cells.dtype.is_decimal():
            cells = cells.cast(pl.String)  # so that 0.1 is the float that a CSV would give
        plain = cells.dtype in (pl.Int64, pl.Float64) and not cells.has_nulls()
        return (cells if plain else cells.cast(pl.Float64)).to_numpy()

    def _parse(self, text: pl.Series, table: Table | None) -> pl.Series:
        cells = present(text)
        numbers = parse_numbers(cells)
        wrong = cells.is_not_null() & numbers.is_null()
        if wrong.any() and len(times := time_readings(text, None)) == 1:
            return times[0]
        if not self.lenient:
            # Whether 1,234 is a thousand depends on the file, which only its reader can see.
            wrong |= cells.str.contains("^[^.,]*,[^.,]*$").fill_null(False)
        if wrong.any():
            row = wrong.arg_true()[0]
            number = row if table is None else table.rows[row]
            found = f"Column {self.name!r} holds numbers, but has text"
            if table is None or not table.partial:
                found += f" in {counted(int(wrong.sum()), 'row')}"
            # The warnings of a large table's parts are all the same, and so are shown once.
            if table is None or not table.partial or not self.lenient:
                found += f", such as {cells[row]!r} in row {number + 1:,}"
            if not self.lenient:
                raise WhyflagError(
                    f"{found}. Mend those cells, or fit with the column named in --numeric to "
                    "count them as missing, or in --categorical."
                )
            warnings.warn(f"{found}. Those cells count as missing.", WhyflagWarning, stacklevel=2)
        return numbers

    def _codes(self, cells: pl.Series) -> Array:
        text = spelled(cells)
        by_value = not self.textual or cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        # A number has lost its spelling, so it may not claim a category of text by spelling.
        known = text.cast(
            pl.Enum([]) if self.textual and by_value else self._enum, strict=False
        ).to_physical()
        if not known.has_nulls():
            return known.to_numpy()
        codes = known.cast(pl.Float64).to_numpy(writable=True)
        others = known.is_null() & text.is_not_null()
        if others.any():
            rest = text.filter(others)
            found = {cell: self._code_by_value(cell) for cell in rest.unique()} if by_value else {}
            replaced = rest.replace_strict(found, default=UNSEEN, return_dtype=pl.Float64)
            codes[others.to_numpy()] = replaced.to_numpy()
        return codes

    def _code_by_value(self, cell: str) -> float:
        """Find the category of a cell that one file holds as a number and another as text."""
        value = _value(cell)
        codes = self._by_value.get(value, []) if value is not None else []
        if len(codes) > 1:
            spellings = listing(repr(self.categories[code]) for code in codes)
            raise WhyflagError(
                f"Column {self.name!r} was read as numbers, so {cell} could be any of the "
                f"categories {spellings}. Read it as text: whyflag.read(..., text=[{self.name!r}])."
            )
        return float(codes[0]) if codes else UNSEEN

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.categories)

    @cached_property
    def _by_value(self) -> dict[float | None, list[int]]:
        codes: dict[float | None, list[int]] = {}
        for code, category in enumerate(self.categories):
            codes.setdefault(_value(category), []).append(code)
        return codes


def _sorted(texts: pl.Series) -> tuple[str, ...]:
    return tuple(texts.drop_nulls().unique().sort())


def _value(text: str) -> float | None:
    """Return the number or truth that text spells. Integers stay exact."""
    for parse in (int, float, lambda digits: int(digits, 0)):
        try:
            return parse(text)
        except ValueError:
            continue
    return _TRUTHS.get(text.lower())


@dataclass(frozen=True)
class Batch:
    """Encoded rows. ``values[:, places[name]]`` is a column, and is not to be written to.

    ``raw`` keeps the cells of the category columns, so that an unseen one can be named.
    """

    values: Floats
    places: dict[str, int]
    columns: dict[str, Column]
    raw: dict[str, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, name: str) -> Floats:
        return self.values[:, self.places[name]]

    def take(self, rows: Array, names: Sequence[str] | None = None) -> "Batch":
        """Copy some rows, and only the named columns if any are given."""
        columns = self.columns if names is None else {name: self.columns[name] for name in names}
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        values = np.empty((len(rows), len(columns)), order="F")
        for at, name in enumerate(columns):
            values[:, at] = self[name][rows]
        raw = {
            n: cells.gather(rows)
            for n, cells in self.raw.items()
            if n in columns and (self[n][rows] < 0).any()
        }
        return Batch(values, {name: at for at, name in enumerate(columns)}, columns, raw)

    @classmethod
    def join(cls, batches: Sequence["Batch"], rows: Ints) -> "Batch":
        """Stack batches of the same columns, and copy some rows of that."""
        columns = batches[0].columns
        values = np.empty((len(rows), len(columns)), order="F")
        for at, name in enumerate(columns):
            values[:, at] = np.concatenate([batch[name] for batch in batches])[rows]
        return cls(values, {name: at for at, name in enumerate(columns)}, columns)

    def split(self, size: int) -> list["Batch"]:
        """Return views of at most ``size`` rows each, and one even if there are no rows."""
        starts = range(0, max(len(self), 1), size)
        return [Batch(self.values[at : at + size], self.places, self.columns) for at in starts]

    def stack(self, names: Sequence[str]) -> Floats:
        """Copy columns into one array of columns x rows."""
        return np.ascontiguousarray(self.values.T[[self.places[n] for n in names]], np.float64)

    def show(self, name: str, row: int) -> str:
        """Write a cell for a sentence."""
        value = self.values[row, self.places[name]]
        if value != value:
            return "missing"
        if self.columns[name].kind == "numeric":
            return wording.number(value)
        known = self.columns[name].categories
        return wording.category(spell(self.raw[name][int(row)]) if value < 0 else known[int(value)])

    def unseen(self) -> dict[str, int]:
        """Count, for each column that has some, the cells whose category the fit did not see."""
        counts = {
            name: int(np.count_nonzero(self[name] == UNSEEN))
            for name, column in self.columns.items()
            if column.kind == "category"
        }
        return {name: count for name, count in counts.items() if count}


@dataclass(frozen=True)
class Schema:
    """Every column seen at fit, in order. ``named`` is false if they came from an array.

    A command fills ``origin`` with each column of the file, in order, and its name as the file has
    it.
    """

    columns: tuple[Column, ...]
    named: bool = True
    format: str | None = None
    origin: dict[str, str] = field(default_factory=dict)

    @classmethod
    def infer(cls, data: Any, overrides: Overrides | None = None) -> "Schema":
        table, overrides = as_table(data), overrides or Overrides()
        known = recognise(table.names)
        columns = []
        for name in table.names:
            cells = table.column(name)
            role, reason = role_of(cells, known, overrides, table.named)
            kind = kind_of(cells, known, overrides)
            categories: tuple[str, ...] = ()
            if kind == "category" and role == "feature":
                categories = _sorted(spelled(cells.unique()))
            textual = not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean)
            lenient = name in overrides.numeric
            columns.append(Column(name, kind, role, reason, categories, textual, lenient))
        return cls(tuple(columns), table.named, known.name if known else None)

    def with_categories(self, found: dict[str, pl.Series]) -> "Schema":
        """Replace the categories of some columns by the values that were ``found``, as text."""
        columns = (
            replace(c, categories=_sorted(found[c.name])) if c.name in found else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return list(self.by_name)

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.columns if column.role == "feature"]

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns that a reader must keep as text for their categories to match exactly."""
        return tuple(c.name for c in self.columns if c.categories and c.textual)

    def check(self) -> None:
        """Check a schema that was read from a file."""
        require(len(self.by_name) == len(self.columns), "column names")
        require(
            all(len(set(c.categories)) == len(c.categories) for c in self.columns), "categories"
        )

    def locate(self, table: Table, names: Sequence[str]) -> dict[str, str]:
        """Map the given columns to the table's own: frames by name, and arrays by position."""
        if self.named and table.named:
            wanted = set(names)
            others = [n for n in table.names if n in wanted or n not in self.by_name]
            found = match_names(names, others)
            if absent := [name for name in names if name not in found]:
                raise WhyflagError(
                    f"The model needs {counted(len(absent), 'column')} that the table lacks: "
                    f"{listing(map(repr, absent))}. "
                    f"The table has {listing(map(repr, table.names))}."
                )
            return found
        if len(table.names) != len(self.columns):
            raise WhyflagError(
                f"X has {len(table.names)} features, but whyflag is expecting {len(self.columns)} "
                "features as input. An array needs every column of the fit, in the same order."
            )
        own = dict(zip(self.by_name, table.names, strict=True))
        return {name: own[name] for name in names}

    def encode(self, data: Any, names: Sequence[str] | None = None, *, copy: bool = True) -> Batch:
        """Encode the named columns, or all features. A row's values depend on that row alone.

        With ``copy=False``, an array of float32 or float64 is passed through as it is.
        """
        table = as_table(data)
        own = self.locate(table, self.features if names is None else names)
        columns = {name: self.by_name[name] for name in own}
        if table.array is not None and all(c.kind == "numeric" for c in columns.values()):
            everywhere = {name: at for at, name in enumerate(self.by_name)}
            places = {name: everywhere[name] for name in columns}
            if not copy:
                return Batch(table.array, places, columns)
        values = np.empty((table.height, len(columns)), order="F")
        raw = {}
        # For one row, converting each column as a series would cost far more than all the rest.
        record = (
            dict(zip(table.names, table.record(), strict=True))
            if table.height == 1 and table.record
            else {}
        )
        for at, (name, column) in enumerate(columns.items()):
            if record and (plain := column.encode_plain(record[own[name]])) is not None:
                values[0, at] = plain
                continue
            if (pack := table.packs.get(own[name])) and column.encode_pack(pack, values[:, at]):
                continue
            values[:, at] = column.encode(cells := table.column(own[name]), table)
            if column.kind == "category":
                raw[name] = cells
        return Batch(values, {name: at for at, name in enumerate(columns)}, columns, raw)
