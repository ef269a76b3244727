"""The main case through Spark Connect or on two executor processes, each in a process of its
own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import whyflag
from whyflag.flows.simulation import simulate_flows
from whyflag.spark.session import session
from whyflag.table.parts import Parts


def on_spark(spark, table):
    plain = table.rename({name: f"c{at}" for at, name in enumerate(table.columns)})
    return spark.createDataFrame(plain.to_arrow(compat_level=pl.CompatLevel.oldest())).toDF(
        *table.columns
    )


def pipeline_agrees(spark, table, folder):
    from pyspark.ml import Pipeline, PipelineModel

    from whyflag.spark.ml import WhyflagEstimator

    rules, detector = (
        whyflag.GlassBoostClassifier(normal="benign"),
        whyflag.ADMNCDetector(ignore="score"),
    )
    frame = on_spark(spark, table).repartition(2)
    stages = [
        WhyflagEstimator(rules, "label"),
        WhyflagEstimator(
            detector.set_params(ignore=["verdict", "score", "flagged", "reason"]), prefix="odd_"
        ),
    ]
    Pipeline(stages=stages).save(str(folder / "pipeline"))
    Pipeline.load(str(folder / "pipeline")).fit(frame).save(str(folder / "fitted"))
    fitted = PipelineModel.load(str(folder / "fitted"))
    found, table = pl.DataFrame(fitted.transform(frame).toArrow()).sort("uid"), table.sort("uid")
    assert str(fitted.stages[0].model.rules_) == str(rules.fit(table, "label").rules_)
    assert found["verdict"].to_list() == rules.predict(table).tolist()
    expected = -detector.set_params(ignore=None).fit(table).score_samples(table)
    assert found["odd_score"].to_numpy() == pytest.approx(expected, rel=1e-5)
    assert found["odd_reason"].is_not_null().equals(found["odd_flagged"])


def server(port):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port.name,
        "spark.ui.enabled": "false",
    }
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)  # which the client has set
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate():
        print("ready", flush=True)
        sys.stdin.read()


def connect(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, table = f"sc://127.0.0.1:{port}", simulate_flows(2000)
    with pytest.raises(whyflag.WhyflagError, match="did not start"), session(address):
        pass
    command = [sys.executable, "-m", "tests.spark.elsewhere", "server", str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as serving:
        assert serving.stdout.readline() == b"ready\n"
        with session(address) as spark:
            assert "connect" in type(spark).__module__
            pipeline_agrees(spark, table, folder)
            table.write_csv(path := folder / "log.csv")
            assert whyflag.scan(path, spark=spark).collect().equals(whyflag.read(path))


def cluster(folder):
    import pyspark

    # A worker keeps its files under SPARK_WORKER_DIR, and else in Spark's own folder.
    os.environ |= {"SPARK_HOME": pyspark.__path__[0], "SPARK_WORKER_DIR": str(folder / "work")}
    with session("local-cluster[2,1,1024]") as spark:
        pipeline_agrees(spark, simulate_flows(2000), folder)
        parts = Parts.of(spark.range(10**6, numPartitions=8))
        # Each executor starts its own Python daemon, whose children run the tasks.
        assert len(set(parts.batches.total(lambda _: [os.getppid()]))) == 2


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
