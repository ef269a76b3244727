"""Batches on Spark: a cached DataFrame with a row for each batch, and the batch in a binary cell.

Every step is a ``mapInArrow``, so Spark Connect works too. Nothing here may import polars, whose
thread count is fixed when it is first imported.
"""

import json
import logging
import os
import pickle
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from whyflag.batches import Batches, merged
from whyflag.errors import WhyflagError

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")
Row = list[Any]  # a batch's place, which is text, and then its cells
Work = Callable[[Iterator[Any]], Iterable[Any]]

LOGGER = logging.getLogger("whyflag.spark")
_MOST_PARTIALS = 8  # that the driver receives in a pass
_REFUSAL = "whyflag refused: "


def is_spark_frame(data: object) -> bool:
    return type(data).__module__.startswith("pyspark.sql") and hasattr(type(data), "mapInArrow")


def on_executors(frame: Any, work: Work, schema: Any) -> Any:
    """Return ``frame.mapInArrow(work, schema)``, with each task kept to its own cores."""
    from pyspark import cloudpickle

    return frame.mapInArrow(partial(_task, cloudpickle.dumps(work)), schema)  # type: ignore[no-untyped-call]


def _task(pickled: bytes, batches: Iterator[Any]) -> Iterator[Any]:
    from pyspark import TaskContext

    context = TaskContext.get()
    # Spark itself sets OMP_NUM_THREADS, which BLAS and XGBoost follow.
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(1, int(context.cpus())) if context else 1))
    try:
        yield from pickle.loads(pickled)(batches)
    except WhyflagError as error:
        raise RuntimeError(_REFUSAL + json.dumps(str(error))) from None


@contextmanager
def as_user_errors() -> Iterator[None]:
    """Raise on the driver what a task refused, without Spark's tracebacks around it."""
    try:
        yield
    except Exception as error:
        if found := re.search(rf'{_REFUSAL}(".*")', str(error)):
            raise WhyflagError(json.loads(found[1])) from None
        raise


def _rows(batches: Iterator[Any]) -> Iterator[Row]:
    for batch in batches:
        for at in range(batch.num_rows):
            yield [column[at].as_py() for column in batch.columns]


