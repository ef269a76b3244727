"""Reading files of any size. Small ones are read whole, and large ones into parts on disk."""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import polars as pl

from whyflag.batches import Batches
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, listing
from whyflag.jobs.reading import read_sources, warn_of
from whyflag.jobs.tidying import conformed, tidied
from whyflag.progress import advance, stage
from whyflag.readers.files import align_names, keep_clashes_as_text, note_absent
from whyflag.readers.numbers import present
from whyflag.readers.options import FileLog, Note, ReadOptions
from whyflag.readers.slicing import Slice, slices, weight
from whyflag.readers.sources import Paths, Source, entries, open_sources
from whyflag.readers.stacking import stack
from whyflag.table.frames import Table, as_table
from whyflag.table.parts import Parts

# For each list of columns that a slice has, its own name for each column of the whole.
_Names = dict[tuple[str, ...], dict[str, str]]


@dataclass(frozen=True)
class Scan:
    """A table, all that happened to it, and each column's name as the file has it."""

    parts: Parts
    notes: list[Note]
    origin: dict[str, str]


@dataclass(frozen=True)
class Scanner:
    """How a job reads its files. ``spark`` is a SparkSession, which then does the reading."""

    options: ReadOptions = ReadOptions()  # noqa: RUF009
    threads: int | None = None
    spark: Any = None

    def with_text(self, names: tuple[str, ...]) -> "Scanner":
        """Keep some columns as text, so that their categories match those of another table."""
        return replace(self, options=replace(self.options, text=self.options.text + names))

    def __call__(self, paths: Paths, label: str | int | None = None, what: str = "table") -> Scan:
        """``what`` is the table's name in the message that refuses an empty one."""
        stage("Reading")
        scanned = self._scan(paths, label)
        if not scanned.parts.height:
            raise WhyflagError(f"The {what} is empty: it has a header but no rows.")
        return scanned

    def _scan(self, paths: Paths, label: str | int | None) -> Scan:
        options, threads, passed_over = self.options, thread_count(self.threads), list[str]()
        if self.spark is not None:
            from whyflag.spark.reading import spark_slices

            cut = spark_slices(self.spark, entries(paths), options, threads, passed_over)
            return _of_slices(cut, options, label, passed_over)
        files = _Files(entries(paths), passed_over)
        small, total = [], 0.0
        for source in files:
            small.append(source)
            if (total := total + weight(source, options)) > 1:
                files.first = small
                return _of_slices(
                    lambda own: Batches(files.slices(own), threads, large=True),
                    options,
                    label,
                    passed_over,
                )
        reading = read_sources(small, options, label, passed_over)
        return Scan(Parts.of(reading.frame, threads), list(reading.notes), reading.origin)


def scan(
    paths: Paths,
    *,
    label: str | int | None = None,
    n_jobs: int | None = None,
    spark: Any = None,
    **options: Any,
) -> Parts:
    """Read as ``read`` does, but keep a large table in temporary files, or on ``spark``.

    Every estimator takes the result as ``X``, and ``y`` may then name a column. It has ``names``,
    ``height``, ``drop(*names)`` and ``collect()``.
    """
    text = options.pop("text", ())
    text = (text,) if isinstance(text, str) else tuple(text)
    scanned = Scanner(ReadOptions(**options, text=text), n_jobs, spark)(paths, label)
    warn_of(scanned.notes)
    return scanned.parts


class _Files:
    """The tables that some paths name, as often as they are needed. ``first`` are already open."""

    def __init__(self, paths: list[str], passed_over: list[str]) -> None:
        self.paths, self.passed_over = paths, passed_over
        self.pipes: dict[str, list[Source]] = {}
        self.first: list[Source] = []
        self.open = self._sources()

    def __iter__(self) -> Iterator[Source]:
        return self.open

    def slices(self, options: ReadOptions) -> Iterator[Slice]:
        first, rest = self.first, self.open
        self.first, self.open = [], self._sources()
        while source := (first.pop(0) if first else next(rest, None)):
            done = 0
            for own in slices(source, options):
                if own.source.piece:
                    advance(done := done + len(own.source.data), max(len(source.data), done))
                yield own

    def _sources(self) -> Iterator[Source]:
        self.passed_over.clear()
        for path in self.paths:
            once = path == "-" or (
                os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
            )
            if once and path not in self.pipes:
                self.pipes[path] = list(open_sources(path, self.passed_over))
            yield from self.pipes[path] if once else open_sources(path, self.passed_over)


@dataclass(frozen=True)
class _Outline:
    """What a slice holds. Its ``specimen`` has a row with a value of each column that has any."""

    log: FileLog
    specimen: pl.DataFrame
    height: int
    values: dict[str, int]


