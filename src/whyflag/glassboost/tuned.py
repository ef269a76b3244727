"""The tuned step 3: price a split, search, and polish the best trees."""

import math

import numpy as np

from whyflag.arrays import Floats
from whyflag.compute import in_threads
from whyflag.glassboost.candidates import Candidates
from whyflag.glassboost.polish import Polish
from whyflag.glassboost.search import Goal, Search
from whyflag.trees.tree import Tree

_PRICE = 0.25  # standard errors of the booster's count of errors
_FLOOR = 1.5  # rows, reached by degrees so that a clean toy table can still be split
_POLISHED = 4
_WIDTHS = {3: (48,), 4: (8, 8), 5: (6, 4, 3), 6: (4, 3, 2, 2)}
_DEEP_WIDTHS = (4, 3, 2)


def split_prices(candidates: Candidates, costs: Floats, error_rate: float) -> Floats:
    """Return what a split on each column must gain to be more than noise.

    Chance alone moves the count of errors by about its square root.
    """
    rows = candidates.coarse
    totals = np.bincount(rows.labels, rows.weights, len(costs))
    cost = math.exp(np.log(costs[totals > 0]).mean())
    errors = error_rate * totals.sum()
    price = cost * (_PRICE * math.sqrt(errors) + min(0.5 + errors / 20, _FLOOR))
    return price * np.array([_freedom(candidates, at) for at in range(len(candidates.columns))])


def _freedom(candidates: Candidates, column: int) -> float:
    """Return how much more of chance a choice among categories can use than a threshold can.

    It is the most where the categories, taken alone, differ no more than chance explains.
    """
    bins, rows, classes = candidates.columns[column], candidates.fine, candidates.classes
    if bins.column.kind == "numeric":
        return 1.0
    cells = rows.bins[:, column].astype(np.intp) * classes + rows.labels
    counts = np.bincount(cells, rows.weights, len(bins) * classes).reshape(-1, classes)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    degrees = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    informative = ((counts - expected) ** 2 / expected).sum() > degrees + 3 * math.sqrt(2 * degrees)
    return max(1.0, math.sqrt(len(counts) - 1) / (3 if informative else 1.2))


def grow_tuned(candidates: Candidates, goal: Goal, threads: int, effort: float = 1.0) -> Tree:
    """Return the best tree found. ``effort`` scales the number of splits tried."""
    effort *= min(1.0, 4 / candidates.classes)
    widths = _WIDTHS.get(goal.depth, _DEEP_WIDTHS)
    widths = tuple(max(2, round(width * effort ** (1 / len(widths)))) for width in widths)
    drafts = Search(candidates, goal, widths).run(threads)
    if drafts[0] is None:
        return Tree()
    best = [draft for draft in drafts[:_POLISHED] if draft is not None]
    gains = in_threads(lambda draft: Polish(draft, candidates, goal).run(), best, threads)
    return Tree(best[int(np.argmax(gains))].to_branch(candidates.columns))
