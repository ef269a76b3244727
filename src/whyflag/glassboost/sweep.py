"""The paper's experiment: quality against the number of columns, the depth and the ranking."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.batches import Batches
from whyflag.estimator import check_choice
from whyflag.glassboost.booster import ranked
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.glassboost.fitting import boost, grower
from whyflag.glassboost.settling import by_cost, settle
from whyflag.table.census import Hashed
from whyflag.table.labels import Normal

RANKINGS = ("gain", "weight", "cover", "shap")
_SHAP_ROWS = 5000
_TEST_SHARE = 0.2


def sweep(
    X: Any,
    y: Any,
    *,
    normal: Normal = None,
    n_features: Iterable[int] = range(1, 41),
    depths: Iterable[int] = (3, 4, 5),
    rankings: Iterable[str] = RANKINGS,
    rows: int = 40_000,
    random_state: int = 0,
    **columns: Any,
) -> pl.DataFrame:
    """Return ``ranking``, ``depth``, ``n_features``, ``precision``, ``recall`` and ``accuracy``.

    As in the paper, ``rows`` are drawn at random and split 80/20, so copies of a row can fall on
    both sides. Unlike it, the booster never sees the 20%. ``columns`` takes ``categorical``,
    ``numeric``, ``ignore`` and ``keep``. Precision and recall need a normal class.
    """
    estimator = GlassBoostClassifier(normal=normal, method="paper", **columns)
    problem = estimator.prepare(X, y)
    flagged, height = problem.classes.flagged, problem.parts.height
    drawn = np.random.default_rng(random_state).choice(height, min(rows, height), replace=False)
    tested, learned = np.split(drawn, [max(1, round(_TEST_SHARE * len(drawn)))])

    def among(numbers: Ints, *, invert: bool = False) -> Batches[Hashed]:
        def take(pair: Hashed) -> Hashed:
            chosen = np.isin(pair[0].table.rows, numbers, invert=invert)
            return pair[0].take(chosen), pair[1][chosen]

        return problem.rows.map(take)

    held = problem.parts.rows_at(tested)
    test, codes = (
        held.encode(problem.schema),
        problem.classes.each(problem.parts.labels)[held.codes],
    )
    attacks = codes == flagged
    everything, booster = boost(problem.training(among(tested, invert=True)), problem.settings)
    training = problem.training(among(learned)).finite()
    results, shapes = [], list(product(depths, n_features))
    for name in rankings:
        check_choice("ranking", name, RANKINGS)
        if name == "shap":
            scores = booster.shap_importance(everything.batch, everything.rows[:_SHAP_ROWS])
        else:
            scores = booster.importance(name)
        for depth, count in shapes:
            if count > len(scores):
                continue
            settings = replace(problem.settings, depth=depth, columns=count)
            grown = grower(training, booster, settings, ranked(scores))(settings.costs)
            settled = settle(grown, training, by_cost(settings.costs))
            verdicts = settled.verdicts[settled.tree.apply(test)]
            alarms = verdicts == flagged
            hits = np.count_nonzero(alarms & attacks)
            shares = (hits / total if total else None for total in (alarms.sum(), attacks.sum()))
            results.append((name, depth, count, *shares, float(np.mean(verdicts == codes))))
    names = {"ranking": str, "depth": int, "n_features": int}
    return pl.DataFrame(
        results, names | dict.fromkeys(("precision", "recall", "accuracy"), float), orient="row"
    )


def rankings(
    X: Any, y: Any, *, normal: Normal = None, random_state: int = 0, **columns: Any
) -> pl.DataFrame:
    """Return each ``column``'s gain, weight, cover and mean absolute ``shap`` in the paper's
    booster."""
    estimator = GlassBoostClassifier(
        normal=normal, method="paper", random_state=random_state, **columns
    )
    problem = estimator.prepare(X, y)
    training, booster = boost(problem.training(), problem.settings)
    scores = {name: booster.importance(name) for name in RANKINGS[:-1]}
    scores["shap"] = booster.shap_importance(training.batch, training.rows[:_SHAP_ROWS])
    table = pl.DataFrame(
        {"column": booster.columns} | {name: list(own.values()) for name, own in scores.items()}
    )
    return table.sort("gain", descending=True, maintain_order=True)
