"""The oddest rows of a view, by its detector."""

from dataclasses import replace

import numpy as np
import polars as pl

from whyflag.admnc.detector import LEAST_ROWS, ADMNCDetector
from whyflag.admnc.fitting import fit_detector
from whyflag.admnc.model import Detector
from whyflag.admnc.trimming import FRINGE
from whyflag.flows.views import MOST_TRAINING, RISING, Views
from whyflag.table.parts import Parts
from whyflag.table.roles import Overrides
from whyflag.table.schema import Schema

_CANDIDATES = 3000  # rows that are explained
_UNMODELLED = 20.0  # the surprise of every row of a view that is too small to model


def fit_view(view: str, rows: pl.DataFrame, model: ADMNCDetector) -> Detector | None:
    """Fit with the model's settings, or not at all on too few rows.

    A list of twenty must not change with the seed. So hardly a row is held out, each mixture has
    one component, and the fringe is simply the rows with the highest amounts.
    """
    if rows.height < LEAST_ROWS:
        return None
    rows, settings = rows.gather_every(rows.height // MOST_TRAINING + 1), model.settings()
    if settings.recipe.trimmed:
        logs = pl.col(RISING[view]).fill_null(0).log1p()
        high = ((logs - logs.median()) / logs.std()).fill_nan(0).clip(0) ** 2
        excess = rows.select(pl.sum_horizontal(high)).to_series().to_numpy()
        rows = rows.filter(excess <= np.quantile(excess, 1 - FRINGE, method="higher"))
    words = frozenset(name for name, kind in rows.schema.items() if not kind.is_numeric())
    schema = Schema.infer(rows, Overrides(categorical=words, keep=frozenset(rows.columns)))
    recipe = replace(settings.recipe, held_out=0.0, trimmed=False)
    return fit_detector(Parts.of(rows), schema, replace(settings, recipe=recipe))[0]


def oddest_flows(views: Views, detector: Detector | None, threads: int) -> pl.DataFrame:
    """Return the candidates among the single flows, by conversation and time."""
    order, threads = ["density", "conversation", "time", "row"], 1 if views.flows.large else threads

    def oddest(flows: pl.DataFrame) -> pl.DataFrame:
        if detector is None:
            return flows.with_columns(density=0.0).head(_CANDIDATES)
        scores = detector.scores(detector.schema.encode(flows), threads)
        return flows.with_columns(density=scores).bottom_k(_CANDIDATES, by=order)

    found = views.flows.reduce(
        oddest, lambda parts: pl.concat(parts).bottom_k(_CANDIDATES, by=order)
    )
    return found.sort(order[1:])


def find_alerts(
    view: str, rows: pl.DataFrame, detector: Detector | None, threads: int
) -> pl.DataFrame:
    """Return the candidate rows with their position ``at``, their ``surprise`` in the columns
    that are higher than usual, the ``cause`` that has most of it, and each ``why:`` column."""
    rising, rows = list(RISING[view]), rows.with_row_index("at")
    if detector is None:
        rows = rows.top_k(_CANDIDATES, by=rising[0])
        values = np.eye(len(rising))[[0] * rows.height] * _UNMODELLED
    else:
        batch = detector.schema.encode(rows)
        scores = detector.scores(batch, threads)
        chosen = np.argpartition(scores, min(_CANDIDATES, len(scores)) - 1)[:_CANDIDATES]
        rows, why = rows[np.sort(chosen)], detector.explain(batch.take(np.sort(chosen)), threads)
        high = np.array([why.batch[name] > detector.median(name) for name in rising]).T
        values = (
            np.maximum(why.values[:, [why.feature_names.index(name) for name in rising]], 0) * high
        )
    return rows.with_columns(
        *(pl.Series(f"why:{name}", own) for name, own in zip(rising, values.T, strict=True)),
        surprise=pl.Series(values.sum(axis=1)),
        cause=pl.Series(np.array(rising)[values.argmax(axis=1)], dtype=pl.String),
    )
