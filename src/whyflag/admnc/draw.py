"""The bounded samples that the mixtures are fitted on, and the rows that are held out of them."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Bools, Floats, Hashes
from whyflag.batches import Batches
from whyflag.table.census import Census, Distinct, Fetched, Hashed
from whyflag.table.hashing import find, mix, uniform
from whyflag.table.sampling import distinct
from whyflag.table.schema import Batch, Schema

HELD_OUT = 0.15
STRATA = 10
_FOR_RARE = 0.15  # of the sample's places
_WIDE_BATCHES = 8


def _luck(hashes: Hashes, salt: int = -1) -> Floats:
    return uniform(mix(hashes, salt))


def held_whole(hashes: Hashes) -> Bools:
    """Hold rows out of the tree, with all of their copies. They are not those of ``Holding``, which
    score a little worse than the rest."""
    return _luck(hashes) < HELD_OUT


@dataclass(frozen=True)
class Holding:
    """The sample's rising ``hashes``, with their ``copies``. Every row with many is among them.

    New rows often repeat old ones, so a share of each row's copies is held out: ``held`` of them.
    For a single row, that is all or nothing.
    """

    hashes: Hashes
    copies: Floats
    held: Floats
    share: float

    @classmethod
    def of(cls, sample: Distinct, share: float) -> "Holding":
        copies = sample.copies
        held = np.floor(copies * share + _luck(sample.hashes)) / copies
        if held.min() > 0 or not held.any():
            # Even a tiny table needs rows on both sides.
            held = np.zeros(len(copies))
            held[copies.argmax()] = 1 / copies.max()
        return cls(sample.hashes, copies, held, share)

    def held_out(self, hashes: Hashes) -> Floats:
        """Return the share of each row that is held out."""
        places = find(self.hashes, hashes)
        return np.where(places >= 0, self.held[places], _luck(hashes) >= 1 - self.share)

    def copies_of(self, hashes: Hashes) -> Floats:
        places = find(self.hashes, hashes)
        return np.where(places >= 0, self.copies[places], 1.0)


@dataclass(frozen=True)
class Draw:
    """The distinct rows that a fit may see, with the ``weights`` that they stand for. A ``whole``
    draw has all of them."""

    batch: Batch
    weights: Floats
    holding: Holding
    whole: bool

    @classmethod
    def of(
        cls, rows: Batches[Hashed], census: Census, schema: Schema, size: int, share: float
    ) -> "Draw":
        sizes = census.sizes(STRATA)
        sample, weights = census.sample(size, sizes, _FOR_RARE)
        holding = Holding.of(sample, share)
        seen = holding.held < 1
        batch = Fetched.of(rows, sample.hashes[seen], schema).batch
        return cls(batch, (weights * (1 - holding.held))[seen], holding, len(sample) == sizes.sum())

    def wider(
        self, rows: Batches[Hashed], schema: Schema, rate: float
    ) -> Batches[tuple[Batch, Floats]]:
        """Draw each row again, with a chance of ``rate`` for each of its copies. These rows stay
        where the table is, in batches that do not depend on its parts."""
        holding = self.holding

        def chances(hashes: Hashes) -> Floats:
            return np.minimum(holding.copies_of(hashes) * rate, 1) * (holding.held_out(hashes) < 1)

        def deal(pair: Hashed) -> dict[int, tuple[Batch, Hashes, Floats]]:
            chosen = np.flatnonzero(_luck(pair[1], -2) < chances(pair[1]))
            if not len(chosen):
                return {}
            first, copies = distinct(pair[1][chosen], np.ones(len(chosen)))
            batch, hashes = pair[0].take(chosen[first]).encode(schema), pair[1][chosen[first]]
            keys = hashes % _WIDE_BATCHES
            return {
                key: (batch.take(keys == key), hashes[keys == key], copies[keys == key])
                for key in np.unique(keys).tolist()
            }

        def merge(parts: list[tuple[Batch, Hashes, Floats]]) -> tuple[Batch, Floats]:
            batches, *others = zip(*parts, strict=True)
            hashes, copies = map(np.concatenate, others)
            first, copies = distinct(hashes, copies)
            weights = copies * (1 - holding.held_out(hashes[first])) / chances(hashes[first])
            return Batch.join(batches, first), weights

        return rows.shuffle(deal, merge)
