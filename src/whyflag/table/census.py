"""The distinct rows of a table of any size, with their copies, and bounded samples of them.

Hashes are dealt out to buckets by their first bits, so all copies of a row meet in one. Every
result is exact, and depends neither on the order of the rows nor on how they were cut into parts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from whyflag.arrays import Array, Bools, Floats, Hashes, Ints
from whyflag.batches import Batches
from whyflag.limits import Batching
from whyflag.table.hashing import find, hash_rows, mix, sketch, uniform
from whyflag.table.parts import Part, Parts
from whyflag.table.sampling import cuts_of, places_for
from whyflag.table.schema import Batch, Schema

Hashed = tuple[Part, Hashes]


def with_hashes(
    parts: Parts, schema: Schema, names: Sequence[str] | None = None
) -> Batches[Hashed]:
    """Return the parts with each row's hash, from the named columns or all features."""
    return parts.encoded(schema, names).attach(lambda part: hash_rows(part.encode(schema, names)))


def sketch_of(rows: Batches[Hashed]) -> Hashes:
    return rows.reduce(lambda pair: sketch(pair[1]), lambda own: sketch(np.concatenate(own)))


@dataclass(frozen=True)
class Distinct:
    """Rows in the order of their hashes. ``sums`` is rows x amounts that were added over a row's
    copies, of which the first is their weight. ``strata`` is the highest among the copies."""

    hashes: Hashes
    sums: Floats
    strata: Ints

    @classmethod
    def of(cls, hashes: Hashes, strata: Ints | None = None, *amounts: Array | None) -> "Distinct":
        """An amount that is ``None`` is one for each row, as is the only one if none is given."""
        columns = [np.ones(len(hashes)) if own is None else own for own in amounts or [None]]
        strata = np.zeros(len(hashes), np.int32) if strata is None else strata
        return cls.merge([cls(hashes, np.column_stack(columns).astype(np.float64), strata)])

    @classmethod
    def merge(cls, parts: list["Distinct"]) -> "Distinct":
        every = cls(
            *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        )
        every = every.take(np.argsort(every.hashes))
        starts = np.flatnonzero(np.append(True, every.hashes[1:] != every.hashes[:-1]))
        if len(starts) >= len(every):
            return every
        sums, strata = (
            np.add.reduceat(every.sums, starts),
            np.maximum.reduceat(every.strata, starts),
        )
        return cls(every.hashes[starts], sums, strata)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def copies(self) -> Floats:
        return self.sums[:, 0]

    @property
    def priorities(self) -> Floats:
        return self.copies / uniform(self.hashes)

    def take(self, rows: Array | slice) -> "Distinct":
        return Distinct(self.hashes[rows], self.sums[rows], self.strata[rows])


class Census:
    """``rows`` has the distinct rows of each part, and ``height`` is about how many rows in all."""

    def __init__(self, rows: Batches[Distinct], height: int) -> None:
        count = Batching.buckets(height) if rows.large else 1
        bounds = np.array([(at << 64) // count for at in range(count)], np.uint64)

        def deal(own: Distinct) -> dict[int, Distinct]:
            starts = [*np.searchsorted(own.hashes, bounds), len(own)]
            return {at: own.take(slice(*ends)) for at, ends in enumerate(pairwise(starts))}

        self.buckets = rows.shuffle(deal, Distinct.merge)

    def by_stratum(self) -> tuple[Ints, Ints, Floats]:
        """Return the strata that occur, their distinct rows, and strata x their sums."""

        def add(own: Distinct) -> Distinct:
            strata, places = _codes(own.strata)
            sums = (np.bincount(places, each, len(strata)) for each in (None, *own.sums.T))
            return Distinct.of(strata.astype(np.uint64), None, *sums)

        found = self.buckets.reduce(add, Distinct.merge)
        return found.hashes.astype(np.int64), found.copies.astype(np.int64), found.sums[:, 1:]

    def sizes(self, strata: int) -> Ints:
        """Count the distinct rows of each stratum."""
        return self.buckets.total(lambda own: np.bincount(own.strata, None, strata))

    def where(self, test: Callable[[Distinct], Bools]) -> Distinct:
        return self.buckets.reduce(lambda own: own.take(test(own)), Distinct.merge)

    def sample(self, size: int, sizes: Ints, shared: float = 0.5) -> tuple[Distinct, Floats]:
        """Choose rows as ``sampling.sample`` does, from the strata whose ``sizes`` are not zero."""
        places = places_for(sizes, size, shared)

        def leading(own: Distinct) -> Distinct:
            # One more than the places, since the first row that is left out sets the cut.
            cuts = cuts_of(own.priorities, own.strata, places + 1)
            return own.take((own.priorities > cuts[own.strata]) & (sizes > 0)[own.strata])

        best = self.buckets.reduce(leading, lambda parts: leading(Distinct.merge(parts)))
        cuts = cuts_of(best.priorities, best.strata, places)
        best = best.take(best.priorities > cuts[best.strata])
        return best, np.maximum(best.copies, cuts[best.strata])


def _codes(strata: Ints) -> tuple[Ints, Ints]:
    """Return the distinct numbers and each one's place among them. Small ones need no sort."""
    if strata.max(initial=0) > 2**20:
        return np.unique(strata, return_inverse=True)
    present = np.bincount(strata) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[strata]


@dataclass(frozen=True)
class Cells:
    """The combinations of ``keys`` that occur, with their ``rows``, their ``distinct`` rows, and
    the sum of their ``weights``."""

    keys: tuple[Ints, ...]
    rows: Floats
    distinct: Ints
    weights: Floats

    @classmethod
    def count(
        cls,
        rows: Batches[Hashed],
        height: int,
        keys: Callable[[Part], Sequence[Ints]],
        shape: Sequence[int],
    ) -> "Cells":
        """``shape`` bounds each key."""

        def distinct(pair: Hashed) -> Distinct:
            cells = np.ravel_multi_index(tuple(keys(pair[0])), shape)
            return Distinct.of(mix(pair[1], cells), cells, None, pair[0].weights)

        cells, counts, sums = Census(rows.map(distinct), height).by_stratum()
        return cls(np.unravel_index(cells, shape), sums[:, 0], counts, sums[:, 1])


@dataclass(frozen=True)
class Fetched:
    """Encoded rows with their hashes, and their positions in the input."""

    batch: Batch
    hashes: Hashes
    numbers: Ints

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def of(cls, rows: Batches[Hashed], wanted: Hashes, schema: Schema) -> "Fetched":
        """Return the first copy of each row, in the order of the ``wanted`` hashes, which rise."""

        def fetch(pair: Hashed) -> Fetched:
            part, hashes = pair
            found = np.flatnonzero(find(wanted, hashes) >= 0)
            found = found[np.unique(hashes[found], return_index=True)[1]]
            own = part.take(found)
            return cls(replace(own.encode(schema), raw={}), hashes[found], own.table.rows)

        return rows.reduce(fetch, cls._merge)

    @classmethod
    def _merge(cls, parts: list["Fetched"]) -> "Fetched":
        hashes, numbers = (
            np.concatenate([getattr(p, n) for p in parts]) for n in ("hashes", "numbers")
        )
        order = np.argsort(numbers, kind="stable")
        first = order[np.unique(hashes[order], return_index=True)[1]]
        return cls(Batch.join([part.batch for part in parts], first), hashes[first], numbers[first])
