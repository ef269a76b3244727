"""The job behind ``whyflag score``: any saved model on files or a live stream."""

import io
import os
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.errors import WhyflagError, WhyflagWarning, listing
from whyflag.estimator import unseen_text
from whyflag.jobs.results import beside, defused
from whyflag.jobs.scanning import Scanner
from whyflag.jobs.streaming import Stream
from whyflag.readers.options import Note
from whyflag.table.parts import Part

Format = Literal["csv", "jsonl", "parquet"]
Tell = Callable[[Note], None]


def score(
    model: Any, paths: Sequence[str], scanner: Scanner, tell: Tell, *, flagged_only: bool = False
) -> Iterator[pl.DataFrame]:
    """Yield results batch by batch. ``tell`` hears of each line that is skipped, at once."""
    if model.kind == "flows":
        yield from _of_flows(model, paths, scanner, tell)
        return
    schema, rows, unseen = model.schema_, 0, Counter[str]()

    def judge(frame: pl.DataFrame) -> pl.DataFrame:
        nonlocal rows
        batch = schema.encode(frame, model.features_)
        rows += frame.height
        unseen.update(batch.unseen())
        return _beside(
            model.results(batch), np.arange(rows - frame.height, rows), frame, flagged_only
        )

    _require_flags(model, flagged_only)
    options = scanner.with_text(schema.text_columns).options
    yield from Stream(
        model.features_, list(schema.origin) or schema.names, options, judge, tell
    ).over(paths)
    if unseen:
        tell(Note(unseen_text(unseen), serious=True))


def score_on_spark(
    model: Any,
    paths: Sequence[str],
    scanner: Scanner,
    output: str,
    form: Format | None,
    *,
    flagged_only: bool = False,
) -> list[Note]:
    """Have Spark read the files, and write the results as a folder of its own."""
    from whyflag.spark.scoring import write

    _require_flags(model, flagged_only)
    read, form = (
        scanner.with_text(model.schema_.text_columns)(paths),
        form or _format_of(Path(output)),
    )

    def judge(part: Part) -> pl.DataFrame:
        results = model.results(part.encode(model.schema_, model.features_))
        results = _beside(results, part.table.rows, part.table.to_frame(), flagged_only)
        return defused(results) if form == "csv" else results

    unseen = read.parts.batches.total(
        lambda p: Counter(p.encode(model.schema_, model.features_).unseen())
    )
    write(read.parts.batches.map(judge), judge(read.parts.rows_at(np.zeros(1, int))), output, form)
    return read.notes + [Note(unseen_text(unseen), serious=True)] * bool(unseen)


def _beside(
    results: pl.DataFrame, numbers: Ints, rows: pl.DataFrame, flagged_only: bool
) -> pl.DataFrame:
    results = beside(pl.DataFrame({"row": numbers + 1}).hstack(results), rows)
    return results.filter("flagged") if flagged_only else results


def _require_flags(model: Any, flagged_only: bool) -> None:
    if flagged_only and model.kind != "admnc":
        fitted = model.explainer_ if model.kind == "trust" else model.model_.about
        fitted.classes.require_normal("--flagged")


def _format_of(path: Path | None) -> Format:
    endings: dict[str, Format] = {
        ".parquet": "parquet",
        ".jsonl": "jsonl",
        ".ndjson": "jsonl",
        ".json": "jsonl",
    }
    return endings.get(path.suffix.lower() if path else "", "csv")


def _of_flows(
    finder: Any, paths: Sequence[str], scanner: Scanner, tell: Tell
) -> Iterator[pl.DataFrame]:
    from whyflag.flows.fields import NEEDED, find_fields
    from whyflag.flows.live import Watcher

    if "-" not in paths:
        reading = scanner(paths)
        found = finder.find(reading.parts)
        for note in (*reading.notes, Note(found.summary())):
            tell(note)
        yield found.table
        return
    watcher, order = Watcher(finder), finder.model_.columns
    roles = find_fields(order, finder.fields)[0]
    yield from Stream(
        [roles[role] for role in NEEDED], order, scanner.options, watcher.feed, tell
    ).over(paths)
    yield watcher.finish()


def write_results(batches: Iterable[pl.DataFrame], path: Path | None, form: Format | None) -> None:
    """Write to standard output, or to ``path`` with ``.partial`` added until it is whole."""
    form = form or _format_of(path)
    if path is None:
        _write(batches, sys.stdout.buffer, form)
        return
    # A device or a pipe cannot be replaced, and need not be.
    draft = path if path.exists() and not path.is_file() else path.with_name(f"{path.name}.partial")
    try:
        with draft.open("wb") as file:
            _write(batches, file, form)
        if draft != path:
            os.replace(draft, path)
    except OSError as error:
        raise WhyflagError(f"{path}: it cannot be written ({error.strerror or error}).") from None
    finally:
        if draft != path and draft.is_file() and not draft.stat().st_size:
            draft.unlink()


def _write(batches: Iterable[pl.DataFrame], file: IO[bytes], form: Format) -> None:
    if form == "parquet":
        # Batches may differ in their types, so they are joined at the end, from disk.
        with tempfile.TemporaryDirectory() as folder:
            paths = []
            for at, batch in enumerate(batches):
                paths.append(Path(folder, str(at)))
                batch.write_ipc(paths[-1])
            pl.concat(
                [pl.scan_ipc(path) for path in paths] or [pl.LazyFrame()], how="diagonal_relaxed"
            ).sink_parquet(file)
        return
    names, warned = list[str](), set[str]()
    for batch in batches:
        if form == "jsonl":
            file.write(batch.write_ndjson().encode())
        else:
            if new := [
                name for name in batch.columns if names and name not in names and name not in warned
            ]:
                warnings.warn(
                    f"The CSV has no place for the new fields {listing(map(repr, new))}. "
                    "JSON Lines has.",
                    WhyflagWarning,
                    stacklevel=2,
                )
                warned.update(new)
            own = (
                batch.select(
                    pl.selectors.by_name(n) if n in batch.schema else pl.lit(None).alias(n)
                    for n in names
                )
                if names and names != batch.columns
                else batch
            )
            text = io.BytesIO()
            defused(own).write_csv(text, include_header=not names)
            file.write(text.getbuffer())
            names = names or batch.columns
        file.flush()
