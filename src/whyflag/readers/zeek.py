"""Zeek's tab-separated logs, whose ``#`` lines give the names and types."""

import re
from collections.abc import Iterator

import polars as pl

from whyflag.names import match_names, unique_names
from whyflag.readers.cells import replace_text, text_columns
from whyflag.readers.numbers import parse_numbers, present
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.records import Block, read_records
from whyflag.readers.sources import Source

_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(("count", "int", "port"), pl.Int64()),
    **dict.fromkeys(("double", "interval", "time"), pl.Float64()),
}
_DEFAULTS = {"separator": "\\x09", "unset_field": "-", "empty_field": "(empty)"}
_IOT23_GAP = "   "  # IoT-23 appends its two label fields with spaces


def is_zeek(head: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*#(separator|fields)\s", head) is not None


def read_zeek(source: Source, options: ReadOptions, log: FileLog) -> list[pl.DataFrame]:
    """Read a log, as one frame for each header in it."""
    if b" \n" in source.head:
        source = Source(source.name, re.sub(rb"(?<! ) +\n", b"\n", source.data))
    settings = dict(_DEFAULTS)
    frames = []
    for directives, start, end, line in _sections(source):
        if "fields" in directives:
            settings.pop("types", None)
        settings |= directives
        if start == end and "fields" not in directives:
            continue
        if "fields" not in settings:
            raise log.error(f"line {line:,} comes before any #fields line. Is this a Zeek log?")
        frames.append(_read_section(source, settings, (start, end, line), options, log))
    if not frames:
        raise log.error("this Zeek log has no #fields line.")
    return frames


def _sections(source: Source) -> Iterator[tuple[dict[str, str], int, int, int]]:
    """Yield each run of ``#`` lines with the start, end and first line of the rows below it."""
    data = source.data
    at, line = 3 * source.head.startswith(b"\xef\xbb\xbf"), 1
    while at < len(data):
        directives = {}
        while at < len(data) and data[at] in b"#\r\n":
            end = data.find(b"\n", at) + 1 or len(data)
            if found := re.match(r"#(\w+)\s(.*?)[\r\n]*$", data[at:end].decode("utf-8", "replace")):
                directives[found[1]] = found[2]
            at, line = end, line + 1
        # Zeek escapes a # that begins a row, so one that begins a line is never data.
        end = data.find(b"#", at)
        while end > 0 and data[end - 1] != ord("\n"):
            end = data.find(b"#", end + 1)
        end = len(data) if end < 0 else end
        yield directives, at, end, line
        if len(data) - end > len("#close\t2000-01-01-00-00-00\r\n"):
            line += data[at:end].count(b"\n")
        at = end


def _read_section(
    source: Source,
    settings: dict[str, str],
    span: tuple[int, int, int],
    options: ReadOptions,
    log: FileLog,
) -> pl.DataFrame:
    start, end, line = span
    separator = options.separator or _unescape(settings["separator"])
    if len(separator.encode()) != 1 or separator in "\r\n":
        raise log.error(f"its #separator is {separator!r}; only one ASCII character is supported.")
    if _IOT23_GAP in settings["fields"]:
        rows = source.data[start:end].replace(_IOT23_GAP.encode(), separator.encode())
        source, start, end = Source(source.name, rows), 0, len(rows)
    names, kinds = (
        settings.get(key, "").replace(_IOT23_GAP, separator).split(separator)
        for key in ("fields", "types")
    )
    log.check_width(len(names))
    if len(kinds) != len(names):
        raise log.error(f"its #fields line has {len(names)} names, but #types does not match it.")
    declared = dict(zip(unique_names(names), kinds, strict=True))
    declared |= dict.fromkeys(match_names(options.text, list(declared)).values(), "string")
    types = {name: _TYPES.get(kind, pl.String()) for name, kind in declared.items()}
    unset = settings["unset_field"]
    markers = {name: unset for name, dtype in types.items() if dtype != pl.String}
    frame = read_records(
        Block(source, start, end, line, separator, False, unset=markers), types, log
    )
    frame = replace_text(frame, {unset: None, settings["empty_field"]: ""})
    if source.data.find(b"\\", start, end) >= 0:
        frame = frame.with_columns(map(_unescaped, text_columns(frame)))
    return frame.with_columns(
        _convert(column, declared[column.name], log)
        for column in text_columns(frame)
        if declared[column.name] in ("bool", *_TYPES)
    )


def _unescaped(column: pl.Series) -> pl.Series:
    escaped = column.filter(column.str.contains("\\", literal=True)).unique()
    return column.replace({cell: _unescape(cell) for cell in escaped}) if len(escaped) else column


def _convert(column: pl.Series, kind: str, log: FileLog) -> pl.Series:
    """Give text its declared type."""
    if kind == "bool":
        values = column == "T"
        valid = values | (column == "F")
    else:
        cells = present(column)
        values = parse_numbers(cells)
        valid = values.is_not_null() | cells.is_null()
    if not valid.all():
        row = (~valid).arg_true()[0]
        raise log.error(
            f"field {column.name!r} is declared as {kind}, but row {row + 1:,} has {column[row]!r}."
        )
    return values


def _unescape(text: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 16)]) if found[1] else b"\\"

    return re.sub(rb"\\x([0-9a-fA-F]{2})|\\\\", byte, text.encode()).decode("utf-8", "replace")
