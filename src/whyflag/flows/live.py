"""Alerts from a live log: on flows at once, and on each source's windows as they close."""

import numpy as np
import polars as pl

from whyflag.admnc.model import Detector
from whyflag.flows import words
from whyflag.flows.alerts import find_alerts
from whyflag.flows.describing import BEYOND
from whyflag.flows.finder import IncidentFinder
from whyflag.flows.log import CONVERSATION, FlowLog
from whyflag.flows.views import SERVICE, WINDOWS

_GRACE = 10  # seconds that a window waits for flows which are logged late
_MOST_ROWS = 500_000  # of open windows; beyond this, the fullest closes early
_LEAST_SURPRISE = 200.0
_LEAST_FLOWS = 20  # in a window that raises an alert
_COLUMNS = {
    "view": pl.String(),
    "time": pl.Datetime("us", "UTC"),
    "source": pl.String(),
    "destination": pl.String(),
    "score": pl.Float64(),
    "reason": pl.String(),
}
_SUMS = ("flows", "bytes_out", "failed", "judged")


class Watcher:
    """The clock is the log's own, so a window closes when later flows arrive or the log ends."""

    def __init__(self, finder: IncidentFinder) -> None:
        self.finder, self.detectors = finder, finder.model_.detectors
        self.open: dict[tuple[str, int], list[pl.DataFrame]] = {}

    def feed(self, rows: pl.DataFrame) -> pl.DataFrame:
        flows = FlowLog.of(rows, self.finder.fields, self.finder.timezone).flows.with_columns(
            service=SERVICE
        )
        if flows.is_empty():
            return pl.DataFrame(schema=_COLUMNS)
        seconds = flows["time"].dt.epoch("s")
        sums = flows.select(
            *CONVERSATION,
            "bytes_out",
            flows=pl.lit(1, pl.Int64),
            failed=pl.col("failed").cast(pl.Int64),
            judged=pl.col("failed").is_not_null().cast(pl.Int64),
        )
        for window, length in WINDOWS.items():
            for (start,), own in (
                sums.with_columns(start=seconds // length * length)
                .partition_by("start", as_dict=True, include_key=False)
                .items()
            ):
                parts = self.open.setdefault((window, start), [])
                parts.append(own)
                if len(parts) > 200 or sum(map(len, parts)) > 2 * len(parts[0]) + 20_000:
                    parts[:] = [_summed(parts)]
        # The median, so that one flow with a wrong clock closes nothing.
        now = float(np.quantile(seconds.to_numpy(), 0.5))
        closing = [key for key in self.open if key[1] + WINDOWS[key[0]] + _GRACE < now]
        sizes = {
            key: sum(map(len, parts)) for key, parts in self.open.items() if key not in closing
        }
        while sum(sizes.values()) > _MOST_ROWS:
            closing.append(fullest := max(sizes, key=sizes.__getitem__))
            del sizes[fullest]
        return pl.concat([_alerts("flow", flows, self.detectors["flow"]), self._close(closing)])

    def finish(self) -> pl.DataFrame:
        return self._close(list(self.open))

    def _close(self, keys: list[tuple[str, int]]) -> pl.DataFrame:
        if not keys:
            return pl.DataFrame(schema=_COLUMNS)
        rows = pl.concat(
            part.with_columns(window=pl.lit(key[0]), start=pl.lit(key[1], pl.Int64))
            for key in keys
            for part in self.open.pop(key)
        )
        sources = rows.group_by("window", "start", "source").agg(
            pl.col("flows", "bytes_out").sum(),
            destinations=pl.col("destination").n_unique(),
            ports=pl.struct("protocol", "port").filter(pl.col("port").is_not_null()).n_unique(),
            failed_share=(pl.col("failed").sum() / pl.col("judged").sum()).fill_nan(None),
            destination=pl.when(pl.col("destination").n_unique() == 1).then(
                pl.col("destination").first()
            ),
        )
        ceilings = self.finder.model_.ceilings
        beyond = pl.any_horizontal(
            (pl.col("window") == window)
            & (pl.col(name) > factor * ceilings.get(f"{window} {name}", 0))
            for window in WINDOWS
            for name, factor in BEYOND.items()
        )
        times = (pl.col("start") * 10**6).cast(pl.Datetime("us", "UTC"))
        return _alerts(
            "source",
            sources.filter(pl.col("flows") >= _LEAST_FLOWS, beyond).with_columns(time=times),
            self.detectors["source"],
        )


def _summed(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by(CONVERSATION).agg(pl.col(_SUMS).sum()).select(parts[0].columns)


def _alerts(view: str, rows: pl.DataFrame, detector: Detector | None) -> pl.DataFrame:
    if detector is None or rows.is_empty():
        return pl.DataFrame(schema=_COLUMNS)
    rows = rows.filter(
        detector.scores(detector.schema.encode(rows))
        < min(detector.offset, -detector.usual.sum() - _LEAST_SURPRISE)
    )
    if rows.height:
        rows = (
            find_alerts(view, rows, detector, 1)
            .filter(pl.col("surprise") >= _LEAST_SURPRISE)
            .sort("time", "source")
        )
    if rows.is_empty():
        return pl.DataFrame(schema=_COLUMNS)
    leads = [
        f"{words.name(row['source'])} in this {row['window']}: flows {row['flows']:,}, "
        f"destinations {row['destinations']:,}, ports {row['ports']:,}."
        if view == "source"
        else f"{words.name(row['source'])} to {words.name(row['destination'])}:"
        for row in rows.iter_rows(named=True)
    ]
    # A view's detector holds no rows out, so its last sentence, on how rare the score is, is left
    # off.
    texts = detector.explain(detector.schema.encode(rows)).texts()
    reasons = [
        f"{lead} {text.rpartition('. ')[0]}." for lead, text in zip(leads, texts, strict=True)
    ]
    return rows.select(
        pl.lit(view).alias("view"),
        "time",
        "source",
        "destination",
        score="surprise",
        reason=pl.Series(reasons),
    )