def _emit(frame: Any, work: Callable[[Iterator[Any]], Iterable[Row]], cells: int) -> Any:
    """Run work that makes rows of a place and so many cells."""
    names = ["place", *(f"cell{at}" for at in range(cells))]

    def emitting(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa

        for place, *own in work(batches):
            columns = [pa.array([place], pa.string()), *(pa.array([c], pa.binary()) for c in own)]
            yield pa.record_batch(columns, names)

    return on_executors(
        frame, emitting, ", ".join(["place string", *(f"{name} binary" for name in names[1:])])
    )


def _dump(item: object) -> bytes:
    # In protocol 5, an array that is loaded from a cell could be read-only.
    return pickle.dumps(item, 4)


def _last_cell(row: Row) -> Any:
    return pickle.loads(row[-1])


class _Cached:
    """A DataFrame that is computed once, and dropped from the cache when no batches need it."""

    def __init__(self, frame: Any) -> None:
        from pyspark import StorageLevel
        from pyspark.sql.functions import max as highest
        from pyspark.sql.functions import spark_partition_id

        self.frame = frame.persist(StorageLevel.DISK_ONLY)
        weakref.finalize(self, _unpersist, self.frame).atexit = False
        with as_user_errors():
            last = self.frame.select(spark_partition_id().alias("id")).agg(highest("id")).first()[0]
        self.partitions = 0 if last is None else last + 1


def _unpersist(frame: Any) -> None:
    with suppress(Exception):  # the session may have been stopped
        frame.unpersist()


class ClusterBatches(Batches[T]):
    """``threads`` is for the work that the driver does on samples."""

    def __init__(
        self, cached: _Cached, threads: int, load: Callable[[Row], T] = _last_cell
    ) -> None:
        super().__init__((), threads, large=True, load=load)
        self._cached = cached

    @classmethod
    def made(
        cls, frame: Any, make: Callable[[Iterator[Any]], Iterable[tuple[str, T]]], threads: int
    ) -> "ClusterBatches[T]":
        """``make`` turns a partition's Arrow batches into places and batches."""
        made = _emit(frame, lambda own: ([place, _dump(item)] for place, item in make(own)), 1)
        return cls(_Cached(made), threads)

    @property
    def partitions(self) -> int:
        """Those up to the last that holds a batch."""
        return self._cached.partitions

    def map(self, step: Callable[[T], R]) -> "ClusterBatches[R]":
        load = self._load
        return ClusterBatches(self._cached, self.threads, lambda row: step(load(row)))

    def keep(self) -> "ClusterBatches[T]":
        return ClusterBatches(_Cached(self._computed()), self.threads)

    def attach(self, step: Callable[[T], R]) -> "ClusterBatches[tuple[T, R]]":
        load, frame = self._load, self._cached.frame
        wider = _emit(
            frame,
            lambda own: ([*row, _dump(step(load(row)))] for row in _rows(own)),
            len(frame.columns),
        )
        return ClusterBatches(
            _Cached(wider), self.threads, lambda row: (load(row[:-1]), _last_cell(row))
        )

    def placed(self) -> "ClusterBatches[tuple[Any, T]]":
        load = self._load
        return ClusterBatches(self._cached, self.threads, lambda row: (row[0], load(row)))

    def chain(self, other: Batches[T]) -> "ClusterBatches[T]":
        assert isinstance(other, ClusterBatches)
        both = self._computed("0").union(other._computed("1"))
        return ClusterBatches(_Cached(both), self.threads)

    def reduce(self, step: Callable[[T], R], merge: Callable[[list[R]], R]) -> R:
        def partials(frame: Any, load: Callable[[Row], R]) -> Any:
            return _emit(
                frame, lambda own: (["", _dump(s)] for s in merged(map(load, _rows(own)), merge)), 1
            )

        frame = partials(self._cached.frame, self.map(step)._load)
        if self._cached.partitions > _MOST_PARTIALS:
            frame = partials(frame.repartition(_MOST_PARTIALS), _last_cell)
        with as_user_errors():
            found = frame.collect()
        LOGGER.debug("The driver received %d bytes.", sum(len(row[-1]) for row in found))
        return merged(map(_last_cell, found), merge)[0]

    def shuffle(
        self, step: Callable[[T], Mapping[int, R]], merge: Callable[[list[R]], S]
    ) -> "ClusterBatches[S]":
        load = self.map(step)._load

        def deal(batches: Iterator[Any]) -> Iterator[Row]:
            for row in _rows(batches):
                for key, own in load(row).items():
                    yield [f"{key:09}", row[0].encode(), _dump(own)]

        def gather(batches: Iterator[Any]) -> Iterator[tuple[str, S]]:
            for key, rows in groupby(_rows(batches), lambda row: row[0]):
                yield key, merge([_last_cell(row) for row in rows])

        dealt = _emit(self._cached.frame, deal, 2).repartition(
            max(self._cached.partitions, 1), "place"
        )
        return ClusterBatches.made(
            dealt.sortWithinPartitions("place", "cell0"), gather, self.threads
        )

    def __iter__(self) -> Iterator[T]:
        """The driver holds one partition of the results at a time."""
        kept = self.keep()
        with as_user_errors():
            yield from map(_last_cell, kept._cached.frame.orderBy("place").toLocalIterator())

    def to_frame(self, schema: Any) -> Any:
        """Return a Spark DataFrame of batches that are Arrow tables."""
        load: Callable[[Row], Any] = self._load
        return on_executors(
            self._cached.frame,
            lambda own: (batch for row in _rows(own) for batch in load(row).to_batches()),
            schema,
        )

    def _computed(self, prefix: str = "") -> Any:
        load = self._load
        return _emit(
            self._cached.frame,
            lambda own: ([prefix + row[0], _dump(load(row))] for row in _rows(own)),
            1,
        )
