"""A table of any size, as parts that are in memory, on disk or on Spark."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.batches import Batches
from whyflag.cluster import ClusterBatches, is_spark_frame
from whyflag.errors import WhyflagError, listing
from whyflag.limits import Batching
from whyflag.table.frames import Table, as_table, spelled
from whyflag.table.labels import Label
from whyflag.table.roles import Overrides
from whyflag.table.schema import Batch, Schema

_ENCODED_ROWS = 2**15  # in a part of a table that is in memory
_GLANCED_CELLS = 2**22


@dataclass(frozen=True)
class Part:
    """Rows with the codes of their ``labels`` and their ``weights``, if they have any. ``ready`` is
    the features, where they are already encoded."""

    table: Table
    labels: Ints | None = None
    weights: Floats | None = None
    ready: Batch | None = None

    def __len__(self) -> int:
        return self.table.height

    @property
    def codes(self) -> Ints:
        return np.zeros(len(self), np.intp) if self.labels is None else self.labels

    def encode(self, schema: Schema, names: Sequence[str] | None = None) -> Batch:
        """Return at least the named columns, or else all features."""
        return schema.encode(self.table, names, copy=False) if self.ready is None else self.ready

    def take(self, rows: Array) -> "Part":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        labels = None if self.labels is None else self.labels[rows]
        weights = None if self.weights is None else self.weights[rows]
        ready = None if self.ready is None else self.ready.take(rows)
        return Part(self.table.take(rows), labels, weights, ready)

    def alone(self) -> "Part":
        """Copy the rows, so that they no longer hold on to the part that they were taken from."""
        return replace(self, table=self.table.packed(), ready=None)

    @classmethod
    def join(cls, parts: list["Part"]) -> "Part":
        """Stack parts, in the order of the input."""
        numbers = np.concatenate([part.table.rows for part in parts])
        order = np.argsort(numbers, kind="stable")
        frame = pl.concat([part.table.to_frame() for part in parts], how="vertical_relaxed")
        table = replace(as_table(frame[order]), numbers=numbers[order], named=parts[0].table.named)
        codes = np.concatenate([part.codes for part in parts])[order]
        return cls(replace(table, partial=True), codes)


@dataclass(frozen=True)
class Parts:
    """``whole`` is the only part of a table that is in memory. ``labels`` are the sorted values
    that the parts' codes stand for, and ``label_rows`` counts the rows of each."""

    batches: Batches[Part]
    names: list[str]
    height: int
    whole: Part | None = None
    labels: tuple[Label, ...] = ()
    label_rows: tuple[int, ...] = ()

    @classmethod
    def of(cls, data: Any, threads: int = 1) -> "Parts":
        """Wrap any input. A LazyFrame or a Spark DataFrame is computed here, and only once."""
        if isinstance(data, Parts):
            return replace(data, batches=data.batches.on(threads))
        if is_spark_frame(data):
            return _of_spark(data, threads)
        if isinstance(data, pl.LazyFrame):
            return _of_lazy(data, threads)
        return cls.in_memory(Part(as_table(data)), threads)

    @classmethod
    def in_memory(cls, part: Part, threads: int = 1) -> "Parts":
        return cls(Batches([part], threads), part.table.names, len(part), part)

    @classmethod
    def numbered(
        cls, tables: Batches[Table], names: list[str], heights: dict[Any, int] | None = None
    ) -> "Parts":
        """Number the rows of stored tables. ``heights`` is by their places, if it is known."""
        placed = tables.placed()
        heights = heights or dict(placed.total(lambda pair: [(pair[0], pair[1].height)]))
        places = sorted(heights)
        firsts = dict(
            zip(places, accumulate(map(heights.__getitem__, places), initial=0), strict=False)
        )

        def number(pair: tuple[Any, Table]) -> Part:
            numbers = np.arange(pair[1].height) + firsts[pair[0]]
            return Part(replace(pair[1], numbers=numbers, partial=True))

        return cls(placed.map(number), names, sum(heights.values()))

    @property
    def named(self) -> bool:
        return self.whole is None or self.whole.table.named

    def __repr__(self) -> str:
        return f"<{self.height:,} rows of {listing(map(repr, self.names))}>"

    def changed(self, step: Callable[[Part], Part]) -> "Parts":
        if self.whole is None:
            return replace(self, batches=self.batches.map(step))
        whole = step(self.whole)
        return replace(self, batches=Batches([whole], self.batches.threads), whole=whole)

    def select(self, names: Sequence[str]) -> "Parts":
        """The other columns are only hidden, so a later call can bring them back."""
        names = list(names)
        chosen = self.changed(lambda part: replace(part, table=part.table.select(names)))
        return replace(chosen, names=names)

    def drop(self, *names: str) -> "Parts":
        """Leave columns out, such as the label."""
        return self.select([name for name in self.names if name not in names])

    def renamed(self, names: dict[str, str]) -> "Parts":
        """Keep some columns. ``names`` maps each one's new name to its own."""

        def rename(part: Part) -> Part:
            own = part.table
            table = Table(list(names), own.height, lambda n: own.column(names[n]).alias(n))
            return replace(part, table=replace(table, numbers=own.numbers, partial=own.partial))

        return replace(self.changed(rename), names=list(names))

    def with_column(self, name: str, change: Callable[[pl.Series], pl.Series]) -> "Parts":
        return self.changed(lambda part: replace(part, table=part.table.changed(name, change)))

    def with_codes(self, step: Callable[[Part], Ints]) -> "Parts":
        """Compute each row's label once, as a code."""
        if self.whole is not None:
            return self.changed(lambda part: replace(part, labels=step(part)))
        stored = self.batches.attach(step)
        return replace(self, batches=stored.map(lambda pair: replace(pair[0], labels=pair[1])))

    def rows_at(self, numbers: Ints) -> Part:
        """Return the rows at some positions in the input, each once and in order."""
        found = self.batches.total(lambda p: [p.take(np.isin(p.table.rows, numbers)).alone()])
        return Part.join(found)

    def split(self, test: Callable[[Part], Bools]) -> tuple["Parts", "Parts"]:
        """Return the rows that fail the test, and those that pass. Each has only its own labels."""
        marked, count = self.batches.attach(test), max(len(self.labels), 1)
        sizes = marked.total(lambda p: np.bincount(p[0].codes + count * p[1], None, 2 * count))

        def side(passed: bool, rows: Ints) -> Parts:
            codes = np.cumsum(rows > 0) - 1

            def take(pair: tuple[Part, Bools]) -> Part:
                part = pair[0].take(pair[1] == passed)
                return part if part.labels is None else replace(part, labels=codes[part.labels])

            batches = marked.map(take) if marked.large else marked.map(take).keep()
            present = np.flatnonzero(rows[: len(self.labels)])
            return Parts(
                batches,
                self.names,
                int(rows.sum()),
                None if marked.large else next(iter(batches)),
                tuple(self.labels[at] for at in present),
                tuple(rows[present].tolist()),
            )

        return side(False, sizes[:count]), side(True, sizes[count:])

    def spread(self, size: int, each: int = 0) -> Part:
        """Return about ``size`` evenly spread rows, and about ``each`` more of every label."""
        step = self.height // size + 1
        steps = np.array(self.label_rows or [0]) // max(each, 1) + 1

        def choose(part: Part) -> Part:
            chosen = part.table.rows % step == 0
            if each:
                # A multiplicative hash, since a label may recur at a fixed distance.
                luck = (part.table.rows.astype(np.uint64) * 0x9E3779B97F4A7C15) >> 32
                chosen |= luck.astype(np.int64) % steps[part.codes] == 0
            return part.take(chosen)

        if self.whole is not None:
            return self.whole if step == 1 else choose(self.whole)
        return Part.join(self.batches.total(lambda part: [choose(part).alone()]))

    def schema(self, overrides: Overrides) -> Schema:
        """Type the columns. A large table is judged by a run of rows from each of its parts, and
        its categories come from all rows."""
        if self.whole is not None:
            return Schema.infer(self.whole.table, overrides)
        share = _GLANCED_CELLS / max(len(self.names), 8) / max(self.height, 1)

        def run(part: Part) -> list[Part]:
            return [part.take(np.arange(min(len(part), int(len(part) * share) + 1))).alone()]

        schema = Schema.infer(Part.join(self.batches.total(run)).table, overrides)
        names = [c.name for c in schema.columns if (c.kind, c.role) == ("category", "feature")]
        found = self.distinct_values(names)
        return schema.with_categories({n: spelled(own["value"]) for n, own in found.items()})

    def distinct_values(self, names: Sequence[str]) -> dict[str, pl.DataFrame]:
        """Return for each column its distinct ``value``s, null included, and their ``rows``."""

        def count(part: Part) -> _Values:
            columns = (part.table.column(name).alias("value") for name in names)
            return _Values(
                [cells.value_counts(name="rows").cast({"rows": pl.Int64}) for cells in columns]
            )

        found = self.batches.reduce(count, _Values.merge).columns if names else []
        return dict(zip(names, found, strict=True))

    def encoded(self, schema: Schema, names: Sequence[str] | None = None) -> Batches[Part]:
        """Return parts for passes that encode. In memory, that is done here, once."""
        if (whole := self.whole) is None:
            return self.batches
        batches = whole.encode(schema, names).split(_ENCODED_ROWS)
        starts = range(0, len(batches) * _ENCODED_ROWS, _ENCODED_ROWS)
        parts = [
            replace(replace(whole, ready=None).take(np.arange(at, at + len(batch))), ready=batch)
            for at, batch in zip(starts, batches, strict=True)
        ]
        return Batches(parts, self.batches.threads)

    def collect(self) -> pl.DataFrame:
        """Return all rows as one frame."""
        if self.whole is not None:
            return self.whole.table.to_frame()
        return pl.concat(self.batches.map(lambda part: part.table.to_frame()))


