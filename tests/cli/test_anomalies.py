import csv
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import whyflag
from whyflag.batches import Batches
from whyflag.evaluation.ranking import Ranking


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": [f"k{at}" for at in range(500)],
            "score": rng.normal(50, 5, 500).round(1),
            "kind": rng.choice(["a", "b"], 500),
            "bad": np.arange(500) == 7,
        }
    )
    frame[7, "score"], frame[7, "id"] = -900.0, "=cmd|' /C calc'!A0"
    frame.write_csv(tmp_path / "table.csv")
    return frame


def test_flagged_rows_are_written_oddest_first(run, table):
    status, out, _ = run("anomalies", "table.csv", "--label", "bad", "--details")
    header, *rows = csv.reader(Path("whyflag-out/anomalies.csv").read_text("utf-8").splitlines())
    assert header == ["row", "score", "flagged", "reason", "id", "score_input", "kind", "bad"]
    assert (status, rows[0][0], rows[0][4], rows[0][5]) == (0, "8", "'=cmd|' /C calc'!A0", "-900.0")
    assert "Row 8: `score` is -900." in out
    assert "AUROC 1.000" in out
    assert "Rule 1" in out
    model = whyflag.load("whyflag-out/model.whyflag")
    assert model.features_ == ["score", "kind"]
    assert [float(row[1]) for row in rows] == sorted(-model.score_samples(table))[::-1][: len(rows)]
    assert len(rows) == (model.predict(table) == -1).sum() > 0


def test_all_rows_and_json(run, table):
    summary = json.loads(
        run("anomalies", "table.csv", "--all", "--json", "--label", "kind", "--normal", "a")[1]
    )
    written = pl.read_csv("whyflag-out/anomalies.csv")
    assert written["row"].sort().to_list() == list(range(1, 501))
    assert written["flagged"].sum() == summary["flagged"]
    assert summary["ranking"]["auroc"] == pytest.approx(
        roc_auc_score(written["kind"] == "b", written["score"])
    )


def test_a_baseline(run, table):
    table[8:].drop("bad").write_csv("good.csv")
    table[:8].write_csv("new.csv")
    status, out, _ = run("anomalies", "new.csv", "--baseline", "good.csv", "--label", "bad")
    assert (status, whyflag.load("whyflag-out/model.whyflag").assume_clean) == (0, True)
    assert "normal rows" in " ".join(out.split())
    assert pl.read_csv("whyflag-out/anomalies.csv")["row"][0] == 8
    assert (
        "table has 1 column that the baseline lacks: 'bad'"
        in run("anomalies", "new.csv", "--baseline", "good.csv")[2]
    )
    assert (
        "baseline has 1 column that the table lacks: 'bad'"
        in run("anomalies", "good.csv", "--baseline", "table.csv")[2]
    )
    assert run("anomalies", "new.csv", "--baseline", "good.csv", "--ignore", "bad")[0] == 0


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,b\n", [], "empty"),
        ("a,b\n1,2\n3,4\n", [], "only 2 rows"),
        ("a,y\n" + "1,p\n2,q\n" * 9, ["--label", "y"], "--normal"),
        ("y\n" + "0\n1\n" * 9, ["--label", "y"], "no column but the label"),
    ],
)
def test_mistakes(run, write, content, arguments, message):
    status, _, errors = run("anomalies", write(content), *arguments)
    assert status == 2
    assert message in errors


def test_ties_cannot_flatter_the_precision():
    ranking = Ranking.of(
        Batches([(np.array([1, 1, 0, 0, 0], bool), np.array([9.0, 5, 5, 5, 1]))]), (1, 2, 9)
    )
    assert ranking.precision_at == {1: 1.0, 2: pytest.approx((1 + 1 / 3) / 2)}
