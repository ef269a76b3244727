"""The ``whyflag`` program: its commands, and how errors and warnings reach the user."""

import io
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from whyflag import wording
from whyflag.cli import (
    anomalies,
    check,
    demo,
    evaluate,
    explain,
    export,
    printing,
    rules,
    score,
    show,
    spinner,
)
from whyflag.errors import WhyflagError

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
for command in (
    demo.demo,
    check.check,
    rules.rules,
    anomalies.anomalies,
    explain.explain,
    show.show,
    score.score,
    evaluate.evaluate,
    export.export,
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"whyflag {version('whyflag')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Flag rows of a table and say why.

    Exit status: 0 done, 2 a mistake in the input or options, 3 done but lines were skipped,
    4 drift.
    """


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {wording.visible(str(message))}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    printing.COMMAND.set(
        shlex.join(["whyflag", *(sys.argv[1:] if arguments is None else arguments)])
    )
    spinner.watch()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        # Rows reach Spark's executors as Arrow, never through pandas.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        try:
            app(arguments, prog_name="whyflag")
        except WhyflagError as error:
            spinner.stop()
            print(f"error: {wording.visible(str(error))}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            spinner.stop()
            print(f"error: the output cannot be written ({error.strerror}).", file=sys.stderr)
            sys.exit(2)
        finally:
            spinner.stop()
