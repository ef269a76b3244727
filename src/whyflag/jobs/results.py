"""Tables of results, as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from whyflag.jobs.outputs import Writer

# A spreadsheet runs a cell that starts like this. A lone dash and a plain number are harmless.
_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"  # noqa: RUF001
_HARMLESS = r"^(?:-|[+-]?[0-9]+(?:\.[0-9]+)?)$"


def beside(results: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Put the user's columns after the results. One whose name is taken gets ``_input`` added."""
    names: dict[str, str] = {}
    for name in set(rows.columns) & set(results.columns):
        names[name] = name
        while names[name] in rows.columns or names[name] in results.columns:
            names[name] += "_input"
    return results.hstack(rows.rename(names))


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Write all but numbers, times and booleans as text, with ``'`` before would-be formulas."""
    columns = (
        cells
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime)
        else _defused(_as_text(cells))
        for cells in frame
    )
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([cells.alias(name) for cells, name in zip(columns, names, strict=True)])


def csv_writer(frames: Iterable[pl.DataFrame]) -> Writer:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            for at, frame in enumerate(frames):
                defused(frame).write_csv(file, include_header=not at)

    return write


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return cells.cast(pl.String)
    return pl.Series(
        [None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String
    )


def _defused(text: pl.Series) -> pl.Series:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return text.zip_with(~risky.fill_null(False), "'" + text) if risky.any() else text
