"""A table of any size with its scores, and what is read from them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from whyflag.admnc.model import Detector
from whyflag.arrays import Floats
from whyflag.batches import Batches
from whyflag.estimator import warn_of_unseen
from whyflag.evaluation.ranking import Ranking
from whyflag.evaluation.sketch import Sketch
from whyflag.table.hashing import hash_rows
from whyflag.table.leading import Leading
from whyflag.table.parts import Part, Parts

_SHOWN = 100


@dataclass(frozen=True)
class Judged:
    """``rows`` come with their log densities, so lower is odder."""

    model: Detector
    rows: Batches[tuple[Part, Floats]]

    @classmethod
    def of(cls, model: Detector, parts: Parts) -> "Judged":
        def score(part: Part) -> tuple[Floats, Counter[str]]:
            batch = part.encode(model.schema)
            return model.scores(batch), Counter(batch.unseen())

        scored = parts.encoded(model.schema).attach(score)
        warn_of_unseen(scored.total(lambda pair: pair[1][1]))
        return cls(model, scored.map(lambda pair: (pair[0], pair[1][0])))

    @cached_property
    def sketch(self) -> Sketch:
        return self.rows.reduce(lambda pair: Sketch.of(pair[1]), Sketch.merge)

    @property
    def height(self) -> int:
        return int(self.sketch.rows.sum())

    @cached_property
    def flagged(self) -> int:
        offset = self.model.offset
        return self.rows.total(lambda pair: int(np.count_nonzero(pair[1] < offset)))

    def scores(self) -> Floats:
        """Return each row's ``score_samples``."""
        return np.concatenate(list(self.rows.map(lambda pair: pair[1])))

    def reasons(self, count: int) -> pl.DataFrame:
        """Return the ``position`` (from 0), ``copies``, ``score`` and ``reason`` of the oddest
        flagged rows, each once."""
        found = self.oddest(count)
        why = self.model.explain(self.model.schema.encode(found.part.table), 1, -found.scores)
        numbers = {"position": found.part.table.rows, "copies": found.copies, "score": found.scores}
        return pl.DataFrame(numbers | {"reason": pl.Series(why.texts(), dtype=pl.String)})

    def oddest(self, count: int) -> Leading:
        """Return the oddest flagged rows, each once, with scores in which higher is odder."""
        found = self._shown if count <= _SHOWN else self._oddest(count)
        return found.take(np.arange(min(count, len(found))))

    def ranking(self, *tops: int) -> Ranking:
        """Measure against labels of 0 for normal and 1 for anomalous. Others are left out."""
        known = self.rows.map(lambda p: (p[0].codes[p[0].codes < 2] == 1, -p[1][p[0].codes < 2]))
        return Ranking.of(known, tops)

    @cached_property
    def _shown(self) -> Leading:
        return self._oddest(_SHOWN)

    def _oddest(self, count: int) -> Leading:
        schema, rows = self.model.schema, self.rows.map(lambda pair: (pair[0], -pair[1]))
        return Leading.of(
            rows, count, -self.model.offset, lambda part: hash_rows(part.encode(schema))
        )
