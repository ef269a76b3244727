"""Reading on Spark. It finds, unpacks and splits the files, and whyflag's readers parse them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from urllib.parse import unquote

import polars as pl

from whyflag.batches import Batches
from whyflag.cluster import ClusterBatches
from whyflag.errors import WhyflagError
from whyflag.limits import Batching
from whyflag.readers.options import ReadOptions
from whyflag.readers.pieces import whole_lines
from whyflag.readers.slicing import Sequel, Slice, count_lines, with_last, zeek_header
from whyflag.readers.sources import Source, is_lines, tables_among
from whyflag.spark.session import located
from whyflag.table.parts import frames_of, with_plain_names


def spark_slices(
    spark: Any, paths: list[str], options: ReadOptions, threads: int, passed_over: list[str]
) -> Callable[[ReadOptions], Batches[Slice]]:
    """Return the slices of Parquet files, or of text with a record on each line, by the options."""
    files: list[str] = []
    paths = [located(spark, path) for path in paths]
    for path in paths:
        found = sorted(spark.read.option("recursiveFileLookup", True).text(path).inputFiles())
        if not found:
            raise WhyflagError(f"{path}: it holds no table.")
        files += tables_among(found, path, passed_over) if len(found) > 1 else found
    if options.format == "parquet" or all(name.endswith((".parquet", ".pq")) for name in files):
        # A folder is read as one, so that the columns in its partitions' names are kept.
        frames = _of_parquet(
            spark.read.option("mergeSchema", True).parquet(*paths), paths[0], threads
        )
        return lambda _: frames
    if options.encoding != "utf-8":
        raise WhyflagError("Spark reads text as UTF-8. Convert the files, or leave out --spark.")
    return _of_text(spark, files, threads)


def _of_parquet(table: Any, name: str, threads: int) -> Batches[Slice]:
    names, size = list(table.columns), Batching.rows_of_a_part(len(table.columns))
    marked = table.select("*", "_metadata.file_path", "_metadata.file_block_start")

    def cut(batches: Iterator[Any]) -> Iterator[tuple[str, Slice]]:
        for (path, start), own in _by_split(batches):
            for at, frame in enumerate(frames_of(own, names, size)):
                yield (
                    f"{path} {start:018} {at:09}",
                    Slice(Source(name, b""), Sequel(ReadOptions()), frame),
                )

    return ClusterBatches.made(with_plain_names(marked), cut, threads)


def _by_split(batches: Iterator[Any]) -> Iterator[tuple[tuple[str, int], Iterator[Any]]]:
    """Group Arrow batches by their last two columns, a file and an offset, and drop those."""

    def runs() -> Iterator[tuple[tuple[str, int], Any]]:
        for batch in batches:
            width, start = batch.num_columns - 2, 0
            splits = pl.DataFrame(batch.select([width, width + 1])).to_struct().rle()
            for length, key in splits.struct.unnest().iter_rows():
                yield tuple(key.values()), batch.slice(start, length).select(list(range(width)))
                start += length

    for key, own in groupby(runs(), lambda run: run[0]):
        yield key, (batch for _, batch in own)


@dataclass(frozen=True)
class _Lines:
    name: str
    text: bytes
    first: bool


def _of_text(spark: Any, files: list[str], threads: int) -> Callable[[ReadOptions], Batches[Slice]]:
    from pyspark.sql.functions import col

    paths, size = [unquote(name) for name in files], Batching.bytes_of_a_part
    # Spark takes these characters in a path for a pattern.
    literal = ["".join(f"\\{c}" if c in "[]{}*?\\" else c for c in path) for path in paths]
    lines = spark.read.text(literal).select(
        col("value").cast("binary"), "_metadata.file_path", "_metadata.file_block_start"
    )
    order = {_plain(path): at for at, path in enumerate(paths)}

    def blocks(batches: Iterator[Any]) -> Iterator[bytes]:
        held = bytearray()
        for batch in batches:
            held += b"\n".join([*pl.Series(batch.column(0)).to_list(), b""])
            while len(held) >= size:
                yield bytes(held[:size])
                del held[:size]
        yield bytes(held)

    def cut(batches: Iterator[Any]) -> Iterator[tuple[str, _Lines]]:
        for (path, start), own in _by_split(batches):
            name = _plain(unquote(path))
            for at, (text, _) in enumerate(
                with_last(whole_lines(name, blocks(own), quoted=True), size)
            ):
                yield f"{order[name]:09} {start:018} {at:09}", _Lines(name, text, start == at == 0)

    stored = ClusterBatches.made(lines, cut, threads)
    if not stored.partitions:
        raise WhyflagError(f"{_plain(paths[0])}: the file has no rows.")
    return lambda options: _in_context(stored.placed(), options)


def _plain(path: str) -> str:
    return "/" + path.removeprefix("file:").lstrip("/") if path.startswith("file:") else path


def _in_context(pieces: Batches[tuple[str, _Lines]], options: ReadOptions) -> Batches[Slice]:
    """Tell each piece what came before it in its file."""

    def outline(pair: tuple[str, _Lines]) -> list[tuple[str, int, Sequel | None, bytes]]:
        place, own = pair
        if own.first and not is_lines(own.text):
            raise WhyflagError(
                f"{own.name}: Spark reads Parquet, and text with a record on each line. "
                "Leave out --spark."
            )
        sequel = Sequel.of_first(own.name, own.text, options) if own.first else None
        return [(place, count_lines(own.text), sequel, zeek_header(own.text))]

    found = sorted(pieces.total(outline), key=lambda each: each[0])
    contexts: dict[str, tuple[Sequel, int, bool]] = {}
    sequel, before = Sequel(options), 0
    for at, (place, count, first, header) in enumerate(found):
        sequel, before = (Sequel(options), 0) if first else (sequel, before)
        contexts[place] = sequel, before, at + 1 == len(found) or found[at + 1][2] is not None
        sequel, before = first or sequel.after(header), before + count

    def slice_of(pair: tuple[str, _Lines]) -> Slice:
        sequel, before, last = contexts[pair[0]]
        return Slice(Source(pair[1].name, pair[1].text, None, before, True, last), sequel)

    return pieces.map(slice_of)