def _parse(own: Slice) -> tuple[list[Table], bytes]:
    """The outlines are pickled apart, since later passes need only the tables."""
    tables, outlines = [], []
    for log, raw in own.read():
        frame = conformed(log, raw)
        specimen = pl.DataFrame([_specimen(cells) for cells in frame])
        values = {cells.name: cells.count() for cells in frame}
        tables.append(as_table(frame).packed())
        outlines.append(_Outline(replace(log, plan=None), specimen, frame.height, values))
    return tables, pickle.dumps(outlines)


def _specimen(cells: pl.Series) -> pl.Series:
    """Marks of a missing value alone say nothing of a column's type."""
    first = cells.head(1) if len(cells) and cells[0] is not None else cells.drop_nulls().head(1)
    if cells.dtype == pl.String and len(first) and not present(first).count():
        first = present(cells).drop_nulls().head(1)
    return pl.Series(cells.name, first.to_list() or [None], cells.dtype)


def _of_slices(
    cut: Callable[[ReadOptions], Batches[Slice]],
    given: ReadOptions,
    label: str | int | None,
    passed_over: list[str],
) -> Scan:
    """Read all slices, and again if a column is text in only some."""
    options, earlier = given, None
    for _ in range(2):
        if options != earlier:
            parsed = cut(options).map(_parse).keep().placed()
            found = sorted(
                parsed.total(lambda p: [(p[0], pickle.loads(p[1][1]))]), key=lambda pair: pair[0]
            )
            outlines = [each for _, own in found for each in own]
            filled = [(own.log, own.specimen) for own in outlines if own.specimen.width]
            if not filled:
                raise WhyflagError(
                    f"{outlines[0].log.name if outlines else 'The input'}: it holds no records."
                )
            aligned = align_names(filled)
            options, earlier = keep_clashes_as_text(aligned, options), options
    names = {
        tuple(raw.columns): dict(zip(own.columns, raw.columns, strict=True))
        for (_, raw), (_, own) in zip(filled, aligned, strict=True)
    }
    glance, notes = stack([specimen for _, specimen in aligned]), _notes(outlines, names)
    # A column with no value at all has the type that its file declares.
    kinds = dict(glance.schema) | {
        c.name: c.dtype for c in aligned[0][1] if not glance[c.name].count()
    }
    heights = {place: sum(each.height for each in own) for place, own in found}
    tables = parsed.map(lambda pair: _joined(pair[1][0], names, kinds))
    parts = Parts.numbered(tables, list(kinds), heights)
    values = Counter[str]()
    for own in outlines:
        for name, raw in names.get(tuple(own.values), {}).items():
            marks = not own.specimen[raw].count() and kinds[name] != pl.String
            values[name] += 0 if marks else own.values[raw]
    notes += [Note(f"Not read: {listing(passed_over)}.")] * bool(passed_over)
    parts, more = tidied(parts, glance, {n: parts.height - values[n] for n in kinds}, given, label)
    origin = {name: outlines[0].log.raw_names.get(name, name) for name in kinds}
    return Scan(parts, notes + more, origin)


def _notes(outlines: list[_Outline], names: _Names) -> list[Note]:
    """Merge the notes on the slices of each file."""
    every = list(dict.fromkeys(name for own in names.values() for name in own))
    notes = []
    for _, group in groupby(outlines, lambda own: own.log.name):
        first, *later = own = list(group)
        for each in later:
            first.log.extend(each.log)
        has = {name for each in own for name in names.get(tuple(each.values), ())}
        note_absent(
            first.log, [name for name in every if name not in has], sum(e.height for e in own)
        )
        notes += first.log.notes
    return notes


def _joined(tables: list[Table], names: _Names, kinds: dict[str, pl.DataType]) -> Table:
    """Give the tables of a slice the names and types of the whole, and stack them."""
    filled = [(table, names[tuple(table.names)]) for table in tables if table.names]

    def column(name: str) -> pl.Series:
        pieces = [
            table.column(own[name]).cast(kinds[name], strict=False)
            if name in own
            else pl.repeat(None, table.height, dtype=kinds[name], eager=True)
            for table, own in filled
        ]
        return pl.concat(pieces or [pl.Series(dtype=kinds[name])]).alias(name)

    packs = {}
    if len(filled) == 1:
        only, own = filled[0]
        packs = {n: only.packs[raw] for n, raw in own.items() if only.packs[raw].kind == kinds[n]}
    return Table(list(kinds), sum(table.height for table in tables), column, packs=packs)
