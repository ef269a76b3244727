"""Giving columns of text their types."""

import polars as pl

from whyflag.errors import counted, listing
from whyflag.names import match_names
from whyflag.readers.dates import DATE_LIKE, date_readings
from whyflag.readers.numbers import NUMBER_LIKE, are_codes, parse_numbers, present
from whyflag.readers.options import DateOrder, DecimalMark, FileLog, ReadOptions

_GLANCE = 64  # cells that are looked at before a whole column is
_EITHER_MARK = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def text_columns(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if column.dtype == pl.String]


def replace_text(frame: pl.DataFrame, changes: dict[str, str | None]) -> pl.DataFrame:
    """Replace whole cells in every text column."""
    for old, new in changes.items():
        found = ((column, column == old) for column in text_columns(frame))
        frame = frame.with_columns(column.set(equal, new) for column, equal in found if equal.any())
    return frame


def usual_markers(sample: pl.DataFrame) -> dict[str, str]:
    """Find each column's first spelling of a missing value, other than an empty cell."""
    cell = pl.all()
    found = sample.select(cell.filter(cell.is_in(["-", "?", "NA", "null", "NULL"])).first())
    return {name: marker for name, marker in found.row(0, named=True).items() if marker}


def plain_types(
    sample: pl.DataFrame, markers: dict[str, str], options: ReadOptions
) -> dict[str, pl.DataType]:
    """Choose, from a sample of text, the columns that polars can parse as numbers unaided."""
    kept = set(match_names(options.text, sample.columns).values())
    types: dict[str, pl.DataType] = dict.fromkeys(sample.columns, pl.String())
    sample = sample.with_columns(sample[name].replace(text, None) for name, text in markers.items())
    cell = pl.all().str.strip_chars_start().replace("", None)
    tests = (
        cell.cast(pl.Int64, strict=False).count(),
        cell.cast(pl.Float64, strict=False).count(),
        cell.count(),
        cell.str.contains(r"^(?:0[0-9]+|[0-9]{19,})$").sum(),
        (cell.str.contains(".", literal=True) & ~cell.str.contains(_EITHER_MARK)).sum(),
    )
    counts = zip(*(sample.select(test).row(0) for test in tests), strict=True)
    for name, (integers, floats, cells, codes, points) in zip(sample.columns, counts, strict=True):
        if name in kept or codes or not cells:
            continue
        if integers == cells:
            types[name] = pl.Int64()
        elif floats == cells and points and options.decimal != ",":
            types[name] = pl.Float64()
    return types


def type_columns(
    frame: pl.DataFrame, options: ReadOptions, log: FileLog, *, commas_likely: bool = False
) -> pl.DataFrame:
    """Turn text columns into numbers, times or booleans where every cell agrees.

    ``commas_likely`` says that the file comes from where ``1.234`` may be a thousand.
    """
    kept = set(match_names(options.text, frame.columns).values())
    typed: dict[str, pl.Series] = {}
    numbers: dict[str, dict[DecimalMark, pl.Series]] = {}
    for column in text_columns(frame):
        if column.name in kept:
            continue
        if looks_like(column, NUMBER_LIKE) and (readings := _number_readings(column, options)):
            numbers[column.name] = readings
        elif len(times := time_readings(column, options.dates)) == 1:
            typed[column.name] = times[0]
        elif looks_like(column, "^(?i:true|false)$"):
            words = present(column).str.to_lowercase()
            if words.is_in(["true", "false"]).all():
                typed[column.name] = words == "true"
    typed |= _settle_numbers(frame, numbers, options, log, commas_likely)
    return frame.with_columns(typed.values())


def strip_padding(frame: pl.DataFrame, log: FileLog) -> pl.DataFrame:
    """Strip text cells, unless padding is the exception in a column and tells two values apart."""
    stripped = []
    for column in text_columns(frame):
        if not (column.str.starts_with(" ").any() or column.str.ends_with(" ").any()):
            continue
        cells = column.str.strip_chars()
        cells = cells.set(cells == "", None)
        merges = cells.drop_nulls().n_unique() < column.filter(cells.is_not_null()).n_unique()
        if not merges or 2 * (cells != column).sum() > cells.count():
            stripped.append(cells)
    if stripped:
        names = listing(repr(column.name) for column in stripped)
        log.note(f"stripped the padding in {counted(len(stripped), 'column')}: {names}.")
    return frame.with_columns(stripped)


def time_readings(column: pl.Series, order: DateOrder | None) -> list[pl.Series]:
    """Return each way to read a text column as times. There are two if it is ambiguous."""
    return date_readings(present(column), order) if looks_like(column, DATE_LIKE) else []


def looks_like(column: pl.Series, pattern: str) -> bool:
    """Say whether the column has values and the first few match the pattern."""
    first = present(column.head(_GLANCE)).drop_nulls()
    if first.is_empty() and column.count():
        first = present(column.unique(maintain_order=True)).drop_nulls().head(_GLANCE)
    return not first.is_empty() and bool(first.str.contains(pattern).all())


def _number_readings(column: pl.Series, options: ReadOptions) -> dict[DecimalMark, pl.Series]:
    """Parse the column under each decimal mark that fits all of it. Integers fit both alike."""
    marks: list[DecimalMark] = [options.decimal] if options.decimal else [".", ","]
    for part in (column.head(_GLANCE), column):
        cells = present(part)
        parsed = {mark: parse_numbers(cells, mark) for mark in marks}
        readings = {m: got for m, got in parsed.items() if got.null_count() == cells.null_count()}
        marks = list(readings)
        if not marks:
            return {}
    if not cells.str.contains("[.,]").any():
        return {} if are_codes(cells) else {marks[0]: readings[marks[0]]}
    return readings


def _settle_numbers(
    frame: pl.DataFrame,
    numbers: dict[str, dict[DecimalMark, pl.Series]],
    options: ReadOptions,
    log: FileLog,
    commas_likely: bool,
) -> dict[str, pl.Series]:
    """Pick each column's reading by the decimal mark that the other columns prove."""
    proved: set[DecimalMark] = {"."} if pl.Float64 in frame.dtypes else set()
    for name, readings in numbers.items():
        if len(readings) == 1 and frame[name].str.contains("[0-9][.,]|[.,][0-9]").any():
            proved.update(readings)
    settled = {}
    for name, readings in numbers.items():
        if len(readings) == 2:
            if len(proved) == 1:
                settled[name] = readings[next(iter(proved))]
            elif proved or commas_likely or frame[name].str.contains(",").any():
                row = frame[name].str.contains("[0-9][.,]").arg_true()[0]
                raise log.error(
                    f"column {name!r} has {frame[name][row]!r} in row {row + 1:,}, and nothing in "
                    "the file shows whether that mark separates decimals or thousands. "
                    "Name the decimal mark with --decimal '.' or --decimal ','."
                )
            else:
                settled[name] = readings["."]
        elif "," in readings and len(proved) == 2 and not options.decimal:
            log.note(
                f"column {name!r} is kept as text: it has decimal commas or lists, and other "
                "columns have decimal points.",
                serious=True,
            )
        else:
            (settled[name],) = readings.values()
    log.decimal = next(iter(proved)) if len(proved) == 1 else None
    if proved == {","}:
        log.note("read commas as decimal marks.")
    return settled
