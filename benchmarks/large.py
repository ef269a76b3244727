"""Files of KDD99's shape and size, and ten times that, as whole processes."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import whyflag
from benchmarks.datasets import kdd_shaped, load, write_kdd_shaped
from benchmarks.measuring import Row, duration, percent
from benchmarks.processes import Run, run, take_turns
from whyflag.admnc import mixing
from whyflag.glassboost import fitting

ROWS = 4_900_000
_OWN = ["-m", "benchmarks.large_runs"]


def _jobs(path: Path) -> dict[str, tuple[list[object], list[object]]]:
    """Return each job's process, and its peer's."""
    out = ["-o", path.parent]
    anomalies, rules = ([*_OWN, f"{name}_by_hand", path] for name in ("anomalies", "rules"))
    return {
        "detector, tree, all scores, top 400 reasons": ([*_OWN, "anomalies", path], anomalies),
        "`whyflag anomalies`": (
            ["-m", "whyflag", "anomalies", path, "--label", "y", *out],
            anomalies,
        ),
        "`whyflag rules`": (["-m", "whyflag", "rules", path, "--label", "y", *out], rules),
    }


def speed(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_kdd_shaped(data, ROWS, path)
        jobs = {name: tuple(map(tuple, pair)) for name, pair in _jobs(path).items()}
        commands = list(dict.fromkeys(command for pair in jobs.values() for command in pair))
        runs = dict(zip(commands, take_turns(*commands), strict=True))
        write_kdd_shaped(data, 50_000_000, path)
        for name, pair in jobs.items():
            own, other = map(runs.get, pair)
            ratio = f"{own.seconds / other.seconds:.2f}"
            row: Row = {"job": name, "whyflag": own, "by hand": other, "ratio": ratio}
            if name != "`whyflag anomalies`":  # its fit is that of the first job
                row["whyflag, 50 million rows"] = larger = run(*pair[0])
                row["growth for 10.2 times the rows"] = f"{larger.seconds / own.seconds:.1f}"
            yield row


def stage_seconds(done: Run) -> Counter[str]:
    seconds = Counter[str]()
    for (start, name), (end, _) in pairwise(line.split("\t") for line in done.lines):
        seconds[name] += float(end) - float(start)
    return seconds


def stages(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = write_kdd_shaped(data, ROWS, Path(folder, "rows.csv"))
        own, other = map(stage_seconds, take_turns(*next(iter(_jobs(path).values()))))
    for name, seconds in own.items():
        yield {
            "stage": name,
            "whyflag": duration(seconds),
            "by hand": duration(other[name]) if other[name] else "",
        }


def _quality(X: pl.DataFrame, y: np.ndarray, seed: int) -> list[float]:
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)
    normal = train[y[train] == 0]
    polluted = np.concatenate([normal, train[y[train] == 1][: len(normal) // 32]])
    rules, explainer = (
        np.mean(make(random_state=seed).fit(X[train], y[train]).predict(X[test]) != y[test])
        for make in (whyflag.GlassBoostClassifier, whyflag.TrustExplainer)
    )
    scores = whyflag.ADMNCDetector(random_state=seed).fit(X[polluted]).score_samples(X[test])
    return [rules, explainer, roc_auc_score(y[test], -scores)]


def sampling(data: Path) -> Iterator[Row]:
    tables = {name: load(data, name) for name in ("NSL-KDD", "UNSW-NB15", "KDD99 10%")}
    for name, (X, y) in (tables | {"KDD-shaped, 1,000,000": kdd_shaped(data, 10**6)}).items():
        own = np.mean([_quality(X, y, seed) for seed in range(3)], axis=0)
        with (
            patch.object(mixing, "GUARDED", replace(mixing.GUARDED, sample=10**6)),
            patch.object(fitting, "TUNED", replace(fitting.TUNED, rows=10**6)),
            patch.dict(fitting.SAMPLE, tuned=10**6),
            patch("whyflag.trust.sampling._SAMPLE", 10**6),
        ):
            every = np.mean([_quality(X, y, seed) for seed in range(3)], axis=0)
        yield {
            "set": name,
            "rules' errors": f"{percent(own[0])} ({percent(every[0])})",
            "explainer's errors": f"{percent(own[1])} ({percent(every[1])})",
            "detector's AUROC": f"{own[2]:.3f} ({every[2]:.3f})",
        }


TABLES = {"large-speed": speed, "large-stages": stages, "large-sample": sampling}
