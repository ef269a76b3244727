"""``whyflag score``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from whyflag.cli import options, printing, spinner
from whyflag.readers.options import Note, ReadOptions


@options.with_table_options
def score(
    model: options.Model,
    files: options.Files,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The default is standard output."),
    ] = None,
    to: Annotated[
        Literal["csv", "jsonl", "parquet"] | None,
        Option(help="The default goes by the output's ending, or is csv."),
    ] = None,
    flagged: Annotated[bool, Option("--flagged", help="Write only the flagged rows.")] = False,
    threads: options.Threads = None,
    reading: ReadOptions,
) -> None:
    """Apply a saved model to files, or to a live log on standard input."""
    options.limit_threads(threads)
    if output is None:
        spinner.unwatch()
    from whyflag.jobs.scoring import score, write_results
    from whyflag.jobs.storage import load

    skipped = 0

    def tell(note: Note) -> None:
        nonlocal skipped
        skipped += note.skipped
        printing.tell([note])

    write_results(score(load(model), files, reading, tell, flagged_only=flagged), output, to)
    if skipped:
        raise Exit(printing.SKIPPED_LINES)
