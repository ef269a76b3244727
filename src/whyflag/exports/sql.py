"""SQL that adds the columns ``prediction`` and ``rule`` to a table."""

import math
import sqlite3
from contextlib import closing
from dataclasses import replace
from typing import Any, Literal

from whyflag.errors import WhyflagError, need
from whyflag.exports.program import Field, Program, constant
from whyflag.trees.conditions import Condition, Range

Dialect = Literal["sqlite", "duckdb", "postgres", "spark"]


def field_name(field: Field, dialect: Dialect) -> str:
    """DuckDB strips the padding from a file's names as it loads it."""
    return field.name.strip() if dialect == "duckdb" else field.name


def to_sql(program: Program, dialect: Dialect = "sqlite", table: str = "events") -> str:
    exp = need("sqlglot.expressions", "sql")
    _refuse(program, dialect, table)

    def literal(value: Any) -> Any:
        return (
            exp.convert(value) if isinstance(value, str | bool) else exp.Literal.number(repr(value))
        )

    def holds(field: Field, condition: Condition) -> Any:
        # SQLite takes an unknown name in double quotes for text, unless it is qualified.
        cell = exp.column(field_name(field, dialect), "t", quoted=True)
        number, absent = exp.cast(cell, "DOUBLE"), cell.is_(exp.null())
        if field.kind in ("number", "code") and dialect != "sqlite":
            absent = absent.or_(number.eq(exp.cast(literal("NaN"), "DOUBLE")))
        if (always := constant(condition)) is not None:
            test = absent.not_() if always else exp.false()
        elif isinstance(condition, Range):
            test = number <= _double(condition.upper or 0.0, dialect, exp)
        else:
            listed = field.values(condition)
            subject = {"code": number, "text": exp.cast(cell, "TEXT")}.get(field.kind, cell)
            test = subject.isin(
                *(_double(v, dialect, exp) if field.kind == "code" else literal(v) for v in listed)
            )
            test = test if condition.inside else test.not_().and_(absent.not_())
        return test.or_(absent) if condition.missing else test

    def case(values: list[Any]) -> Any:
        return program.fold(
            lambda at: literal(values[at]),
            lambda field, condition, yes, no: (
                exp.case().when(holds(field, condition), yes).else_(no)
            ),
        )

    numbered = exp.select(exp.Column(this=exp.Star(), table=exp.to_identifier("t", quoted=True)))
    source = exp.table_(*reversed(table.split(".")), quoted=True).as_("t", quoted=True)
    query = numbered.select(
        case([rule.verdict for rule in program.rules]).as_("prediction", quoted=True),
        case([rule.number for rule in program.rules]).as_("rule", quoted=True),
    ).from_(source)
    fields = {
        name: replace(own, name=field_name(own, dialect)) for name, own in program.fields.items()
    }
    comment = "".join(
        f"-- {line}\n"
        for line in replace(program, fields=fields).expectations(
            "NULL or NaN, and never text such as - or Infinity"
        )
    )
    return f"{comment}{query.sql(dialect, pretty=True)}\n"


def _double(value: float, dialect: Dialect, exp: Any) -> Any:
    """An exponent makes a literal a double, where it would else be a decimal."""
    text = repr(float(value)) + "e0" * ("e" not in repr(float(value)))
    if dialect != "sqlite":
        return exp.Literal.number(text)
    with closing(sqlite3.connect(":memory:")) as engine:
        if engine.execute(f"SELECT {text}").fetchone()[0] == value:
            return exp.Literal.number(text)
    # SQLite rounds some decimals wrongly, but scales by powers of two exactly.
    mantissa, power = math.frexp(value)
    text, power = f"CAST({int(mantissa * 2**53)} AS REAL)", power - 53
    while power:
        step = min(abs(power), 60)
        text, power = f"{text} {'*/'[power < 0]} {2**step}", power - int(math.copysign(step, power))
    return exp.var(f"({text})")


def _refuse(program: Program, dialect: Dialect, table: str) -> None:
    if not 0 < len(parts := table.split(".")) <= 3 or not all(parts):
        raise WhyflagError(f"table is {table!r}; it must be a name, or schema.name.")
    texts = [
        table,
        *(field.name for field in program.fields.values()),
        *(str(rule.verdict) for rule in program.rules),
    ]
    texts += [
        name
        for path in program.tree.paths
        for each in path
        for name in getattr(each, "categories", ())
    ]
    for text in texts:
        # Spark replaces ${...} anywhere in a query.
        if "\0" in text or (dialect == "spark" and "${" in text):
            raise WhyflagError(f"{dialect} cannot hold the name {text!r} in a query.")
    folded = [name.casefold() for name in program.schema.names]
    for name, field in program.fields.items():
        if (
            dialect != "postgres"
            and folded.count(name.casefold()) > 1
            and field.name.strip() == name
        ):
            raise WhyflagError(
                f"{dialect} ignores the case of names, so it cannot tell {name!r} from "
                "another column. Use --rename."
            )
        if dialect == "postgres" and len(field.name.encode()) > 63:
            raise WhyflagError(f"postgres cuts the name {name!r} to 63 bytes. Use --rename.")
