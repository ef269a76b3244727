"""GlassBoost's published steps, written directly with XGBoost and scikit-learn."""

import numpy as np
import polars as pl
import xgboost
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier


def one_hot(X: pl.DataFrame) -> np.ndarray:
    return X.to_dummies(pl.selectors.string()).cast(pl.Float64).to_numpy()


def ordinal(X: pl.DataFrame) -> np.ndarray:
    return X.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy()


def finite(X: np.ndarray) -> np.ndarray:
    """Replace what the peers cannot take: missing values by -1, and infinities by large numbers."""
    return np.nan_to_num(X, nan=-1, posinf=1e30, neginf=-1e30)


class PaperSteps:
    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> "PaperSteps":
        whole = np.isfinite(X).all(axis=1)
        if not whole.all():
            X, y = X[whole], y[whole]
        varied = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
        kept = np.array(sorted({X[:, at].tobytes(): at for at in varied[::-1]}.values()))
        X_learn, X_watch, y_learn, y_watch = train_test_split(
            X[:, kept], y, test_size=0.3, random_state=self.seed
        )
        booster = xgboost.XGBClassifier(
            n_estimators=50,
            max_depth=4,
            learning_rate=0.1,
            early_stopping_rounds=10,
            importance_type="gain",
        ).fit(X_learn, y_learn, eval_set=[(X_watch, y_watch)], verbose=False)
        self.columns = kept[np.argsort(-booster.feature_importances_, kind="stable")[:8]]
        self.tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X[:, self.columns], y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.tree.predict(np.clip(X[:, self.columns], -1e30, 1e30))
