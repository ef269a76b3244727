"""Starting Spark for a command, or saying what it lacks."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError, need

_JAVA = (
    "Spark needs Java 17 or newer: install it (openjdk-17-jre-headless on Debian) or set JAVA_HOME."
)


@contextmanager
def session(master: str | None) -> Iterator[Any]:
    """``master`` is Spark's own, or ``sc://HOST`` for Spark Connect. A local one listens on
    loopback only. A session that was running already is left so."""
    if master is None:
        yield None
        return
    sessions = need("pyspark.sql", "spark").SparkSession
    need("pyarrow", "spark")
    errors, running = need("pyspark.errors", "spark"), sessions.getActiveSession()
    try:
        spark = running or _start(sessions.builder, master)
    except Exception as error:  # py4j's, gRPC's or Spark's own
        hint = f" {_JAVA}" * ("JAVA_GATEWAY_EXITED" in str(error))
        raise WhyflagError(f"Spark did not start on {master}: {_cause(error)}{hint}") from None
    try:
        yield spark
    except errors.AnalysisException as error:
        raise WhyflagError(f"Spark said: {_cause(error)}") from None
    finally:
        if running is None:
            spark.stop()


def located(spark: Any, path: str) -> str:
    """A local master would take a relative path from the folder in which its JVM started."""
    local = str(spark.conf.get("spark.master", "")).startswith("local")
    return os.path.abspath(path) if local and not re.match(r"\w\w+:/", path) else path


def _connect(builder: Any, address: str) -> Any:
    """Ask once without retries, which would take ten minutes to give up on a wrong address."""
    spark = builder.remote(address).getOrCreate()
    policies = spark.client.get_retry_policies()
    spark.client.set_retry_policies([])
    try:
        spark.version  # noqa: B018
    except Exception:
        spark.stop()
        raise
    spark.client.set_retry_policies(policies)
    return spark


def _start(builder: Any, master: str) -> Any:
    if master.startswith("sc://"):
        return _connect(builder, master)
    if not shutil.which("java") and not Path(os.environ.get("JAVA_HOME", ""), "bin").is_dir():
        raise WhyflagError(_JAVA)
    builder = builder.appName("whyflag").master(master).config("spark.log.level", "OFF")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", "false").config(
            "spark.driver.host", "127.0.0.1"
        )
    return builder.getOrCreate()


def _cause(error: Exception) -> str:
    """Return the first line that is more than py4j's preamble."""
    lines = (line.strip(": ") for line in str(error).splitlines())
    return next((line for line in lines if line and not line.startswith("An error occurred")), "")
