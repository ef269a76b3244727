"""``whyflag.read``: files as people bring them, to one polars frame."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from whyflag.errors import WhyflagWarning, counted, listing
from whyflag.names import find_column
from whyflag.progress import stage
from whyflag.readers.cells import text_columns, time_readings
from whyflag.readers.files import Part, align_names, join_parts, keep_clashes_as_text, read_source
from whyflag.readers.options import DateOrder, DecimalMark, FileFormat, Note, ReadOptions
from whyflag.readers.sources import Paths, Source, open_sources
from whyflag.table.formats import KnownFormat, conform, recognise, with_optional_fields
from whyflag.table.labels import merge_spellings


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
    for note in reading.notes:
        if note.serious:
            warnings.warn(note.text, WhyflagWarning, stacklevel=2)
        else:
            logging.getLogger("whyflag").info(note.text)
    return reading.frame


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
    def read_all(options: ReadOptions) -> list[Part]:
        parts = []
        for source in sources:
            for log, frame in read_source(source, options):
                if known := recognise(frame.columns):
                    frame = conform(frame, known)
                    frame = with_optional_fields(frame, known) if log.sparse else frame
                parts.append((log, frame))
        return align_names(parts)

    parts = read_all(options)
    if len(parts) > 1 and (as_text := keep_clashes_as_text(parts, options)) != options:
        parts = read_all(as_text)
    frame, notes = join_parts(parts)
    if passed_over:
        notes.append(Note(f"Not read: {listing(passed_over)}."))
    known = recognise(frame.columns)
    frame = _settle_dates(frame, options, known, notes)
    frame = _merge_labels(frame, label, known, notes)
    frame = _count_missing(frame, notes)
    origin = {name: parts[0][0].raw_names.get(name, name) for name in frame.columns}
    return Reading(frame, known.name if known else None, tuple(notes), origin)


def _settle_dates(
    frame: pl.DataFrame, options: ReadOptions, known: KnownFormat | None, notes: list[Note]
) -> pl.DataFrame:
    """Settle dates that one file left open, by the other files or by the format's own order."""
    for column in text_columns(frame):
        readings = [] if column.name in options.text else time_readings(column, options.dates)
        if len(readings) == 2 and known and known.dates:
            readings = time_readings(column, known.dates)
        if len(readings) == 1:
            frame = frame.with_columns(readings[0])
        elif readings:
            text = (
                f"Column {column.name!r} is kept as text: {column.drop_nulls()[0]!r} could have "
                "the day or the month first. Say which with --dates dmy or --dates mdy."
            )
            notes.append(Note(text, serious=True))
    return frame


def _merge_labels(
    frame: pl.DataFrame, label: str | int | None, known: KnownFormat | None, notes: list[Note]
) -> pl.DataFrame:
    names = [name for name in frame.columns if known and known.role_of(name) == "label"]
    if label is not None:
        names.append(find_column(label, frame.columns, "label"))
    for name in dict.fromkeys(names):
        merged, merges = merge_spellings(frame[name])
        frame = frame.with_columns(merged)
        notes.extend(Note(merge, serious=True) for merge in merges)
    return frame


def _count_missing(frame: pl.DataFrame, notes: list[Note]) -> pl.DataFrame:
    """Make NaN null, so that missing has one form, and count the missing cells."""
    floats = (column for column in frame if column.dtype.is_float())
    frame = frame.with_columns(c.fill_nan(None) for c in floats if c.is_nan().any())
    if missing := {column.name: column.null_count() for column in frame if column.has_nulls()}:
        cases = listing(f"{name!r} ({count:,})" for name, count in missing.items())
        notes.append(Note(f"{counted(sum(missing.values()), 'cell')} with no value: {cases}."))
    return frame
