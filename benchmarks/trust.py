"""TRUST's agreement, the truth of its reasons and its speed, beside LIME, KernelSHAP and
TreeSHAP."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xgboost
from sklearn.metrics import matthews_corrcoef

import whyflag
from benchmarks.black_boxes import KINDS, MANY_CLASSES, SETS, Task, task
from benchmarks.datasets import load
from benchmarks.measuring import Row, duration, percent, side_by_side

ROWS = 100  # that each explainer is judged on
TASKS = [(name, kind) for kind in KINDS for name in (*SETS, MANY_CLASSES)]


def lime_of(own: Task) -> Callable[[np.ndarray], object]:
    from lime.lime_tabular import LimeTabularExplainer

    explainer = LimeTabularExplainer(
        own.train, categorical_features=own.categorical, random_state=0
    )
    return lambda row: explainer.explain_instance(row, own.model.predict_proba, top_labels=1)


def lime_values(own: Task, rows: np.ndarray) -> np.ndarray:
    values = np.full(rows.shape, -np.inf)
    for row, found in zip(values, map(lime_of(own), rows), strict=True):
        columns, weights = zip(*found.local_exp[found.top_labels[0]], strict=True)
        row[list(columns)] = weights
    return values


def kernel_shap_values(own: Task, rows: np.ndarray) -> np.ndarray:
    """The background is 20 training rows that the model passes, which suits the flip test best."""
    import shap

    passed = own.train[own.model.predict(own.train) == 0][:20]
    values = shap.KernelExplainer(own.model.predict_proba, passed).shap_values(rows, silent=True)
    return values[np.arange(len(rows)), :, own.model.predict(rows)]


def tree_shap_values(own: Task, rows: np.ndarray) -> np.ndarray:
    values = own.model.get_booster().predict(xgboost.DMatrix(rows), pred_contribs=True)[..., :-1]
    return values if values.ndim == 2 else values[np.arange(len(rows)), own.model.predict(rows)]


def agreement(data: Path) -> Iterator[Row]:
    for name, kind in TASKS:
        row: Row = {"set": name, "model": kind}
        for method in ("tuned", "paper"):
            owns = [task(data, name, kind, seed) for seed in range(3)]
            same = [
                own.explainer(method=method).fit(own.train).predict(own.test)
                == own.model.predict(own.test)
                for own in owns
            ]
            row[method] = percent(np.mean(same))
        yield row


def flips(data: Path) -> Iterator[Row]:
    found = []
    for name, kind in TASKS:
        own = task(data, name, kind)
        rows, explainer = own.flagged(ROWS), own.explainer().fit(own.train)
        why = explainer.explain(rows, verify=True)
        values = {
            "tuned": why.values,
            "paper": own.explainer(method="paper").fit(own.train).explain(rows).values,
            "KernelSHAP": kernel_shap_values(own, rows),
            "LIME": lime_values(own, rows),
        } | ({"TreeSHAP": tree_shap_values(own, rows)} if kind == "XGBoost" else {})
        ranked = {
            "verified": np.array(
                [[why.feature_names.index(c) for c in each.columns] for each in why.verified]
            )
        }
        ranked |= {title: np.argsort(-each, axis=1) for title, each in values.items()}
        rates = {
            title: [own.flip_rate(rows, each, top) for top in (3, 1)]
            for title, each in ranked.items()
        }
        found += [rates] * (name in SETS)
        yield {"set": name, "model": kind} | {
            title: f"{a:.2f} ({b:.2f})" for title, (a, b) in rates.items()
        }
    means = {title: np.mean([rates[title] for rates in found], axis=0) for title in found[0]}
    yield {"set": "**mean of the two-class tasks**"} | {
        title: f"{a:.3f} ({b:.3f})" for title, (a, b) in means.items()
    }


def speed(data: Path) -> Iterator[Row]:
    for name, kind in (
        (SETS[0], "network"),
        (SETS[0], "XGBoost"),
        (SETS[1], "XGBoost"),
        (MANY_CLASSES, "XGBoost"),
    ):
        own = task(data, name, kind)
        explainer, rows = own.explainer().fit(own.train), own.train[:60_000]
        jobs = {
            "tuned": (partial(explainer.explain, rows), len(rows)),
            "LIME": (
                partial(lambda lime, some: list(map(lime, some)), lime_of(own), rows[:20]),
                20,
            ),
            "KernelSHAP": (partial(kernel_shap_values, own, rows[:10]), 10),
        } | (
            {"TreeSHAP": (partial(tree_shap_values, own, rows[:1000]), 1000)}
            if kind == "XGBoost"
            else {}
        )
        seconds = side_by_side(*(job for job, _ in jobs.values()), repeats=3)
        rates = {
            title: count / each
            for (title, (_, count)), each in zip(jobs.items(), seconds, strict=True)
        }
        ratios = {
            f"tuned / {title}": f"{rates['tuned'] / rates[title]:,.0f}"
            for title in ("LIME", "TreeSHAP")
            if title in rates
        }
        yield (
            {"set": name, "model": kind}
            | {title: f"{rate:,.0f}" for title, rate in rates.items()}
            | ratios
        )


def one_row(data: Path) -> Iterator[Row]:
    X, y = load(data, "NSL-KDD")
    explainer = whyflag.TrustExplainer().fit(X[:100_000], y[:100_000])
    new = X[100_000:102_000]
    inputs = {
        "dict": new.to_dicts(),
        "polars": list(new.iter_slices(1)),
        "pandas": [row.to_pandas() for row in new.iter_slices(1)],
    }
    for title, rows in inputs.items():
        seconds = []
        for row in rows:
            start = time.perf_counter()
            explainer.explain(row, [1]).texts()
            seconds.append(time.perf_counter() - start)
        yield {
            "one row as": title,
            "median": duration(np.median(seconds)),
            "99th percentile": duration(np.quantile(seconds, 0.99)),
        }


def experiment(data: Path) -> Iterator[Row]:
    own = task(data, "NSL-KDD", "network")
    rows, truth = own.test[:8000], own.model.predict(own.test[:8000])
    start = time.perf_counter()
    fits = [(found.local_pred[0] > 0.5) for found in map(lime_of(own), rows)]
    lime = time.perf_counter() - start
    yield {
        "explainer": "LIME",
        "build and explain": duration(lime),
        "agreement": percent(np.mean(fits)),
    }
    for title, settings in {
        "tuned": {},
        **{f"paper, {s} search": {"method": "paper", "mode_search": s} for s in ("fast", "full")},
        "paper, one mode": {"method": "paper", "mode_search": "none"},
    }.items():
        explainer = own.explainer(**settings)
        (seconds,) = side_by_side(
            lambda explainer=explainer: explainer.fit(own.train).explain(rows).texts()
        )
        stages = ", ".join(
            f"{stage} {duration(each)}" for stage, each in explainer.seconds_.items()
        )
        yield {
            "explainer": title,
            "build and explain": duration(seconds),
            "agreement": percent(np.mean(explainer.predict(rows) == truth)),
            "times as fast": f"{lime / seconds:.0f}",
            "stages": stages,
        }


def representatives(data: Path) -> Iterator[Row]:
    for name in SETS[:2]:
        own = task(data, name, "network")
        for method in ("paper", "tuned"):
            given = {
                k: own.explainer(method=method, n_representatives=k)
                .fit(own.train)
                .predict(own.test)
                for k in (*range(1, 9), 32)
            }
            yield {"set": name, "method": method} | {
                str(k): f"{matthews_corrcoef(own.model.predict(own.test), v):.3f}"
                for k, v in given.items()
            }


def memory(data: Path) -> Iterator[Row]:
    X, y = load(data, "NSL-KDD")
    explainer = whyflag.TrustExplainer().fit(X, y)
    for rows in (100_000, 1_000_000):
        table = pl.concat([X[:100_000]] * (rows // 100_000))
        tracemalloc.start()
        for part in table.iter_slices(10_000):
            explainer.explain(part).texts()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"rows, 10,000 at a time": f"{rows:,}", "most allocated": f"{peak / 1e6:.0f} MB"}


TABLES = {
    "trust-agreement": agreement,
    "trust-flips": flips,
    "trust-speed": speed,
    "trust-row": one_row,
    "trust-experiment": experiment,
    "trust-representatives": representatives,
    "trust-memory": memory,
}
