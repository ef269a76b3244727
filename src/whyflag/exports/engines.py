"""Running an export on its real engine. Each function returns every row's rule and verdict.

``rows`` has the program's fields under their names, with null for missing values.
"""

import ctypes
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from whyflag.errors import WhyflagError, need
from whyflag.exports.c99 import members
from whyflag.exports.onnx_graph import MISSING
from whyflag.exports.program import Program

Results = Sequence[tuple[int | None, Any]]
TABLE = "whyflag_rows"
_ORDER = "whyflag row"


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _sqlite(rows: pl.DataFrame, table: str) -> sqlite3.Connection:
    engine = sqlite3.connect(":memory:")
    engine.execute(
        f"CREATE TABLE {_quote(table)} ({', '.join(map(_quote, [_ORDER, *rows.columns]))})"
    )
    engine.executemany(
        f"INSERT INTO {_quote(table)} VALUES (?{', ?' * rows.width})",
        rows.with_row_index(_ORDER).iter_rows(),
    )
    return engine


def _ordered(found: Sequence[Sequence[Any]]) -> Results:
    return [(row[-1], row[-2]) for row in sorted(found, key=lambda row: row[0])]


def run_sqlite(text: str, rows: pl.DataFrame) -> Results:
    with closing(_sqlite(rows, TABLE)) as engine:
        return _ordered(engine.execute(text).fetchall())


def run_duckdb(text: str, rows: pl.DataFrame) -> Results:
    need("pyarrow", "duckdb")
    with need("duckdb", "duckdb").connect() as engine:
        engine.register(TABLE, rows.rename(str.strip).with_row_index(_ORDER).to_arrow())
        return _ordered(engine.execute(text).fetchall())


def run_spark(text: str, rows: pl.DataFrame, spark: Any) -> Results:
    table = (
        rows.with_row_index(_ORDER)
        .cast({pl.selectors.integer(): pl.Int64})
        .to_arrow(compat_level=pl.CompatLevel.oldest())
    )
    plain = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
    spark.createDataFrame(plain).toDF(*table.column_names).createOrReplaceTempView(TABLE)
    try:
        return _ordered(spark.sql(text).collect())
    finally:
        spark.catalog.dropTempView(TABLE)


def run_postgres(text: str, rows: pl.DataFrame, connection: str) -> Results:
    """The rows go into a temporary table of the user's own server."""
    psycopg, rows = need("psycopg", "postgres"), rows.with_row_index(_ORDER)
    kinds = (
        "text"
        if k == pl.String
        else "boolean"
        if k == pl.Boolean
        else "numeric"
        if k.is_integer()
        else "float8"
        for k in rows.dtypes
    )
    columns = ", ".join(
        f"{_quote(name)} {kind}" for name, kind in zip(rows.columns, kinds, strict=True)
    )
    try:
        with psycopg.connect(connection) as engine, engine.cursor() as cursor:
            cursor.execute(f"CREATE TEMPORARY TABLE {TABLE} ({columns})")
            with cursor.copy(f"COPY {TABLE} FROM STDIN") as copy:
                for row in rows.iter_rows():
                    copy.write_row(row)
            return _ordered(cursor.execute(text).fetchall())
    except psycopg.Error as error:
        raise WhyflagError(f"PostgreSQL said: {error}") from None


def run_sigma(text: str, rows: pl.DataFrame) -> Results:
    """pySigma turns each rule into SQL for SQLite. A row that matches none has no rule."""
    backend = need("sigma.backends.sqlite", "sigma").sqliteBackend()
    found: list[tuple[int | None, Any]] = [(None, None)] * rows.height
    with closing(_sqlite(rows, "logs")) as engine:
        for rule in need("sigma.collection", "sigma").SigmaCollection.from_yaml(text).rules:
            (query,) = backend.convert_rule(rule)
            for at, *_ in engine.execute(query.replace("FROM <TABLE_NAME>", "FROM logs", 1)):
                found[at] = (int(rule.title.split()[-1]) if found[at][0] is None else -1, None)
    return found


def run_python(text: str, rows: pl.DataFrame) -> Results:
    module: dict[str, Any] = {}
    exec(text, module)
    return [(module["rule"](row), module["predict"](row)) for row in rows.iter_rows(named=True)]


def run_onnx(content: bytes, rows: pl.DataFrame) -> Results:
    feed: dict[str, Any] = {}
    for cells in rows:
        if cells.dtype == pl.String:
            feed |= {
                cells.name: cells.fill_null("").to_numpy(),
                cells.name + MISSING: cells.is_null().to_numpy(),
            }
        else:
            feed[cells.name] = cells.cast(pl.Float64).to_numpy()
    session = need("onnxruntime", "onnx").InferenceSession(
        content, providers=["CPUExecutionProvider"]
    )
    return list(
        zip(*(each.tolist() for each in session.run(["rule", "prediction"], feed)), strict=True)
    )


def run_c(text: str, rows: pl.DataFrame, program: Program, name: str) -> Results:
    if not (compiler := shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")):
        raise WhyflagError("Verifying C needs a compiler: cc, gcc or clang.")
    fields = members(program)
    layout = [
        (member, ctypes.c_char_p if field.kind == "text" else ctypes.c_double)
        for field, member in fields.items()
    ]
    record = type("Row", (ctypes.Structure,), {"_fields_": layout})
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "rules.c"), Path(folder, "rules.so")
        source.write_text(
            f"{text}int rule(const struct {name}_row *r) "
            f"{{ return {name}_rule(r); }}\nconst char *verdict(int n) "
            f"{{ return {name}_verdict(n); }}\n"
        )
        done = subprocess.run(
            [
                compiler,
                "-std=c99",
                "-O2",
                "-Wall",
                "-Werror",
                "-shared",
                "-fPIC",
                source,
                "-o",
                library,
            ],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise WhyflagError(f"The compiler refused the export: {done.stderr}")
        compiled = ctypes.CDLL(str(library))
    compiled.verdict.restype = ctypes.c_char_p
    cells = [
        rows[f.name].cast(pl.Binary).to_list()
        if f.kind == "text"
        else rows[f.name].cast(pl.Float64).fill_null(np.nan).to_list()
        for f in fields
    ]
    numbers = (
        compiled.rule(ctypes.byref(record(*(own[at] for own in cells))))
        for at in range(rows.height)
    )
    return [(number, compiled.verdict(number).decode()) for number in numbers]
