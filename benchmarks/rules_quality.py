"""Test errors of GlassBoost's rules, beside the paper's steps and other tree learners."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xgboost
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import train_test_split

from benchmarks.by_hand import PaperSteps, finite, one_hot, ordinal
from benchmarks.datasets import GENERAL, NETWORK, load
from benchmarks.measuring import Row, duration, geometric_mean, percent
from whyflag import GlassBoostClassifier

SEEDS = range(5)
PEER_SECONDS = 20
Parts = tuple[np.ndarray, np.ndarray]


def stratified(X: pl.DataFrame, y: np.ndarray, seed: int) -> Parts:
    return train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)


def copies_on_one_side(X: pl.DataFrame, y: np.ndarray, seed: int) -> Parts:
    groups = np.unique(X.hash_rows().to_numpy(), return_inverse=True)[1]
    held = (np.random.default_rng(seed).random(groups.max() + 1) < 0.3)[groups]
    return np.flatnonzero(~held), np.flatnonzero(held)


def thinned(X: pl.DataFrame, y: np.ndarray, seed: int) -> Parts:
    normal = np.flatnonzero(y == 0)
    attacks = np.random.default_rng(seed).choice(np.flatnonzero(y), len(normal) // 99, False)
    rows = np.concatenate([normal, attacks])
    return train_test_split(rows, test_size=0.3, stratify=y[rows], random_state=seed)


def verdicts(X: pl.DataFrame, y: np.ndarray, parts: Parts, seed: int) -> dict[str, np.ndarray]:
    """Fit whyflag's two methods, the paper's steps by hand, and a default XGBoost."""
    train, test = parts
    X = X.select(column for column in X if column.count())
    codes, dummies = ordinal(X), one_hot(X)
    found = {
        method: GlassBoostClassifier(method=method, random_state=seed)
        .fit(X[train], y[train])
        .predict(X[test])
        for method in ("tuned", "paper")
    }
    for name, array in (("by hand, codes", codes), ("by hand, one-hot", dummies)):
        found[name] = PaperSteps(seed).fit(array[train], y[train]).predict(array[test])
    booster = xgboost.XGBClassifier().fit(finite(codes[train]), y[train])
    return found | {"XGBoost": booster.predict(finite(codes[test]))}


def scores(
    data: Path, name: str, split: Callable[..., Parts], score: Callable[..., float], seeds: range
) -> dict[str, np.ndarray]:
    X, y = load(data, name)
    runs = []
    for seed in seeds:
        parts = split(X, y, seed)
        runs.append({k: score(y[parts[1]], v) for k, v in verdicts(X, y, parts, seed).items()})
    return {model: np.array([run[model] for run in runs]) for model in runs[0]}


def error_rate(truth: np.ndarray, given: np.ndarray) -> float:
    return float(np.mean(truth != given))


def best_baseline(means: dict[str, float]) -> str:
    return min((name for name in means if name not in ("tuned", "XGBoost")), key=means.get)


def network_errors(data: Path, split: Callable[..., Parts]) -> Iterator[Row]:
    ratios = []
    for name in NETWORK:
        means = {k: v.mean() for k, v in scores(data, name, split, error_rate, SEEDS).items()}
        ratios.append([means["tuned"] / means[k] for k in ("paper", best_baseline(means))])
        yield {"set": name} | {k: percent(v) for k, v in means.items()} | _ratios(ratios[-1])
    yield {"set": "geometric mean"} | _ratios(list(map(geometric_mean, zip(*ratios, strict=True))))


def _ratios(ratios: list[float]) -> Row:
    return {"tuned / paper": f"{ratios[0]:.3f}", "tuned / best of the three": f"{ratios[1]:.3f}"}


def rare_attacks(data: Path) -> Iterator[Row]:
    for name in NETWORK:
        found = scores(data, name, thinned, matthews_corrcoef, SEEDS)
        yield {"set": name} | {k: f"{v.mean():.3f}" for k, v in found.items()}


def general_tables(data: Path) -> Iterator[Row]:
    for name in GENERAL:
        found = scores(data, name, stratified, error_rate, range(10))
        means = {k: v.mean() for k, v in found.items()}
        gaps = 100 * (found["tuned"] - found[best_baseline(means)])
        gap = f"{gaps.mean():+.2f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.2f}"
        yield {"set": name} | {k: percent(v) for k, v in means.items()} | {"tuned less best": gap}


def peers(data: Path) -> Iterator[Row]:
    from imodels import FIGSClassifier
    from pycontree import ConTree
    from pystreed import STreeDClassifier

    models = {
        "tuned": GlassBoostClassifier,
        "STreeD": partial(
            STreeDClassifier, max_depth=4, cost_complexity=0, time_limit=PEER_SECONDS
        ),
        "ConTree": partial(ConTree, max_depth=4, time_limit=PEER_SECONDS),
        "tuned, 16 rules": partial(GlassBoostClassifier, max_depth=None, max_rules=16),
        "FIGS": partial(FIGSClassifier, max_rules=15),
    }
    for name in NETWORK:
        X, y = load(data, name)
        array = finite(one_hot(X))
        array = array[:, array.min(axis=0) < array.max(axis=0)]
        row: Row = {"set": name}
        for title, make in models.items():
            given, errors, seconds = X if title.startswith("tuned") else array, [], []
            for seed in range(3):
                train, test = stratified(X, y, seed)
                start = time.perf_counter()
                model = make()
                model.fit(given[train], y[train])
                seconds.append(time.perf_counter() - start)
                errors.append(error_rate(y[test], model.predict(given[test])))
            row[title] = f"{percent(np.mean(errors))} in {duration(np.median(seconds))}"
        yield row


TABLES = {
    "rules-network": partial(network_errors, split=stratified),
    "rules-copies": partial(network_errors, split=copies_on_one_side),
    "rules-rare": rare_attacks,
    "rules-general": general_tables,
    "rules-peers": peers,
}
