"""The rows with the highest scores in a table of any size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats, Hashes, Ints
from whyflag.batches import Batches
from whyflag.table.parts import Part


@dataclass(frozen=True)
class Leading:
    """Rows by falling score. Each is the first of its ``copies``, which share its key."""

    part: Part
    scores: Floats
    copies: Ints
    keys: Hashes

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def of(
        cls,
        rows: Batches[tuple[Part, Floats]],
        count: int,
        above: float = -np.inf,
        keys: Callable[[Part], Hashes] | None = None,
    ) -> "Leading":
        """Find at most ``count`` rows. Without ``keys``, no row is a copy of another."""

        def best(pair: tuple[Part, Floats]) -> Leading:
            part, scores = pair
            chosen = np.flatnonzero(scores > above)
            if keys is None and len(chosen) > count:
                chosen = chosen[scores[chosen] >= np.partition(scores[chosen], -count)[-count]]
            own = part.take(chosen)
            hashes = own.table.rows.astype(np.uint64) if keys is None else keys(own)
            return cls(own, scores[chosen], np.ones(len(own), np.int64), hashes)._first(count)

        def merge(parts: list[Leading]) -> Leading:
            order = np.argsort(
                np.concatenate([own.part.table.rows for own in parts]), kind="stable"
            )
            arrays = (
                np.concatenate([getattr(own, name) for own in parts])[order]
                for name in ("scores", "copies", "keys")
            )
            return cls(Part.join([own.part for own in parts]), *arrays)._first(count)

        found = rows.reduce(best, merge)
        return found.take(np.lexsort((found.part.table.rows, -found.scores)))

    def take(self, rows: Ints) -> "Leading":
        return Leading(
            self.part.take(rows).alone(), self.scores[rows], self.copies[rows], self.keys[rows]
        )

    def _first(self, count: int) -> "Leading":
        """Merge the copies among rows in the order of the input. Keys break ties, so that a row
        which leads in the end has led in every part, and none of its copies goes uncounted."""
        _, first, groups = np.unique(self.keys, return_index=True, return_inverse=True)
        copies = np.bincount(groups, self.copies).astype(np.int64)
        best = np.argsort(-self.scores[first], kind="stable")[:count]
        chosen = self.take(first[best])
        return Leading(chosen.part, chosen.scores, copies[best], chosen.keys)
