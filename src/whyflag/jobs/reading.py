"""``whyflag.read``: files as people bring them, to one polars frame."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from whyflag.errors import WhyflagWarning, listing
from whyflag.jobs.tidying import conformed, tidied
from whyflag.progress import stage
from whyflag.readers.files import Read, align_names, join_parts, keep_clashes_as_text, read_source
from whyflag.readers.options import DateOrder, DecimalMark, FileFormat, Note, ReadOptions
from whyflag.readers.sources import Paths, Source, open_sources
from whyflag.table.formats import recognise
from whyflag.table.parts import Parts


@dataclass(frozen=True)
class Reading:
    """A table, the name of its known format if it has one, all that happened to it, and each
    column's name as the file has it."""

    frame: pl.DataFrame
    format: str | None
    notes: tuple[Note, ...]
    origin: dict[str, str]

    @property
    def skipped_lines(self) -> int:
        return sum(note.skipped for note in self.notes)


def read(
    paths: Paths,
    *,
    label: str | int | None = None,
    format: FileFormat | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip_lines: int | None = None,
    encoding: str = "utf-8",
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    sheet: str | None = None,
    text: str | Iterable[str] = (),
) -> pl.DataFrame:
    """Read a file, a glob, a folder, ``"-"`` for standard input, or a list of these.

    ``label`` names the column whose spellings are merged, where the format does not declare it. The
    other options override what is detected; see ``ReadOptions``. Skipped lines and merged labels
    raise a ``WhyflagWarning``, and ``read_with_notes`` returns every count.

    >>> frame = whyflag.read("conn.log.gz")  # doctest: +SKIP
    """
    kept = (text,) if isinstance(text, str) else tuple(text)
    options = ReadOptions(
        format, separator, header, skip_lines, encoding, decimal, dates, sheet, kept
    )
    reading = read_with_notes(paths, options, label=label)
    warn_of(reading.notes)
    return reading.frame


def warn_of(notes: Iterable[Note]) -> None:
    for note in notes:
        if note.serious:
            warnings.warn(note.text, WhyflagWarning, stacklevel=3)
        else:
            logging.getLogger("whyflag").info(note.text)


def read_with_notes(
    paths: Paths, options: ReadOptions | None = None, *, label: str | int | None = None
) -> Reading:
    """Read as ``read`` does, and return the notes instead of warning."""
    options = options or ReadOptions()
    stage("Reading")
    passed_over: list[str] = []
    return read_sources(list(open_sources(paths, passed_over)), options, label, passed_over)


def read_sources(
    sources: list[Source],
    options: ReadOptions,
    label: str | int | None = None,
    passed_over: Sequence[str] = (),
) -> Reading:
    def read_all(options: ReadOptions) -> list[Read]:
        found = (each for source in sources for each in read_source(source, options))
        return align_names([(log, conformed(log, frame)) for log, frame in found])

    files = read_all(options)
    if len(files) > 1 and (as_text := keep_clashes_as_text(files, options)) != options:
        files = read_all(as_text)
    frame, notes = join_parts(files)
    if passed_over:
        notes.append(Note(f"Not read: {listing(passed_over)}."))
    missing = {cells.name: cells.null_count() for cells in frame}
    parts, more = tidied(Parts.of(frame), frame, missing, options, label)
    origin = {name: files[0][0].raw_names.get(name, name) for name in frame.columns}
    known = recognise(frame.columns)
    return Reading(parts.collect(), known.name if known else None, (*notes, *more), origin)
