"""Where a score stands among many, from a few of them."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.evaluation.sketch import Sketch
from whyflag.modelfile import require

_GROWTH = 1.002


@dataclass(frozen=True)
class Ranks:
    """``counts[i]`` rows score at most ``knots[i]``.

    The 500 lowest rows are exact. Beyond them a count falls short by at most 0.2%, and by
    the rows in one cell of the sketch.
    """

    knots: Floats
    counts: Ints

    @classmethod
    def of(cls, sketch: Sketch) -> "Ranks":
        values, counts = sketch.values, np.cumsum(sketch.rows).round().astype(np.int64)
        steps = np.floor(np.log(np.maximum(counts, 1)) / np.log(_GROWTH))
        kept = np.diff(steps, prepend=-1) > 0
        kept[-1] = True
        return cls(values[kept], counts[kept])

    def check(self) -> None:
        require(
            self.knots.ndim == 1 and self.knots.shape == self.counts.shape and self.rows, "ranks"
        )

    @property
    def rows(self) -> int:
        return int(self.counts[-1:].sum())

    def at_most(self, scores: Floats) -> Ints:
        return np.append(0, self.counts)[np.searchsorted(self.knots, scores, "right")]

    def below(self, scores: Floats) -> Ints:
        return np.append(0, self.counts)[np.searchsorted(self.knots, scores, "left")]

    def tail(self, scores: Floats) -> Floats:
        """The chance that a new row scores at most this. The row itself counts as one."""
        return (self.at_most(scores) + 1) / (self.rows + 1)

    def quantile(self, share: float) -> float:
        """Return the highest knot that a new row falls below with a chance of at most ``share``."""
        at = int(np.searchsorted(self.counts, share * (self.rows + 1), "right")) - 1
        return float(self.knots[max(at, 0)])
