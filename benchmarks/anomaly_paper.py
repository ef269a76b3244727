"""EADMNC's published tables, beside both methods."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.datasets import anomaly_set
from benchmarks.measuring import Row
from whyflag import ADMNCDetector, make_synthetic

SEEDS = range(5)
# From Tables II, III, IV and VII: AUROC, the two explained fractions, NDT, λ, MSE, and then the
# clusters, NV, WV and Q after pruning.
PUBLISHED = {
    "Arrhythmia": (0.792, 1.0, 1.0, 0.479, 1e-4, 0.033, 6, 17, 0.012, -0.013),
    "German Credit": (0.620, 0.0, 0.986, 0.305, 1e-4, 0.0048, 5, 12, 0.003, -0.004),
    "Abalone 1": (0.794, 1.0, 0.22, 0.346, 1e-5, 0.0071, 11, 41, 0.007, -0.007),
    "Abalone 1, reversed": (0.794, 1.0, 0.22, 0.346, 1e-5, 0.0071, 11, 41, 0.007, -0.007),
    "Abalone 9": (0.588, 1.0, 0.25, 0.318, 1e-5, 0.005, 11, 41, 0.005, -0.005),
    "Abalone 11": (0.792, 1.0, 0.118, 0.346, 1e-5, 0.0057, 13, 52, 0.005, -0.006),
    "KDD99 smtp": (0.980, 0.643, 1.0, 0.018, 1e-8, 6.44e-7, 6, 17, 7.08e-7, -8.78e-7),
    "KDD99 http": (0.992, 1.0, 1.0, 0.010, 1e-8, 1.3e-7, 3, 5, 1.27e-7, -1.77e-7),
    "KDD99 10%": (0.966, 0.548, 1.0, 0.033, 1e-8, 4.07e-6, 6, 17, 3.03e-6, -4.73e-6),
    "Synth-1": (0.614, 1.0, 0.135, 0.081, 1e-6, 1e-4, 3, 5, 2e-4, -2e-4),
    "Synth-2": (0.743, 1.0, 0.161, 0.077, 1e-6, 1e-4, 5, 14, 1e-4, -1e-4),
    "Synth-4": (0.837, 1.0, 0.146, 0.084, 1e-6, 1e-4, 5, 14, 2e-4, -2e-4),
    "Synth-8": (0.958, 1.0, 0.107, 0.109, 1e-6, 4e-4, 7, 21, 4e-4, -4e-4),
    "Synth-16": (0.998, 1.0, 0.137, 0.100, 1e-6, 4e-4, 11, 41, 3e-4, -3e-4),
    "Synth-32": (1.000, 0.502, 0.289, 0.105, 1e-6, 4e-4, 10, 36, 3e-4, -3e-4),
}
METHODS = ("paper", "tuned")


def fits(
    data: Path, name: str, method: str, seeds: range = SEEDS
) -> Iterator[tuple[ADMNCDetector, pl.DataFrame, np.ndarray]]:
    """Fit on the normal rows of 70%, with the published NDT and λ, and yield the other 30%."""
    ndt, penalty = PUBLISHED[name][3:5]
    synthetic = name.startswith("Synth")
    X, y = make_synthetic(int(name.split("-")[1]))[:2] if synthetic else anomaly_set(data, name)
    for seed in seeds:
        train, test = train_test_split(
            np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed
        )
        model = ADMNCDetector(
            ndt / 2, True, method=method, ndt=ndt, penalty=penalty, random_state=seed
        )
        yield model.fit(X[train[y[train] == 0]]), X[test], y[test]


def detection(data: Path) -> Iterator[Row]:
    for name, (auroc, by_tree, by_model, *_) in PUBLISHED.items():
        aurocs, explained = (
            {"published": f"{auroc:.3f}"},
            {"published": f"{by_tree:.2f} / {by_model:.2f}"},
        )
        for method in METHODS:
            runs = []
            for model, X, y in fits(data, name, method):
                scores = model.score_samples(X)
                top = [each for each in model.details(X) if scores[each.row] < model.offset_]
                shares = np.mean(
                    [(each.cluster.flags, bool(each.arguments())) for each in top], axis=0
                )
                runs.append([roc_auc_score(y, -scores), *shares])
            means = np.mean(runs, axis=0)
            aurocs[method] = f"{means[0]:.3f} ± {np.std(runs, axis=0)[0]:.3f}"
            explained[method] = f"{means[1]:.2f} / {means[2]:.2f}"
        yield (
            {"set": name}
            | {f"AUROC, {k}": v for k, v in aurocs.items()}
            | {f"explained, {k}": v for k, v in explained.items()}
        )


def trees(data: Path) -> Iterator[Row]:
    titles = "MSE", "clusters", "NV", "WV", "Q"
    for name, published in PUBLISHED.items():
        yield {"set": name, "source": "published"} | {
            k: f"{v:g}" for k, v in zip(titles, published[5:], strict=True)
        }
        for method in METHODS:
            found = [model.surrogate_ for model, *_ in fits(data, name, method)]
            row = {
                "set": "",
                "source": method,
                "MSE": f"{np.mean([tree.mse for tree in found]):.2g}",
            }
            for title, field, form in zip(
                titles[1:],
                ("clusters", "variables", "weighted_variance", "quality"),
                (".0f", ".0f", ".2g", ".2g"),
                strict=True,
            ):
                after, before = (
                    np.mean([getattr(getattr(tree, when), field) for tree in found])
                    for when in ("after_pruning", "before_pruning")
                )
                row[title] = f"{after:{form}} ({before:{form}})"
            yield row | {"R²": f"{np.mean([tree.r2 for tree in found if tree.r2 is not None]):.2f}"}


def t_filter(data: Path) -> Iterator[Row]:
    for name in ("German Credit", "Abalone 11", "KDD99 10%", "Synth-8"):
        for method in METHODS:
            terms = np.concatenate(
                [
                    each.categorical.estimators
                    for model, X, _ in fits(data, name, method)
                    for each in model.details(X)
                ]
            )
            yield {"set": name, "method": method} | {
                str(t): f"{np.mean(terms < t):.1%}" for t in (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
            }


TABLES = {"anomalies-paper": detection, "anomalies-trees": trees, "anomalies-t-filter": t_filter}
