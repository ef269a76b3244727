"""CSV and its relatives, with or without a header."""

import re
from dataclasses import dataclass

import polars as pl

from whyflag.names import unique_names
from whyflag.readers.cells import plain_types, strip_padding, type_columns, usual_markers
from whyflag.readers.headerless import known_names
from whyflag.readers.layout import Layout, find_layout
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.records import Block, read_records, split_line
from whyflag.readers.sources import Bytes, Source

_SAMPLE_LINES = 300
_SAMPLE_BYTES = 2**20
_TAIL_BYTES = 2**16
_TOTAL = re.compile(r"(?i)(grand )?(total|sum)s?:?")


@dataclass(frozen=True)
class Plan:
    """What the first lines of a file say of its rows. ``types`` are those that polars can parse
    unaided, and ``unset`` has some columns' own spelling of a missing value."""

    layout: Layout
    types: dict[str, pl.DataType]
    unset: dict[str, str]


def read_delimited(source: Source, options: ReadOptions, log: FileLog) -> pl.DataFrame:
    """Read delimited text. If the log has a plan, the text is rows that follow those of the
    plan."""
    data, start, line = source.data, 0, 1
    if log.plan is None:
        log.plan, start = _plan(data, options, log)
        line += log.plan.layout.first_row
    layout, types = log.plan.layout, log.plan.types
    end = _end_of_rows(data, start, layout, log) if source.last else len(data)
    block = Block(source, start, end, line, layout.separator, True, layout.header, log.plan.unset)
    frame = read_records(block, types, log)
    unnamed = [name for name, raw in zip(types, layout.header, strict=False) if not raw]
    frame = frame.drop(name for name in unnamed if frame[name].null_count() == frame.height)
    frame = type_columns(frame, options, log, commas_likely=layout.separator == ";")
    return strip_padding(frame, log) if data.find(b" ", start) >= 0 else frame


def _plan(data: Bytes, options: ReadOptions, log: FileLog) -> tuple[Plan, int]:
    """Also return where the rows start."""
    ends = _line_ends(data, options.skip_lines or 0)
    lines = data[: ends[-1]].decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    layout = find_layout(lines, options, log)
    names = unique_names(layout.header or known_names(layout.rows) or [""] * layout.width)
    if layout.header:
        split = (split_line(line, layout.separator) for line in lines[: layout.first_row])
        padded = {cell.strip(): cell for cells in split for cell in reversed(cells)}
        log.raw_names = {
            name: padded.get(cell, cell)
            for name, cell in zip(names, layout.header, strict=True)
            if cell
        }
    if not layout.header and names[0] == "column_1":
        log.note(
            f"found no header, so the columns are column_1 to column_{layout.width}. "
            "Give --header if the first line holds names."
        )
    sample = pl.DataFrame(layout.rows, dict.fromkeys(names, pl.String), orient="row")
    markers = usual_markers(sample)
    types = plain_types(sample, markers, options)
    unset = {name: marker for name, marker in markers.items() if types[name] != pl.String}
    return Plan(layout, types, unset), ends[min(layout.first_row, len(ends) - 1)]


def _line_ends(data: Bytes, skipped: int) -> list[int]:
    """Return 0 and the offset after each of the first lines."""
    ends = [0]
    while ends[-1] < len(data) and len(ends) <= skipped + _SAMPLE_LINES:
        ends.append(data.find(b"\n", ends[-1]) + 1 or len(data))
        if len(ends) > skipped + 5 and ends[-1] - ends[skipped] > _SAMPLE_BYTES:
            break
    return ends


def _end_of_rows(data: Bytes, start: int, layout: Layout, log: FileLog) -> int:
    """Return where the rows end: at the end of the file, nfdump's summary, or a row of totals."""
    tail = max(start - 1, len(data) - _TAIL_BYTES, 0)
    summary = data.rfind(b"\nSummary", tail)
    if summary >= 0 and b"avg_bps" in data[summary:]:
        log.note("passed over nfdump's summary.")
        return summary + 1
    last = tail + data[tail:].rstrip().rfind(b"\n") + 1
    cells = split_line(data[last:].decode("utf-8", "replace").strip("\r\n"), layout.separator)
    first = next(filter(None, cells), "")
    if last > start and _TOTAL.fullmatch(first) and sum(first in row for row in layout.rows) < 2:
        log.note(f"passed over the last row, which holds totals ({first!r}).", serious=True)
        return last
    return len(data)
