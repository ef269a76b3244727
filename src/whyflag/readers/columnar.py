"""Parquet and Arrow, which carry their own names and types."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from whyflag.limits import Batching
from whyflag.names import unique_names
from whyflag.readers.jsonlines import flatten
from whyflag.readers.options import FileLog
from whyflag.readers.sources import Source


def read_columnar(source: Source, kind: str, log: FileLog) -> pl.DataFrame:
    """Read Parquet, an Arrow file (Feather) or an Arrow stream."""
    with _damage(kind, log):
        return tidied(_scan(source, kind, log).collect(), log)


def count_cells(source: Source, kind: str) -> int:
    """Return the size of a file's table, without reading it if its format allows."""
    log = FileLog(source.name)
    with _damage(kind, log):
        table = _scan(source, kind, log)
        return table.select(pl.len()).collect().item() * len(table.collect_schema())


def columnar_frames(source: Source, kind: str) -> Iterator[pl.DataFrame]:
    """Yield the table in parts, and at least one. They are not yet ``tidied``."""
    log = FileLog(source.name)
    with _damage(kind, log):
        table, empty = _scan(source, kind, log), True
        for frame in table.collect_batches(
            chunk_size=Batching.rows_of_a_part(len(table.collect_schema()))
        ):
            empty = False
            yield frame
        if empty:
            yield table.collect()


def tidied(frame: pl.DataFrame, log: FileLog) -> pl.DataFrame:
    """Flatten nested columns, and clean the names."""
    frame = flatten(frame)
    log.check_width(frame.width)
    log.raw_names = dict(zip(unique_names(frame.columns), frame.columns, strict=True))
    return frame.rename({raw: name for name, raw in log.raw_names.items()})


def _scan(source: Source, kind: str, log: FileLog) -> pl.LazyFrame:
    if kind == "parquet":
        table = pl.scan_parquet(source.path or source.data[:], glob=False)
    elif source.head.startswith(b"ARROW1"):
        table = pl.scan_ipc(source.path or source.data[:], glob=False)
    else:
        table = pl.read_ipc_stream(io.BytesIO(source.data)).lazy()
    log.check_width(len(table.collect_schema()))
    return table


@contextmanager
def _damage(kind: str, log: FileLog) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise log.error(f"this {kind} file is truncated or damaged ({cause}).") from None
