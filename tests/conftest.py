import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from whyflag.cli.app import main
from whyflag.flows.simulation import simulate_flows
from whyflag.limits import Batching
from whyflag.spark.session import session

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where everything is provided, as in CI, a skip means that something is broken."""
    report = yield
    if report.skipped and os.environ.get("WHYFLAG_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("WHYFLAG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set WHYFLAG_DATA to the folder of the public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def flows():
    return simulate_flows(3000, seed=1)


@pytest.fixture(params=["polars", "pandas", "pandas objects", "arrow"])
def convert(request):
    """Turn a polars frame into each library's own."""
    return {
        "polars": lambda frame: frame,
        "pandas": lambda frame: frame.to_pandas(),
        "pandas objects": lambda frame: frame.to_pandas().astype(object),
        "arrow": lambda frame: frame.to_arrow(),
    }[request.param]


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def in_parts(monkeypatch):
    """Calling this makes every table a large one, in parts of a few hundred rows."""

    def shrink(size=2**15):
        sizes = {"bytes_in_memory": 2**10, "cells_in_memory": 0, "rows_of_a_bucket": 1000}
        for name, value in (
            sizes | {"bytes_of_a_part": size, "cells_of_a_part": size // 4}
        ).items():
            monkeypatch.setattr(Batching, name, value)

    return shrink


@pytest.fixture(scope="session")
def java():
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17 or newer")


@pytest.fixture(scope="session")
def spark(java):
    """Two cores on loopback, on which a task may fail once."""
    with session("local[2,2]") as own:
        yield own
