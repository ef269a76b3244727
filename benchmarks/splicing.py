"""Attacks of random size, spliced onto a host and a span of time of a real benign log."""

from pathlib import Path

import numpy as np
import polars as pl

import whyflag
from whyflag.flows.log import FlowLog

BENIGN = {
    "IoT-23 honeypot 5-1": "iot23/CTU-Honeypot-Capture-5-1-labeled.csv.gz",
    "IoT-23 benign b1": "zeek/iot23-benign-b1.conn.log.gz",
    "CTU-Normal-7": "argus/CTU-Normal-7-2013-13-07.binetflow.gz",
}
ATTACKS = ("horizontal scan", "vertical scan", "flood", "beacon", "brute force", "slow upload")


def plain_flows(log: pl.DataFrame) -> pl.DataFrame:
    """Return a log with its columns named by their roles, which is a log too."""
    flows = FlowLog.of(log).flows
    refused = pl.col("failed") & (pl.coalesce("packets_in", "bytes_in") > 0)
    return flows.with_columns(state=pl.when(refused).then(pl.lit("REJ")).otherwise("state")).drop(
        "row", "failed"
    )


def benign(data: Path, name: str) -> pl.DataFrame:
    return plain_flows(whyflag.read(data / BENIGN[name]))


def splice(log: pl.DataFrame, attack: str, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the log with the attack, and which of its rows are the attack's.

    The attacker is the source of a random flow. Completed flows take their state from the log.
    """
    rng = np.random.default_rng([seed, ATTACKS.index(attack)])
    times = log["time"].dt.epoch("us").to_numpy() / 1e6
    first, whole = times.min(), np.ptp(times)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    count, seconds, port, failing, sent, received, duration = {
        "horizontal scan": (
            between(100, 1000),
            between(60, 3600),
            rng.choice([22, 23, 80, 445]),
            0.95,
            0,
            0,
            0.01,
        ),
        "vertical scan": (between(100, 1000), between(120, whole), 0, 0.98, 0, 0, 0.01),
        "flood": (
            between(1000, 10_000),
            between(10, 120),
            rng.choice([80, 443]),
            rng.random(),
            100,
            0,
            0.05,
        ),
        "beacon": (
            max(whole / between(20, 120), 60),
            whole,
            rng.choice([443, 8080]),
            0.0,
            400,
            300,
            0.5,
        ),
        "brute force": (
            between(100, 600),
            between(300, 1800),
            rng.choice([21, 22, 3389]),
            0.02,
            1300,
            1900,
            3,
        ),
        "slow upload": (between(30, 100), whole, 443, 0.0, between(2e5, 2e6), 4000, 30),
    }[attack]
    count, seconds = int(count), min(seconds, whole)
    steps = np.cumsum(
        rng.uniform(0.75, 1.25, count) if attack == "beacon" else rng.exponential(size=count)
    )
    failed, noise = rng.random(count) < failing, rng.lognormal(0, 0.15, (3, count))
    like = (
        log.filter(pl.col("protocol") == "tcp", pl.col("bytes_in") > 0)
        .group_by("state", "history")
        .len()
        .sort("len", "state", "history")
        .row(-1)
    )
    flows = pl.DataFrame(
        {
            "time": pl.Series(
                (first + rng.uniform(0, whole - seconds) + steps / steps[-1] * seconds) * 1e6
            )
            .cast(pl.Int64)
            .cast(log["time"].dtype),
            "source": log["source"][int(rng.integers(log.height))],
            "destination": [
                f"198.18.{n // 250}.{n % 250 + 1}"
                for n in np.arange(count) * (attack == "horizontal scan")
            ],
            "protocol": "tcp",
            "port": rng.choice(10_000, count, False) + 1
            if attack == "vertical scan"
            else int(port),
            "state": np.where(failed, "S0" if like[1] else "S_", like[0]),
            "history": np.where(failed, "S", like[1]).astype(str) if like[1] else None,
            "duration": duration * noise[0] * ~failed,
            "bytes_out": (sent * noise[1] * ~failed).round(),
            "bytes_in": (received * noise[2] * ~failed).round(),
            "packets_out": 1 + (3 + sent * noise[1] // 1400) * ~failed,
            "packets_in": (3 + sent * noise[1] // 2800) * ~failed,
        }
    )
    both = pl.concat([log, flows.select(log.columns).cast(dict(log.schema))])
    return both, np.arange(both.height) >= log.height
