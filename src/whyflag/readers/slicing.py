"""Cutting a large file into slices that can be read apart, each as the whole file would be."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from whyflag.limits import Batching
from whyflag.readers.columnar import columnar_frames, count_cells, tidied
from whyflag.readers.delimited import Plan
from whyflag.readers.files import Read, binary_format, read_source, text_format
from whyflag.readers.jsonlines import is_document
from whyflag.readers.options import FileLog, ReadOptions
from whyflag.readers.pieces import ZEEK_HEADER, whole_lines
from whyflag.readers.sources import Source, as_text


@dataclass(frozen=True)
class Sequel:
    """How to read the lines that follow others: with these options, under a ``header`` in Zeek or
    ARFF, and by a ``plan`` if they are delimited."""

    options: ReadOptions
    header: bytes = b""
    plan: Plan | None = None

    @classmethod
    def of_first(cls, name: str, lines: bytes, options: ReadOptions) -> "Sequel":
        """Learn from the first lines of a file."""
        options = replace(options, format=options.format or text_format(lines[: 2**16]))  # type: ignore[arg-type]
        log = read_source(Source(name, lines, piece=True, last=False), options)[0][0]
        header = re.match(rb"(?ims).*?^\s*@data.*?\n", lines) if options.format == "arff" else None
        sequel = cls(replace(options, decimal=options.decimal or log.decimal), plan=log.plan)
        return replace(sequel, header=header[0]) if header else sequel.after(zeek_header(lines))

    def after(self, header: bytes) -> "Sequel":
        return replace(self, header=header) if header and self.options.format == "zeek" else self


@dataclass(frozen=True)
class Slice:
    """Bytes of a file, or a frame of one."""

    source: Source
    sequel: Sequel
    frame: pl.DataFrame | None = None

    def read(self) -> list[Read]:
        source, header = self.source, self.sequel.header
        if self.frame is not None:
            return [(log := FileLog(source.name), tidied(self.frame, log))]
        if header:
            before = source.lines_before - header.count(b"\n")
            source = replace(source, data=header + source.data[:], lines_before=before)
        return read_source(source, self.sequel.options, self.sequel.plan)


def zeek_header(lines: bytes) -> bytes:
    """Return the last run of ``#`` lines that names fields."""
    at = lines.rfind(b"#fields") if b"#" in lines else -1
    if at < 0:
        return b""
    found = (run[0] for run in ZEEK_HEADER.finditer(lines, max(at - 1000, 0), at + 2**20))
    return next((run for run in found if b"#fields" in run), b"")


def count_lines(lines: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))


def weight(source: Source, options: ReadOptions) -> float:
    """Return a table's size as a share of what is held in memory."""
    kind = options.format or binary_format(source.head)
    if kind in ("parquet", "arrow") and source.path:
        return count_cells(source, kind) / Batching.cells_in_memory
    return len(source.data) / Batching.bytes_in_memory


def slices(source: Source, options: ReadOptions) -> Iterator[Slice]:
    """A workbook and a JSON document cannot be cut, so they are one slice."""
    kind = options.format or binary_format(source.head)
    if kind in ("parquet", "arrow"):
        named = Source(source.name, b"")
        yield from (Slice(named, Sequel(options), frame) for frame in columnar_frames(source, kind))
        return
    if kind == "xlsx" or len(source.data) <= Batching.bytes_of_a_part:
        yield Slice(source, Sequel(options))
        return
    text = as_text(source, options.encoding)
    kind = kind or text_format(text.head)
    if kind == "json" and is_document(text.data[: 2**20]):
        yield Slice(source, Sequel(options))
        return
    blocks = text.blocks(size := Batching.bytes_of_a_part)
    sequel, before = None, 0
    for lines, last in with_last(whole_lines(source.name, blocks, quoted=kind == "csv"), size):
        yield Slice(Source(source.name, lines, None, before, True, last), sequel or Sequel(options))
        if not last:
            sequel = (
                sequel.after(zeek_header(lines))
                if sequel
                else Sequel.of_first(source.name, lines, options)
            )
            before += count_lines(lines)


def with_last(pieces: Iterator[bytes], size: int) -> Iterator[tuple[bytes, bool]]:
    """Mark the last piece. A short one joins the piece before, so that no summary is cut in two."""
    held = next(pieces, b"")
    for piece in pieces:
        if min(len(piece), len(held)) < size // 8:
            held += piece
        else:
            yield held, False
            held = piece
    yield held, True
