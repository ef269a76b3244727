"""An independent reading of printed conditions, as a person would apply them to a row."""

import json
import math
import re

_WORD = r'"(?:[^"\\]|\\.)*"|[^\s,"]+'
_NUMBER = r"-?[\d,]+(?:\.\d+)?(?:e[+-]?\d+)?"
_CONDITION = re.compile(
    rf"(?:(?P<lower>{_NUMBER}) < )?`(?P<name>(?:[^`]|``)+)` "
    rf"(?:≤ (?P<upper>{_NUMBER})|> (?P<above>{_NUMBER})|is (?P<present>not )?(?P<gap>missing)"
    rf"|is (?P<outside>not )?(?:one of )?(?P<words>(?:{_WORD})(?:, (?:{_WORD}))*))"
    r"(?P<missing> \(or missing\))?(?: AND |$)"
)


def selects(text, row):
    """Say whether conditions joined by AND hold for a row, given as a dict."""
    found = list(_CONDITION.finditer(text))
    assert "".join(match[0] for match in found) == text or text == "any row", text
    return all(_holds(match, row[match["name"].replace("``", "`")]) for match in found)


def _holds(match, value):
    absent = value is None or (isinstance(value, float) and math.isnan(value))
    if match["gap"]:
        return absent != bool(match["present"])
    if absent:
        return bool(match["missing"])
    if match["words"]:
        words = [json.loads(w) if w[0] == '"' else w for w in re.findall(_WORD, match["words"])]
        spelled = str(value).lower() if isinstance(value, bool) else str(value)
        return (spelled in words) != bool(match["outside"])
    lower, upper = (
        b and float(b.replace(",", "")) for b in (match["lower"] or match["above"], match["upper"])
    )
    return (lower is None or value > lower) and (upper is None or value <= upper)
