"""A simulated day of a small office's traffic, as a labelled Zeek conn log.

Outside addresses come from the ranges that RFC 5737 reserves for documentation.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from whyflag.arrays import Array

_MIDNIGHT = 1_767_571_200  # 2026-01-05, UTC
_DAY, _HOUR = 86_400, 3_600
_FIELDS = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "proto": "enum",
    "service": "string",
    "duration": "interval",
    "orig_bytes": "count",
    "resp_bytes": "count",
    "conn_state": "string",
    "history": "string",
    "orig_pkts": "count",
    "resp_pkts": "count",
    "label": "string",
}
_DESKS = tuple(f"10.0.1.{host}" for host in range(10, 70))
_SITES = tuple(f"{net}.{host}" for net in ("192.0.2", "198.51.100") for host in range(1, 150))
_SUBNET = tuple(f"10.0.2.{host}" for host in range(1, 255))


@dataclass(frozen=True)
class _Traffic:
    """One kind of flow. ``sizes`` are the median seconds, bytes sent and bytes received, and
    ``spread`` their log-normal width. ``hours`` is when it runs, or ``None`` for the working day.
    """

    label: str
    share: float
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    ports: tuple[int, ...] | range
    service: str | None
    sizes: tuple[float, float, float] = (0.001, 0, 0)
    spread: float = 1.0
    failing: float = 0.02
    hours: tuple[float, float] | None = None
    regular: bool = False


_TRAFFIC = (
    _Traffic("benign", 0.42, _DESKS, _SITES, (443,), "ssl", (2, 1500, 14_000), 1.3),
    _Traffic("benign", 0.10, _DESKS, _SITES, (80,), "http", (0.6, 450, 6000), 1.2, 0.04),
    _Traffic("benign", 0.28, _DESKS, ("10.0.0.2",), (53,), "dns", (0.02, 42, 120), 0.4, 0.01),
    _Traffic("benign", 0.02, _DESKS, ("10.0.0.2",), (123,), "ntp", (0.01, 48, 48), 0, 0, (0, 24)),
    _Traffic("benign", 0.05, _DESKS, ("10.0.0.5",), (445,), "smb", (8, 9000, 40_000), 1.5),
    _Traffic("benign", 0.01, _DESKS[:8], ("10.0.0.6",), (22,), "ssh", (90, 6000, 20_000), 1.2),
    _Traffic("sweep", 0.02, ("10.0.1.23",), _SUBNET, (3389,), None, failing=0.97, hours=(2, 2.2)),
    _Traffic(
        "port scan",
        0.02,
        ("10.0.1.41",),
        ("10.0.0.5",),
        range(1, 2048),
        None,
        failing=0.99,
        hours=(21, 22),
    ),
    _Traffic(
        "flood",
        0.05,
        ("203.0.113.9",),
        ("10.0.0.8",),
        (80,),
        "http",
        (0.05, 90, 0),
        0.2,
        0.6,
        (15, 15.02),
    ),
    _Traffic(
        "beacon",
        0.012,
        ("10.0.1.57",),
        ("203.0.113.77",),
        (443,),
        "ssl",
        (0.4, 520, 310),
        0.08,
        0,
        (0, 24),
        True,
    ),
    _Traffic(
        "brute force",
        0.015,
        ("203.0.113.40",),
        ("10.0.0.6",),
        (22,),
        "ssh",
        (3, 1300, 1900),
        0.1,
        0.03,
        (4, 5),
    ),
    _Traffic(
        "upload",
        0.003,
        ("10.0.1.15",),
        ("203.0.113.130",),
        (443,),
        "ssl",
        (200, 4e6, 5000),
        0.3,
        0,
        (18, 24),
    ),
)


def simulate_flows(flows: int = 20_000, seed: int = 0) -> pl.DataFrame:
    """Return about that many flows in order of time, labelled ``benign`` or by attack."""
    rng = np.random.default_rng(seed)
    parts = [_flows(traffic, max(1, round(traffic.share * flows)), rng) for traffic in _TRAFFIC]
    frame = pl.concat(parts).sort("ts", maintain_order=True)
    ids = pl.Series(rng.integers(10**16, 10**17, frame.height)).cast(pl.String)
    return frame.with_columns(uid="C" + ids).select(*_FIELDS)


def write_zeek(frame: pl.DataFrame, path: Path) -> None:
    """Write simulated flows in Zeek's tab-separated form."""
    header = [
        "separator \\x09",
        "set_separator\t,",
        "empty_field\t(empty)",
        "unset_field\t-",
        "path\tconn",
        "\t".join(["fields", *_FIELDS]),
        "\t".join(["types", *_FIELDS.values()]),
    ]
    with path.open("wb") as file:
        file.write("".join(f"#{line}\n" for line in header).encode())
        frame.write_csv(
            file, include_header=False, separator="\t", null_value="-", float_precision=6
        )


def _flows(traffic: _Traffic, count: int, rng: np.random.Generator) -> pl.DataFrame:
    udp = traffic.service in ("dns", "ntp")
    failed = rng.random(count) < traffic.failing
    refused = failed & (rng.random(count) < 0.4) & (not udp)
    seconds, sent, received = (
        median * rng.lognormal(0, traffic.spread, count) for median in traffic.sizes
    )
    overhead = 1 if udp else 4
    frame = pl.DataFrame(
        {
            "ts": _MIDNIGHT + _times(traffic, count, rng),
            "id.orig_h": rng.choice(traffic.sources, count),
            "id.orig_p": rng.integers(32_768, 61_000, count),
            "id.resp_h": rng.choice(traffic.destinations, count),
            "id.resp_p": rng.choice(traffic.ports, count),
            "proto": "udp" if udp else "tcp",
            "service": pl.Series([traffic.service] * count, dtype=pl.String),
            "duration": seconds.round(6),
            "orig_bytes": sent.astype(np.int64),
            "resp_bytes": received.astype(np.int64),
            "conn_state": np.where(refused, "REJ", np.where(failed, "S0", "SF")),
            "history": np.where(
                refused, "Sr", np.where(failed, *(("D", "Dd") if udp else ("S", "ShADadFf")))
            ),
            "orig_pkts": np.where(failed, 1, overhead + sent // 1400 + received // 5600).astype(
                np.int64
            ),
            "resp_pkts": np.where(failed, refused, overhead + received // 1400).astype(np.int64),
            "label": traffic.label,
        }
    )
    unset = pl.col("service", "duration", "orig_bytes", "resp_bytes")
    return frame.with_columns(pl.when(~pl.Series(failed)).then(unset).name.keep())


def _times(traffic: _Traffic, count: int, rng: np.random.Generator) -> Array:
    if traffic.hours is None:
        return (rng.normal(13, 3.5, count) * _HOUR % _DAY).round(6)
    places = (
        (np.arange(count) + rng.uniform(0, 0.2, count)) / count
        if traffic.regular
        else rng.random(count)
    )
    start, end = traffic.hours
    return ((start + (end - start) * places) * _HOUR).round(6)
