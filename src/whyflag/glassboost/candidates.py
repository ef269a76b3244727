"""The columns and thresholds that the booster proposes, as binned rows for the search."""

from dataclasses import dataclass

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import in_threads
from whyflag.glassboost.booster import Booster, ranked
from whyflag.glassboost.search_kernels import BINS
from whyflag.glassboost.training import Training
from whyflag.table.binning import Bins
from whyflag.table.hashing import hash_columns
from whyflag.table.sampling import distinct

_COLUMNS = 20
_FINE_BINS = 1024
_CATEGORY_BINS = 256
_LEAST_CATEGORY = 5.0  # rows


@dataclass(frozen=True)
class Binned:
    """Rows x columns of bins. Rows with the same bins and label are merged into a heavier one."""

    bins: Array
    labels: Ints
    weights: Floats

    @classmethod
    def merge(cls, columns: list[Array], labels: Ints, weights: Floats) -> "Binned":
        rows, weights = distinct(hash_columns([*columns, labels], len(labels)), weights)
        return cls(np.column_stack([column[rows] for column in columns]), labels[rows], weights)


@dataclass(frozen=True)
class Candidates:
    """The search tries the ``coarse`` bins, and the polish the ``fine`` ones.

    ``groups[c]`` maps the fine bins of column ``c`` to its coarse ones. Bin 0 is missing in both.
    """

    columns: list[Bins]
    groups: list[Ints]
    fine: Binned
    coarse: Binned
    classes: int

    @classmethod
    def propose(
        cls, training: Training, booster: Booster, wanted: int, threads: int
    ) -> "Candidates":
        """Take the columns with the most total gain, and ``wanted`` of them if that is more."""
        names = ranked(booster.importance("total_gain"))[: max(_COLUMNS, wanted)]
        thresholds = {name: booster.thresholds(name) for name in names}
        return cls.of(training, thresholds, threads)

    @classmethod
    def of(cls, training: Training, thresholds: dict[str, Floats], threads: int) -> "Candidates":
        def cut(name: str) -> tuple[Bins, Ints, Ints]:
            column, cells = training.batch.columns[name], training[name]
            if column.kind == "category":
                bins = Bins.fit(column, cells, _CATEGORY_BINS, training.weights, _LEAST_CATEGORY)
                fine = bins.of(cells)
                return bins, fine, _group_categories(len(bins), fine, training)
            bins = Bins.fit(column, cells, _FINE_BINS)
            return bins, bins.of(cells), _group_numbers(bins, thresholds[name])

        columns, fine, groups = map(list, zip(*in_threads(cut, thresholds, threads), strict=True))
        coarse = [group.astype(np.uint8)[bins] for group, bins in zip(groups, fine, strict=True)]
        merged = in_threads(
            lambda bins: Binned.merge(bins, training.labels, training.weights),
            [fine, coarse],
            threads,
        )
        return cls(columns, groups, merged[0], merged[1], training.classes)


def _group_numbers(bins: Bins, thresholds: Floats) -> Ints:
    """Cut at the booster's best thresholds, and fill the places left with evenly spread ones."""
    count = len(bins.edges)
    with np.errstate(over="ignore"):
        below = np.searchsorted(bins.edges.astype(np.float32), thresholds.astype(np.float32)) - 1
    halvings = [np.arange(1, parts, 2) * count // parts for parts in (2, 4, 8, 16, 32, 64)]
    proposed = np.concatenate([below, [0, count - 1], *halvings]).tolist()
    cuts = [edge for edge in dict.fromkeys(proposed) if 0 <= edge < count][: BINS - 2]
    return np.concatenate([[0], 1 + np.searchsorted(np.sort(cuts), np.arange(count + 1))])


def _group_categories(count: int, fine: Ints, training: Training) -> Ints:
    """Give the heaviest categories a bin each, and group the rest by their class shares."""
    if count <= BINS:
        return np.arange(count)
    commonest = training.labels == np.bincount(training.labels, training.weights).argmax()
    totals = np.bincount(fine, training.weights, count)[1:]
    shares = np.bincount(fine, training.weights * commonest, count)[1:] / np.maximum(totals, 1e-12)
    shared = BINS // 3
    groups = 1 + np.minimum(shares * shared, shared - 1).astype(np.intp)
    groups[np.argsort(-totals, kind="stable")[: BINS - 1 - shared]] = np.arange(shared + 1, BINS)
    return np.concatenate([[0], groups])
