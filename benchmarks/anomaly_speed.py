"""The detector's time and memory on 500,000 distinct rows of KDD99's shape."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import joblib
from sklearn.ensemble import IsolationForest

from benchmarks.by_hand import ordinal
from benchmarks.datasets import kdd_shaped
from benchmarks.measuring import Row, duration, side_by_side
from whyflag import ADMNCDetector


def speed(data: Path) -> Iterator[Row]:
    import isotree
    import shap

    X, _ = kdd_shaped(data, 500_000)
    array = ordinal(X)
    forest = IsolationForest(random_state=0).fit(array)
    explainer = shap.TreeExplainer(forest)
    for threads in (1, 2):
        model = ADMNCDetector(n_jobs=threads).fit(X)
        races = {
            "fit, beside isotree": (
                partial(model.fit, X),
                partial(isotree.IsolationForest(nthreads=threads).fit, array),
            ),
            "score, beside IsolationForest": (
                partial(model.score_samples, X),
                partial(forest.score_samples, array),
            ),
            "contributions of 5,000 rows, beside IsolationForest + TreeSHAP": (
                partial(model.explain, X[:5000]),
                partial(explainer.shap_values, array[:5000]),
            ),
        }
        for title, jobs in list(races.items())[: 4 - threads]:
            with joblib.parallel_config("threading", n_jobs=threads):
                own, other = side_by_side(*jobs)
            yield {
                "task": title,
                "threads": threads,
                "whyflag": duration(own),
                "peer": duration(other),
                "times as fast": f"{other / own:.1f}",
            }


def memory(data: Path) -> Iterator[Row]:
    X, _ = kdd_shaped(data, 500_000)
    ADMNCDetector().fit(X[:1000])
    tracemalloc.start()
    ADMNCDetector().fit(X).score_samples(X)
    peak, size = tracemalloc.get_traced_memory()[1], X.estimated_size()
    tracemalloc.stop()
    yield {
        "table": f"{size / 1e6:.0f} MB",
        "most allocated beside it": f"{peak / 1e6:.0f} MB",
        "both / table": f"{1 + peak / size:.1f}",
    }


TABLES = {"anomalies-speed": speed, "anomalies-memory": memory}
