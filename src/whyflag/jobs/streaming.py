"""Reading files and live streams a batch at a time, in constant memory."""

import codecs
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from whyflag.errors import WhyflagError, listing
from whyflag.jobs.reading import Reading, read_sources, read_with_notes
from whyflag.names import match_names, unique_names
from whyflag.readers.jsonlines import flatten
from whyflag.readers.options import Note, ReadOptions
from whyflag.readers.pieces import Cutter, Piece, arriving, whole_lines
from whyflag.readers.sources import Source, expand, is_lines, unpacked_blocks, unpacked_sources

T = TypeVar("T")
_BLOCK = 2**23
_PARQUET_ROWS = 2**17
_MOST_BAD = 200  # lines of one piece that cannot be scored


@dataclass(frozen=True)
class Stream(Generic[T]):
    """Applies ``work`` to each batch. A line on which it fails is reported, and the rest go on."""

    needed: Sequence[str]
    order: Sequence[str]
    options: ReadOptions
    work: Callable[[pl.DataFrame], T]
    tell: Callable[[Note], None]

    def over(self, paths: Sequence[str]) -> Iterator[T]:
        for entry in paths:
            if entry == "-":
                blocks = arriving(sys.stdin.fileno())
                first = next(blocks)
                if is_lines(first) and self._plain:
                    yield from self._of_lines("standard input", chain([first], blocks), live=True)
                else:
                    sources = unpacked_sources(Source("standard input", b"".join([first, *blocks])))
                    yield self._whole(read_sources(sources, self.options))
                continue
            for path in expand(entry, []):
                yield from self._of_file(path)

    @property
    def _plain(self) -> bool:
        options = self.options
        detected = (
            options.header is None
            and options.skip_lines is None
            and options.format in (None, "csv", "zeek", "json")
        )
        return detected and codecs.lookup(options.encoding).name == "utf-8"

    def _of_file(self, path: Path) -> Iterator[T]:
        blocks = unpacked_blocks(path, _BLOCK)
        first = next(blocks, b"")
        if first.startswith(b"PAR1") and len(first) == _BLOCK and path.suffix == ".parquet":
            table = pl.scan_parquet(path, glob=False)
            for start in range(0, table.select(pl.len()).collect().item(), _PARQUET_ROWS):
                frame = flatten(table.slice(start, _PARQUET_ROWS).collect())
                yield self.work(
                    frame.rename(dict(zip(frame.columns, unique_names(frame.columns), strict=True)))
                )
        elif (len(first) == _BLOCK or not path.is_file()) and is_lines(first) and self._plain:
            yield from self._of_lines(str(path), chain([first], blocks), live=False)
        else:
            # A small file, or one that cannot be cut, is read like any other.
            reading = read_with_notes(path, self.options)
            if (
                not match_names(self.needed, reading.frame.columns)
                and is_lines(first)
                and self._plain
            ):
                yield from self._of_lines(str(path), [first], live=False)
                return
            try:
                yield self._whole(reading)
            except WhyflagError:
                if not (is_lines(first) and self._plain and len(first) < _BLOCK):
                    raise
                yield from self._of_lines(str(path), [first], live=False)

    def _whole(self, reading: Reading) -> T:
        result = self.work(reading.frame)
        for note in reading.notes:
            if note.serious:
                self.tell(note)
        return result

    def _of_lines(self, name: str, blocks: Iterable[bytes], *, live: bool) -> Iterator[T]:
        cutter = Cutter(name, self.needed, self.order, self.tell, self.options.separator)
        # On a live stream, waiting for a quote to close would hold every later line back.
        for text in whole_lines(name, blocks, quoted=not live):
            for piece in cutter.cut(text):
                yield from self._of_piece(name, piece, [])

    def _of_piece(self, name: str, piece: Piece, bad: list[int]) -> Iterator[T]:
        """Halve a piece that fails until the bad lines stand alone."""
        options = self.options
        if piece.separator:
            options = replace(
                options, format="csv", separator=piece.separator, header=True, skip_lines=0
            )
        else:
            options = replace(options, format="zeek" if piece.header else "json")
        source = Source(
            name, piece.header + piece.lines, None, piece.lines_before - piece.header.count(b"\n")
        )
        try:
            reading = read_sources([source], options)
            present = match_names(self.needed, reading.frame.columns)
            if present and not piece.header:  # JSON leaves out a field that has no value
                absent = (pl.lit(None).alias(n) for n in self.needed if n not in present)
                reading = replace(reading, frame=reading.frame.with_columns(absent))
            result = self._whole(reading)
        except WhyflagError as error:
            middle = (
                piece.lines.find(b"\n", min(len(piece.lines) // 2, piece.lines.rfind(b"\n", 0, -1)))
                + 1
            )
            if "holds no flow events" in str(error):
                return
            if (
                "that the table lacks" in str(error)
                and piece.header
                and piece.lines.count(b"\n") > 2
            ):
                raise
            if 0 < middle < len(piece.lines):
                before = piece.lines_before + piece.lines.count(b"\n", 0, middle)
                for half in (
                    replace(piece, lines=piece.lines[:middle]),
                    replace(piece, lines=piece.lines[middle:], lines_before=before),
                ):
                    yield from self._of_piece(name, half, bad)
            elif piece.lines.strip():
                bad.append(piece.lines_before + 1)
                cause = str(error).removeprefix(f"{name}: ")
                cause = (
                    "it has the wrong number of fields."
                    if cause.startswith("most lines")
                    else cause
                )
                if len(bad) > _MOST_BAD:
                    raise WhyflagError(
                        f"{name}: too many lines cannot be scored: {listing(bad)}. {cause}"
                    ) from None
                self.tell(
                    Note(f"{name}: skipped line {bad[-1]:,}: {cause}", serious=True, skipped=1)
                )
        else:
            yield result
