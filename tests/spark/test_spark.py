"""Real PySpark in local mode. ``elsewhere.py`` repeats the main case on Connect and on a
cluster."""

import datetime as dt
import logging
import os
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import whyflag
from tests.spark.elsewhere import on_spark, pipeline_agrees
from whyflag import ADMNCDetector, GlassBoostClassifier, TrustExplainer, WhyflagError
from whyflag.admnc import mixing
from whyflag.flows.simulation import write_zeek
from whyflag.jobs.demo import write_demo
from whyflag.jobs.scanning import Scanner
from whyflag.table.parts import Parts

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def table(flows):
    """Nulls, decimals, times, and names with dots and backticks."""
    return flows.with_columns(
        pl.from_epoch((pl.col("ts") * 1e6).cast(pl.Int64), "us").dt.replace_time_zone("UTC"),
        pl.Series(
            "price `net`", [Decimal(i % 700) / 100 for i in range(flows.height)], pl.Decimal(9, 2)
        ),
        day=pl.lit(dt.date(2026, 1, 5)),
    )


def skewed(spark, table):
    """One partition has nearly all rows, and most have none."""
    from pyspark.sql.functions import col

    return on_spark(spark, table).repartition(12, col("`id.resp_p`") % 1000 == 123)


@pytest.mark.parametrize("method", ["tuned", "paper"])
def test_a_detector_agrees_with_one_fitted_in_memory(method, spark, table, monkeypatch):
    for name in ("GUARDED", "PAPER"):
        recipe = replace(getattr(mixing, name), sample=800, wider=2000, last_passes=1)
        monkeypatch.setattr(mixing, name, recipe)
    whole = ADMNCDetector(method=method).fit(table)
    frame = skewed(spark, table) if method == "tuned" else on_spark(spark, table).repartition(3)
    model = ADMNCDetector(method=method).fit(frame)
    assert model.score_samples(table) == pytest.approx(whole.score_samples(table), rel=1e-5)
    assert model.offset_ == pytest.approx(whole.offset_, rel=1e-5)
    assert str(model.rules_) == str(whole.rules_)
    assert model.explain(table[:50]).texts() == whole.explain(table[:50]).texts()


def test_an_explainer_agrees_and_explains_every_row(spark, table):
    frame = skewed(spark, table)
    whole = TrustExplainer(normal="benign").fit(table, "label")
    model = TrustExplainer(normal="benign").fit(frame, "label")
    found = pl.DataFrame(whyflag.spark.explain(model, frame).toArrow()).sort("uid")
    expected = whole.explain(table.sort("uid")).to_frame()
    assert found.columns == table.columns + expected.columns
    assert found.select(expected.columns).equals(expected)
    assert found["price `net`"].equals(table.sort("uid")["price `net`"])


def test_a_pipeline_is_fitted_saved_and_loaded(spark, table, tmp_path):
    pipeline_agrees(spark, table, tmp_path)


def test_a_task_that_fails_once_is_retried(spark, table, tmp_path):
    failed = tmp_path / "failed"
    parts = Parts.of(on_spark(spark, table).repartition(2))

    def flaky(part):
        if not failed.exists():
            failed.touch()
            raise OSError("the disk went away")
        return part

    model = GlassBoostClassifier(normal="benign").fit(parts.changed(flaky), "label")
    assert failed.exists()
    assert str(model.rules_) == str(
        GlassBoostClassifier(normal="benign").fit(table, "label").rules_
    )


def test_executors_keep_to_their_cores_and_the_driver_gets_no_rows(spark, caplog):
    from whyflag.table.census import Census, Distinct
    from whyflag.table.hashing import hash_columns

    def threads(_):
        import threadpoolctl

        return [
            pl.thread_pool_size(),
            *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()),
        ]

    received = []
    for rows in (20_000, 400_000):
        parts = Parts.of(spark.range(rows, numPartitions=2))
        hashes = parts.batches.map(
            lambda p: Distinct.of(hash_columns([p.table.column("id").to_numpy()], len(p)))
        )
        census = Census(hashes, rows)
        with caplog.at_level(logging.DEBUG, "whyflag.spark"):
            census.sample(1000, census.sizes(1))
        received.append(caplog.records[-1].args[0])
    assert received[1] == received[0] < 100_000
    assert set(parts.batches.total(threads)) == {1}