@dataclass(frozen=True)
class _Values:
    columns: list[pl.DataFrame]

    def __len__(self) -> int:
        return sum(map(len, self.columns))

    @classmethod
    def merge(cls, parts: list["_Values"]) -> "_Values":
        columns = zip(*(part.columns for part in parts), strict=True)
        return cls([pl.concat(own).group_by("value").agg(pl.col("rows").sum()) for own in columns])


def is_deferred(data: object) -> bool:
    """Say whether the input may be too large to hold."""
    return isinstance(data, Parts | pl.LazyFrame) or is_spark_frame(data)


def _of_lazy(data: pl.LazyFrame, threads: int) -> Parts:
    kinds = data.collect_schema()
    size = Batching.rows_of_a_part(len(kinds))
    frames, first = iter(data.collect_batches(chunk_size=size)), [pl.DataFrame(schema=kinds)]
    for frame in frames:
        first.append(frame)
        if sum(map(len, first)) * len(kinds) > Batching.cells_in_memory:
            tables: Batches[Table] = Batches(
                chain(first[1:], frames), threads, large=True, load=as_table
            )
            return Parts.numbered(tables.keep(), kinds.names())
    return Parts.of(pl.concat(first), threads)


def _of_spark(data: Any, threads: int) -> Parts:
    names = list(data.columns)
    if len(set(names)) < len(names):
        repeated = listing(map(repr, sorted({name for name in names if names.count(name) > 1})))
        raise WhyflagError(f"Column names must differ, but these are repeated: {repeated}.")
    size = Batching.rows_of_a_part(len(names))

    def tables(batches: Iterator[Any]) -> Iterator[tuple[str, Table]]:
        from pyspark import TaskContext

        task = TaskContext.get()
        assert task is not None
        for at, frame in enumerate(frames_of(batches, names, size)):
            yield f"{task.partitionId():09} {at:09}", as_table(frame)

    stored = ClusterBatches.made(with_plain_names(data), tables, threads)
    return (
        Parts.numbered(stored, names) if stored.partitions else Parts.of(pl.DataFrame(schema=names))
    )


def with_plain_names(data: Any) -> Any:
    """Rename a Spark DataFrame's columns by position, since Spark reads a dot as a path."""
    return data.toDF(*(f"c{at}" for at in range(len(data.columns))))


def frames_of(batches: Iterator[Any], names: list[str], size: int) -> Iterator[pl.DataFrame]:
    """Join Arrow batches into frames of about ``size`` rows."""
    held: list[pl.DataFrame] = []
    for batch in batches:
        if batch.num_rows:
            held.append(pl.DataFrame(batch.rename_columns(names)))
        if sum(map(len, held)) >= size:
            yield pl.concat(held, rechunk=True)
            held = []
    if held:
        yield pl.concat(held, rechunk=True)
