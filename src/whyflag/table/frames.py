"""One view of pandas, polars, Arrow and NumPy input. A column is converted when it is asked for."""

import datetime
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Ints
from whyflag.cluster import is_spark_frame
from whyflag.errors import WhyflagError, WhyflagTypeError, listing
from whyflag.limits import MAX_COLUMNS
from whyflag.table.packing import Pack

_Column = Callable[[str], pl.Series]
_CELLS = (int, float, str, bool, type(None))


@dataclass(frozen=True)
class Table:
    """``named`` is false for arrays, and ``array`` is the input itself if it holds only floats.

    ``record`` gives the cells of the first row as Python objects, where that is quick.
    ``numbers`` is each row's position in the input, if rows were taken from it. A ``partial``
    table is one of many parts, so what is counted in it says nothing of the whole. ``packs``
    has the columns that are at hand in that form.
    """

    names: list[str]
    height: int
    column: _Column
    named: bool = True
    array: Array | None = None
    record: Callable[[], Sequence[Any]] | None = None
    numbers: Ints | None = None
    partial: bool = False
    packs: Mapping[str, Pack] = field(default_factory=dict)

    @property
    def rows(self) -> Ints:
        """Each row's position in the input."""
        return np.arange(self.height) if self.numbers is None else self.numbers

    def take(self, rows: Ints) -> "Table":
        packs = {name: pack.take(rows) for name, pack in self.packs.items()}
        taken = self._reading(packs, lambda name: self.column(name).gather(rows))
        numbers = rows if self.numbers is None else self.numbers[rows]
        return replace(taken, height=len(rows), numbers=numbers)

    def select(self, names: list[str]) -> "Table":
        return replace(self, names=names, array=None, record=None)

    def changed(self, name: str, change: Callable[[pl.Series], pl.Series]) -> "Table":
        packs = {other: pack for other, pack in self.packs.items() if other != name}
        return self._reading(
            packs, lambda n: change(self.column(n)) if n == name else self.column(n)
        )

    def packed(self) -> "Table":
        """Return the columns as packs, which no longer hold on to rows that were not taken."""
        packs = {
            name: self.packs[name].alone() if name in self.packs else Pack.of(self.column(name))
            for name in self.names
        }
        return self._reading(packs, None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.packed())

    def _reading(self, packs: Mapping[str, Pack], others: _Column | None) -> "Table":
        column = partial(_unpacked, packs, others) if packs or not others else others
        return replace(self, column=column, packs=packs, array=None, record=None)

    def to_frame(self, names: Iterable[str] | None = None) -> pl.DataFrame:
        return pl.DataFrame(
            [self.column(name) for name in (self.names if names is None else names)]
        )


def _unpacked(packs: Mapping[str, Pack], others: _Column | None, name: str) -> pl.Series:
    return others(name) if others and name not in packs else packs[name].series().alias(name)


def as_table(data: Any) -> Table:
    """Wrap any supported input."""
    if isinstance(data, Table):
        return data
    if is_spark_frame(data):
        raise WhyflagTypeError(
            "This would bring a Spark DataFrame into memory. Use whyflag.spark.score(model, frame)."
        )
    if hasattr(type(data), "collect"):  # a LazyFrame, or the result of whyflag.scan
        data = data.collect()
    if hasattr(data, "iloc") and data.ndim == 2:
        table = _from_pandas(data)
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
        table = Table(frame.columns, frame.height, frame.get_column, record=lambda: frame.row(0))
    elif type(data) is dict and not any(
        np.ndim(cell) for cell in data.values() if type(cell) not in _CELLS
    ):
        cells = {str(name): cell for name, cell in data.items()}
        table = Table(
            list(cells),
            1,
            lambda name: as_series([cells[name]], name),
            record=lambda: list(cells.values()),
        )
    elif hasattr(data, "toarray"):
        raise WhyflagTypeError("Sparse input is not supported. Make it dense with X.toarray().")
    elif isinstance(data, str) or hasattr(data, "__fspath__"):
        raise WhyflagTypeError(f"X is a path, not a table. Read it with whyflag.read({data!r}).")
    else:
        table = _from_array(data)
    if len(table.names) > MAX_COLUMNS:
        raise WhyflagError(f"The table has more than {MAX_COLUMNS:,} columns, which is the limit.")
    return table


