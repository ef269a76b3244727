"""Working out how delimited text is laid out: its separator, title lines and header."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from whyflag.readers.dates import DATE_LIKE
from whyflag.readers.numbers import MISSING_MARKERS, NUMBER_LIKE
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.records import split_line

# In order of preference where several fit: a decimal comma can make a comma fit by accident.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_MOST_TITLE_LINES = 50

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """``first_row`` counts the lines above the data, and ``rows`` is a sample of the data."""

    separator: str
    header: Row
    width: int
    first_row: int
    rows: list[Row]


def find_layout(lines: list[str], options: ReadOptions, log: FileLog) -> Layout:
    """Find the layout from the first lines of a file. Whatever the options say is taken as is."""
    top = options.skip_lines or 0
    separator = options.separator
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]):
        separator, top = separator or declared[1], max(top, 1)
    filled = [at for at in range(top, len(lines)) if lines[at].strip()]
    if not filled:
        raise log.error("the file has no rows.")
    separator = separator or _find_separator([lines[at] for at in filled])
    records = _records(lines, filled, separator)
    log.check_width(max(map(len, records.values()), default=0))
    if not records:
        raise log.error("the file has no rows.")
    width = _usual_width(list(records.values()))
    header_at, first_row = _find_header(records, width, options)
    if header_at is None:
        header = []
    else:
        header = [cell.strip() for cell in records[header_at]]
        header = _fit_header(header, width, [row for at, row in records.items() if at > header_at])
    above = [at + 1 for at in records if at < first_row and at != header_at]
    if above:
        shown = lines[above[0] - 1].strip()[:60]
        log.note(f"passed over {len(above)} line(s) above the data, starting with {shown!r}.")
    width = len(header) or width
    rows = [row for at, row in records.items() if at >= first_row and len(row) == width]
    return Layout(separator, header, width, first_row, [r for r in rows if _stripped(r) != header])


def _stripped(row: Row) -> Row:
    return [cell.strip() for cell in row]


def _records(lines: list[str], filled: list[int], separator: str) -> dict[int, Row]:
    """Split the lines that are not empty, by line index. Quoted line breaks are kept inside."""
    records = {}
    until = 0
    for at in filled:
        if at < until:
            continue
        line, until = lines[at], at + 1
        if line.count('"') % 2 and re.search(rf'(^|{re.escape(separator)})"', line):
            closing = (i for i in range(until, len(lines)) if lines[i].count('"') % 2)
            until = next(closing, at) + 1
            line = "\n".join(lines[at:until])
        cells = split_line(line, separator)
        if any(_stripped(cells)):
            records[at] = cells
    return records


def _usual_width(rows: list[Row]) -> int:
    """Return the width that accounts for most cells, so that titles cannot outvote a few rows."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width == len(rows[0])))


def _find_separator(lines: list[str]) -> str:
    """Choose the separator that gives the most lines one width."""
    lines = lines[:200]

    def agreement(separator: str) -> tuple[float, bool]:
        rows = list(_records(lines, list(range(len(lines))), separator).values()) or [[""]]
        width = _usual_width(rows)
        share = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0
        return share, len(rows[0]) == width

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator][0])
    (share, from_top), (spaced, spaced_from_top) = scores[best], agreement(" ")
    if best == "," and not from_top and _are_values(lines[1:]).all():
        return _NO_SEPARATOR  # one column of numbers with commas in them, below its name
    if spaced > max(share, 0.9) and (spaced_from_top or len(lines[-1].split()) > 3):
        return " "
    return best if share > 0.3 or (share and from_top) else _NO_SEPARATOR


def _are_values(cells: list[str]) -> pl.Series:
    """Mark numbers and dates true, other text false, and missing cells null."""
    text = pl.Series(cells, dtype=pl.String).str.strip_chars()
    values = text.str.contains(NUMBER_LIKE) | text.str.contains(DATE_LIKE)
    return values.set(text.str.to_lowercase().is_in(MISSING_MARKERS), None)


