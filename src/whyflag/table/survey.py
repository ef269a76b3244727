"""What the checks count in each column, as statistics that add up over the parts of a table."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Floats
from whyflag.table.parts import Part
from whyflag.table.redundancy import Redundancy
from whyflag.table.schema import Schema

_SENTINELS = {-1, -9, -99, -999, -9999, -99999, 99, 999, 9999, 99999, 999999, 2**31 - 1, 2**32 - 1}


@dataclass(frozen=True)
class Survey:
    """``ends`` has the rows of a column's lowest and highest finite values. Where one of those
    could be a sentinel, it has the next value too."""

    redundancy: Redundancy
    missing: Counter[str]
    infinite: Counter[str]
    replaced: Counter[str]
    ends: dict[str, Counter[float]]

    @classmethod
    def of(cls, part: Part, schema: Schema, names: list[str]) -> "Survey":
        batch = part.encode(schema, names)
        survey = cls(Redundancy.of(batch), Counter(), Counter(), Counter(), {})
        for name in names:
            cells = batch[name]
            if not (finite := np.isfinite(cells)).all():
                survey.missing[name] = int(np.count_nonzero(np.isnan(cells)))
                survey.infinite[name] = int(np.count_nonzero(~finite)) - survey.missing[name]
                cells = cells[finite]
            if batch.columns[name].kind == "numeric":
                survey.ends[name] = _ends(cells)
        for column in schema.columns:
            if column.textual and (text := part.table.column(column.name)).dtype == pl.String:
                survey.replaced[column.name] = int(text.str.contains("\ufffd", literal=True).sum())
        return survey

    def __add__(self, other: "Survey") -> "Survey":
        ends = {}
        for name, own in self.ends.items():
            both = own + other.ends[name]
            ordered = sorted(both)
            ends[name] = Counter({value: both[value] for value in ordered[:2] + ordered[-2:]})
        counts = (getattr(self, n) + getattr(other, n) for n in ("missing", "infinite", "replaced"))
        return Survey(self.redundancy + other.redundancy, *counts, ends)  # type: ignore[call-arg]

    def sentinel(self, name: str) -> tuple[float, int] | None:
        """Find a repeated code at either end of a column, set apart from all its other values."""
        values = sorted(self.ends[name])
        for end, rest in ((values[0], values[1:]), (values[-1], values[:-1])) if values[2:] else ():
            apart = rest[0] >= min(0, end // 2 + 1) if end < 0 else rest[-1] < end / 2
            if end in _SENTINELS and self.ends[name][end] > 1 and rest[-1] - rest[0] > 1 and apart:
                return end, self.ends[name][end]
        return None


def _ends(cells: Floats) -> Counter[float]:
    ends = Counter[float]()
    for end in {float(cells.min()), float(cells.max())} if len(cells) else ():
        ends[end] = max(ends[end], 1)
        if end in _SENTINELS:
            rest = cells[cells != end]
            ends[end] = len(cells) - len(rest)
            ends |= Counter({float(rest.min()), float(rest.max())} if len(rest) else ())
    return ends
