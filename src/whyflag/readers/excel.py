"""Excel workbooks. A sheet is read as the CSV that it would be saved as."""

import csv
import io
from dataclasses import replace

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from whyflag.errors import listing
from whyflag.readers.delimited import read_delimited
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.sources import Source


def read_excel(source: Source, options: ReadOptions, log: FileLog) -> pl.DataFrame:
    """Read the sheet that the options name, or else the one with the most cells."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        names = book.sheet_names
        if options.sheet is not None and options.sheet not in names:
            raise log.error(f"it has no sheet {options.sheet!r}, only {listing(map(repr, names))}.")
        wanted = names if options.sheet is None else [options.sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        filled = [sheet for sheet in sheets if sheet.height]
    except CalamineError as error:
        raise log.error(f"this workbook is truncated or damaged ({error}).") from None
    if not filled:
        raise log.error("the workbook has no rows.")
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if len(filled) > 1:
        log.note(
            f"read only the largest sheet, {sheet.name!r}. Choose among "
            f"{listing(repr(other.name) for other in filled)} with --sheet.",
            serious=True,
        )
    log.check_width(sheet.width)
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=options.skip_lines is None)
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    saved = Source(source.name, text.getvalue().encode())
    return read_delimited(saved, replace(options, separator=","), log)


def _cell(value: object) -> object:
    """Write whole numbers as integers, since Excel keeps every number as a float."""
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**63
        else value
    )
