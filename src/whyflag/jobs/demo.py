"""The data of ``whyflag demo``."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from whyflag.flows.simulation import simulate_flows, write_zeek
from whyflag.jobs.outputs import write_outputs

_MODEL_COLUMNS = ("id.resp_p", "duration", "orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts")


@dataclass(frozen=True)
class DemoFiles:
    """A simulated log of ``flows`` flows, and a black box that was trained on another such day."""

    log: Path
    model: Path
    flows: int


def write_demo(folder: Path) -> DemoFiles:
    flows = simulate_flows()
    # No real file has these names, so the demo cannot overwrite one.
    writers = {
        "simulated-conn.log": lambda path: write_zeek(flows, path),
        "simulated-xgboost.json": _write_black_box,
    }
    log, model = write_outputs(folder, writers)
    return DemoFiles(log, model, flows.height)


def _write_black_box(path: Path) -> None:
    import xgboost

    flows = simulate_flows(seed=1)
    numbers = flows.select(_MODEL_COLUMNS).cast(pl.Float64).to_numpy()
    rows = xgboost.DMatrix(
        numbers, (flows["label"] != "benign").to_numpy(), feature_names=list(_MODEL_COLUMNS)
    )
    xgboost.train({"objective": "binary:logistic", "nthread": 1}, rows, 30).save_model(path)
