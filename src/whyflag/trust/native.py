"""Rows in the user's own type of table, which is all that their model is ever given."""

from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.errors import WhyflagTypeError
from whyflag.table.frames import as_table
from whyflag.table.parts import is_deferred


def _library(data: Any) -> str:
    if hasattr(data, "iloc"):
        return "pandas"
    if isinstance(data, pl.DataFrame):
        return "polars"
    return "pyarrow" if hasattr(data, "column_names") else "numpy"


def as_native(data: Any) -> Any:
    """Return a frame or an array. Records become a polars frame, and lists of rows an array."""
    if is_deferred(data):
        return as_table(data).to_frame()
    if isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        return pl.DataFrame(data, infer_schema_length=None)
    if _library(data) != "numpy" or isinstance(data, np.ndarray):
        return data
    array = np.asarray(data)
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def take(data: Any, rows: Ints) -> Any:
    """Copy whole rows."""
    return data[rows] if _library(data) in ("numpy", "polars") else data.take(rows)


def select(data: Any, places: list[int]) -> Any:
    """Return the columns at these positions, in this order."""
    library = _library(data)
    if library == "numpy" or places == list(range(data.shape[1])):
        return data
    if library == "pyarrow":
        return data.select(places)
    return data.iloc[:, places] if library == "pandas" else data[:, places]


def mix(data: Any, sources: Ints) -> Any:
    """Return new rows whose cell in column ``j`` comes from the row ``sources[j]``."""
    library = _library(data)
    if library == "numpy":
        if data.dtype.names:
            return np.rec.fromarrays(
                [data[n][own] for n, own in zip(data.dtype.names, sources, strict=True)], data.dtype
            )
        return data[sources.T, np.arange(len(sources))]
    if library == "polars":
        return pl.DataFrame([cells.gather(own) for cells, own in zip(data, sources, strict=True)])
    if library == "pyarrow":
        columns = [cells.take(own) for cells, own in zip(data.columns, sources, strict=True)]
        return type(data).from_arrays(columns, schema=data.schema)
    import pandas as pd

    pairs = zip(data.items(), sources, strict=True)
    columns = [pd.Series(cells.array.take(own), dtype=cells.dtype) for (_, cells), own in pairs]
    return pd.concat(columns, axis=1).set_axis(data.columns, axis=1)


def join(first: Any, second: Any) -> Any:
    """Stack two tables that have the same columns in the same order."""
    library = _library(first)
    if library != _library(second):
        raise WhyflagTypeError(
            f"The model was fitted with {_library(second)} input, and X is {library}. Give "
            "the same type."
        )
    if library == "numpy":
        return np.concatenate([first, second])
    if library == "polars":
        return pl.concat(
            [first, second.rename(dict(zip(second.columns, first.columns, strict=True)))],
            how="vertical_relaxed",
        )
    if library == "pyarrow":
        import pyarrow as pa

        return pa.concat_tables([pa.table(first), pa.table(second)], promote_options="permissive")
    import pandas as pd

    both = pd.concat([first, second.set_axis(first.columns, axis=1)], ignore_index=True)
    return both.astype(
        {name: "category" for name, kind in first.dtypes.items() if kind == "category"}
    )


def snapshot(data: Any) -> Any:
    """Return a table that later changes to the user's own cannot reach."""
    return (
        data.clone()
        if isinstance(data, pl.DataFrame)
        else data.copy()
        if hasattr(data, "copy")
        else data
    )
