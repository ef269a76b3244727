"""Three views of a log: single flows, conversations, and each source over windows of time."""

from dataclasses import dataclass

import polars as pl

from whyflag.flows.log import CONVERSATION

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
_STORIES: dict[str, list[list[str]]] = {
    "source": [],
    "conversation": [["host", "target"], ["host", "service"]],
    "flow": [["conversation"]],
}
SERVICE = pl.concat_str("protocol", "port", separator="/", ignore_nulls=True)
_LEAST_REGULAR = 8  # flows
_MOST_ALIKE = 50  # training rows of one conversation or scan


@dataclass(frozen=True)
class Views:
    """``flow`` is in the order of time within each conversation. Its ``conversation`` is the
    position in that view, which is ordered by its key."""

    flow: pl.DataFrame
    conversation: pl.DataFrame
    source: pl.DataFrame

    @classmethod
    def of(cls, flows: pl.DataFrame) -> "Views":
        keys = flows.select(CONVERSATION).unique().sort(CONVERSATION).with_row_index("conversation")
        keys = keys.with_columns(
            service=SERVICE.cast(pl.Categorical),
            host=pl.col("source").rle_id(),
            target=pl.col("destination").rank("dense"),
            door=pl.when(pl.col("port").is_not_null()).then(SERVICE.rank("dense")),
        )
        flows = (
            flows.join(keys, CONVERSATION, nulls_equal=True)
            .drop(CONVERSATION)
            .sort("conversation", "time")
        )
        return cls(flows, keys.hstack(_conversations(flows)), _sources(flows))

    def __getitem__(self, view: str) -> pl.DataFrame:
        return getattr(self, view)

    def training(self, view: str) -> pl.DataFrame:
        """Return a view's scored columns, with a bounded number of rows of any one story, so that
        an attack cannot become the norm by its size."""
        rows = self[view]
        for key in _STORIES[view]:
            step = (pl.len() + _MOST_ALIKE - 1) // _MOST_ALIKE
            rows = rows.filter((pl.int_range(pl.len()) % step == 0).over(key))
        return rows.select(*RISING[view], *CONTEXT[view])


def _totals() -> list[pl.Expr]:
    return [
        pl.len().alias("flows"),
        pl.col("bytes_out").sum(),
        pl.col("failed").mean().alias("failed_share"),
    ]


def _conversations(flows: pl.DataFrame) -> pl.DataFrame:
    same = pl.col("conversation").diff() == 0
    gaps = flows.with_columns(
        gap=pl.when(same).then(pl.col("time").diff().dt.total_microseconds() / 1e6)
    )
    low, period, high = (pl.col("gap").quantile(share) for share in (0.15, 0.5, 0.85))
    timing = (
        gaps.filter(pl.len().over("conversation") >= _LEAST_REGULAR)
        .group_by("conversation")
        .agg(period=period, regularity=(low / high).fill_nan(0).round(2))
    )
    totals = flows.group_by("conversation").agg(
        *_totals(),
        pl.col("bytes_in").sum(),
        first_seen=pl.col("time").min(),
        last_seen=pl.col("time").max(),
    )
    return (
        totals.join(timing, "conversation", "left")
        .sort("conversation")
        .drop("conversation")
        .with_columns(pl.col("regularity").fill_null(0))
    )


def _sources(flows: pl.DataFrame) -> pl.DataFrame:
    windows = [
        flows.lazy()
        .group_by("host", start=pl.col("time").dt.epoch("s") // seconds * seconds)
        .agg(
            *_totals(),
            destinations=pl.col("target").n_unique(),
            ports=pl.col("door").drop_nulls().n_unique(),
        )
        .with_columns(window=pl.lit(name, pl.Enum(list(WINDOWS))), end=pl.col("start") + seconds)
        .sort("host", "start")
        .collect()
        for name, seconds in WINDOWS.items()
    ]
    return pl.concat(windows)