def test_mistakes_are_plain_errors(spark, table):
    model, frame = GlassBoostClassifier(normal="benign").fit(table, "label"), on_spark(spark, table)
    with pytest.raises(WhyflagError, match="that the table lacks"):
        whyflag.spark.score(model, frame.select("uid"))
    with pytest.raises(WhyflagError, match="Give a prefix"):
        whyflag.spark.score(model, whyflag.spark.score(model, frame))
    with pytest.raises(WhyflagError, match="no rows"):
        ADMNCDetector().fit(frame.limit(0))
    text = pl.DataFrame({"a": [*map(str, range(500)), "oops"]})
    with pytest.raises(WhyflagError, match=r"^Column 'a' holds numbers.*'oops'"):
        ADMNCDetector().fit(on_spark(spark, text))


def test_spark_splits_files_and_our_readers_parse_them(spark, flows, tmp_path):
    import gzip

    (folder := tmp_path / "logs [1]").mkdir()
    write_zeek(flows, folder / "conn.00.log")
    with (folder / "conn.00.log").open("a") as log:
        log.write("half\ta line\n")
    (folder / "conn.01.log.gz").write_bytes(gzip.compress((folder / "conn.00.log").read_bytes()))
    (folder / "dns.log").write_text("other")
    whole = whyflag.read_with_notes(folder)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 100_000)
    read = Scanner(spark=spark)(tmp_path)
    spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert read.parts.collect().equals(whole.frame)
    assert [n for n in read.notes if n.skipped] == [n for n in whole.notes if n.skipped]


@pytest.mark.parametrize(
    "command",
    [
        "anomalies conn.log",
        "anomalies table.parquet --single-rows",
        "rules conn.log --label label --normal benign",
        "explain conn.log --model demo/simulated-xgboost.json",
    ],
)
def test_a_command_gives_the_same_on_spark(command, spark, flows, run):
    write_zeek(flows, Path("conn.log"))
    flows.write_parquet("table.parquet")
    write_demo(Path("demo"))

    def outcome(*more):
        status, printed, _ = run(*command.split(), *more)
        return (
            status,
            printed,
            [path.read_text() for path in Path().glob("whyflag-out/*.[ct][sx][vt]")],
        )

    assert outcome("--spark", "local[2]") == outcome() and outcome()[0] == 0


def test_spark_writes_the_scores(spark, flows, run):
    write_zeek(flows, Path("conn.log"))
    whyflag.save(ADMNCDetector().fit(flows), "model")
    arguments = "score", "model", "conn.log", "--flagged", "-o"
    assert run(*arguments, "one.parquet")[0] == 0
    assert run(*arguments, "many.parquet", "--spark", "local[2]")[0] == 0
    found, expected = (
        pl.read_parquet("many.parquet/*.parquet").sort("row"),
        pl.read_parquet("one.parquet"),
    )
    assert found.drop("ts").equals(expected.drop("ts"))
    assert np.array_equal(found["ts"].dt.epoch("us"), expected["ts"].dt.epoch("us"))
    for missing in ("many.parquet", "other"):
        status, _, errors = run(
            "score",
            "model",
            "conn.log" if "." in missing else "none",
            "-o",
            missing,
            "--spark",
            "local",
        )
        assert status == 2 and "Spark said" in errors


@pytest.mark.parametrize("mode", ["connect", "cluster"])
def test_elsewhere(mode, java, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.spark.elsewhere", mode, tmp_path],
        cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize(("lack", "message"), [("java", "Java 17"), ("pyspark", "whyflag[spark]")])
def test_what_is_missing_is_named(lack, message):
    hide = "import sys; sys.modules['pyspark'] = None; " * (lack == "pyspark")
    done = subprocess.run(
        [sys.executable, "-c", (f"{hide}from whyflag.cli.app import "
        "main; main()"), "check", "x", "--spark", "local"],
        env={**os.environ, "PATH": "", "JAVA_HOME": ""}, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
