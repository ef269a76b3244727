"""Run a paper's own experiment on any labelled file, such as a set that the paper used."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.model_selection import train_test_split

import whyflag
from benchmarks.black_boxes import task_on
from benchmarks.datasets import labelled, load
from benchmarks.measuring import Row, markdown

METHODS = ("paper", "tuned")
SEEDS = range(5)
# Precision, recall and accuracy with 8 columns, by depth, from the paper's Tables 4 and 5.
_GLASSBOOST = {
    3: (0.9320, 0.9803, 0.9670),
    4: (0.9843, 0.9792, 0.9868),
    5: (0.9865, 0.9899, 0.9915),
}
_RULE_SCORES = metrics.precision_score, metrics.recall_score, metrics.accuracy_score


def glassboost(X: pl.DataFrame, y: np.ndarray) -> Iterator[Row]:
    """Split at most 40,000 rows 80/20."""
    for depth, published in _GLASSBOOST.items():
        found = {"published": published}
        for method in METHODS:
            runs = []
            for seed in SEEDS:
                rows = np.random.default_rng(seed).permutation(len(y))[:40_000]
                test, train = np.split(rows, [len(rows) // 5])
                model = whyflag.GlassBoostClassifier(max_depth=depth, method=method)
                given = model.fit(X[train], y[train]).predict(X[test])
                runs.append([score(y[test], given) for score in _RULE_SCORES])
            found[method] = np.mean(runs, axis=0)
        yield {"depth": depth} | {k: " / ".join(f"{s:.3f}" for s in v) for k, v in found.items()}


def eadmnc(X: pl.DataFrame, y: np.ndarray) -> Iterator[Row]:
    """Fit on the normal rows of 70%."""
    for method in METHODS:
        runs = []
        for seed in SEEDS:
            train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=seed)
            model = whyflag.ADMNCDetector(assume_clean=True, method=method, random_state=seed)
            scores = model.fit(X[train[y[train] == 0]]).score_samples(X[test])
            runs.append(metrics.roc_auc_score(y[test], -scores))
        yield {"method": method, "AUROC": f"{np.mean(runs):.3f} ± {np.std(runs):.3f}"}


def trust(X: pl.DataFrame, y: np.ndarray) -> Iterator[Row]:
    """Explain the paper's network, and compare with its verdicts on the 20% that neither saw."""
    own = task_on(X, y, "network", 0)
    for method in METHODS:
        pair = (
            own.model.predict(own.test),
            own.explainer(method=method).fit(own.train).predict(own.test),
        )
        yield {
            "method": method,
            "agreement": f"{metrics.accuracy_score(*pair):.2%}",
            "MCC": f"{metrics.matthews_corrcoef(*pair):.3f}",
        }


def wednesday(data: Path) -> Iterator[Row]:
    return glassboost(*load(data, "CIC Wednesday 2k"))


def trust_sets(data: Path) -> Iterator[Row]:
    yield {"set": "mean of its three sets", "method": "published", "agreement": "98%", "MCC": 0.909}
    for name in ("NSL-KDD", "UNSW-NB15"):
        yield from ({"set": name} | row for row in trust(*load(data, name)))


TABLES = {"rules-published": wednesday, "trust-published": trust_sets}


def main(given: list[str] | None = None) -> None:
    papers = {run.__name__: run for run in (glassboost, eadmnc, trust)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduce", description=__doc__)
    parser.add_argument("paper", choices=papers)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--normal", required=True)
    own = parser.parse_args(given)
    print(markdown(list(papers[own.paper](*labelled(own.files, own.label, own.normal)))))


if __name__ == "__main__":
    main()
