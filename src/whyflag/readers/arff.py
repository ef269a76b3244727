"""Weka's ARFF, dense or sparse."""

import re
from dataclasses import dataclass, replace

import polars as pl

from whyflag.names import match_names, unique_names
from whyflag.readers.cells import replace_text, type_columns
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.records import Block, read_records
from whyflag.readers.sources import Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|%.*|[^\s,]+|,")
_NUMERIC = ("numeric", "real", "integer")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class _Attribute:
    """``zero`` is the value that a sparse row leaves out."""

    name: str
    kind: str
    zero: str


def is_arff(head: bytes) -> bool:
    """Say whether the first line that is no comment declares a relation, or comments fill all."""
    lines = (line.strip() for line in head.removeprefix(b"\xef\xbb\xbf").splitlines())
    first = next((line for line in lines if line and not line.startswith(b"%")), b"")
    return first.lower().startswith((b"@relation", b"@attribute"))


def read_arff(source: Source, options: ReadOptions, log: FileLog) -> pl.DataFrame:
    """Read an ARFF file. Nominal and string attributes stay text."""
    lines = str(source.data, "utf-8-sig", "replace").split("\n")
    attributes, first = _read_header(lines, log)
    rows = "\n".join(_as_csv(line.strip(), attributes) for line in lines[first:]).encode()
    names = unique_names([attribute.name for attribute in attributes])
    kinds = dict(zip(names, (attribute.kind for attribute in attributes), strict=True))
    kinds |= dict.fromkeys(match_names(options.text, names).values(), "string")
    block = Block(Source(source.name, rows), 0, len(rows), first + 1, ",")
    frame = replace_text(read_records(block, dict.fromkeys(names, pl.String()), log), {"?": None})
    text = tuple(name for name in names if kinds[name] not in (*_NUMERIC, "date"))
    frame = type_columns(frame, replace(options, text=text, decimal="."), log)
    return frame.with_columns(
        column.cast(pl.Float64)
        for column in frame
        if kinds[column.name] in _NUMERIC and column.null_count() == frame.height
    )


def _read_header(lines: list[str], log: FileLog) -> tuple[list[_Attribute], int]:
    attributes: list[_Attribute] = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.lower().startswith("@data") and attributes:
            return attributes, number
        if not line or line.lower().startswith(("%", "@relation")):
            continue
        found = _ATTRIBUTE.match(line)
        if found is None:
            raise log.error(f"line {number:,} is not an ARFF attribute: {line[:60]!r}.")
        name, declared = _unquote(found[1]), found[2]
        kind = "nominal" if declared.startswith("{") else declared.split()[0].lower()
        if kind not in (*_NUMERIC, "nominal", "string", "date"):
            raise log.error(f"line {number:,}: attributes of type {kind!r} are not supported.")
        values = _values(declared[1:].rpartition("}")[0]) if kind == "nominal" else []
        attributes.append(_Attribute(name, kind, values[0] if values else "0"))
        log.check_width(len(attributes))
    raise log.error("this ARFF file has no attributes or no @data line.")


def _as_csv(line: str, attributes: list[_Attribute]) -> str:
    """Rewrite a row as CSV, one line for one so that line numbers hold."""
    if not re.search(r"""[\s'"%{]""", line):
        return line
    if line.startswith("{"):
        cells = [attribute.zero for attribute in attributes]
        tokens = [token for token in _VALUE.findall(line[1:].rpartition("}")[0]) if token != ","]
        places = [int(at) if re.fullmatch("[0-9]{1,9}", at) else len(cells) for at in tokens[::2]]
        if not line.endswith("}") or len(tokens) % 2 or max(places, default=0) >= len(cells):
            return "malformed," * (len(cells) + 1)  # too wide, so it is reported as skipped
        for place, value in zip(places, tokens[1::2], strict=True):
            cells[place] = _unquote(value)
    else:
        cells = _values(line)
    return ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)


def _values(text: str) -> list[str]:
    """Split at commas, or at white space if there are none, up to any comment."""
    tokens = [token for token in _VALUE.findall(text) if not token.startswith("%")]
    if "," not in tokens:
        return [_unquote(token) for token in tokens]
    cells: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            cells.append([])
        else:
            cells[-1].append(_unquote(token))
    return [" ".join(words) for words in cells]


def _unquote(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
