"""The bounded sample that the mixtures are fitted on, and the rows that are held out of it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Bools, Floats, Hashes, Ints
from whyflag.compute import Batches
from whyflag.table.hashing import hash_rows, mix, uniform
from whyflag.table.sampling import distinct, sample
from whyflag.table.schema import Batch

HELD_OUT = 0.15


@dataclass(frozen=True)
class Hashed:
    batch: Batch
    hashes: Hashes

    @classmethod
    def of(cls, batch: Batch, seed: int) -> "Hashed":
        return cls(batch, mix(hash_rows(batch), seed))


@dataclass(frozen=True)
class Scored:
    """``copies`` counts each row's copies in all the batches, as far as the sample knows them."""

    batch: Batch
    hashes: Hashes
    scores: Floats
    copies: Floats


def _luck(hashes: Hashes) -> Floats:
    return uniform(mix(hashes, -1))


def held_whole(hashes: Hashes) -> Bools:
    """Hold rows out of the tree, with all of their copies. They are not those of ``Draw``, which
    score a little worse than the rest."""
    return _luck(hashes) < HELD_OUT


@dataclass(frozen=True)
class Draw:
    """Distinct rows in the order of their ``hashes``, with the ``weights`` that they stand for.

    New rows often repeat old ones, so a share of each row's copies is held out: ``held`` of them.
    For a single row, that is all or nothing.
    """

    batch: Batch
    hashes: Hashes
    copies: Floats
    weights: Floats
    held: Floats
    share: float

    @classmethod
    def of(cls, rows: Batches[Hashed], size: int, share: float) -> "Draw":
        hashes = np.concatenate(rows.total(lambda part: [part.hashes]))
        first, copies = distinct(hashes, np.ones(len(hashes)))
        chosen, weights = sample(hashes[first], copies, size)
        wanted, copies = hashes[first[chosen]], copies[chosen]

        def fetch(part: Hashed) -> list[Hashed]:
            found = np.flatnonzero(_find(wanted, part.hashes) >= 0)
            found = found[np.unique(part.hashes[found], return_index=True)[1]]
            return [Hashed(part.batch.take(found), part.hashes[found])]

        parts = rows.total(fetch)
        first = np.unique(np.concatenate([part.hashes for part in parts]), return_index=True)[1]
        like = parts[0].batch
        batch = Batch(np.vstack([part.batch.values for part in parts]), like.places, like.columns)
        held = np.floor(copies * share + _luck(wanted)) / copies
        if held.min() > 0 or not held.any():
            # Even a tiny table needs rows on both sides.
            held = np.zeros(len(wanted))
            held[copies.argmax()] = 1 / copies.max()
        return cls(batch.take(first), wanted, copies, weights, held, share)

    def held_out(self, hashes: Hashes) -> Floats:
        """Return the share of each row that is held out."""
        places = _find(self.hashes, hashes)
        return np.where(places >= 0, self.held[places], _luck(hashes) >= 1 - self.share)

    def copies_of(self, hashes: Hashes) -> Floats:
        places = _find(self.hashes, hashes)
        return np.where(places >= 0, self.copies[places], 1.0)

    def fitted(self) -> tuple[Batch, Floats]:
        """Return the rows that a fit may see, and their weights."""
        seen = self.held < 1
        return self.batch.take(seen), (self.weights * (1 - self.held))[seen]


def _find(ordered: Hashes, hashes: Hashes) -> Ints:
    """Return each hash's place among the ordered ones, or -1."""
    places = np.full(len(hashes), -1)
    found = pl.Series(hashes).is_in(pl.Series(ordered).implode()).to_numpy()
    places[found] = np.searchsorted(ordered, hashes[found])
    return places
