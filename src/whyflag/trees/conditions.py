"""Conditions on one column. What is printed is exactly what is applied."""

from collections.abc import Iterable

import msgspec
import numpy as np

from whyflag import wording
from whyflag.arrays import Bools, Floats
from whyflag.table.schema import Column


class Range(msgspec.Struct, frozen=True, tag="range"):
    """Holds if ``lower < x <= upper``, and for a missing value if ``missing``.

    A bound is finite, or ``None`` for no bound, so infinities compare as the numbers that they are.
    If ``numbers`` is false, no number satisfies the condition.
    """

    column: str
    lower: float | None = None
    upper: float | None = None
    missing: bool = False
    numbers: bool = True

    def negated(self) -> "Range":
        """Return the opposite of a split, which has at most one bound."""
        if self.lower is None and self.upper is None:
            return Range(self.column, missing=not self.missing, numbers=not self.numbers)
        return Range(self.column, self.upper, self.lower, not self.missing)

    def merged(self, other: "Range") -> "Range":
        """Return the condition that holds where both do."""
        lower = max((b for b in (self.lower, other.lower) if b is not None), default=None)
        upper = min((b for b in (self.upper, other.upper) if b is not None), default=None)
        missing = self.missing and other.missing
        crossed = lower is not None and upper is not None and lower >= upper
        if crossed or not (self.numbers and other.numbers):
            return Range(self.column, missing=missing, numbers=False)
        return Range(self.column, lower, upper, missing)

    def holds(self, cells: Floats, column: Column) -> Bools:
        cells = np.asarray(cells, np.float64)
        absent = np.isnan(cells)
        inside = ~absent & self.numbers
        if self.lower is not None:
            inside &= cells > self.lower
        if self.upper is not None:
            inside &= cells <= self.upper
        return inside | absent if self.missing else inside

    def __str__(self) -> str:
        name = wording.column(self.column)
        if self.upper is None and self.lower is None:
            return _without_values(name, self.numbers, self.missing)
        if self.upper is None:
            text = f"{name} > {wording.number(self.lower or 0)}"
        else:
            text = f"{name} ≤ {wording.number(self.upper)}"
            text = text if self.lower is None else f"{wording.number(self.lower)} < {text}"
        return f"{text} (or missing)" if self.missing else text


class Membership(msgspec.Struct, frozen=True, tag="membership"):
    """Holds for the listed categories if ``inside``, and else for all others, unseen ones too.

    It holds for a missing value if ``missing``.
    """

    column: str
    categories: tuple[str, ...]
    inside: bool = True
    missing: bool = False

    def negated(self) -> "Membership":
        return Membership(self.column, self.categories, not self.inside, not self.missing)

    def merged(self, other: "Membership") -> "Membership":
        """Return the condition that holds where both do."""
        inside = self.inside or other.inside
        own, others = set(self.categories), set(other.categories)
        listed = (
            name
            for name in sorted(own | others)
            if not inside or ((name in own) == self.inside and (name in others) == other.inside)
        )
        return Membership(self.column, tuple(listed), inside, self.missing and other.missing)

    def table(self, column: Column) -> Bools:
        """Return the result for each category's code, followed by that for an unseen one."""
        listed = set(self.categories)
        return np.array([*(name in listed for name in column.categories), False]) == self.inside

    def holds(self, cells: Floats, column: Column) -> Bools:
        absent = np.isnan(cells)
        codes = np.where(absent, -1, cells).astype(np.intp)
        return np.where(absent, self.missing, self.table(column)[codes])

    def __str__(self) -> str:
        name = wording.column(self.column)
        if not self.categories:
            return _without_values(name, not self.inside, self.missing)
        verb = ("is" if self.inside else "is not") + (" one of" if self.categories[1:] else "")
        text = f"{name} {verb} {', '.join(map(wording.category, self.categories))}"
        return f"{text} (or missing)" if self.missing else text


Condition = Range | Membership


def _without_values(name: str, values: bool, missing: bool) -> str:
    if values == missing:
        return f"{name} is {'anything' if values else 'nothing'}"
    return f"{name} is {'missing' if missing else 'not missing'}"


def merge(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Merge the conditions on each column into one, in the order of first mention."""
    merged: dict[str, Condition] = {}
    for condition in conditions:
        earlier = merged.get(condition.column)
        merged[condition.column] = earlier.merged(condition) if earlier else condition  # type: ignore[arg-type]
    return tuple(merged.values())


def conjunction(conditions: Iterable[Condition], separator: str = " AND ") -> str:
    return separator.join(map(str, conditions)) or "any row"
