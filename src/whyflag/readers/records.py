"""Parsing a block of separated fields, for CSV, Zeek and ARFF alike.

polars parses the block as it stands. If that fails, or may have hidden a short or swallowed line,
the lines are tidied one by one and parsed again.
"""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from whyflag.readers.cells import replace_text, text_columns
from whyflag.readers.options import FileLog
from whyflag.readers.sources import HEAD_BYTES, Source

_USUAL = 10  # rows that make a value usual enough to recognise its beginning as cut off


@dataclass(frozen=True)
class Block:
    """The bytes ``start`` to ``end`` of a source, which begin on line ``first_line`` (from 1).

    ``header`` holds the cells of a header that may recur among the rows. ``unset`` gives, for some
    columns, one more spelling of a missing value than an empty field.
    """

    source: Source
    start: int
    end: int
    first_line: int
    separator: str
    quoted: bool = True
    header: Sequence[str] = ()
    unset: Mapping[str, str] = field(default_factory=dict)

    def content(self) -> bytes:
        return self.source.data[self.start : self.end]

    @cached_property
    def has_quotes(self) -> bool:
        return self.quoted and self.source.data.find(b'"', self.start, self.end) >= 0

    @property
    def ends_mid_line(self) -> bool:
        return self.source.data[self.end - 1 : self.end] not in b"\r\n"


def read_records(block: Block, types: Mapping[str, pl.DataType], log: FileLog) -> pl.DataFrame:
    """Parse the block. A column with a cell that does not fit its type comes back as text."""
    frame = _parse_as_it_stands(block, types)
    last_line_kept = True
    if frame is None:
        tidied, last_line_kept = _tidy(block, len(types), log)
        frame = _parse_leniently(tidied, block, types)
    if block.has_quotes:
        frame = replace_text(frame, {"": None})
    if block.ends_mid_line and last_line_kept and _cut_in_last_cell(frame):
        log.skip([block.first_line + block.content().count(b"\n")], "half written")
        return frame.head(-1)
    return frame


def split_line(line: str, separator: str) -> list[str]:
    """Split one line of CSV, and take its quotes literally if they do not pair up."""
    return _split_record([line], 0, separator)[0]


def _parse(
    data: Path | bytes,
    block: Block,
    types: Mapping[str, pl.DataType],
    *,
    skip_lines: int = 0,
    lenient: bool = False,
) -> pl.LazyFrame:
    return pl.scan_csv(
        data,
        has_header=False,
        schema=types,
        separator=block.separator,
        quote_char='"' if block.quoted else None,
        skip_lines=skip_lines,
        null_values=dict(block.unset) or None,
        encoding="utf8-lossy",
        ignore_errors=lenient,
        glob=False,
    )


