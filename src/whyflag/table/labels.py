"""Labels: their spellings, the normal class, and the classes that a model tells apart."""

import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Ints
from whyflag.errors import WhyflagError, WhyflagWarning, counted, listing
from whyflag.limits import MAX_CLASSES
from whyflag.modelfile import require
from whyflag.table.frames import as_series, spell

Label = bool | int | float | str
Normal = Label | Iterable[Label] | None

_NO_LABEL = ("", "?", "n/a", "nan", "null")


def label_key(label: object) -> str:
    """Return what labels have in common that differ only in case, padding or a final dot."""
    text = unicodedata.normalize("NFKC", spell(label)).strip()
    return text.removesuffix(".").rstrip().casefold() or text


def merge_spellings(
    labels: pl.Series, rows: pl.Series | None = None
) -> tuple[pl.Series, list[str]]:
    """Give each text label its commonest spelling. Also return a sentence on each merge.

    If the labels are distinct, ``rows`` counts each.
    """
    if labels.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return labels, []
    labels = labels.cast(pl.String)
    counts = labels.alias("label").value_counts() if rows is None else pl.DataFrame([labels, rows])
    usual: dict[str, str] = {}
    changes: dict[str, str | None] = {}
    merges = []
    for label, count in sorted(
        counts.drop_nulls().iter_rows(), key=lambda pair: (-pair[1], pair[0])
    ):
        key = label_key(label)
        if key in _NO_LABEL:
            changes[label] = None
        elif key in usual:
            changes[label] = usual[key]
            merges.append(
                f"Merged the label {label!r} ({counted(count, 'row')}) into {usual[key]!r}."
            )
        else:
            usual[key] = label.strip()
            if usual[key] != label:
                changes[label] = usual[key]
    return (labels.replace(changes) if changes else labels), merges


def normal_keys(normal: Normal) -> tuple[str, ...]:
    if normal is None:
        return ()
    several = isinstance(normal, Iterable) and not isinstance(normal, str | bytes)
    return tuple(dict.fromkeys(map(label_key, normal if several else [normal])))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Labels:
    """A column of labels, as its sorted distinct ``values`` and each row's index among them."""

    values: tuple[Label, ...]
    codes: Ints

    @classmethod
    def of(cls, y: Any, rows: int, copies: pl.Series | None = None) -> "Labels":
        """Read a column of any library, and refuse one that cannot be the labels of the rows. If it
        has only the distinct labels, ``copies`` counts each."""
        cells, merges = merge_spellings(_one_column(y), copies)
        for merge in merges:
            warnings.warn(merge, WhyflagWarning, stacklevel=3)
        if len(cells) != rows:
            raise WhyflagError(f"X has {counted(rows, 'row')}, but y has {len(cells):,}.")
        if cells.dtype.is_decimal() or cells.dtype.is_float():
            cells = cells.cast(pl.Float64).fill_nan(None)
            if not (cells % 1 == 0).all():
                raise WhyflagError(
                    "Unknown label type: the label is continuous, with values such as "
                    f"{cells.filter(cells % 1 != 0)[0]}. Rules need classes, so cut it into some."
                )
        elif not (cells.dtype.is_integer() or cells.dtype in (pl.Boolean, pl.String)):
            cells = cells.cast(pl.String)
        if cells.has_nulls():
            absent = (
                cells.null_count() if copies is None else int(copies.filter(cells.is_null()).sum())
            )
            first = f", starting with row {cells.is_null().arg_true()[0] + 1:,}" * (copies is None)
            raise WhyflagError(
                f"The label is missing (NaN, null or empty) in {counted(absent, 'row')}{first}. "
                "Drop or label them."
            )
        values = cells.unique().sort()
        if cells.dtype == pl.String:
            codes = cells.cast(pl.Enum(values)).to_physical().to_numpy()
        else:
            codes = np.searchsorted(values.to_numpy(), cells.to_numpy())
        return cls(tuple(values), codes.astype(np.intp))