def _find_header(
    records: dict[int, Row], width: int, options: ReadOptions
) -> tuple[int | None, int]:
    """Return the index of the header line, if there is one, and of the first line of data."""
    indexes = list(records)
    if options.skip_lines is not None and options.header is not None:
        return (indexes[0], _after(records, indexes[0])) if options.header else (None, indexes[0])
    full = [at for at in indexes if len(records[at]) == width]
    grid = _are_values([cell for at in full for cell in records[at]]).to_list()
    kinds = {at: grid[i * width : (i + 1) * width] for i, at in enumerate(full)}
    lower = list(kinds.values())[len(full) // 2 :]
    numeric = [
        column
        for column, cells in enumerate(zip(*lower, strict=True))
        if cells.count(True) > 4 * cells.count(False)
    ]
    # Lines at the top that hold no value where the rows below do: titles, names or units.
    wordy = []
    for at in indexes[:_MOST_TITLE_LINES]:
        if at in kinds and (not numeric or any(kinds[at][column] for column in numeric)):
            break
        wordy.append(at)
    named = [
        at
        for at in wordy
        if (
            any(kinds[at][c] is False for c in numeric)
            if at in kinds
            else _near(records[at], width)
        )
    ]
    if options.header is False:
        return None, indexes[0] if options.skip_lines is not None else full[0]
    if named:
        header = max(named, key=lambda at: len(set(filter(None, _stripped(records[at])))))
        units = [at for at in named if at in kinds and len(numeric) > 1]
        if header in kinds or not _is_header(full, records, kinds, numeric):
            return header, _after(records, max([header, *units]))
    # A title that a spreadsheet has padded with separators fills only its first cells.
    titles = 0
    while width > 2 and titles < len(full) - 1 and not any(_stripped(records[full[titles]])[1:]):
        titles += 1
    if options.header or _is_header(full[titles:], records, kinds, numeric):
        return full[titles], _after(records, full[titles])
    return None, _first_data_line(records, full[0])


def _after(records: dict[int, Row], at: int) -> int:
    return at + 1 + sum(cell.count("\n") for cell in records[at])


def _near(row: Row, width: int) -> bool:
    """Say whether a row could name the columns though it is a little wider or narrower."""
    names = [cell for cell in _stripped(row) if cell]
    return len(names) >= max(2, width - 1) and not _are_values(names).any()


def _first_data_line(records: dict[int, Row], first_full: int) -> int:
    """Count a ragged line at the top as data if it holds values, so that its loss is reported."""
    ragged = (at for at, row in records.items() if at < first_full and len(row) > 1)
    return next((at for at in ragged if _are_values(records[at]).any()), first_full)


def _is_header(
    full: list[int],
    records: dict[int, Row],
    kinds: dict[int, list[bool | None]],
    numeric: list[int],
) -> bool:
    """Decide for a first row that has numbers in it, or that stands above nothing but text."""
    first = _stripped(records[full[0]])
    below = [row for at in full[1:] if (row := _stripped(records[at])) != first]
    text = [column for column in range(len(first)) if column not in numeric]
    recurring = sum(any(row[c] == first[c] for row in below) for c in text if first[c])
    if any(kinds[full[0]][column] is False for column in numeric):
        return not recurring
    if not numeric:
        return 2 * recurring < len(text)
    # Columns named 0, 1, 2 by pandas, or by years.
    numbers = [first[column] for column in numeric if first[column]]
    if recurring or len(numbers) < 2 or not all(map(str.isdecimal, numbers)) or len(numbers[0]) > 4:
        return False
    start = int(numbers[0])
    counts_up = numbers == [str(start + step) for step in range(len(numbers))]
    return counts_up and ((start == 0 and len(numbers) > 2) or 1900 <= start <= 2100)


def _fit_header(header: Row, width: int, rows: list[Row]) -> Row:
    """Line the names up with rows that have a trailing separator, or row names as R writes."""
    while len(header) > width and not header[-1]:
        header = header[:-1]
    if len(header) == width - 1:
        trailing = not any(row[-1].strip() for row in rows if len(row) == width)
        return [*header, ""] if trailing else ["", *header]
    return header
