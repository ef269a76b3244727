"""The scales on which numbers are modelled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from whyflag.arrays import Array, Floats
from whyflag.compute import kernel

Scale = Literal["range", "spread", "median"]

_LARGEST = 1e30
_LINEAR_SPREADS = 30
_CONSTANT_SPREAD = 2.0


@dataclass(frozen=True)
class Scaling:
    """``z = (bend((x - centre) / unit) - mean) / spread`` for each column; NaN stays NaN.

    ``bend`` is linear near 0 and logarithmic far from it, so heavy tails and infinities stay small.
    ``numbers`` has a row for each column, which holds those four.
    """

    numbers: Floats

    @classmethod
    def fit(cls, scale: Scale, columns: Floats, weights: Floats) -> "Scaling":
        """``range`` is the paper's min-max scaling, ``spread`` is close to a z-score, and
        ``median`` is logarithmic in the distance from the median. ``columns`` is columns x rows."""
        numbers = np.tile([0.0, 1.0, 0.0, 1.0], (len(columns), 1))
        finite = np.isfinite(columns)
        for own, cells, usable in zip(numbers, columns, finite, strict=True):
            if usable.any():
                own[:2] = _centre_and_unit(scale, np.clip(cells[usable], -1e150, 1e150))
        for own, bent, usable in zip(numbers, cls(numbers).apply(columns), finite, strict=True):
            cells, weight = bent[usable].astype(np.float64), weights[usable]
            if not len(cells) or cells.min() == cells.max():
                own[3] = _CONSTANT_SPREAD
            elif scale == "range":
                own[2:] = cells.min(), np.ptp(cells)
            else:
                mean = cells @ weight / weight.sum()
                own[2:] = mean, np.sqrt((cells - mean) ** 2 @ weight / weight.sum())
        return cls(numbers)

    def apply(self, columns: Floats) -> Array:
        """Return columns x rows in float32."""
        scaled = np.empty(columns.shape, np.float32)
        _scale(np.ascontiguousarray(columns), self.numbers, scaled)
        return scaled


def _centre_and_unit(scale: Scale, cells: Floats) -> tuple[float, float]:
    if cells.min() == cells.max():
        # Any change of a constant column is then several spreads away.
        return float(cells[0]), max(abs(float(cells[0])), 1.0) * 1e-6
    centre = float(np.median(cells))
    distances = np.abs(cells - centre)
    if scale == "median":
        unit = np.median(distances[distances > 0])
    else:
        unit = distances.max() * (
            1e3 if scale == "range" else _LINEAR_SPREADS * (cells / distances.max()).std()
        )
    return centre, max(float(unit), 1e-300)


@kernel()
def _scale(columns: Floats, numbers: Floats, scaled: Array) -> None:
    """``bend`` is asinh in base 2. Its logarithm comes from the float's bits, which vectorises."""
    for j in range(len(columns)):
        cells, out = columns[j], scaled[j]
        centre, per_unit = numbers[j, 0], 1 / numbers[j, 1]
        mean, per_spread = numbers[j, 2], 1 / numbers[j, 3]
        for row in range(len(cells)):
            distance = (cells[row] - centre) * per_unit
            size = min(abs(distance), _LARGEST)
            bits = np.float64(size + np.sqrt(size * size + 1)).view(np.int64)
            power = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa from √½ to √2
            mantissa = np.int64(bits - (power << 52)).view(np.float64)
            ratio = (mantissa - 1) / (mantissa + 1)
            square = ratio * ratio
            series = ratio * (1 + square * (1 / 3 + square * (1 / 5 + square / 7)))
            bent = np.copysign(power + 2.8853900817779268 * series, distance)
            out[row] = (bent - mean) * per_spread if distance == distance else np.nan