def _one_column(y: Any) -> pl.Series:
    if y is None:
        raise WhyflagError("The fit requires y to be passed, but the target y is None.")
    if isinstance(y, pl.Series) or hasattr(y, "null_count"):
        return y.to_series() if isinstance(y, pl.DataFrame) and y.width == 1 else as_series(y)
    if getattr(getattr(y, "dtype", None), "name", "") == "category" or not hasattr(y, "iloc"):
        y = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if y.ndim == 2 and y.shape[1] == 1:
        y = np.asarray(y)[:, 0]
    if y.ndim != 1:
        raise WhyflagError(f"y should be a 1d array of labels, but it has shape {y.shape}.")
    return as_series(y)


@dataclass(frozen=True)
class Classes:
    """The sorted classes of a model.

    If there is a ``normal`` class there are exactly two: the labels whose keys are in ``passed``
    are that one, and any other label, even a new one, is the flagged one.
    """

    values: tuple[Label, ...]
    normal: int | None = None
    passed: tuple[str, ...] = ()

    @classmethod
    def choose(cls, labels: Iterable[Label], normal: Normal) -> "Classes":
        labels = list(labels)
        keys, passed = [label_key(label) for label in labels], normal_keys(normal)
        if len(labels) < 2:
            raise WhyflagError(
                f"Every row has the label {labels[0]!r}. With one class there is nothing to tell "
                "apart."
            )
        if not passed and keys in (["0", "1"], ["false", "true"]):
            passed = (keys[0],)
        if unknown := [key for key in passed if key not in keys]:
            raise WhyflagError(
                f"normal: no row has the label {unknown[0]!r}. "
                f"The labels are {listing(map(repr, labels), 30)}."
            )
        if not passed:
            if len(labels) > MAX_CLASSES:
                raise WhyflagError(
                    f"The label has {len(labels):,} different values, and the limit is "
                    f"{MAX_CLASSES} classes. If it is continuous, cut it into classes; if it names "
                    "kinds of attack, name the normal class with --normal."
                )
            return cls(tuple(labels))
        good = [label for label, key in zip(labels, keys, strict=True) if key in passed]
        bad = [label for label, key in zip(labels, keys, strict=True) if key not in passed]
        if not bad:
            raise WhyflagError("Every label is named as normal, which leaves one class.")
        names: list[Label] = [*good, *bad]
        if len(names) > 2:
            names = [
                good[0] if len(good) == 1 and isinstance(good[0], str) else "normal",
                bad[0] if len(bad) == 1 and isinstance(bad[0], str) else "attack",
            ]
            if names[0] == names[1]:
                names = ["normal", "attack"]
        return cls(tuple(sorted(names)), sorted(names).index(names[0]), passed)

    def check(self) -> None:
        """Check classes that were read from a file."""
        count = len(self.values)
        require(
            count > 1 and (self.normal is None or (self.normal in (0, 1) and count == 2)), "classes"
        )

    @property
    def flagged(self) -> int | None:
        return None if self.normal is None else 1 - self.normal

    def array(self) -> Array:
        return np.array(self.values, dtype=object if isinstance(self.values[0], str) else None)

    def index(self, label: Label) -> int:
        """Return the class of a label or of a class's own name, or -1 if it has none."""
        key = label_key(label)
        if self.normal is not None:
            is_normal = key in self.passed or label == self.values[self.normal]
            return self.normal if is_normal else 1 - self.normal
        keys = [label_key(value) for value in self.values]
        return keys.index(key) if key in keys else -1

    def of(self, labels: Labels) -> Ints:
        """Return each row's class."""
        return self.each(labels.values)[labels.codes]

    def each(self, labels: Iterable[Label]) -> Ints:
        """Return each label's class."""
        return np.array([self.index(label) for label in labels], np.intp)

    def require_normal(self, purpose: str) -> int:
        if self.normal is None:
            raise WhyflagError(
                f"{purpose} needs to know the normal class. Name it with --normal (normal= in "
                f"Python). The labels are {listing(map(repr, self.values), 30)}."
            )
        return self.normal
