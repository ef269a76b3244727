import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyflag


@pytest.fixture
def rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "kind": rng.choice(["a", "b"], 900),
            "x": rng.normal(size=900).round(3),
            "z": rng.normal(size=900).round(3),
        }
    )
    frame = frame.with_columns(y=(pl.col("x") + (pl.col("kind") == "a") > 1).cast(pl.Int64))
    frame.reverse().select(reversed(frame.columns)).reverse().write_csv(tmp_path / "rows.csv")
    return frame.drop("y").to_pandas(), frame["y"].to_numpy()


def save(name, X, y):
    """Save a model, and return its verdicts and the options that it needs."""
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"),
        LogisticRegression(),
    ).fit(X, y)
    if name == "m.skops":
        skops.io.dump(model, name)
    elif name == "m.pkl":
        Path(name).write_bytes(pickle.dumps(model))
        return model.predict(X), ["--run-model-code"]
    elif name == "m.onnx":
        Path(name).write_bytes(
            pytest.importorskip("skl2onnx", exc_type=ImportError)
            .to_onnx(model, X[:1].astype({"x": "f4", "z": "f4"}))
            .SerializeToString()
        )
    elif name == "array.onnx":
        X = X[["z", "x"]].to_numpy(np.float32)
        model = LogisticRegression().fit(X, y)
        Path(name).write_bytes(
            pytest.importorskip("skl2onnx", exc_type=ImportError)
            .to_onnx(model, X[:1], options={"zipmap": False})
            .SerializeToString()
        )
        return model.predict(X), ["--ignore", "kind", "--ignore", "y"]
    else:
        X = X.astype({"kind": "category"}) if name == "m.ubj" else X[["x", "z"]]
        model = xgboost.XGBClassifier(n_estimators=9, enable_categorical=True).fit(X, y)
        model.save_model(name)
    return model.predict(X), []


@pytest.mark.parametrize("name", ["m.skops", "m.pkl", "m.onnx", "array.onnx", "m.json", "m.ubj"])
def test_model_files(run, rows, name):
    verdicts, options = save(name, *rows)
    status, out, errors = run(
        "explain", "rows.csv", "--model", name, "--verify", 5, "--json", *options
    )
    assert status == 0, errors
    written = pl.read_csv("whyflag-out/explanations.csv")
    assert written["model_verdict"].to_list() == verdicts.tolist()
    assert written["reliable"].equals(written["model_verdict"] == written["verdict"])
    assert written["reason"].str.contains("tries").sum() == 5
    assert written.select(
        pl.sum_horizontal("^why:.*$", "base")
    ).to_series().to_numpy() == pytest.approx(written["score"].to_numpy())
    assert next(iter(json.loads(out)["importances"])) == "x"


def test_logged_verdicts(run, rows):
    status, out, _ = run("explain", "rows.csv", "--predictions", "y")
    assert status == 0
    assert "could not be checked against a model" in " ".join(out.split())
    assert np.mean(whyflag.load("whyflag-out/model.whyflag").predict(rows[0]) == rows[1]) > 0.97


class Planted:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_code_runs_only_when_asked_and_mistakes_are_named(run, rows):
    for name in ("m.pkl", "m.json", "m.onnx", "m.skops"):
        Path(name).write_bytes(pickle.dumps(Planted()))
        status, _, errors = run("explain", "rows.csv", "--model", name)
        assert (status, Path("ran").exists()) == (2, False)
        assert ("--run-model-code" if name == "m.pkl" else "cannot be opened") in errors
    assert "either" in run("explain", "rows.csv")[2]
    save("array.onnx", *rows)
    assert "takes 2 unnamed columns" in run("explain", "rows.csv", "--model", "array.onnx")[2]
