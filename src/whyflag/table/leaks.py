"""Columns that give the label away."""

import re
from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.table.binning import Bins
from whyflag.table.hashing import hash_rows, mix, uniform
from whyflag.table.labels import Classes, label_key
from whyflag.table.parts import Part, Parts
from whyflag.table.schema import Schema

_LEAST_ROWS = 20
_MOST_PAIRS = 10_000  # of a value and a label, in a column that restates it
_SHORTCUT = 0.2  # of the majority guess's errors
_SHORTCUT_ROWS = 20_000
_LABEL_NAME = re.compile(
    r"(?i)label|class|target|attack|verdict|malicious|anomal|threat|outcome|predict|truth"
)
_NORMAL_WORDS = {"normal", "benign"}


def restating(parts: Parts, schema: Schema, names: list[str], classes: Classes) -> list[str]:
    """Find the columns that are the label in other words, and not merely good predictors.

    One must settle the class in every row, or follow from the label. It must also have one value
    for each class, or a label's name, or values that are spelled like labels.
    """
    if parts.height < _LEAST_ROWS or not names:
        return []
    of_label = classes.each(parts.labels)
    words = {*_NORMAL_WORDS, *map(label_key, parts.labels)} - set("01")

    def restates(name: str, pairs: Floats, whole: bool) -> bool:
        values, codes = np.unique(pairs[:, 0], return_inverse=True)
        labels, named = pairs[:, 1].astype(np.intp), bool(_LABEL_NAME.search(name))
        follows = _determines(labels, codes)
        alike = not words.isdisjoint(map(label_key, schema.by_name[name].categories))
        if not (_determines(codes, of_label[labels]) or (named and follows)):
            return False
        if not whole:
            return named or alike or len(values) <= len(parts.labels)
        one_to_one = len(values) == len(classes.values) or (
            len(values) == len(parts.labels) and follows
        )
        return 1 < len(values) <= parts.height // 4 and (one_to_one or named or alike)

    glance = _Pairs.of(parts.spread(500, each=20), schema, names).columns
    suspects = [name for name, pairs in glance.items() if restates(name, pairs, False)]
    if not suspects:
        return []
    found = parts.batches.total(lambda part: _Pairs.of(part, schema, suspects)).columns
    return [name for name, pairs in found.items() if restates(name, pairs, True)]


@dataclass(frozen=True)
class _Pairs:
    """The distinct pairs of a value and a label in each column that has few."""

    columns: dict[str, Floats]

    @classmethod
    def of(cls, part: Part, schema: Schema, names: list[str]) -> "_Pairs":
        batch = part.encode(schema, names)
        return cls._few({name: np.column_stack([batch[name], part.codes]) for name in names})

    @classmethod
    def _few(cls, columns: dict[str, Floats]) -> "_Pairs":
        few = {}
        for name, pairs in columns.items():
            values = np.unique(pairs[:, 0], return_inverse=True)[1]
            first = np.unique(values + len(values) * pairs[:, 1], return_index=True)[1]
            if len(first) <= _MOST_PAIRS:
                few[name] = pairs[first]
        return cls(few)

    def __add__(self, other: "_Pairs") -> "_Pairs":
        shared = (name for name in self.columns if name in other.columns)
        return self._few({n: np.vstack([self.columns[n], other.columns[n]]) for n in shared})


def _determines(cause: Ints, effect: Ints) -> bool:
    seen = np.zeros(cause.max() + 1, effect.dtype)
    seen[cause] = effect
    return bool((seen[cause] == effect).all())


@dataclass(frozen=True)
class Shortcuts:
    """Of ``tested`` rows, how many each column alone gets ``right``, best first, and how many the
    majority guess does."""

    right: dict[str, int]
    tested: int
    guessed: int

    @classmethod
    def find(cls, parts: Parts, schema: Schema, names: list[str], classes: Classes) -> "Shortcuts":
        """Find columns whose bins, labelled on half of the rows, get most of the others right."""
        part = parts.spread(_SHORTCUT_ROWS)
        batch, truth = schema.encode(part.table, names), classes.each(parts.labels)[part.codes]
        learn = uniform(mix(hash_rows(batch), part.table.rows)) < 0.5
        count, usual = len(classes.values), np.bincount(truth, None, 1).argmax()
        tested, missed = int((~learn).sum()), int(np.count_nonzero(truth[~learn] != usual))
        errors = {}
        for name in names if missed >= 10 else ():
            most = int(np.clip(len(batch) // 20, 16, 256))
            bins = Bins.fit(batch.columns[name], batch[name][learn], most)
            codes = bins.of(batch[name]).astype(np.intp)
            votes = np.bincount(codes[learn] * count + truth[learn], minlength=len(bins) * count)
            verdicts = (votes.reshape(-1, count) + 0.5 * (np.arange(count) == usual)).argmax(axis=1)
            errors[name] = int(np.count_nonzero(verdicts[codes[~learn]] != truth[~learn]))
        found = sorted(
            (n for n in errors if errors[n] <= _SHORTCUT * missed), key=errors.__getitem__
        )
        return cls({name: tested - errors[name] for name in found}, tested, tested - missed)
