"""Step 2 of the paper: the boosted model, and what it says about columns and thresholds."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Floats, Ints
from whyflag.evaluation.splits import hold_out
from whyflag.glassboost.training import Training
from whyflag.table.binning import MISSING_BIN, Bins
from whyflag.table.schema import Batch

_CATEGORY_BINS = 64
_LEAST_CATEGORY = 3.0  # rows
_LEAST_ROWS_TO_SPLIT = 50
_CELLS_FOR_A_THREAD = 500_000
_LARGEST = float(np.finfo(np.float32).max) / 4


@dataclass(frozen=True)
class Recipe:
    """XGBoost's settings. ``rows`` bounds the distinct rows, and ``watched`` is the share of them
    that is held back to stop early."""

    rounds: int
    depth: int
    eta: float
    rows: int
    watched: float
    patience: int = 10


PAPER = Recipe(rounds=50, depth=4, eta=0.1, rows=1_000_000, watched=0.3)
TUNED = Recipe(rounds=30, depth=5, eta=0.35, rows=50_000, watched=0.2, patience=5)


class Booster:
    """A fitted XGBoost model. ``error_rate`` is its rate on the rows that it held back."""

    def __init__(self, training: Training, costs: Floats, recipe: Recipe, threads: int) -> None:
        import xgboost

        training = training.at_most(recipe.rows)
        # On few rows, OpenMP's waiting costs more than it saves, most of all on a busy machine.
        threads = min(threads, len(training) * len(training.columns) // _CELLS_FOR_A_THREAD + 1)
        self.columns, self._threads = training.columns, threads
        self._bins = {
            name: Bins.fit(
                column, training[name], _CATEGORY_BINS, training.weights, _LEAST_CATEGORY
            )
            for name in self.columns
            if (column := training.batch.columns[name]).kind == "category"
        }
        watched = np.ones(len(training), bool)
        learned = training
        if len(training) >= _LEAST_ROWS_TO_SPLIT:
            watched = hold_out(training.hashes, training.labels, recipe.watched, 0)
            learned = training.subset(~watched)
        checked = training.subset(watched if watched.any() else ~watched)

        def matrix(part: Training, **more: Any) -> Any:
            return xgboost.QuantileDMatrix(
                self._floats(part.batch, part.rows),
                part.labels,
                weight=part.weights * costs[part.labels],
                **self._matrix_options(),
                **more,
            )

        task: dict[str, Any] = {"objective": "binary:logistic"}
        if training.classes > 2:
            task = {"objective": "multi:softprob", "num_class": training.classes}
        first = matrix(learned)
        model = xgboost.train(
            {**task, "max_depth": recipe.depth, "eta": recipe.eta, "nthread": threads},
            first,
            recipe.rounds,
            evals=[(matrix(checked, ref=first), "watched")],
            early_stopping_rounds=recipe.patience,
            verbose_eval=False,
        )
        self._model = model[: model.best_iteration + 1]
        self._model.set_param({"nthread": 1})  # batches are spread over the threads
        self.rounds: int = self._model.num_boosted_rounds()
        wrong = self.predict(checked.batch, checked.rows) != checked.labels
        self.error_rate = float(np.average(wrong, weights=checked.weights))

    def predict(self, batch: Batch, rows: Ints | slice = slice(None)) -> Ints:
        scores = self._model.inplace_predict(self._floats(batch, rows))
        return np.asarray(scores > 0.5 if scores.ndim == 1 else scores.argmax(axis=1), np.intp)

    def importance(self, kind: str) -> dict[str, float]:
        """Return ``gain``, ``weight``, ``cover`` or ``total_gain`` for each column."""
        scores: dict[str, Any] = self._model.get_score(importance_type=kind)
        return {name: float(scores.get(f"f{at}", 0.0)) for at, name in enumerate(self.columns)}

    def shap_importance(self, batch: Batch, rows: Ints) -> dict[str, float]:
        """Return each column's mean absolute SHAP value on the rows."""
        import xgboost

        matrix = xgboost.DMatrix(self._floats(batch, rows), **self._matrix_options())
        values = np.abs(self._model.predict(matrix, pred_contribs=True))
        means = values.reshape(-1, len(self.columns) + 1).mean(axis=0)
        return dict(zip(self.columns, means[:-1].tolist(), strict=True))

    def thresholds(self, name: str) -> Floats:
        """Return the column's thresholds by falling total gain. Rows below one go left."""
        splits = self._splits.filter(pl.col("column") == self.columns.index(name))
        return splits["threshold"].to_numpy()

    @cached_property
    def _splits(self) -> pl.DataFrame:
        saved = json.loads(self._model.save_raw("json"))
        trees = saved["learner"]["gradient_booster"]["model"]["trees"]
        keys = {
            "column": "split_indices",
            "threshold": "split_conditions",
            "gain": "loss_changes",
            "child": "left_children",
        }
        nodes = {k: np.concatenate([tree[key] for tree in trees]) for k, key in keys.items()}
        splits = pl.DataFrame(nodes).filter(pl.col("child") >= 0)
        totals = splits.group_by("column", "threshold").agg(pl.col("gain").sum())
        return totals.sort("gain", "threshold", descending=True)

    def _matrix_options(self) -> dict[str, Any]:
        kinds = ["c" if name in self._bins else "q" for name in self.columns]
        return {"feature_types": kinds, "enable_categorical": True, "nthread": self._threads}

    def _floats(self, batch: Batch, rows: Ints | slice) -> Array:
        """Lay rows out as XGBoost needs them: float32, finite, and with few category codes."""
        columns = []
        for name in self.columns:
            cells = batch[name][rows]
            if name in self._bins:
                bins = self._bins[name].of(cells)
                cells = np.where(bins == MISSING_BIN, np.nan, bins - 1.0)
            columns.append(np.clip(cells, -_LARGEST, _LARGEST).astype(np.float32))
        return np.ascontiguousarray(np.array(columns).T)


def ranked(scores: dict[str, float]) -> list[str]:
    return sorted(scores, key=scores.__getitem__, reverse=True)
