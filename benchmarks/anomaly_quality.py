"""How well the detector ranks anomalies and names their columns, beside its peers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.anomaly_peers import PEERS, Standardised, outlier_tree_findings, own
from benchmarks.datasets import DEVELOPMENT, SUITE, anomaly_set, anomaly_split, load
from benchmarks.measuring import Row
from whyflag import ADMNCDetector

SEEDS = range(3)


def suite(data: Path, polluted: float) -> Iterator[Row]:
    models = {} if polluted else {"tuned, `assume_clean`": partial(own, assume_clean=True)}
    models |= {"tuned": own, "paper": partial(own, method="paper"), **PEERS}
    found = {}
    for name in SUITE:
        X, y = anomaly_set(data, name)
        runs = []
        for seed in SEEDS:
            train, test = anomaly_split(y, seed, polluted)
            scores = [score(X[train], X[test], seed) for score in models.values()]
            runs.append(
                [[roc_auc_score(y[test], s), average_precision_score(y[test], s)] for s in scores]
            )
        found[name] = np.mean(runs, axis=0)

    def line(title: str, names: list[str], figure: int = 0) -> Row:
        means = np.mean([found[name][:, figure] for name in names], axis=0)
        return {"set": title} | {
            model: f"{mean:.3f}" for model, mean in zip(models, means, strict=True)
        }

    for name in SUITE:
        yield line(name.split("_")[-1] + " †" * (name in DEVELOPMENT), [name])
    yield line("**mean of † sets**", DEVELOPMENT)
    yield line("**mean of the others**", [name for name in SUITE if name not in DEVELOPMENT])
    yield line("**mean**", SUITE)
    yield line("**mean average precision**", SUITE, 1)


def changed_rows(
    X: pl.DataFrame, extreme: bool, seed: int, rows: int = 1000
) -> tuple[pl.DataFrame, np.ndarray]:
    """Change one column of each row: to another row's different value, or to 10 deviations out."""
    rng = np.random.default_rng(seed)
    usable = [c.name for c in X if c.n_unique() > 1 and (c.dtype.is_numeric() or not extreme)]
    names, columns = rng.choice(usable, rows), {}
    for column in X.with_columns(pl.selectors.numeric().cast(pl.Float64)):
        every = column.to_numpy()
        cells = every[:rows].copy()
        for row in np.flatnonzero(names == column.name):
            cells[row] = (
                every.mean() + 10 * every.std()
                if extreme
                else rng.choice(every[every != cells[row]])
            )
        columns[column.name] = cells.tolist()
    return pl.DataFrame(columns), names


def top_columns(train: pl.DataFrame, test: pl.DataFrame, seed: int) -> dict[str, np.ndarray]:
    import shap

    found = {}
    for title, settings in {
        "tuned, `assume_clean`": {"assume_clean": True},
        "tuned": {},
        "paper": {"method": "paper"},
    }.items():
        why = ADMNCDetector(random_state=seed, **settings).fit(train).explain(test)
        found[title] = np.array(why.feature_names)[why.values.argmax(axis=1)]
    encode = Standardised(train)
    forest = IsolationForest(random_state=seed).fit(encode(train))
    values = -shap.TreeExplainer(forest).shap_values(encode(test))
    summed = np.array([values[:, encode.owners == name].sum(axis=1) for name in train.columns])
    found["IsolationForest + TreeSHAP"] = np.array(train.columns)[summed.argmax(axis=0)]
    found["z-score"] = encode.owners[np.abs(encode(test)[:, : len(encode.numbers)]).argmax(axis=1)]
    suspicious = outlier_tree_findings(train, test)["suspicious_value"]
    return found | {"OutlierTree": np.array([each.get("column", "") for each in suspicious])}


def reasons(data: Path) -> Iterator[Row]:
    for extreme in (False, True):
        kind, means = "extreme" if extreme else "plausible", []
        for name in ("adult", "bank", "NSL-KDD"):
            X, y = load(data, name)
            runs = []
            for seed in SEEDS:
                rows = X.filter(y == 0).sample(20_000, shuffle=True, seed=seed)
                test, truth = changed_rows(rows[10_000:], extreme, seed)
                runs.append(
                    {
                        k: np.mean(v == truth)
                        for k, v in top_columns(rows[:10_000], test, seed).items()
                    }
                )
            means.append({k: np.mean([run[k] for run in runs]) for k in runs[0]})
            yield {"change": f"{kind}, {name}"} | {k: f"{v:.0%}" for k, v in means[-1].items()}
        yield {"change": f"**{kind}, mean**"} | {
            k: f"{np.mean([m[k] for m in means]):.1%}" for k in means[0]
        }


TABLES = {
    "anomalies-clean": partial(suite, polluted=0.0),
    "anomalies-polluted": partial(suite, polluted=0.03),
    "anomalies-reasons": reasons,
}
