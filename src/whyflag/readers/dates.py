"""Dates and times as people and programs spell them."""

import re

import polars as pl

from whyflag.readers.options import DateOrder

DATE_LIKE = (
    r"^(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}"
    r"|[0-9]{2}\.[01][0-9]\.[0-9]{2}"
    r"|[0-9]{1,2}[-/ ][A-Za-z]{3,9}[-/ ][0-9]{2,4}|[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4})"
    r"(?:(?:T|,? +)[0-9]{1,2}:[0-9]{2}[0-9:.,]* ?(?:[AaPp][Mm]|Z|UTC|[+-][0-9:]{2,5})?)?$"
)
_TIMES = (" %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_ZONED_TIMES = (" %H:%M:%S%.f%#z", " %H:%M%#z")


def date_readings(cells: pl.Series, order: DateOrder | None) -> list[pl.Series]:
    """Return each different way to read all the cells as times: none, one, or two if ambiguous.

    Times with an offset come back in UTC, and others with no time zone.
    """
    first = cells.drop_nulls()[0]
    cells = (
        cells.str.replace(r"([0-9])(?:T|,? +)([0-9]{1,2}:)", "${1} ${2}")
        .str.replace(r"(:[0-9]{2}),", "${1}.")
        .str.replace(r" ?(?:Z|UTC)$", "+00:00")
        .str.replace(r" ([+-][0-9:]+)$", "${1}")
    )
    zoned = bool(cells.str.contains(r":[0-9.]+[+-][0-9]").any())
    readings: list[pl.Series] = []
    for date in _date_formats(first, order):
        times = _parse(cells, [date + time for time in (_ZONED_TIMES if zoned else _TIMES)])
        if times is not None and not any(times.equals(other) for other in readings):
            readings.append(times)
    return readings


def _date_formats(cell: str, order: DateOrder | None) -> list[str]:
    if found := re.match(r"\d{4}([-/.])", cell):
        return [found[1].join(["%Y", "%m", "%d"])]
    if found := re.match(r"[A-Za-z]+ \d+(,?)", cell):
        return [f"%B %d{found[1]} %Y"]
    found = re.match(r"\d+([-/. ])(\w+)[-/. ](\d+)", cell)
    if found is None:
        return []
    gap, year = found[1], "%Y" if len(found[3]) == 4 else "%y"
    if not found[2].isdigit():
        return [gap.join(["%d", "%B", year])]
    formats = {"dmy": gap.join(["%d", "%m", year]), "mdy": gap.join(["%m", "%d", year])}
    # No locale writes month first with points.
    order = order or ("dmy" if gap == "." else None)
    return [formats[order]] if order else list(formats.values())


def _parse(cells: pl.Series, formats: list[str]) -> pl.Series | None:
    """Parse with each format in turn, since writers leave out seconds or midnight when zero."""
    times = None
    for form in formats:
        parsed = cells.str.to_datetime(form, time_unit="us", strict=False)
        times = parsed if times is None else times.zip_with(times.is_not_null(), parsed)
        if times.null_count() == cells.null_count():
            return times
    return None