def _parse_as_it_stands(block: Block, types: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
    data, path = block.source.data, block.source.path
    has_quotes = block.has_quotes
    spaced_quote = re.escape(block.separator.encode()) + b' +"'
    if has_quotes and re.search(spaced_quote, data[block.start : block.start + HEAD_BYTES]):
        return None
    try:
        if path and block.end == len(data):
            frame = _parse(path, block, types, skip_lines=block.first_line - 1).collect()
        else:
            frame = _parse(block.content(), block, types).collect()
    except (pl.exceptions.PolarsError, OSError):
        return None
    text = text_columns(frame)
    if len(text) == frame.width and not frame.is_empty():
        first = frame.to_series(0).str.strip_chars("\ufeff \t")
        if (first == "").any() or (block.header and (first == block.header[0]).any()):
            return None
    if has_quotes and _count(block, b"\n") + block.ends_mid_line != frame.height:
        return None
    if frame[:, -1].has_nulls():
        # polars fills a short line with nulls, so only the count of separators can tell.
        inside = (
            sum(int(cells.str.count_matches(block.separator, literal=True).sum()) for cells in text)
            if has_quotes
            else 0
        )
        expected = frame.height * (frame.width - 1) + inside
        if _count(block, block.separator.encode()) != expected:
            return None
        if frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None
    return frame


def _count(block: Block, byte: bytes) -> int:
    data, step = np.frombuffer(block.source.data, np.uint8)[block.start : block.end], 2**18
    return sum(
        int(np.count_nonzero(data[at : at + step] == ord(byte))) for at in range(0, len(data), step)
    )


def _parse_leniently(data: bytes, block: Block, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    # The blank first line keeps polars from taking the first bytes for a compression's magic.
    data = b"\n" + data
    frame = _parse(data, block, types, skip_lines=1, lenient=True).collect()
    doubted = [column.name for column in frame if column.dtype != pl.String and column.has_nulls()]
    if not doubted:
        return frame
    text = _parse(data, block, dict.fromkeys(types, pl.String()), skip_lines=1)
    again = text.select(pl.selectors.by_name(doubted)).collect()
    return frame.with_columns(c for c in again if c.null_count() < frame[c.name].null_count())


def _tidy(block: Block, width: int, log: FileLog) -> tuple[bytes, bool]:
    """Return the lines that are whole rows, and whether the last line is among them."""
    lines = io.TextIOWrapper(io.BytesIO(block.content()), "utf-8-sig", "replace").readlines()
    separator, header = block.separator, list(block.header)
    header_start = next(filter(None, header), "\n\n")
    filler = separator + " \t\n"
    kept = io.StringIO()
    writer = csv.writer(kept, delimiter=separator, lineterminator="\n")
    ragged: list[int] = []
    rows = empty = headers = at = kept_until = 0
    while at < len(lines):
        line, used = lines[at], 1
        has_quote = block.quoted and '"' in line
        if (
            not has_quote
            and line.count(separator) == width - 1
            and header_start not in line
            and line.strip(filler)
        ):
            kept.write(line if line.endswith("\n") else line + "\n")
        else:
            cells = line.rstrip("\n").split(separator)
            if block.quoted:
                cells, used = _split_record(lines, at, separator, width)
            names = [cell.strip("\ufeff \t") for cell in cells]
            if not any(names):
                empty, used = empty + 1, -used
            elif header and names + [""] * (width - len(names)) == header:
                headers, used = headers + 1, -used
            elif not _fits(cells, width, header) or _open_quote(line):
                ragged.append(block.first_line + at)
                used = -used
            elif block.quoted:
                writer.writerow([*cells, ""][:width])
            else:
                kept.write(separator.join(cells[:width]) + "\n")
        at += abs(used)
        if used > 0:
            rows, kept_until = rows + 1, at
    if block.ends_mid_line and ragged[-1:] == [block.first_line + len(lines) - 1]:
        log.skip([ragged.pop()], "half written")
    if len(ragged) > rows:
        raise log.error(
            f"most lines do not have {width} fields separated by {separator!r}, starting with "
            f"line {ragged[0] + log.lines_before:,}. Check the file, or give --separator or "
            "--skip-lines."
        )
    log.skip(ragged, f"not {width} fields")
    log.pass_over(empty, "empty row")
    log.pass_over(headers, "repeated header")
    return kept.getvalue().encode(), kept_until == len(lines)


def _fits(cells: list[str], width: int, header: list[str]) -> bool:
    """Allow empty fields past the last column, and none for a last column that has no name."""
    if len(cells) < width:
        return len(cells) == width - 1 and header[-1:] == [""]
    return not "".join(cells[width:]).strip()


def _open_quote(line: str) -> bool:
    return not line.endswith("\n") and line.count('"') % 2 == 1 and not line.endswith('"')


def _split_record(
    lines: Sequence[str], at: int, separator: str, width: int | None = None
) -> tuple[list[str], int]:
    """Return the cells of the record that begins at a line, and how many lines it takes."""
    line = lines[at].strip() if separator == " " else lines[at].rstrip("\r\n")
    if '"' not in line:
        return (line.split() if separator == " " else line.split(separator)), 1
    following = (line + "\n" if i == at else lines[i] for i in range(at, len(lines)))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
        if reader.line_num == 1 or len(cells) == width:
            return cells, reader.line_num
    except csv.Error:
        pass
    return line.split(separator), 1


def _cut_in_last_cell(frame: pl.DataFrame) -> bool:
    """Say whether the very last cell is new, and only the beginning of a usual value."""
    column = frame[:, -1]
    if column.dtype != pl.String or frame.height <= _USUAL:
        return False
    last, before = column[-1] or "", column.head(-1).fill_null("")
    if (before == last).any():
        return False
    longer = before.filter(before.str.starts_with(last) & (before != last + "."))
    return bool((longer.unique_counts() >= _USUAL).any()) and not last[-1:].isdigit()
