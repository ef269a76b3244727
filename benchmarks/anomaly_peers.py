"""Other detectors, each as a function from training and test rows to scores. Higher is odder."""

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from whyflag import ADMNCDetector


class Standardised:
    """z-scores and one-hot columns. A value that is not finite becomes the mean."""

    def __init__(self, train: pl.DataFrame) -> None:
        self.numbers = [column.name for column in train if column.dtype.is_numeric()]
        self.levels = [
            (column.name, level)
            for column in train.drop(self.numbers)
            for level in column.drop_nulls().unique().sort()
        ]
        self.owners = np.array(self.numbers + [name for name, _ in self.levels])
        cells = np.ma.masked_invalid(self._numbers(train))
        self.means, self.spreads = cells.mean(axis=0).filled(0), cells.std(axis=0).filled(0)
        self.spreads[self.spreads == 0] = 1

    def _numbers(self, X: pl.DataFrame) -> np.ndarray:
        return X[self.numbers].cast(pl.Float64).to_numpy().reshape(len(X), len(self.numbers))

    def __call__(self, X: pl.DataFrame) -> np.ndarray:
        z = np.nan_to_num((self._numbers(X) - self.means) / self.spreads, posinf=0, neginf=0)
        ones = [X[name].eq_missing(level).to_numpy() for name, level in self.levels]
        return np.column_stack([z, *ones])


def own(train: pl.DataFrame, test: pl.DataFrame, seed: int, **settings: object) -> np.ndarray:
    return -ADMNCDetector(random_state=seed, **settings).fit(train).score_samples(test)


def isolation_forest(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    encode = Standardised(train)
    return -IsolationForest(random_state=seed).fit(encode(train)).score_samples(encode(test))


def isotree_forest(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    import isotree

    encode = Standardised(train)
    return isotree.IsolationForest(random_seed=seed + 1).fit(encode(train)).predict(encode(test))


def neighbours(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    encode = Standardised(train)
    return NearestNeighbors(n_neighbors=5).fit(encode(train)).kneighbors(encode(test))[0][:, -1]


def ecod(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    from pyod.models.ecod import ECOD

    encode = Standardised(train)
    return ECOD().fit(encode(train)).decision_function(encode(test))


def outlier_tree_findings(train: pl.DataFrame, test: pl.DataFrame) -> object:
    from outliertree import OutlierTree

    def frame(X: pl.DataFrame) -> object:
        numbers = pl.selectors.numeric().cast(pl.Float64).replace([np.inf, -np.inf], None)
        table = X.with_columns(numbers).to_pandas()
        return table.astype(dict.fromkeys(X.select(~pl.selectors.numeric()).columns, "category"))

    model = OutlierTree()
    model.fit(frame(train), outliers_print=None, return_outliers=False)
    return model.predict(frame(test), outliers_print=None)


def outlier_tree(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> np.ndarray:
    """It scores only the rows that it flags, so all others tie."""
    return -outlier_tree_findings(train, test)["outlier_score"].astype(float).fillna(2).to_numpy()


PEERS = {
    "kNN": neighbours,
    "isotree": isotree_forest,
    "IsolationForest": isolation_forest,
    "ECOD": ecod,
    "OutlierTree": outlier_tree,
}
