"""Parquet and Arrow, which carry their own names and types."""

import io

import polars as pl

from whyflag.names import unique_names
from whyflag.readers.jsonlines import flatten
from whyflag.readers.options import FileLog
from whyflag.readers.sources import Source


def read_columnar(source: Source, kind: str, log: FileLog) -> pl.DataFrame:
    """Read Parquet, an Arrow file (Feather) or an Arrow stream."""
    try:
        if kind == "parquet":
            table = pl.scan_parquet(source.path or source.data[:], glob=False)
            log.check_width(len(table.collect_schema()))
            frame = table.collect()
        else:
            read = pl.read_ipc if source.head.startswith(b"ARROW1") else pl.read_ipc_stream
            frame = read(io.BytesIO(source.data))
        frame = flatten(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise log.error(f"this {kind} file is truncated or damaged ({cause}).") from None
    log.check_width(frame.width)
    log.raw_names = dict(zip(unique_names(frame.columns), frame.columns, strict=True))
    frame.columns = list(log.raw_names)
    return frame
