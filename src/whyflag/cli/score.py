"""``whyflag score``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from whyflag.cli import options, printing, spinner
from whyflag.errors import WhyflagError
from whyflag.readers.options import Note, ReadOptions


@options.with_table_options
def score(
    model: options.Model,
    files: options.Files,
    *,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="The default is standard output."),
    ] = None,
    to: Annotated[
        Literal["csv", "jsonl", "parquet"] | None,
        Option(help="The default goes by the output's ending, or is csv."),
    ] = None,
    flagged: Annotated[bool, Option("--flagged", help="Write only the flagged rows.")] = False,
    threads: options.Threads = None,
    spark: options.Spark = None,
    reading: ReadOptions,
) -> None:
    """Apply a saved model to files, or to a live log on standard input."""
    options.limit_threads(threads)
    if output is None:
        spinner.unwatch()
    from whyflag.jobs.scanning import Scanner
    from whyflag.jobs.scoring import score, score_on_spark, write_results
    from whyflag.jobs.storage import load

    skipped = 0

    def tell(note: Note) -> None:
        nonlocal skipped
        skipped += note.skipped
        printing.tell([note])

    loaded = load(model).set_params(n_jobs=threads)
    if spark and loaded.kind != "flows" and output is None:
        raise WhyflagError("With --spark, name a new folder for the results with -o.")
    scanner = Scanner(reading, threads, options.start_spark(spark))
    if spark and loaded.kind != "flows" and output:
        for note in score_on_spark(loaded, files, scanner, output, to, flagged_only=flagged):
            tell(note)
    else:
        results = score(loaded, files, scanner, tell, flagged_only=flagged)
        write_results(results, Path(output) if output else None, to)
    if skipped:
        raise Exit(printing.SKIPPED_LINES)
