"""How names, values and shares are written wherever a person reads them."""

import json
import math
import re
import unicodedata
from decimal import Decimal

_BARE = re.compile(r"[\w+\-/:<>=&]+(?:\.[\w+\-/:<>=&]+)*")
_KEYWORDS = {"missing", "not", "one", "and", "or", "then"}


def visible(text: str) -> str:
    """Escape the characters that could steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(
        char if unicodedata.category(char)[0] not in "CZ" or char == " " else ascii(char)[1:-1]
        for char in text
    )


def column(name: str) -> str:
    """Write a column's name in backticks, with its own doubled."""
    return "`" + visible(name).replace("`", "``") + "`"


def category(name: str) -> str:
    """Write a category bare if it is one plain word, and else as a JSON string."""
    if _BARE.fullmatch(name) and name.lower() not in _KEYWORDS:
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return quoted if quoted.isprintable() else json.dumps(name)


def number(value: float) -> str:
    """Write the shortest text that reads back as exactly this number."""
    value = float(value)
    if 1e-4 <= abs(value) < 1e15:
        return f"{value:,}".removesuffix(".0")
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return repr(value)
    return f"{Decimal(repr(value)).normalize():,f}"


def percent(share: float | None, sign: str = "%", like: float | None = None) -> str:
    """Write a share, with as many digits as ``like`` gets, but never rounded to all or nothing."""
    if share is None:
        return "n/a"
    if share <= 0 or share >= 1:
        return f"{100 * share:.0f}{sign}"
    like = share if like is None else like
    digits = 2 if 0 < min(like, 1 - like) < 0.01 else 1
    while round(100 * share, digits) in (0, 100) and digits < 12:
        digits += 1
    return f"{100 * share:.{digits}f}{sign}"
