"""The job behind ``whyflag score``: any saved model on files or a live stream."""

import io
import os
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from whyflag.errors import WhyflagError, WhyflagWarning, counted, listing
from whyflag.jobs.reading import read_with_notes
from whyflag.jobs.results import beside, defused
from whyflag.jobs.streaming import Stream
from whyflag.readers.options import Note, ReadOptions

Format = Literal["csv", "jsonl", "parquet"]
Tell = Callable[[Note], None]


def score(
    model: Any,
    paths: Sequence[str],
    options: ReadOptions,
    tell: Tell,
    *,
    flagged_only: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield results batch by batch. ``tell`` hears of each line that is skipped, at once."""
    if model.kind == "flows":
        yield from _of_flows(model, paths, options, tell)
        return
    schema, rows, unseen = model.schema_, 0, Counter[str]()

    def judge(frame: pl.DataFrame) -> pl.DataFrame:
        nonlocal rows
        batch = schema.encode(frame, model.features_)
        results = _JUDGES[model.kind](model, batch).with_row_index("row", rows + 1)
        rows += frame.height
        unseen.update(batch.unseen())
        results = beside(results.with_columns(pl.col("row").cast(pl.Int64)), frame)
        return results.filter("flagged") if flagged_only else results

    if flagged_only and model.kind != "admnc":
        _classes(model).require_normal("--flagged")
    options = replace(options, text=options.text + schema.text_columns)
    yield from Stream(
        model.features_, list(schema.origin) or schema.names, options, judge, tell
    ).over(paths)
    if unseen:
        cases = listing(f"{name!r} ({counted(count, 'row')})" for name, count in unseen.items())
        tell(Note(f"Categories that the fit did not see: {cases}.", serious=True))


def _classes(model: Any) -> Any:
    return model.explainer_.classes if model.kind == "trust" else model.model_.about.classes


def _by_rules(model: Any, batch: Any) -> pl.DataFrame:
    rules, normal, chances = model.rules_, _classes(model).normal, model.model_.probabilities
    ordered = np.sort(chances, axis=1)
    each = {
        "verdict": [rule.verdict for rule in rules],
        "score": ordered[:, -1] - ordered[:, -2] if normal is None else chances[:, 1 - normal],
        "flagged": pl.Series([rule.flags for rule in rules], dtype=pl.Boolean),
        # One rule's whole text on every row that passes would be most of the file.
        "reason": [
            f"Rule {rule.number}" + f": {rule}" * (rule.flags is not False) for rule in rules
        ],
    }
    return pl.DataFrame(each)[model.tree_.apply(batch)]


def _by_detector(model: Any, batch: Any) -> pl.DataFrame:
    scores = model.model_.scores(batch)
    rows = np.flatnonzero(flagged := scores < model.offset_)
    reasons = _scattered(
        len(batch), rows, model.model_.explain(batch.take(rows)).texts() if len(rows) else []
    )
    return pl.DataFrame(
        {
            "verdict": np.where(flagged, -1, 1),
            "score": -scores,
            "flagged": flagged,
            "reason": reasons,
        }
    )


def _by_explainer(model: Any, batch: Any) -> pl.DataFrame:
    from whyflag.trust.explanation import TrustExplanation

    fitted = model.explainer_
    why, normal = (
        TrustExplanation.of(fitted, batch, fitted.attribute(batch), None, None),
        fitted.classes.normal,
    )
    rows = np.flatnonzero(flagged := why.found.compared[:, 0] != normal)
    flags = pl.Series([None] * len(batch) if normal is None else flagged, dtype=pl.Boolean)
    return pl.DataFrame(
        {
            "verdict": pl.Series(fitted.classes.values).gather(why.found.compared[:, 0]),
            "score": why.output,
            "flagged": flags,
            "reason": _scattered(len(batch), rows, why.texts(rows)),
        }
    )


def _scattered(count: int, rows: Any, texts: list[str]) -> pl.Series:
    cells = np.full(count, None, object)
    cells[rows] = texts
    return pl.Series(cells.tolist(), dtype=pl.String)


_JUDGES = {"glassboost": _by_rules, "admnc": _by_detector, "trust": _by_explainer}


def _of_flows(
    finder: Any, paths: Sequence[str], options: ReadOptions, tell: Tell
) -> Iterator[pl.DataFrame]:
    from whyflag.flows.fields import NEEDED, find_fields
    from whyflag.flows.live import Watcher

    if "-" not in paths:
        reading = read_with_notes(paths, options)
        found = finder.find(reading.frame)
        for note in (*reading.notes, Note(found.summary())):
            tell(note)
        yield found.table
        return
    watcher, order = Watcher(finder), finder.model_.columns
    roles = find_fields(order, finder.fields)[0]
    yield from Stream([roles[role] for role in NEEDED], order, options, watcher.feed, tell).over(
        paths
    )
    yield watcher.finish()


def write_results(batches: Iterable[pl.DataFrame], path: Path | None, form: Format | None) -> None:
    """Write to standard output, or to ``path`` with ``.partial`` added until it is whole."""
    endings: dict[str, Format] = {
        ".parquet": "parquet",
        ".jsonl": "jsonl",
        ".ndjson": "jsonl",
        ".json": "jsonl",
    }
    form = form or endings.get(path.suffix.lower() if path else "", "csv")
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
