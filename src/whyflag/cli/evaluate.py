"""``whyflag evaluate``."""

from dataclasses import replace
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
    json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Measure a saved model on new rows, and say what has moved since its fit.

    For an explainer, the label is the black box's verdicts.
    """
    from whyflag.jobs.checking import Labelled
    from whyflag.jobs.evaluating import evaluate
    from whyflag.jobs.reading import read_with_notes
    from whyflag.jobs.storage import load, save
    from whyflag.names import find_column

    loaded = load(model)
    texts = () if loaded.kind == "flows" else loaded.schema_.text_columns
    read = read_with_notes(files, replace(reading, text=reading.text + texts), label=label)
    printing.tell(read.notes)
    X, y = read.frame, None
    if label is not None:
        rows = Labelled.of(
            X, find_column(label, X.columns, "label"), normal or getattr(loaded, "normal", None)
        )
        X, y = rows.X, rows.y
        printing.tell(Note(finding.message, finding.serious) for finding in rows.findings)
    found = evaluate(loaded, X, y, normal=normal)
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
