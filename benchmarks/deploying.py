"""Scoring files, streams and single records, the C export, and false alarms of drift."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import whyflag
from benchmarks.by_hand import ordinal
from benchmarks.datasets import kdd_shaped, load
from benchmarks.measuring import Row, duration, side_by_side
from whyflag.flows.simulation import simulate_flows, write_zeek

WHYFLAG = [sys.executable, "-m", "whyflag"]
_BY_HAND = """
import pickle, sys, pandas as pd
model, rows = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
rows.assign(verdict=model.predict(rows), score=model.predict_proba(rows)[:, 1]).to_csv(sys.argv[3],
index=False)
"""
_DRIVER = """
#include <stdio.h>
#include <time.h>
double rows[20000][WIDTH]; volatile double sink;
double call(double *row);
int main(int count, char **given) {
    if (count < 2 || !fread(rows, sizeof rows, 1, fopen(given[1], "rb"))) return 1;
    clock_t start = clock();
    for (int n = 0; n < 20000000; n++) sink = call(rows[n % 20000]);
    printf("%f", (clock() - start) * 1e9 / CLOCKS_PER_SEC / 20000000);
}
"""


def files(data: Path) -> Iterator[Row]:
    X, y = kdd_shaped(data, 1_000_000)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer(
        (encoder, ["protocol_type", "service", "flag"]), remainder="passthrough"
    )
    peer = make_pipeline(columns, DecisionTreeClassifier(max_depth=4)).fit(
        X[:100_000].to_pandas(), y[:100_000]
    )
    with tempfile.TemporaryDirectory() as folder:
        model, pickled, rows, out = (
            Path(folder, name) for name in ("m", "p", "rows.csv", "out.csv")
        )
        whyflag.save(whyflag.GlassBoostClassifier().fit(X[:100_000], y[:100_000]), model)
        pickled.write_bytes(pickle.dumps(peer))
        for count in (1, 1_000_000):
            X[:count].write_csv(rows)
            commands = (
                [*WHYFLAG, "score", model, rows, "-o", out],
                [sys.executable, "-c", _BY_HAND, pickled, rows, out],
            )
            own, other = side_by_side(
                *(
                    partial(subprocess.run, each, check=True, capture_output=True)
                    for each in commands
                ),
                repeats=2,
            )
            yield {
                "rows": f"{count:,}",
                "whyflag": duration(own),
                "pandas + scikit-learn": duration(other),
                "times as fast": f"{other / own:.1f}",
            }


def streams(data: Path) -> Iterator[Row]:
    flows = simulate_flows(20_000)
    models = {
        "rules": whyflag.GlassBoostClassifier(normal="benign").fit(flows, flows["label"]),
        "detector": whyflag.ADMNCDetector().fit(flows),
        "explainer": whyflag.TrustExplainer(normal="benign").fit(flows, flows["label"]),
        "flow model": whyflag.IncidentFinder().fit(flows),
    }
    with tempfile.TemporaryDirectory() as folder:
        log, path = Path(folder, "conn.log"), Path(folder, "m")
        write_zeek(simulate_flows(500_000, 1), log)
        content = log.read_bytes()
        lines = content[:50_000].splitlines(True)
        for name, model in models.items():
            whyflag.save(model, path)
            command, start = [*WHYFLAG, "score", path, "-", "--to", "jsonl"], time.perf_counter()
            subprocess.run(
                command,
                input=content,
                check=True,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            row: Row = {
                "model": name,
                "flows a second": f"{500_000 / (time.perf_counter() - start):,.0f}",
            }
            if name != "flow model":
                with subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
                ) as process:
                    waits = []
                    for line in (b"".join(lines[:8]), *lines[8:208]):
                        start = time.perf_counter()
                        process.stdin.write(line)
                        process.stdout.readline()
                        waits.append(time.perf_counter() - start)
                row["a line, median"], row["99th percentile"] = map(
                    duration, np.quantile(waits[1:], [0.5, 0.99])
                )
            if one := getattr(model, "predict_one", getattr(model, "score_one", None)):
                records = flows[:2000].to_dicts()
                (seconds,) = side_by_side(
                    partial(lambda one, records: list(map(one, records)), one, records)
                )
                row["a record in Python"] = f"{seconds / 2000 * 1e6:.1f} µs"
            yield row


def in_c(data: Path) -> Iterator[Row]:
    import m2cgen

    X, y = load(data, "NSL-KDD")
    array = np.ascontiguousarray(ordinal(X))
    rules = whyflag.GlassBoostClassifier().fit(array, y)
    used = array[:, [int(name[1:]) for name in rules.features_]]
    peer = m2cgen.export_to_c(DecisionTreeClassifier(max_depth=4).fit(used, y))
    sources = {
        "whyflag": whyflag.export(rules, "c")
        + "double call(double *r) { return whyflag_rule((struct whyflag_row *)r); }",
        "m2cgen": peer + "double call(double *r) { double out[2]; score(r, out); return out[1]; }",
        "whyflag, with categories as text": whyflag.export(
            whyflag.GlassBoostClassifier().fit(X, y), "c"
        )
        + "int call(struct whyflag_row *r) { return whyflag_rule(r); }",
    }
    for name, source in sources.items():
        with tempfile.TemporaryDirectory() as folder:
            run = partial(subprocess.run, cwd=folder, check=True, capture_output=True, text=True)
            Path(folder, "rules.c").write_text(source)
            run(["cc", "-std=c99", "-O2", "-c", "rules.c"])
            row: Row = {
                "code": name,
                "bytes": f"{int(run(['size', 'rules.o']).stdout.split()[-3]):,}",
            }
            if "text" not in name:
                Path(folder, "main.c").write_text(_DRIVER)
                used[:20_000].copy().tofile(Path(folder, "rows"))
                run(["cc", "-O2", f"-DWIDTH={used.shape[1]}", "main.c", "rules.o"])
                row["a row"] = f"{float(run(['./a.out', 'rows']).stdout):.1f} ns"
        yield row


def false_drift(data: Path) -> Iterator[Row]:
    X, y = load(data, "NSL-KDD")
    rng, half = np.random.default_rng(0), len(y) // 2
    models = {
        "rules": whyflag.GlassBoostClassifier(),
        "detector": whyflag.ADMNCDetector(),
        "explainer": whyflag.TrustExplainer(),
    }
    shifted = whyflag.read(data / "nsl-kdd/KDDTest+.txt.gz")
    for name, model in models.items():
        model.fit(X[:half], y[:half])
        row: Row = {
            "model": name,
            "KDDTest+": "drift" if whyflag.evaluate(model, shifted).drift else "none",
        }
        for rows, tries in ((1000, 200), (1_000_000, 2)):
            alarms = sum(
                bool(whyflag.evaluate(model, X[rng.integers(half, len(y), rows)]).drift)
                for _ in range(tries)
            )
            row[f"alarms on {rows:,} fresh rows"] = f"{alarms} of {tries}"
        yield row


TABLES = {"score-files": files, "score-streams": streams, "export-c": in_c, "drift": false_drift}
