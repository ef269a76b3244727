"""Recognising each file's format by its content, and joining the files into one frame."""

from dataclasses import replace

import polars as pl

from whyflag.errors import WhyflagError, counted, listing
from whyflag.names import match_names
from whyflag.readers.arff import is_arff, read_arff
from whyflag.readers.columnar import read_columnar
from whyflag.readers.delimited import Plan, read_delimited
from whyflag.readers.excel import read_excel
from whyflag.readers.jsonlines import is_json, read_json
from whyflag.readers.options import FileLog, Note, ReadOptions
from whyflag.readers.sources import BINARY_TABLES, Source, as_text
from whyflag.readers.stacking import clashing, stack
from whyflag.readers.zeek import is_zeek, read_zeek

Read = tuple[FileLog, pl.DataFrame]


def read_source(source: Source, options: ReadOptions, plan: Plan | None = None) -> list[Read]:
    """Read one file. It has several parts if it is a Zeek log with several headers."""
    log = FileLog(source.name, lines_before=source.lines_before, plan=plan)
    kind = options.format or binary_format(source.head)
    if kind in ("parquet", "arrow"):
        return [(log, read_columnar(source, kind, log))]
    if kind == "xlsx":
        return [(log, read_excel(source, options, log))]
    source = source if source.piece else as_text(source, options.encoding)
    kind = kind or text_format(source.head)
    log.sparse = kind == "json"
    if kind == "zeek":
        return [(log, frame) for frame in read_zeek(source, options, log)]
    read = {"arff": read_arff, "json": read_json, "csv": read_delimited}[kind]
    return [(log, read(source, options, log))]


def binary_format(head: bytes) -> str | None:
    magics = {**BINARY_TABLES, b"PK\x03\x04": "xlsx"}
    return next((kind for magic, kind in magics.items() if head.startswith(magic)), None)


def text_format(head: bytes) -> str:
    tests = {"zeek": is_zeek, "arff": is_arff, "json": is_json}
    return next((kind for kind, test in tests.items() if test(head)), "csv")


def keep_clashes_as_text(parts: list[Read], options: ReadOptions) -> ReadOptions:
    """Return options under which a column that is text in one file is text in all."""
    return replace(options, text=(*options.text, *clashing([frame for _, frame in parts])))


def align_names(parts: list[Read]) -> list[Read]:
    """Spell each part's columns as the first does, and refuse a part that is another table."""
    (first_log, first), *others = parts
    aligned = [parts[0]]
    for log, frame in others:
        shared = match_names(first.columns, frame.columns)
        if 2 * len(shared) <= min(first.width, frame.width):
            raise WhyflagError(
                f"{log.name} and {first_log.name} are different tables: they share "
                f"{counted(len(shared), 'column')}. One has "
                f"{listing(map(repr, frame.columns), 4)}, the other "
                f"{listing(map(repr, first.columns), 4)}. Name the files to read."
            )
        aligned.append((log, frame.rename({own: name for name, own in shared.items()})))
    return aligned


def join_parts(parts: list[Read]) -> tuple[pl.DataFrame, list[Note]]:
    """Stack the parts, and return every note on them."""
    joined = stack([frame for _, frame in parts])
    for log, frame in parts:
        note_absent(
            log, [name for name in joined.columns if name not in frame.schema], frame.height
        )
    logs = {id(log): log for log, _ in parts}
    return joined, [note for log in logs.values() for note in log.notes]


def note_absent(log: FileLog, names: list[str], rows: int) -> None:
    if names:
        text = (
            f"it lacks {listing(map(repr, names))}, so that is missing in its "
            f"{counted(rows, 'row')}."
        )
        log.note(text, serious=True)
