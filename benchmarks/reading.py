"""The time that ``whyflag.read`` takes, beside polars, pandas and zat."""

import gzip
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import polars as pl

import whyflag
from benchmarks.measuring import Row, duration, side_by_side

SIZE = 500_000_000
SOURCES = {
    "CIC-IDS2017": "cic-ids2017/thursday_webattacks_10180.csv.gz",
    "UNSW-NB15": "unsw-nb15/*.csv.gz",
    "IoT-23 as CSV": "iot23/CTU-Malware-Capture-42-1-labeled.csv.gz",
}


def csv_files(data: Path) -> Iterator[Row]:
    for name, source in SOURCES.items():
        content = gzip.decompress(next(data.glob(source)).read_bytes())
        header, rows = content.split(b"\n", 1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            path.write_bytes(header + b"\n" + rows * (SIZE // len(rows)))
            schema = pl.read_csv(content, infer_schema_length=None).schema
            own, typed, other = side_by_side(
                partial(whyflag.read, path),
                partial(pl.read_csv, path, schema=schema),
                partial(pd.read_csv, path),
            )
        yield {
            "500 MB of": name,
            "whyflag": duration(own),
            "polars, types given": duration(typed),
            "pandas": duration(other),
            "whyflag / polars": f"{own / typed:.2f}",
            "whyflag / pandas": f"{own / other:.2f}",
        }


def zeek_logs(data: Path) -> Iterator[Row]:
    from zat.log_to_dataframe import LogToDataFrame

    real = gzip.decompress((data / "zeek/iot23-benign-b1.conn.log.gz").read_bytes()).splitlines(
        True
    )
    header = b"".join(real[:8])
    rows = [line for line in real if not line.startswith(b"#")]
    for flows in (10_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "conn.log")
            body = b"".join(islice(cycle(rows), flows))
            path.write_bytes(header + body + b"#close\t2026-01-06-00-00-00\n")
            own, other = side_by_side(
                partial(whyflag.read, path), partial(LogToDataFrame().create_dataframe, str(path))
            )
        yield {
            "flows": f"{flows:,}",
            "whyflag": duration(own),
            "zat": duration(other),
            "times as fast": f"{other / own:.1f}",
        }


TABLES = {"read-csv": csv_files, "read-zeek": zeek_logs}
