"""The data of ``whyflag demo``."""

from pathlib import Path

from whyflag.flows.simulation import simulate_flows, write_zeek
from whyflag.jobs.outputs import write_outputs


def write_demo_log(folder: Path) -> tuple[Path, int]:
    """Write the simulated log, and return its path and its number of flows."""
    flows = simulate_flows()
    # No real log has this name, so the demo cannot overwrite one.
    (log,) = write_outputs(folder, {"simulated-conn.log": lambda path: write_zeek(flows, path)})
    return log, flows.height
