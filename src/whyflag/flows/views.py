"""Three views of a log: single flows, conversations, and each source over windows of time.

The last two are held in memory, and grow only with their distinct keys.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.flows.flows import Flows, Frames, grouped, regrouped
from whyflag.flows.log import CONVERSATION
from whyflag.table.hashing import find

WINDOWS = {"minute": 60, "hour": 3600, "day": 86_400}
# The columns that each view's detector scores. More of the first kind speaks against a row, and
# the others are context: a large download is no incident, and neither is a quiet hour.
RISING = {
    "source": ("flows", "destinations", "ports", "failed_share", "bytes_out"),
    "conversation": ("flows", "bytes_out", "failed_share", "regularity"),
    "flow": ("duration", "bytes_out", "packets_out"),
}
CONTEXT = {
    "source": ("window",),
    "conversation": ("service", "bytes_in"),
    "flow": ("service", "bytes_in", "packets_in", "state", "history"),
}
SERVICE = pl.concat_str("protocol", "port", separator="/", ignore_nulls=True)
MOST_TRAINING = 50_000
_LEAST_REGULAR = 8  # flows
_MOST_ALIKE = 50  # training rows of one conversation or scan
_TOTALS = (
    pl.len().cast(pl.Int64).alias("flows"),
    pl.col("bytes_out").sum(),
    pl.col("failed").sum().cast(pl.Int64),
    pl.col("failed").count().cast(pl.Int64).alias("judged"),
)
_SUMS = pl.col("flows", "bytes_out", "failed", "judged").sum()
_FAILED_SHARE = (pl.col("failed") / pl.col("judged")).fill_nan(None)


@dataclass(frozen=True)
class Views:
    """A flow's ``conversation`` is the position in that view, which is ordered by its key."""

    flows: Frames
    conversation: pl.DataFrame
    source: pl.DataFrame

    @classmethod
    def of(cls, log: Flows) -> "Views":
        same = pl.col(CONVERSATION).first(), pl.col("bytes_in").sum()
        conversations = (
            grouped(log.frames, ["key"], [*same, *_TOTALS], [*same, _SUMS])
            .sort(CONVERSATION)
            .with_row_index("conversation")
            .with_columns(
                service=SERVICE,
                host=pl.col("source").rle_id(),
                target=pl.col("destination").rank("dense"),
                door=pl.when(pl.col("port").is_not_null()).then(SERVICE.rank("dense")),
                failed_share=_FAILED_SHARE,
            )
        )
        order = np.argsort(conversations["key"].to_numpy())
        keys = conversations["key"].to_numpy()[order]
        about = conversations.select("conversation", "host", "target", "door", size="flows")

        def number(flows: pl.DataFrame) -> pl.DataFrame:
            own = about[order[find(keys, flows["key"].to_numpy())]]
            return flows.with_columns(service=SERVICE).drop(CONVERSATION).hstack(own)

        flows = log.frames.map(number).keep()
        timing = _timing(flows, log.count)
        conversations = conversations.join(timing, "conversation", "left", maintain_order="left")
        return cls(
            flows,
            conversations.with_columns(pl.col("regularity").fill_null(0)),
            _sources(flows, log.count),
        )

    @property
    def count(self) -> int:
        return int(self.conversation["flows"].sum())

    def training(self, view: str) -> pl.DataFrame:
        """Return a view's scored columns, with a bounded number of rows of any one story, so that
        an attack cannot become the norm by its size."""
        rows = self._some_flows() if view == "flow" else getattr(self, view)
        for key in (["host", "target"], ["host", "service"]) if view == "conversation" else ():
            step = (pl.len() + _MOST_ALIKE - 1) // _MOST_ALIKE
            rows = rows.filter((pl.int_range(pl.len()) % step == 0).over(key))
        return rows.select(*RISING[view], *CONTEXT[view])

    def inside(self, windows: pl.DataFrame) -> pl.DataFrame:
        """Return the ``flows`` and ``bytes_out`` of each ``conversation`` in some windows, which
        are rows of the source view with their position ``at``."""

        def match(flows: pl.DataFrame) -> pl.DataFrame:
            own = flows.lazy().select(
                "conversation", "host", "bytes_out", second=pl.col("time").dt.epoch("s")
            )
            return pl.concat(
                own.with_columns(start=pl.col("second") // length * length).join(
                    windows.lazy().filter(window=name).select("at", "host", "start"),
                    ["host", "start"],
                )
                for name, length in WINDOWS.items()
            ).collect()

        sums = pl.col("flows", "bytes_out").sum()
        found = grouped(self.flows.map(match), ["at", "conversation"], _TOTALS[:2], [sums])
        return found.sort("at", "conversation")

    def _some_flows(self) -> pl.DataFrame:
        rate = min(1.0, MOST_TRAINING / self.conversation["flows"].clip(0, _MOST_ALIKE).sum())
        luck = pl.struct("key", "time", "duration", "bytes_out", "bytes_in").hash(0) / 2.0**64
        chance = (_MOST_ALIKE / pl.col("size")).clip(0, 1) * rate

        def thin(flows: pl.DataFrame) -> pl.DataFrame:
            # A flood's flows can be so alike that many have the same luck.
            return flows.filter(
                (pl.col("size") <= _MOST_ALIKE) | pl.col("luck").is_first_distinct()
            )

        return self.flows.reduce(
            lambda flows: thin(flows.with_columns(luck=luck).filter(pl.col("luck") <= chance)),
            lambda parts: thin(pl.concat(parts).sort("row")),
        ).sort("luck")


def _timing(flows: Frames, count: int) -> pl.DataFrame:
    def measure(times: pl.DataFrame) -> pl.DataFrame:
        same = pl.col("conversation").diff() == 0
        low, period, high = (pl.col("gap").quantile(share) for share in (0.15, 0.5, 0.85))
        return (
            times.sort("conversation", "time")
            .with_columns(
                gap=pl.when(same).then(pl.col("time").diff().dt.total_microseconds() / 1e6)
            )
            .group_by("conversation")
            .agg(period=period, regularity=(low / high).fill_nan(0).round(2))
        )

    times = flows.map(lambda own: own["conversation", "time"].filter(own["size"] >= _LEAST_REGULAR))
    return pl.concat(regrouped(times, pl.col("conversation"), count, measure))


def _sources(flows: Frames, count: int) -> pl.DataFrame:
    def by_minute(own: pl.DataFrame) -> pl.DataFrame:
        return own.group_by(
            "host", "target", "door", start=pl.col("time").dt.epoch("s") // 60 * 60
        ).agg(_TOTALS)

    def windows(minutes: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            minutes.lazy()
            .group_by("host", pl.col("start") // seconds * seconds)
            .agg(
                _SUMS,
                destinations=pl.col("target").n_unique(),
                ports=pl.col("door").drop_nulls().n_unique(),
            )
            .with_columns(window=pl.lit(name, pl.Enum(list(WINDOWS))), failed_share=_FAILED_SHARE)
            .drop("failed", "judged")
            .collect()
            for name, seconds in WINDOWS.items()
        )

    key = pl.struct("host", pl.col("start") // WINDOWS["day"]).hash(0)
    return pl.concat(regrouped(flows.map(by_minute), key, count, windows)).sort(
        "window", "host", "start"
    )
