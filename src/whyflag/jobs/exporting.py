"""``whyflag.export``, and the proof that an export agrees with its model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import polars as pl

from whyflag.errors import WhyflagError, counted, listing
from whyflag.estimator import check_choice
from whyflag.exports import engines
from whyflag.exports.c99 import to_c
from whyflag.exports.onnx_graph import to_onnx
from whyflag.exports.program import Program
from whyflag.exports.python import to_python
from whyflag.exports.sigma import to_sigma, with_standard_names
from whyflag.exports.sql import Dialect, to_sql
from whyflag.spark.session import session
from whyflag.table.frames import Table, spell, spelled
from whyflag.table.parts import Parts

Target = Literal["sql", "sigma", "c", "python", "onnx"]


@dataclass(frozen=True)
class Verification:
    """The engine and the model differ on so many of the rows. The ``first`` are numbered from 1."""

    rows: int
    differing: int = 0
    first: tuple[int, ...] = ()

    def __add__(self, other: "Verification") -> "Verification":
        first = tuple(sorted(self.first + other.first)[:8])
        return Verification(self.rows + other.rows, self.differing + other.differing, first)

    def __str__(self) -> str:
        text = (
            f"The export agrees with the model on {self.rows - self.differing:,} of "
            f"{counted(self.rows, 'row')}."
        )
        more = " and others" * (self.differing > len(self.first))
        return text + f" It differs on row {listing(self.first)}{more}." * bool(self.differing)


@dataclass(frozen=True)
class Export:
    """A model's rules for one target. The options are those of ``export``."""

    program: Program
    to: Target
    dialect: Dialect
    table: str
    name: str
    standard: bool

    @classmethod
    def of(
        cls,
        model: Any,
        to: Target,
        *,
        dialect: Dialect = "sqlite",
        table: str = "events",
        name: str = "whyflag",
        standard_fields: bool = False,
        names: Mapping[str, str] | None = None,
    ) -> "Export":
        check_choice("to", to, get_args(Target))
        check_choice("dialect", dialect, get_args(Dialect))
        if standard_fields and to != "sigma":
            raise WhyflagError("Standard field names are for Sigma only.")
        program = Program.of(model, names)
        return cls(
            with_standard_names(program) if standard_fields else program,
            to,
            dialect,
            table,
            name,
            standard_fields,
        )

    def content(self) -> Any:
        if self.to == "sql":
            return to_sql(self.program, self.dialect, self.table)
        if self.to == "sigma":
            return to_sigma(self.program, standard=self.standard)
        if self.to == "c":
            return to_c(self.program, self.name)
        return to_python(self.program) if self.to == "python" else to_onnx(self.program)

    def verify(self, X: Any, connection: str | None = None) -> Verification:
        """Run the export on the rows, and compare each one's rule and verdict with the model's."""
        parts = Parts.of(X)
        if not parts.height or not self.program.fields:
            raise WhyflagError(
                "There is nothing to verify: the table has no rows, or the rules use no column."
            )
        with session("local[1]" if (self.to, self.dialect) == ("sql", "spark") else None) as spark:
            found = (
                self._verify(part.table, spark or connection) for part in parts.batches if len(part)
            )
            return sum(found, Verification(0))

    def _verify(self, table: Table, connection: Any) -> Verification:
        program = self.program
        batch = program.schema.encode(table, program.tree.columns)
        columns = []
        for name, own in program.schema.locate(table, program.tree.columns).items():
            field, cells = program.fields[name], table.column(own)
            if field.kind == "text":
                cells = spelled(cells)
            elif cells.null_count() == len(cells):
                cells = cells.cast(pl.Boolean if field.kind == "boolean" else pl.Float64)
            elif not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
                raise WhyflagError(
                    f"The export expects {name!r} to hold {field.kind}s, and it holds "
                    f"{cells.dtype}."
                )
            plain = (
                cells.dtype.is_float()
                or cells.dtype.is_decimal()
                or (field.kind == "number" and cells.dtype == pl.Boolean)
            )
            columns.append((cells.cast(pl.Float64) if plain else cells).alias(field.name))
        found = self._run(pl.DataFrame(columns), connection)
        differing = []
        for at, leaf, (number, verdict) in zip(
            table.rows.tolist(), program.tree.apply(batch), found, strict=True
        ):
            rule = program.rules[leaf]
            if self.to == "sigma":
                agrees = number == (rule.number if rule.flags else None)
            else:
                agrees = number == rule.number and verdict in (rule.verdict, spell(rule.verdict))
            differing += [at + 1] * (not agrees)
        return Verification(table.height, len(differing), tuple(differing[:8]))

    def _run(self, rows: pl.DataFrame, connection: Any) -> engines.Results:
        content = replace(self, table=engines.TABLE).content()
        if self.to == "c":
            return engines.run_c(content, rows, self.program, self.name)
        engine = self.dialect if self.to == "sql" else self.to
        if engine == "spark":
            return engines.run_spark(content, rows, connection)
        if engine != "postgres":
            return getattr(engines, f"run_{engine}")(content, rows)
        if not connection:
            raise WhyflagError(
                "Verifying on PostgreSQL needs a server: give --connection with its "
                "connection string."
            )
        return engines.run_postgres(content, rows, connection)


def export(
    model: Any, to: Target, *, verify: Any = None, connection: str | None = None, **options: Any
) -> Any:
    """Return rules, or a detector's tree, as text for another engine, or as bytes for ONNX.

    The options are ``dialect`` and ``table`` for SQL, ``standard_fields`` for Sigma, ``name`` as
    the prefix in C, and ``names`` to map columns to their fields. With rows in ``verify``, the
    export is run on them, and any difference from the model is an error.
    """
    made = Export.of(model, to, **options)
    content = made.content()
    if verify is not None and (result := made.verify(verify, connection)).differing:
        raise WhyflagError(str(result))
    return content
