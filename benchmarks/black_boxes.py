"""The models that are explained, and the flip test."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyflag
from benchmarks.by_hand import finite, ordinal
from benchmarks.datasets import NETWORK, load

SETS = ("NSL-KDD", "UNSW-NB15", "CIC 12k", "adult")
MANY_CLASSES = "UNSW-NB15, 10 classes"
KINDS = ("network", "XGBoost")


@dataclass(frozen=True)
class Task:
    """Every explainer gets these arrays, with the ``categorical`` columns as codes."""

    model: object
    train: np.ndarray
    test: np.ndarray
    categorical: list[int]

    def explainer(self, **settings: object) -> whyflag.TrustExplainer:
        return whyflag.TrustExplainer(self.model, categorical=self.categorical, **settings)

    def flagged(self, count: int) -> np.ndarray:
        return self.test[self.model.predict(self.test) != 0][:count]

    def flip_rate(self, rows: np.ndarray, ranked: np.ndarray, top: int) -> float:
        """Replace each row's top columns with those of 30 test rows that the model passes."""
        passed, rng = self.test[self.model.predict(self.test) == 0], np.random.default_rng(0)
        mixed = np.repeat(rows, 30, axis=0)
        donors, every = passed[rng.integers(len(passed), size=len(mixed))], np.arange(len(mixed))
        for columns in np.repeat(ranked[:, :top], 30, axis=0).T:
            mixed[every, columns] = donors[every, columns]
        return float(np.mean(self.model.predict(mixed) != np.repeat(self.model.predict(rows), 30)))


@cache
def task(data: Path, name: str, kind: str, seed: int = 0) -> Task:
    X, y = load(data, name.split(",")[0])
    if name == MANY_CLASSES:
        labels = whyflag.read(data / NETWORK["UNSW-NB15"][0])["attack_cat"]
        y = labels.replace("Normal", "").rank("dense").to_numpy() - 1
    return task_on(X, y, kind, seed)


def task_on(X: pl.DataFrame, y: np.ndarray, kind: str, seed: int) -> Task:
    """Train the paper's network (20 and 10 units, 10 epochs) or XGBoost on 80% of the rows."""
    categorical = [at for at, column in enumerate(X) if column.dtype == pl.String]
    array = np.where(np.isinf(ordinal(X)), -1, finite(ordinal(X)))
    train, test, labels, _ = train_test_split(
        array, y, test_size=0.2, stratify=y, random_state=seed
    )
    model = xgboost.XGBClassifier(random_state=seed)
    if kind == "network":
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer((encoder, categorical), remainder=StandardScaler())
        model = make_pipeline(columns, MLPClassifier((20, 10), max_iter=10, random_state=seed))
    return Task(model.fit(train, labels), train, test, categorical)