def as_series(values: Any, name: str = "") -> pl.Series:
    """Convert one column of any library."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "factorize") and not _is_plain(values.dtype):
        codes, distinct = values.factorize()
        cells = _from_objects([*distinct.tolist(), None], name)
        if values.dtype.name == "category":
            cells = spelled(cells).cast(pl.Categorical)
        return cells.gather(codes)
    if not hasattr(values, "iloc") and hasattr(values, "null_count"):
        return pl.Series(name, values)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.dtype.kind == "c":
        raise WhyflagError("Complex data not supported.")
    if array.dtype.kind in "OS":
        return _from_objects(array.tolist(), name)
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")
    return pl.Series(name, array.astype(array.dtype.newbyteorder("="), copy=False))


def spell(value: object) -> str:
    """Write a category or label as text, so that 80 and 80.0 are one and True is ``true``."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 2**63 else repr(number)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def spelled(column: pl.Series) -> pl.Series:
    """Apply ``spell`` to a column. NaN becomes null."""
    if column.dtype.is_integer() or column.dtype in (
        pl.String,
        pl.Boolean,
        pl.Categorical,
        pl.Enum,
    ):
        return column.cast(pl.String)
    if column.dtype.is_numeric():
        column = column.cast(pl.Float64).fill_nan(None)
    distinct = column.drop_nulls().unique()
    texts = pl.Series([spell(value) for value in distinct], dtype=pl.String)
    return column.replace_strict(distinct, texts, default=None, return_dtype=pl.String).cast(
        pl.String
    )


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _from_pandas(frame: Any) -> Table:
    labels = {str(label): label for label in frame.columns.tolist()}
    if len(labels) < frame.shape[1]:
        repeated = listing(map(repr, frame.columns[frame.columns.duplicated()].unique()))
        raise WhyflagError(f"Column names must differ, but these are repeated: {repeated}.")
    return Table(
        list(labels),
        len(frame),
        cache(lambda name: as_series(frame[labels[name]], name)),
        record=lambda: frame.to_numpy(object)[0].tolist(),
    )


def _from_array(data: Any) -> Table:
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        keys = {str(key): key for row in data for key in row}
        return Table(
            list(keys), len(data), lambda name: as_series([r.get(keys[name]) for r in data], name)
        )
    array = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if array.dtype.names:
        return Table(list(array.dtype.names), len(array), lambda n: as_series(array[n], n))
    if array.ndim != 2:
        raise WhyflagError(
            f"X must be a table of rows and columns, but it has {array.ndim} dimension(s). Reshape "
            "your data: X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    places = {f"x{at}": at for at in range(array.shape[1])}
    floats = array if array.dtype in (np.float32, np.float64) and array.flags.aligned else None
    return Table(
        list(places),
        len(array),
        lambda name: as_series(array[:, places[name]], name),
        False,
        floats,
        lambda: array[0].tolist() if array.dtype.kind in "iufO" else [array[0]] * len(places),
    )


def _from_objects(cells: list[Any], name: str) -> pl.Series:
    """Type Python objects: numbers, booleans or times if all are, and else text."""
    kinds = set(map(type, cells))
    absent = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType", "NaTType")}
    if absent - {type(None)} or any(issubclass(kind, float | np.floating) for kind in kinds):
        cells = [None if type(cell) in absent or _is_nan(cell) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}

    def all_are(*wanted: type) -> bool:
        return bool(kinds) and all(issubclass(kind, wanted) for kind in kinds)

    def convert(to: Callable[[Any], object], dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(name, [None if cell is None else to(cell) for cell in cells], dtype)

    if all_are(bool, np.bool_):
        return convert(bool, pl.Boolean)
    if all_are(numbers.Integral) and all(abs(int(cell or 0)) < 2**63 for cell in cells):
        return convert(int, pl.Int64)
    if all_are(numbers.Real, Decimal):
        return convert(float, pl.Float64)
    if all_are(datetime.date) or all_are(datetime.timedelta):
        return pl.Series(name, cells, strict=False)
    return pl.Series(name, cells, pl.String) if kinds <= {str} else convert(spell, pl.String)


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float | np.floating) and bool(cell != cell)
