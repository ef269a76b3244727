"""The time that GlassBoost takes to fit and to predict, and the command line to start."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from benchmarks.by_hand import PaperSteps, ordinal
from benchmarks.datasets import kdd_shaped, load
from benchmarks.measuring import Row, duration, side_by_side
from whyflag import GlassBoostClassifier


def fitting(data: Path) -> Iterator[Row]:
    nsl, nsl_labels = load(data, "NSL-KDD")
    tables = {
        "CIC 12k": load(data, "CIC 12k"),
        "UNSW-NB15, 82,332 rows": load(data, "UNSW-NB15"),
        "NSL-KDD, 100,000 rows": (nsl[:100_000], nsl_labels[:100_000]),
        "KDD99 10%, 494,021 rows": load(data, "KDD99 10%"),
        "KDD-shaped, 500,000 distinct rows": kdd_shaped(data, 500_000),
    }
    for name, (X, y) in tables.items():
        own, hand = side_by_side(
            partial(GlassBoostClassifier().fit, X, y),
            lambda X=X, y=y: PaperSteps().fit(ordinal(X), y),
        )
        yield {
            "table": name,
            "tuned": duration(own),
            "by hand": duration(hand),
            "ratio": f"{own / hand:.2f}",
        }


def predicting(data: Path) -> Iterator[Row]:
    X, y = kdd_shaped(data, 1_000_000)
    fitted = slice(100_000)
    used = GlassBoostClassifier().fit(X[fitted], y[fitted]).features_
    text = [name for name in used if X[name].dtype == pl.String]
    encoder = make_column_transformer(
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), text),
        ("passthrough", [name for name in used if name not in text]),
    )
    array = np.ascontiguousarray(ordinal(X))
    inputs = {
        "float64 array, 41 columns": array,
        "float32 array, 41 columns": array.astype(np.float32),
        "float32 array, 8 columns": np.ascontiguousarray(ordinal(X[used]), np.float32),
        "polars frame": X,
        "pandas frame": X.to_pandas(),
    }
    for name, given in inputs.items():
        peer = DecisionTreeClassifier(max_depth=4, random_state=0)
        peer = peer if isinstance(given, np.ndarray) else make_pipeline(encoder, peer)
        models = [model.fit(given[fitted], y[fitted]) for model in (GlassBoostClassifier(), peer)]
        own, other = side_by_side(*(partial(model.predict, given) for model in models), repeats=9)
        yield {
            "input": name,
            "whyflag": duration(own),
            "scikit-learn": duration(other),
            "times as fast": f"{other / own:.1f}",
        }


def starting(data: Path) -> Iterator[Row]:
    command = [sys.executable, "-m", "whyflag", "--help"]
    (seconds,) = side_by_side(partial(subprocess.run, command, check=True, capture_output=True))
    yield {"command": "`whyflag --help`", "time": duration(seconds)}


TABLES = {"rules-fit": fitting, "rules-predict": predicting, "start": starting}
