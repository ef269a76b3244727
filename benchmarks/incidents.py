"""Where attacks land in the list of incidents, beside other ways to rank conversations."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import whyflag
from benchmarks.anomaly_peers import isolation_forest, isotree_forest
from benchmarks.measuring import Row
from benchmarks.processes import take_turns
from benchmarks.splicing import ATTACKS, BENIGN, benign, splice
from whyflag.flows.log import CONVERSATION, FlowLog
from whyflag.flows.simulation import simulate_flows, write_zeek

SEEDS = range(5)  # the ranking was developed on seeds 100 and 101
_IOT = "iot23/CTU-*-{}-1*"
# Each log's attacks. The Suricata log has no labels; its slow scan is one source's flows.
LOGS = {
    "IoT-23 34-1": (
        _IOT.format(34),
        {"flood": pl.col("detailed-label") == "DDoS", "C&C": pl.col("detailed-label") == "C&C"},
    ),
    "IoT-23 8-1": (_IOT.format(8), {"C&C": pl.col("label") == "Malicious"}),
    "IoT-23 42-1": (_IOT.format(42), {"any": pl.col("label") == "Malicious"}),
    "Argus test5": ("argus/test5*", {"any": pl.col("Label").str.contains("Malware")}),
    "Suricata": ("suricata/*", {"slow scan": pl.col("src_ip") == "193.46.255.92"}),
}
_BY_HAND = """
import sys, numpy as np, pandas as pd, shap
from sklearn.ensemble import IsolationForest
names = open(sys.argv[1]).read(2000).split("#fields\\t")[1].split("\\n")[0].split("\\t")
log = pd.read_csv(sys.argv[1], sep="\\t", comment="#", names=names, na_values="-")
X = log.drop(columns=["ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "label"])
X = pd.get_dummies(X).fillna(0).to_numpy("float32")
forest = IsolationForest().fit(X)
shap.TreeExplainer(forest).shap_values(X[np.argsort(forest.score_samples(X))[:400]])
"""


def lists(log: pl.DataFrame, seed: int) -> dict[str, list[np.ndarray]]:
    """Return each method's first 100 entries, as the log's rows. The forests score flows, and list
    each conversation once, at its oddest flow."""
    flows = FlowLog.of(log).flows
    X = flows.drop("row", "time", "source", "destination", "failed").with_columns(
        pl.col(pl.String).fill_null("")
    )
    scores = {
        "IsolationForest": isolation_forest(X, X, seed),
        "isotree": isotree_forest(X, X, seed),
        "count": flows.select(pl.len().over(CONVERSATION)).to_series().to_numpy(),
    }
    found = {"whyflag": whyflag.incidents(log, random_state=seed).rows}
    for title, own in scores.items():
        groups = (
            flows.with_columns(score=own)
            .group_by(CONVERSATION, maintain_order=True)
            .agg("row", pl.col("score").max())
        )
        found[title] = [
            np.array(rows)
            for rows in groups.sort("score", descending=True, maintain_order=True)["row"][:100]
        ]
    return found


def first_hit(entries: list[np.ndarray], attack: np.ndarray) -> float:
    return next((rank for rank, rows in enumerate(entries, 1) if attack[rows].mean() > 0.5), np.inf)


def real_logs(data: Path) -> Iterator[Row]:
    for name, (path, attacks) in LOGS.items():
        log = whyflag.read(data / path)
        found = lists(log, 0)
        masks = log.select(**attacks).fill_null(False)
        for mask in masks:
            ranks = {title: first_hit(entries, mask.to_numpy()) for title, entries in found.items()}
            yield {"log": name, "attack": mask.name} | {
                k: "none" if np.isinf(v) else v for k, v in ranks.items()
            }
        every = (
            masks.to_numpy().any(axis=1)
            if name != "IoT-23 34-1"
            else (log["label"] == "Malicious").to_numpy()
        )
        yield {"log": "", "attack": "hits in the top 20"} | {
            title: (
                f"{sum(every[rows].mean() > 0.5 for rows in entries[:20])} of {len(entries[:20])}"
            )
            for title, entries in found.items()
        }


def spliced(data: Path) -> Iterator[Row]:
    logs, every = [benign(data, name) for name in BENIGN], []
    for attack in ATTACKS:
        runs = []
        for log in logs:
            for seed in SEEDS:
                both, planted = splice(log, attack, seed)
                runs.append(
                    {
                        title: first_hit(entries, planted)
                        for title, entries in lists(both, seed).items()
                    }
                )
        every += runs
        yield {"attack": attack} | _figures(runs)
    yield {"attack": "**all**"} | _figures(every)


def _figures(runs: list[dict[str, float]]) -> Row:
    ranks = {title: np.array([run[title] for run in runs]) for title in runs[0]}
    return {
        title: f"{np.mean(1 / own):.2f} ({np.sum(own <= 10)} of {len(own)})"
        for title, own in ranks.items()
    }


def steadiness(data: Path) -> Iterator[Row]:
    for name, path in ({name: path for name, (path, _) in LOGS.items()} | BENIGN).items():
        log = whyflag.read(data / path)
        first, *others = (whyflag.incidents(log, top=20, random_state=seed).rows for seed in SEEDS)
        kept = [
            sum(any(2 * len(np.intersect1d(a, b)) > len(a) for b in other) for a in first)
            for other in others
        ]
        row: Row = {"log": name, "fewest kept by another seed": f"{min(kept)} of {len(first)}"}
        if name in BENIGN:
            flows = benign(data, name).sort("time")
            halves = flows[flows.height // 2 :], flows[: flows.height // 2]
            for title, pair in (("itself", (log, log)), ("its first half", halves)):
                row[f"stand out against {title}"] = (
                    whyflag.incidents(*pair).table["stands_out"].sum()
                )
        yield row


def speed(data: Path) -> Iterator[Row]:
    for flows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "conn.log"))
            write_zeek(simulate_flows(flows), Path(path))
            own, other = take_turns(
                ["-m", "whyflag", "anomalies", path, "-o", folder],
                ["-c", _BY_HAND, path],
                repeats=3 if flows < 2e6 else 1,
            )
        ratio = f"{own.seconds / other.seconds:.2f}"
        yield {"flows": f"{flows:,}", "whyflag": own, "by hand": other, "ratio": ratio}


TABLES = {
    "incidents-real": real_logs,
    "incidents-spliced": spliced,
    "incidents-steady": steadiness,
    "incidents-speed": speed,
}
