"""The rows that an explainer learns from, and those that it is measured on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.batches import Batches
from whyflag.evaluation.splits import Holdout
from whyflag.limits import Batching
from whyflag.table.census import Census, Distinct, Fetched, Hashed, with_hashes
from whyflag.table.hashing import find, mix, uniform
from whyflag.table.parts import Parts
from whyflag.table.schema import Batch, Schema
from whyflag.trust import native

_HELD_OUT = 0.15
_MOST_HELD_OUT = 10_000  # distinct rows, in all but rare classes
_SAMPLE = 50_000


@dataclass(frozen=True)
class Sample:
    """Distinct rows with their ``positions`` in the table, their verdicts, and their weights."""

    batch: Batch
    positions: Ints
    verdicts: Ints
    weights: Floats

    def __len__(self) -> int:
        return len(self.batch)


def rows_to_ask(data: Any, parts: Parts, schema: Schema, most: int, seed: int) -> Any:
    """Return all rows in memory, or about ``most`` of them at random. ``data`` is the table in the
    user's own type, if it is in memory."""
    if parts.whole is None:
        most = Batching.rows_of_a_sample(most, 2 * len(parts.names))
    if parts.height <= most:
        return parts.collect() if data is None else data
    rate, rows = most / parts.height, with_hashes(parts, schema)

    def times(own: Distinct) -> Ints:
        """Copies of a row must not all come or all stay."""
        return (own.copies * rate + uniform(mix(own.hashes, -seed - 1))).astype(np.intp)

    census = Census(rows.map(lambda pair: Distinct.of(pair[1])), parts.height)
    chosen = census.where(lambda own: times(own) > 0)
    positions = np.repeat(Fetched.of(rows, chosen.hashes, schema).numbers, times(chosen))[:most]
    if data is not None:
        return native.take(data, np.sort(positions))
    places = np.unique(np.sort(positions), return_inverse=True)[1]
    return parts.rows_at(positions).table.to_frame()[places]


def split(
    rows: Batches[Hashed], height: int, schema: Schema, of_label: Ints, seed: int
) -> tuple[Sample, Sample]:
    """Return a sample to learn from, and the held-out rows, whose weights are their copies."""
    count = int(of_label.max()) + 1
    census = Census(rows.map(lambda pair: Distinct.of(pair[1], of_label[pair[0].codes])), height)
    sizes = census.sizes(count)
    holdout = Holdout.of(census, sizes, min(_HELD_OUT, _MOST_HELD_OUT / sizes.sum()), seed + 1)
    keyed = rows.map(lambda pair: (pair[0], mix(mix(pair[1], seed), of_label[pair[0].codes])))

    def distinct(pair: Hashed) -> Distinct:
        verdicts = of_label[pair[0].codes]
        return Distinct.of(mix(mix(pair[1], seed), verdicts), verdicts + count * holdout(pair[1]))

    census = Census(rows.map(distinct), height)
    sizes = census.sizes(2 * count)
    # Copies that got different verdicts could take a class's last row with them.
    held = np.concatenate([np.zeros(count, bool), sizes[:count] > 0])
    learned, weights = census.sample(_SAMPLE, sizes * ~held)
    measured = census.where(lambda own: held[own.strata])
    fetched = Fetched.of(keyed, np.sort(np.append(learned.hashes, measured.hashes)), schema)

    def sample(own: Distinct, weights: Floats) -> Sample:
        places = find(fetched.hashes, own.hashes)
        return Sample(
            fetched.batch.take(places), fetched.numbers[places], own.strata % count, weights
        )

    return sample(learned, weights), sample(measured, measured.copies)
