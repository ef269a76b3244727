"""Columns in a form that is small, quick to store, and can be used without being unpacked."""

import io
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from whyflag.arrays import Array, Ints

_GLANCE = 1000  # rows
_HUNDREDTHS = np.arange(256) / 100


@dataclass(frozen=True)
class Pack:
    """``stored`` has the numbers, or positions among ``values``, or else the bytes of the column as
    Arrow. Only the ``rows`` count, if there are any."""

    kind: pl.DataType
    stored: Array
    values: "Pack | None" = None
    rows: Ints | None = None

    @classmethod
    def of(cls, cells: pl.Series) -> "Pack":
        kind = cells.dtype
        if kind == pl.Int64 and not cells.has_nulls():
            return cls(kind, cells.shrink_dtype().to_numpy())
        if kind == pl.Float64 and not cells.has_nulls():
            numbers = cells.to_numpy()
            likely = len(cells) > _GLANCE and _as_rates(numbers[:_GLANCE]) is not None
            if likely and (rates := _as_rates(numbers)) is not None:
                return cls(kind, rates, cls(kind, _HUNDREDTHS))
            return cls(kind, numbers)
        if kind == pl.Object:
            cells = pl.repeat(None, len(cells), dtype=pl.List(pl.Null), eager=True)
        if kind == pl.String and 4 * cells.head(_GLANCE).n_unique() < min(len(cells), _GLANCE):
            values = cells.unique().drop_nulls()
            codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(len(values))
            return cls(
                kind,
                codes.shrink_dtype().to_numpy(),
                cls._as_arrow(values.extend_constant(None, 1)),
            )
        return cls._as_arrow(cells)

    @classmethod
    def _as_arrow(cls, cells: pl.Series) -> "Pack":
        return cls(cells.dtype, np.frombuffer(cells.to_frame().serialize(), "V1"))

    @property
    def plain(self) -> bool:
        """Whether ``numbers`` can be had."""
        return self.stored.dtype.kind != "V"

    @property
    def numbers(self) -> Array:
        return self.stored if self.rows is None else self.stored[self.rows]

    def take(self, rows: Ints) -> "Pack":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def alone(self) -> "Pack":
        """Copy the rows that count, and let go of the memory that they were taken from."""
        if self.rows is None:
            return self
        values = self.values and replace(self.values, stored=self.values.stored.copy())
        return Pack(self.kind, self.numbers, values) if self.plain else Pack.of(self.series())

    def series(self) -> pl.Series:
        if self.values is not None:
            return self.values.series().gather(self.numbers)
        if self.plain:
            return pl.Series(self.numbers).cast(self.kind)
        cells = pl.DataFrame.deserialize(io.BytesIO(self.stored.data)).to_series()
        return cells if self.rows is None else cells.gather(self.rows)


def _as_rates(numbers: Array) -> Array | None:
    """Return the numbers as hundredths in a byte, if that keeps every bit. Rates are often so."""
    with np.errstate(invalid="ignore", over="ignore"):
        codes = (numbers * 100 + 0.5).astype(np.uint8)
    same = _HUNDREDTHS.take(codes).view(np.int64) == numbers.view(np.int64)
    return codes if same.all() else None
