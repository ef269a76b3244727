"""JSON and JSON Lines, among them Zeek's JSON logs and Suricata's EVE."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import polars as pl

from whyflag.limits import MAX_JSON_DEPTH
from whyflag.readers.cells import type_columns
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.sources import Source
from whyflag.readers.stacking import stack

# polars infers a schema in time that grows with lines times keys, so it gets a piece at a time.
_PIECE_BYTES = 2**16
_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*+"?')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}\n"))
_EVENT = re.compile(rb'"event_type"\s*:\s*"')
_OTHER_EVENT = re.compile(rb'"event_type"\s*:\s*"(?!flow")\w+".*\}\s*$')
_BOM = b"\xef\xbb\xbf"


def is_json(head: bytes) -> bool:
    """Say whether the text opens as JSON, perhaps after a comment or a line that was cut."""
    opens = re.match(rb'\s*((```|//|#).*\s+)*(\{\s*["}]|\[\s*[\[{\]])', head.removeprefix(_BOM))
    return bool(opens or re.match(rb'.*\}\r?\n\{".*\}\r?\n', head))


def read_json(source: Source, options: ReadOptions, log: FileLog) -> pl.DataFrame:
    """Read records. Nested keys become ``outer.inner``, and lists become text."""
    text = str(source.data, "utf-8-sig", "replace").encode()
    if not source.piece and is_document(text):
        _check_depth(text.replace(b"\n", b" "), log)
        text = "\n".join(map(json.dumps, _records(text, log))).encode()
    is_eve = bool(_EVENT.search(source.head) and b'"timestamp"' in source.head)
    is_eve = is_eve and re.search(rb'"flow_id"|"event_type"\s*:\s*"stats"', source.head) is not None
    frames: list[pl.DataFrame] = []
    names: set[str] = set()
    broken: list[int] = []
    first_line, others = 1, 0
    for piece in _pieces(text):
        _check_depth(piece, log)
        lines = piece.split(b"\n")
        if is_eve:
            flows = [b"" if _OTHER_EVENT.search(line) else line for line in lines]
            others += flows.count(b"") - lines.count(b"")
            lines = flows
        frames.append(_parse(lines, first_line, broken, log))
        names.update(frames[-1].columns)
        log.check_width(len(names))
        first_line += len(lines) - 1
    if broken[-1:] == [first_line]:
        log.skip([broken.pop()], "half written")
    log.skip(broken, "not a JSON object")
    log.pass_over(others, "Suricata event", " other than flows")
    if not names and source.piece:
        return pl.DataFrame()
    if not names:
        raise log.error(f"it holds no {'flow events' if is_eve else 'JSON records'}.")
    return type_columns(stack(frames), options, log)


def is_document(text: bytes) -> bool:
    """Tell one JSON value from JSON Lines, in which the first or second line is a whole object."""
    if re.match(rb"\s*\[", text):
        return True
    first, second = (*text[: 2**24].lstrip().split(b"\n", 2), b"")[:2]
    return not second.startswith(b"{") and not (
        first.rstrip().endswith(b"}") and text.count(b"\n") > 1
    )


def _records(text: bytes, log: FileLog) -> list[Any]:
    """Find the records of a document: a list, a list under a key, columns, or a lone record."""
    try:
        document = json.loads(text)
    except ValueError as error:
        raise log.error(f"this is not valid JSON ({error}).") from None
    if isinstance(document, dict):
        parts = list(document.values())
        tables = [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict)]
        if len(tables) > 1:
            raise log.error("it holds several lists of records. Save the one to read by itself.")
        if tables:
            document = tables[0]
        elif isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            names = list(map(str, document["columns"]))
            rows = document["data"]
            document = [
                dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in rows
            ]
        elif parts and all(isinstance(p, list) and len(p) == len(parts[0]) for p in parts):
            document = [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
        elif parts and all(isinstance(p, dict) and all(map(str.isdecimal, p)) for p in parts):
            index = dict.fromkeys(key for part in parts for key in part)
            document = [{name: part.get(key) for name, part in document.items()} for key in index]
        elif parts and all(k.isdecimal() and isinstance(p, dict) for k, p in document.items()):
            document = parts
        else:
            document = [document]
    if not isinstance(document, list) or not all(isinstance(row, dict) for row in document):
        raise log.error('a JSON table is a list of objects, such as [{"a": 1}, {"a": 2}].')
    return document


def _pieces(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + _PIECE_BYTES) + 1 or len(text)
        yield text[start:end]
        start = end


def _check_depth(text: bytes, log: FileLog) -> None:
    """Refuse deep nesting before a recursive parser meets it."""
    if max(map(len, text.translate(None, _NOT_BRACKETS + b"]}").split(b"\n"))) <= MAX_JSON_DEPTH:
        return
    for line in _STRING.sub(b"", text).translate(None, _NOT_BRACKETS).split(b"\n"):
        if any(
            depth > MAX_JSON_DEPTH for depth in accumulate(1 if b in b"[{" else -1 for b in line)
        ):
            raise log.error(f"JSON is nested deeper than {MAX_JSON_DEPTH}, which is the limit.")


def _parse(lines: list[bytes], first_line: int, broken: list[int], log: FileLog) -> pl.DataFrame:
    """Parse with polars, or line by line where lines are broken or a key changes its shape."""
    if max(map(len, lines)) < _PIECE_BYTES:
        try:
            frame = pl.read_ndjson(b"\n".join([b"", *lines]), infer_schema_length=None)
            whole = sum(line.lstrip().startswith(b"{") for line in lines)
            if frame.height == whole:
                return flatten(frame)
        except pl.exceptions.PolarsError:
            pass
    rows = []
    names: dict[str, pl.DataType] = {}
    for number, line in enumerate(lines, first_line):
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if isinstance(record, dict):
            rows.append(dict(_cells(record)))
            names |= dict.fromkeys(rows[-1], pl.String())
            log.check_width(len(names))
        elif line.strip():
            broken.append(number)
    return pl.DataFrame(rows, schema=names)


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Spread structs into columns, and write lists as text with commas, as Zeek's TSV has them."""
    while structs := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame.with_columns(
        pl.Series(column.name, [_text(cell) for cell in column.to_list()], pl.String)
        for column in frame
        if column.dtype.is_nested()
    )


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield str(_text(prefix + key)), _text(value)


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return ",".join(_text(item) or "" for item in value)
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    return None if value is None else json.dumps(value, default=str)
