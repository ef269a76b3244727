"""Columns that are constant, or copies of another."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array
from whyflag.table.schema import Batch


@dataclass(frozen=True)
class Redundancy:
    """Each column's first equal, which may be itself, and its only value as text if it has one."""

    twins: dict[str, str]
    constants: dict[str, str]

    @classmethod
    def of(cls, batch: Batch) -> "Redundancy":
        twins, constants = {}, {}
        alike: dict[tuple[object, ...], list[str]] = {}
        step = len(batch) // 256 + 1
        for name, column in batch.columns.items() if len(batch) else ():
            cells = batch[name]
            glance = np.nan_to_num(cells[::step]) + 0.0
            if (glance == glance[0]).all() and _equal(
                cells, np.broadcast_to(cells[0], cells.shape)
            ):
                constants[name] = repr(float(cells[0]) + 0.0)
            earlier = alike.setdefault(
                (glance.tobytes(), column.categories, constants.get(name)), []
            )
            equal = (other for other in earlier if name in constants or _equal(cells, batch[other]))
            twins[name] = next(equal, name)
            earlier += [name] * (twins[name] == name)
        return cls(twins, constants)

    def __add__(self, other: "Redundancy") -> "Redundancy":
        if not self.twins or not other.twins:  # one of them saw no rows
            return self if self.twins else other
        first: dict[tuple[str, str], str] = {}
        return Redundancy(
            {n: first.setdefault((twin, other.twins[n]), n) for n, twin in self.twins.items()},
            {n: value for n, value in self.constants.items() if other.constants.get(n) == value},
        )

    @property
    def columns(self) -> dict[str, str | None]:
        """Map each constant column to ``None``, and each copy of an earlier column to that one."""
        return {
            name: None if name in self.constants else twin
            for name, twin in self.twins.items()
            if name in self.constants or twin != name
        }


def _equal(first: Array, second: Array) -> bool:
    differ = first != second
    return bool(np.isnan(first[differ]).all() and np.isnan(second[differ]).all())
