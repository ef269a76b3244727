"""``whyflag evaluate``."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from whyflag.cli import options, printing
from whyflag.errors import WhyflagError
from whyflag.readers.options import Note, ReadOptions

DRIFT = 4  # the exit status


@options.with_table_options
def evaluate(
    model: options.Model,
    files: options.Files,
    *,
    label: options.Label = None,
    normal: options.Normal = None,
    refit: Annotated[
        Path | None,
        Option(metavar="FILE", help="After drift, save rules refitted on the same columns."),
    ] = None,
    threads: options.Threads = None,
    spark: options.Spark = None,
    json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Measure a saved model on new rows, and say what has moved since its fit.

    For an explainer, the label is the black box's verdicts.
    """
    options.limit_threads(threads)
    from whyflag.jobs.evaluating import evaluate
    from whyflag.jobs.scanning import Scanner
    from whyflag.jobs.storage import load, save
    from whyflag.names import find_column
    from whyflag.table.labelling import LabelColumn

    loaded = load(model).set_params(n_jobs=threads)
    texts = () if loaded.kind == "flows" else loaded.schema_.text_columns
    read = Scanner(reading, threads, options.start_spark(spark)).with_text(texts)(files, label)
    printing.tell(read.notes)
    rows = read.parts
    if label is not None:
        name = find_column(label, rows.names, "label")
        column = LabelColumn.of(rows, name, normal or getattr(loaded, "normal", None))
        rows = column.take(rows)
        printing.tell(Note(finding.message, finding.serious) for finding in column.findings)
    found = evaluate(loaded, rows, normal=normal)
    if json:
        printing.as_json(
            {
                "rows": found.rows,
                "drift": found.drift,
                "changes": found.changes,
                "quality": found.quality,
                "advice": found.advice and str(found.advice),
            }
        )
    else:
        for line in str(found).splitlines():
            printing.say(line, hanging="  ")
        if found.advice and not found.advice.needs_ranking and not refit:
            printing.say("--refit FILE saves that refit.")
    if refit:
        if not found.advice:
            raise WhyflagError("--refit needs rules, --label, and enough rows that have drifted.")
        save(found.advice.refitted, refit)
    if found.drift:
        raise Exit(DRIFT)
    printing.exit_if_skipped(read.notes)
