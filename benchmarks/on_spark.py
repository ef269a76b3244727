"""The detector on Spark's local cluster, whose executors are processes with one core each."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import whyflag
from benchmarks.datasets import kdd_shaped
from benchmarks.large import ROWS
from benchmarks.measuring import Row, duration
from whyflag.admnc.mixing import PAPER
from whyflag.spark.session import session

_MLLIB_PASSES = 10  # its default of 100 takes ten times as long


@contextmanager
def cluster(executors: int) -> Iterator[tuple[object, Path]]:
    """Yield a session whose Python workers have started, and a scratch folder."""
    import pyspark

    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"SPARK_HOME": pyspark.__path__[0], "SPARK_WORKER_DIR": folder}
        os.environ["PYSPARK_SUBMIT_ARGS"] = "--executor-memory 4g pyspark-shell"
        with session(f"local-cluster[{executors},1,4096]") as spark:
            whyflag.ADMNCDetector().fit(spark.range(1000, numPartitions=2).selectExpr("sin(id)"))
            yield spark, Path(folder)


def stored(spark, frame: pl.DataFrame, path: Path):
    frame.write_parquet(path, row_group_size=2**16)
    return spark.read.parquet(str(path))


def fit(model: whyflag.ADMNCDetector, rows: object) -> tuple[float, list[logging.LogRecord]]:
    """Return the seconds, and what was logged."""
    logger, log = logging.getLogger("whyflag"), BufferingHandler(10**6)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(log)
    start = time.time()
    model.fit(rows)
    logger.removeHandler(log)
    return time.time() - start, log.buffer


def mixtures(data: Path) -> Iterator[Row]:
    from pyspark.ml.clustering import GaussianMixture
    from pyspark.ml.feature import VectorAssembler

    X = kdd_shaped(data, ROWS + 100_000)[0].select(pl.selectors.numeric().cast(pl.Float64))
    member = PAPER.members[0]
    with cluster(2) as (spark, folder):
        model = whyflag.ADMNCDetector(method="paper")
        rows = stored(spark, X[:ROWS], folder / "raw")
        start, (whole, log) = time.time(), fit(model, rows)
        own = next(r.created for r in log if r.getMessage() == "Scoring") - start
        (part,) = model.model_.density.parts
        z = part.block.scaling.apply(X.to_numpy().T).T
        rows = stored(spark, pl.DataFrame(z[:ROWS]), folder / "scaled")
        rows = VectorAssembler(inputCols=rows.columns, outputCol="features").transform(rows)
        start = time.time()
        peer = GaussianMixture(k=member.components, maxIter=_MLLIB_PASSES, seed=0).fit(rows)
        other = time.time() - start
        means, covariances = zip(*peer.gaussiansDF.collect(), strict=True)
        floor = member.floor * np.eye(X.width)
        theirs = (
            peer.weights,
            [m.toArray() for m in means],
            [c.toArray() + floor for c in covariances],
        )
    ours = part.mixture.weights, part.mixture.means, part.mixture.covariances
    for name, seconds, mixture in (
        ("MLlib's GaussianMixture", other, theirs),
        ("`paper`, up to its fitted mixture", own, ours),
        ("`paper`, with all scores and the tree", whole, ours),
    ):
        logs = [
            np.log(weight) + multivariate_normal(mean, covariance).logpdf(z[ROWS:])
            for weight, mean, covariance in zip(*mixture, strict=True)
        ]
        yield {
            "fit": name,
            "time": duration(seconds),
            "of MLlib's time": f"{seconds / other:.2f}",
            "held-out log likelihood": f"{logsumexp(logs, axis=0).mean():.1f}",
        }


def executors(data: Path) -> Iterator[Row]:
    X = kdd_shaped(data, ROWS)[0]
    rows: dict[int, Row] = {size: {"rows": f"{size:,}"} for size in (ROWS // 5, ROWS)}
    seconds = {}
    for count in (1, 2):
        with cluster(count) as (spark, folder):
            for size, row in rows.items():
                frame = stored(spark, X[:size], path := folder / f"{size}.parquet")
                seconds[size, count], log = fit(whyflag.ADMNCDetector(), frame)
                row[f"{count} executor{'s' * (count > 1)}"] = duration(seconds[size, count])
                if count == 2:
                    sent = [r.args[0] for r in log if r.name == "whyflag.spark"]
                    row |= {
                        "speed-up": f"{seconds[size, 1] / seconds[size, 2]:.2f}",
                        "no Spark": duration(
                            fit(whyflag.ADMNCDetector(), pl.scan_parquet(path))[0]
                        ),
                        "passes": len(sent),
                        "to the driver, median pass": f"{np.median(sent) / 1e6:.2f} MB",
                        "largest pass": f"{max(sent) / 1e6:.1f} MB",
                    }
    yield from rows.values()


TABLES = {"spark-mixture": mixtures, "spark-executors": executors}
