"""Every feature through every interface, on generated tables that no setting was chosen on."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import whyflag
from benchmarks.by_hand import ordinal
from benchmarks.measuring import Row, duration, once, side_by_side
from benchmarks.processes import run
from whyflag.spark.session import session

MILLION = 1_000_000
# Numeric columns, category columns, and classes.
SHAPES = {
    "5 numbers": (5, 0, 2),
    "500 numbers": (500, 0, 2),
    "20 categories, 2 numbers": (2, 20, 2),
    "16 numbers, 4 categories": (16, 4, 2),
    "the same, 30 classes": (16, 4, 30),
}
_USUAL = "16 numbers, 4 categories"
MODELS = {
    "rules": whyflag.GlassBoostClassifier,
    "detector": whyflag.ADMNCDetector,
    "explainer": whyflag.TrustExplainer,
}
_COMMANDS = {
    "rules": ["rules", "--label", "y"],
    "detector": ["anomalies", "--ignore", "y"],
    "explainer": ["explain", "--predictions", "y"],
}


def generated(shape: str, rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Each column is a noisy view of four hidden factors, two of which settle the class."""
    numbers, categories, classes = SHAPES[shape]
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 4))
    views = (hidden @ rng.normal(size=4) / 2 + rng.normal(size=rows) / 4 for _ in range(10**4))
    X = {f"n{at}": np.exp(next(views)).round(4) for at in range(numbers)}
    for at in range(categories):
        X[f"c{at}"] = "kind " + pl.Series((next(views) * (1 + at % 8)).astype(int)).cast(pl.String)
    score = hidden[:, 0] + np.abs(hidden[:, 1])
    return pl.DataFrame(X), score.argsort().argsort() * classes // rows


def _median(job: Callable[[], object]) -> str:
    return duration(side_by_side(job, repeats=3)[0])


def shapes(data: Path) -> Iterator[Row]:
    for shape in SHAPES:
        X, y = generated(shape, rows := MILLION // (10 if SHAPES[shape][0] > 100 else 1))
        for name, make in MODELS.items():
            model, few = make(), (X[:1000], y[:1000])
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "file")
                yield {
                    "table": f"{shape} x {rows:,}",
                    "model": name,
                    "fit 1,000": duration(side_by_side(partial(model.fit, *few), repeats=1)[0]),
                    "fit all": duration(once(partial(model.fit, X, y))),
                    "predict all": duration(side_by_side(partial(model.predict, X), repeats=1)[0]),
                    "contributions of 10,000": _median(partial(model.explain, X[:10_000])),
                    "1,000 sentences": _median(model.explain(few[0]).texts),
                    "save": _median(partial(whyflag.save, model, path)),
                    "load": _median(partial(whyflag.load, path)),
                    "report on 1,000": duration(
                        side_by_side(partial(whyflag.report, model, *few, path), repeats=1)[0]
                    ),
                }


def interfaces(data: Path) -> Iterator[Row]:
    X, y = generated(_USUAL, MILLION)
    sizes, array = (1, 1000, MILLION), ordinal(X)
    inputs = {"polars": X, "pandas": X.to_pandas(), "NumPy": array}
    with tempfile.TemporaryDirectory() as folder, session("local[2]") as spark:
        files = {size: Path(folder, f"{size}.csv") for size in sizes}
        for size, path in files.items():
            X.with_columns(y=y)[:size].write_csv(path)
            X.with_columns(y=y)[:size].write_parquet(path.with_suffix(""), row_group_size=2**16)
        frames = {
            size: spark.read.parquet(str(path.with_suffix(""))) for size, path in files.items()
        }
        for name, make in MODELS.items():

            def row(interface: str, fit: Callable, score: Callable, name: str = name) -> Row:
                fit(1000)
                fits = {f"fit {size:,}": duration(once(partial(fit, size))) for size in sizes[1:]}
                scores = {
                    f"score {n:,}": duration(
                        side_by_side(
                            partial(score, n), repeats=1 if n > 1000 or interface[0] in "cS" else 9
                        )[0]
                    )
                    for n in sizes
                }
                return {"model": name, "through": interface} | fits | scores

            model = make()
            for interface, given in inputs.items():
                cut = {size: given[:size] for size in sizes}
                yield row(
                    interface,
                    lambda size, m=model, cut=cut: m.fit(cut[size], y[:size]),
                    lambda size, m=model, cut=cut: m.predict(cut[size]),
                )
            saved, out = Path(folder, "model.whyflag"), Path(folder, "out.parquet")
            yield row(
                "command line",
                lambda size, name=name: run(
                    "-m", "whyflag", *_COMMANDS[name], files[size], "-o", folder
                ),
                lambda size, m=saved, out=out: run(
                    "-m", "whyflag", "score", m, files[size], "-o", out
                ),
            )
            yield row(
                "Spark",
                lambda size, m=model: m.fit(frames[size], "y"),
                lambda size, m=model: whyflag.spark.score(m, frames[size]).write.save(
                    format="noop", mode="append"
                ),
            )


def threads(data: Path) -> Iterator[Row]:
    X, y = generated(_USUAL, MILLION)
    for name, make in MODELS.items():
        one, two = make(n_jobs=1), make(n_jobs=2)
        fits = side_by_side(partial(one.fit, X, y), partial(two.fit, X, y), repeats=1)
        calls = side_by_side(partial(one.predict, X), partial(two.predict, X), repeats=3)
        outputs = [model.explain(X[:10_000]).output for model in (one, two)]
        yield {
            "model": name,
            "fit": f"{fits[0] / fits[1]:.1f}",
            "predict": f"{calls[0] / calls[1]:.1f}",
            "largest change of a score": f"{np.abs(outputs[0] - outputs[1]).max():.1g}",
        }


def first_run(data: Path) -> Iterator[Row]:
    X, y = generated(_USUAL, 1000)
    for command in _COMMANDS.values():
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.dict(os.environ, NUMBA_CACHE_DIR=folder),
        ):
            X.with_columns(y=y).write_csv(path := Path(folder, "rows.csv"))
            first, later = (run("-m", "whyflag", *command, path, "-o", folder) for _ in range(2))
        yield {
            "command, on 1,000 rows": f"`whyflag {command[0]}`",
            "first run": duration(first.seconds),
            "later": duration(later.seconds),
        }


TABLES = {
    "every-shape": shapes,
    "every-interface": interfaces,
    "threads": threads,
    "first-run": first_run,
}
