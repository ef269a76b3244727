"""Printing for the terminal. All text passes through here, so none of it can act as markup."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from whyflag import wording
from whyflag.cli import spinner
from whyflag.errors import listing
from whyflag.readers.options import Note

if TYPE_CHECKING:
    from whyflag.rules import Rule
    from whyflag.table.checks import Finding

COMMAND = ContextVar("command", default="")  # as the user typed it
SKIPPED_LINES = 3  # the exit status


def say(
    text: str = "", indent: str = "", hanging: str | None = None, *, bold: bool = False
) -> None:
    """Print a paragraph, wrapped to the terminal."""
    text = textwrap.fill(
        wording.visible(text),
        _width(),
        initial_indent=indent,
        subsequent_indent=" " * len(indent) if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    if bold:
        _console().print(text, style="bold", soft_wrap=True)
    else:
        print(text)


def heading(text: str) -> None:
    print()
    say(text, bold=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first ``left`` columns are text, and the others figures."""
    from rich.table import Column, Table

    columns = (
        Column(wording.visible(name), justify="left" if at < left else "right", overflow="fold")
        for at, name in enumerate(header)
    )
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(f"{c:,}" if isinstance(c, int) else wording.visible(str(c)) for c in row))
    print()
    _console().print(grid)


def rule(shown: "Rule", more: object = "") -> None:
    first, *lines = f"{shown.statement(chr(10))} {shown.evidence()} {more}".split("\n")
    say(first, f"{shown.number:>3}. ", " " * 9)
    for line in lines:
        say(line, " " * 5, " " * 9)


def findings(found: Iterable["Finding"]) -> None:
    if serious := [finding for finding in found if finding.serious]:
        heading("Data checks (--keep and --ignore override; `whyflag check` shows all)")
        for finding in serious:
            say(finding.message, "- ")


def finish(
    run: Any,
    folder: Path,
    summary: Callable[[], dict[str, Any]] | Literal[False],
    show: Callable[[], None],
) -> None:
    """Write a fitting command's files, and print its ``summary`` as JSON or else ``show`` it."""
    written = run.write(folder, COMMAND.get())
    tell(run.notes)
    if summary:
        as_json(summary() | {"files": written})
    else:
        show()
        print()
        say(f"Wrote {listing(written)}.")
    exit_if_skipped(run.notes)


def as_json(summary: Any) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(summary, enc_hook=str), indent=2))


def tell(notes: Iterable[Note]) -> None:
    """Report what happened to the input."""
    spinner.stop()
    for note in notes:
        kind = "warning" if note.serious else "note"
        print(f"{kind}: {wording.visible(note.text)}", file=sys.stderr)


def exit_if_skipped(notes: Iterable[Note]) -> None:
    if any(note.skipped for note in notes):
        raise typer.Exit(SKIPPED_LINES)


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 100)


def _console() -> Any:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, width=_width())
