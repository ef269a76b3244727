"""The options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from whyflag.errors import WhyflagError
from whyflag.readers.options import DateOrder, DecimalMark, FileFormat, ReadOptions

RESOURCES: ContextVar[ExitStack] = ContextVar("resources")

Files = Annotated[
    list[str],
    Argument(metavar="FILE...", help="Files, folders or globs, or - for standard input."),
]
Label = Annotated[
    str | None,
    Option(metavar="COL", help="The label column, by name or by position from 1 (-1 is the last)."),
]
Normal = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A normal label. All others become one class. Repeatable."),
]
Folder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")
]
Seed = Annotated[int, Option(min=0, help="The seed of the split and the fit.")]
Threads = Annotated[int | None, Option(min=1, help="Threads to use. The default is all cores.")]
Fields = Annotated[
    list[str] | None,
    Option(
        "--field", metavar="ROLE=COL", help="A flow log's field, such as source=client. Repeatable."
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
Spark = Annotated[
    str | None,
    Option(metavar="MASTER", help="Read and work on Spark: local[*], yarn, sc://HOST and so on."),
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]


def _columns(purpose: str) -> Any:
    return Option(metavar="COL", help=f"{purpose} Repeatable.")


def role_options(
    categorical: Annotated[list[str] | None, _columns("Treat a column as categories.")] = None,
    numeric: Annotated[
        list[str] | None, _columns("Treat a column as numbers; other text in it is missing.")
    ] = None,
    ignore: Annotated[list[str] | None, _columns("Leave a column out.")] = None,
    keep: Annotated[list[str] | None, _columns("Use a column that would be left out.")] = None,
) -> dict[str, Any]:
    return {"categorical": categorical, "numeric": numeric, "ignore": ignore, "keep": keep}


def read_options(
    format: Annotated[FileFormat | None, Option(help="The files' format.")] = None,
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The field separator, or 'tab' or 'space'.")
    ] = None,
    header: Annotated[bool | None, Option(help="Whether the first line holds names.")] = None,
    skip_lines: Annotated[int | None, Option(min=0, help="Lines above the table.")] = None,
    encoding: Annotated[str, Option(help="The text encoding.")] = "utf-8",
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark.")] = None,
    dates: Annotated[DateOrder | None, Option(help="Whether day or month comes first.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The worksheet to read.")] = None,
    text: Annotated[list[str] | None, _columns("Read a column as text, as it is spelled.")] = None,
) -> ReadOptions:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    return ReadOptions(
        format, separator, header, skip_lines, encoding, decimal, dates, sheet, tuple(text or ())
    )


def start_spark(master: str | None) -> Any:
    """Return a session that ends with the command, or ``None``."""
    if master is None:
        return None
    from whyflag.spark.session import session

    return RESOURCES.get().enter_context(session(master))


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's ``roles`` and ``reading`` parameters by the options that make them."""
    groups: dict[str, Callable[..., Any]] = {"roles": role_options, "reading": read_options}
    groups = {
        name: make for name, make in groups.items() if name in inspect.signature(command).parameters
    }
    options = {name: inspect.signature(make).parameters for name, make in groups.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {name: groups[name](**{n: given.pop(n) for n in options[name]}) for name in groups}
        with ExitStack() as stack:
            RESOURCES.set(stack)
            command(**given, **made)

    own = [p for name, p in inspect.signature(command).parameters.items() if name not in groups]
    parameters = own + [
        p.replace(kind=p.KEYWORD_ONLY) for group in options.values() for p in group.values()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def field_roles(pairs: list[str] | None, option: str = "--field") -> dict[str, str] | None:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise WhyflagError(f"{option} {wrong[0]}: write two names with = between them.")
    return dict(pair.split("=", 1) for pair in pairs) if pairs else None


def limit_threads(threads: int | None) -> None:
    """Limit the libraries that read their thread count when they are first imported."""
    if threads:
        for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ[name] = str(threads)
