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


_VALUE = rf"{_NUMBER}|-?infinity"
_REASON = re.compile(
    rf"`(?P<name>(?:[^`]|``)+)` is (?P<value>{_WORD}|{_NUMBER})\. "
    r"Of (?P<rows>[\d,]+) (?:similar )?(?:normal )?rows"
    rf"(?: \((?P<where>.*?)\))?, (?:(?P<many>[\d,]+) ha(?:s|ve) (?P<usual>.*?) and )??"
    rf"(?:none|only (?P<few>[\d,]+)) ha(?:s|ve) (?P<rare>.*?)\.(?: |$)"
)


def recount(text, row, training):
    """Check every count in a detector's reason against the training rows, and count the claims."""
    found = list(_REASON.finditer(text))
    assert len(found) == text.count(". Of "), text
    rows = _dicts(training)
    for match in found:
        name, where = match["name"], match["where"] or "any row"
        value = "no value" if match["value"] == "missing" else match["value"]
        assert selects(where, row), text
        if (id(training), where) not in _SELECTED:
            _SELECTED[id(training), where] = [r for r in rows if selects(where, r)]
        cells = [other[name] for other in _SELECTED[id(training), where]]
        assert len(cells) == _number(match["rows"]), text
        assert _has(row[name], value), text
        if match["many"]:
            assert sum(_has(cell, match["usual"]) for cell in cells) == _number(match["many"]), text
        rare = match["rare"]
        if rare == "the same":
            rare = value
        assert sum(_has(cell, rare) for cell in cells) == _number(match["few"] or "0"), text
        # The row is among the few, or it is the bound that none is beyond.
        assert _has(row[name], rare) or (not match["few"] and rare.endswith(match["value"])), text
    return len(found)


_SELECTED, _TABLES = {}, {}


def _dicts(frame):
    if id(frame) not in _TABLES:
        _TABLES[id(frame)] = frame, frame.to_dicts()
    return _TABLES[id(frame)][1]


def _number(text):
    return float(text.replace(",", ""))


def _has(cell, text):
    if cell is None or cell != cell or text == "no value":
        return (cell is None or cell != cell) and text == "no value"
    if isinstance(cell, str):
        return cell == (json.loads(text) if text[0] == '"' else text)
    if match := re.fullmatch(
        rf"(?:more than ({_VALUE}))?(?: and )?(?:less than ({_VALUE}))?", text
    ):
        return (not match[1] or cell > _number(match[1])) and (
            not match[2] or cell < _number(match[2])
        )
    ends = text.split(" to ")
    return _number(ends[0]) <= cell <= _number(ends[-1])
