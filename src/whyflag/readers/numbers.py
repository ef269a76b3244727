"""Numbers as people and programs spell them."""

import polars as pl

from whyflag.readers.options import DecimalMark

# Lower-case spellings of "no value". They mean that only in a column of numbers or dates.
MISSING_MARKERS = (
    *("", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
NUMBER_LIKE = (
    r"^[+\-\x{2212}]?(?:[$€£¥]?[0-9.,' \x{a0}\x{202f}\x{2019}]*[0-9]\.?(?:[eE][+-]?[0-9]+|\s?[%€])?"
    r"|0[xX][0-9a-fA-F]+|(?i:inf|infinity))$"
)
# A number with a unit or an accountant's sign, which is not parsed but is no category either.
MEASURE_LIKE = r"^\(?[+-]?[0-9][0-9.,]*(?:\)|-| [A-Za-z/]{1,5})$"
_SYMBOL = r"[$€£¥]\s?|\s?[%€]$"
_GAP = r"' \x{a0}\x{202f}\x{2019}"
_HEX = r"^0[xX][0-9a-fA-F]{1,15}$"
_ADDRESS = r"^(?:[12][0-9]{2}|[0-9]{1,2})(?:\.[0-2][0-9]{2}){3}$"


def present(cells: pl.Series) -> pl.Series:
    """Strip the cells and turn the markers of a missing value into nulls."""
    cells = cells.str.strip_chars()
    short = cells.filter(cells.str.len_bytes() <= max(map(len, MISSING_MARKERS))).unique()
    markers = short.filter(short.str.to_lowercase().is_in(MISSING_MARKERS))
    return cells.set(cells.is_in(markers.implode()), None) if len(markers) else cells


def parse_numbers(cells: pl.Series, decimal: DecimalMark = ".") -> pl.Series:
    """Parse cells that ``present`` has cleaned. What is not a number becomes null.

    The result is Int64 if every number is written as an integer that fits, and else Float64.
    """
    if decimal == "," or cells.cast(pl.Float64, strict=False).null_count() > cells.null_count():
        cells = _plain(cells, decimal)
    floats = cells.cast(pl.Float64, strict=False)
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == floats.null_count() else floats


def are_codes(cells: pl.Series) -> bool:
    """Say whether a number would lose part of some cell: a leading zero, or digits past int64."""
    if not cells.str.contains(r"^[0-9]+$").all():
        return False
    too_long = cells.cast(pl.Int64, strict=False).null_count() > cells.null_count()
    return too_long or bool(cells.str.contains(r"^0[0-9]").any())


def _plain(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Rewrite grouped digits, a decimal comma, one currency or %, and hex as a cast expects."""
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    cell = pl.col("cell")
    grouped = cell.str.contains(
        rf"^[+-]?[1-9][0-9]{{0,2}}(?:[{group}{_GAP}][0-9]{{3}})+(?:{mark}[0-9]*)?$"
    ) & ~cell.str.contains(_ADDRESS)
    plain = (
        pl.when(cell.str.contains(_HEX))
        .then(cell.str.slice(2).str.to_integer(base=16, strict=False).cast(pl.String))
        .when(grouped)
        .then(cell.str.replace_all(f"[{group}{_GAP}]", ""))
        .when(~cell.str.contains(group))
        .then(cell)
        .str.replace(",", ".", literal=True)
    )
    if cells.str.extract(f"({_SYMBOL})").str.strip_chars().drop_nulls().n_unique() == 1:
        cells = cells.str.replace(_SYMBOL, "")
    signed = cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
    return signed.to_frame("cell").select(plain.alias(cells.name)).to_series()
