"""Rows in batches, in memory or on disk. ``cluster.py`` keeps them on Spark instead.

A fit sees all of its rows through these few steps alone, so it is written once for all three.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar

from whyflag import progress
from whyflag.shelf import Shelf

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")


def itself(item: T) -> T:
    return item


def merged(parts: Iterable[R], merge: Callable[[list[R]], R]) -> list[R]:
    """Return the merge of all parts, alone in a list, or nothing if there are none.

    Parts that have a length wait until they outweigh what is merged, which keeps the work linear.
    """
    held: list[R] = []
    waiting = 0
    for part in parts:
        held.append(part)
        if len(held) > 1:
            waiting += len(part) if isinstance(part, Sized) else 0
            if not isinstance(held[0], Sized) or waiting >= len(held[0]):
                held, waiting = [merge(held)], 0
    return [merge(held)] if len(held) > 1 else held


def _sum(parts: list[Any]) -> Any:
    return reduce(add, parts)


class Batches(Generic[T]):
    """``load`` makes a batch of each item. ``large`` batches are never all in memory at once."""

    def __init__(
        self,
        items: Iterable[Any],
        threads: int = 1,
        *,
        large: bool = False,
        load: Callable[[Any], T] = itself,
    ) -> None:
        self._items, self.threads, self.large, self._load = items, threads, large, load

    def on(self, threads: int) -> "Batches[T]":
        same = copy(self)
        same.threads = threads
        return same

    def map(self, step: Callable[[T], R]) -> "Batches[R]":
        """The step is taken anew in every pass, unless its results are kept."""
        load = self._load
        return self._with(self._items, lambda item: step(load(item)))

    def keep(self) -> "Batches[T]":
        """Compute the batches once, and store them."""
        put, get = self._store()
        return self._with(list(self.map(put)), get)

    def attach(self, step: Callable[[T], R]) -> "Batches[tuple[T, R]]":
        """Store the step's result beside each batch."""
        kept, load = self.map(step).keep(), self._load
        pairs = list(zip(self._items, kept._items, strict=True))
        return self._with(pairs, lambda pair: (load(pair[0]), kept._load(pair[1])))

    def placed(self) -> "Batches[tuple[Any, T]]":
        """Give each batch a key by which the batches sort into their order."""
        load = self._load
        return self._with(list(enumerate(self._items)), lambda pair: (pair[0], load(pair[1])))

    def chain(self, other: "Batches[T]") -> "Batches[T]":
        items = [(own._load, item) for own in (self, other) for item in own._items]
        large = self.large or other.large
        return Batches(items, self.threads, large=large, load=lambda pair: pair[0](pair[1]))

    def reduce(self, step: Callable[[T], R], merge: Callable[[list[R]], R]) -> R:
        """Merge the statistics of all batches. The result must not depend on their order."""
        return merged(self.map(step), merge)[0]

    def total(self, step: Callable[[T], R]) -> R:
        """Add up the statistics of all batches with ``+``."""
        return self.reduce(step, _sum)

    def shuffle(
        self, step: Callable[[T], Mapping[int, R]], merge: Callable[[list[R]], S]
    ) -> "Batches[S]":
        """Deal each batch out to numbered buckets, and store the merge of each, in their order."""
        put, get = self._store()
        buckets: dict[int, list[Any]] = {}
        for dealt in self.map(lambda batch: {key: put(own) for key, own in step(batch).items()}):
            for key, stored in dealt.items():
                buckets.setdefault(key, []).append(stored)
        ordered = [buckets[key] for key in sorted(buckets)]
        return self._with(ordered, lambda bucket: merge([get(own) for own in bucket])).keep()

    def __iter__(self) -> Iterator[T]:
        """Yield the batches in order. Only as many are made ahead as there are threads."""
        count = len(self._items) if isinstance(self._items, Sized) else None
        made = map(self._load, self._items) if 1 in (self.threads, count) else self._ahead()
        for done, batch in enumerate(made, 1):
            if self.large and count:
                progress.advance(done, count)
            yield batch

    def _ahead(self) -> Iterator[T]:
        running: deque[Future[T]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for item in self._items:
                running.append(pool.submit(self._load, item))
                if len(running) > self.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def _with(self, items: Iterable[Any], load: Callable[[Any], R]) -> "Batches[R]":
        return Batches(items, self.threads, large=self.large, load=load)

    def _store(self) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
        if not self.large:
            return itself, itself
        shelf = Shelf()
        return shelf.put, shelf.get
