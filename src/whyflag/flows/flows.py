"""The flows of a log of any size, in batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from whyflag.batches import Batches
from whyflag.flows.fields import find_fields
from whyflag.flows.ignoring import KnownGood, are_known_good
from whyflag.flows.log import CONVERSATION, FlowLog, completed
from whyflag.limits import Batching
from whyflag.table.parts import Part, Parts

R = TypeVar("R")
Frames = Batches[pl.DataFrame]


@dataclass(frozen=True)
class Flows:
    """``frames`` are as in ``FlowLog``, with the ``key`` of each flow's conversation and the code
    of its part's ``label``. ``hidden`` counts the flows that were known good."""

    frames: Frames
    count: int
    hidden: int
    unscored: dict[str, int]

    @classmethod
    def of(
        cls,
        parts: Parts,
        fields: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        known_good: Sequence[KnownGood] = (),
    ) -> "Flows":
        layout = find_fields(parts.names, fields)[1]

        def read(part: Part) -> FlowLog:
            return FlowLog.of_records(part.table, fields, timezone, label=pl.Series(part.codes))

        def complete(log: FlowLog) -> tuple[pl.DataFrame, Counter[str]]:
            every = completed(log.flows, layout)
            flows = every.filter(~are_known_good(every, known_good)) if known_good else every
            counts = Counter(
                log.unscored | {"count": flows.height, "hidden": every.height - flows.height}
            )
            return flows.with_columns(key=pl.struct(CONVERSATION).hash(0)), counts

        logs, counts = parts.batches.map(read), Counter[str]()
        if layout.one_way and logs.large:
            # Both records of a connection must be in one batch, so the key ignores their direction.
            logs = logs.keep()
            counts = logs.total(lambda log: Counter(log.unscored))
            ends = pl.struct("source", pl.col("source_port").alias("port")).hash(0)
            link = ends ^ pl.struct(pl.col("destination").alias("source"), "port").hash(0)
            records = logs.map(lambda log: log.flows)
            logs = regrouped(records, link, parts.height, lambda own: FlowLog(own.sort("row"), {}))
        kept = logs.map(complete).keep()
        counts += kept.total(lambda pair: pair[1])
        count, hidden = counts.pop("count", 0), counts.pop("hidden", 0)
        return cls(kept.map(lambda pair: pair[0]), count, hidden, dict(sorted(counts.items())))


def regrouped(
    frames: Frames, key: pl.Expr, rows: int, work: Callable[[pl.DataFrame], R]
) -> Batches[R]:
    """Bring the rows of each key, which is a whole number, into one frame, and work on that."""
    count = Batching.buckets(rows) if frames.large else 1

    def deal(frame: pl.DataFrame) -> dict[int, pl.DataFrame]:
        if count == 1 or frame.is_empty():
            return {0: frame}
        dealt = frame.with_columns(bucket=key % count).partition_by(
            "bucket", as_dict=True, include_key=False
        )
        return {bucket: own for (bucket,), own in dealt.items()}

    return frames.shuffle(deal, lambda parts: work(pl.concat(parts)))


def grouped(
    frames: Frames, by: Sequence[str], first: Sequence[pl.Expr], later: Sequence[pl.Expr]
) -> pl.DataFrame:
    """Aggregate each frame with ``first``, and the results with ``later``."""
    return frames.reduce(
        lambda frame: frame.group_by(by).agg(first),
        lambda parts: pl.concat(parts).group_by(by).agg(later).select(parts[0].columns),
    )
