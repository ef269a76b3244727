"""Applying any model to a Spark DataFrame, on the executors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from whyflag.batches import Batches
from whyflag.cluster import ClusterBatches, as_user_errors, is_spark_frame, on_executors
from whyflag.errors import WhyflagError, WhyflagTypeError, listing
from whyflag.estimator import RowEstimator
from whyflag.spark.session import located
from whyflag.table.frames import Table, as_table
from whyflag.table.parts import with_plain_names
from whyflag.table.schema import Batch


def score(model: RowEstimator, frame: Any, prefix: str = "") -> Any:
    """Return the DataFrame with ``verdict``, ``score``, ``flagged``, and the ``reason`` of each
    flagged row, as ``whyflag score`` writes them. ``prefix`` goes before those names."""
    return _extended(model, frame, prefix, lambda own, batch: own.results(batch))


def explain(model: RowEstimator, frame: Any, prefix: str = "") -> Any:
    """Return the DataFrame with the columns of ``Explanation.to_frame``, for every row."""
    return _extended(model, frame, prefix, lambda own, batch: own.explain_batch(batch).to_frame())


def _extended(
    given: RowEstimator,
    frame: Any,
    prefix: str,
    work: Callable[[RowEstimator, Batch], pl.DataFrame],
) -> Any:
    if not is_spark_frame(frame):
        raise WhyflagTypeError(f"This takes a Spark DataFrame, not a {type(frame).__name__}.")
    if not isinstance(given, RowEstimator):
        raise WhyflagError(
            f"A {type(given).__name__} does not score rows. A flow model's find takes a "
            "Spark DataFrame."
        )
    from pyspark.sql.types import StructField, StructType

    # As it would be saved, so that an explainer's black box stays behind.
    model, names = type(given).from_stored(given.to_stored()), list(frame.columns)
    schema, features = model.schema_, model.features_
    own = schema.locate(as_table(pl.DataFrame(schema=dict.fromkeys(names, pl.Null))), features)
    blank = Batch(
        np.full((1, len(own)), np.nan),
        {n: at for at, n in enumerate(own)},
        {n: schema.by_name[n] for n in own},
    )
    added = work(model, blank).select(pl.all().name.prefix(prefix))
    if taken := [name for name in names if name.lower() in map(str.lower, added.columns)]:
        raise WhyflagError(f"The DataFrame already has {listing(map(repr, taken))}. Give a prefix.")
    fields = [*frame.schema.fields, *_spark_schema(added).fields]
    both = StructType([StructField(f"c{at}", f.dataType) for at, f in enumerate(fields)])
    places, by_name = {name: names.index(own[name]) for name in own}, replace(schema, named=True)

    def extend(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa

        for rows in (batch for batch in batches if batch.num_rows):
            cells = {name: pl.Series(name, rows.column(at)) for name, at in places.items()}
            table = Table(list(cells), rows.num_rows, cells.__getitem__, partial=True)
            found = _arrow(work(model, by_name.encode(table, features))).combine_chunks()
            yield pa.record_batch([*rows.columns, *found.to_batches()[0].columns], both.names)

    return on_executors(with_plain_names(frame), extend, both).toDF(*names, *added.columns)


def write(results: Batches[pl.DataFrame], like: pl.DataFrame, path: str, form: str) -> None:
    """Have the executors write a folder of results. One that exists is refused."""
    assert isinstance(results, ClusterBatches)
    names = [f"c{at}" for at in range(like.width)]
    tables = results.map(lambda own: _arrow(own).rename_columns(names))
    frame = tables.to_frame(_spark_schema(like.rename(dict(zip(like.columns, names, strict=True)))))
    writer = frame.toDF(*like.columns).write.format({"jsonl": "json"}.get(form, form))
    with as_user_errors():
        writer.options(
            header=True, escape='"', ignoreLeadingWhiteSpace=False, ignoreTrailingWhiteSpace=False
        ).save(located(frame.sparkSession, path))


def _arrow(frame: pl.DataFrame) -> Any:
    """Return Arrow types that Spark has."""
    import pyarrow as pa

    selectors = pl.selectors
    table = frame.with_columns(
        (selectors.categorical() | selectors.enum() | selectors.by_dtype(pl.Null)).cast(pl.String),
        selectors.unsigned_integer().cast(pl.Int64),
    ).to_arrow(compat_level=pl.CompatLevel.oldest())
    small = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    return table.cast(pa.schema([f.with_type(small.get(f.type, f.type)) for f in table.schema]))


def _spark_schema(frame: pl.DataFrame) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(_arrow(frame).schema, prefer_timestamp_ntz=True)
