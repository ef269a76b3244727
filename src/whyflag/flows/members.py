"""What the flows of each story add up to."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.flows.flows import Frames, grouped
from whyflag.flows.stories import Story
from whyflag.flows.views import RISING, WINDOWS, Views

_SUMS = ("flows", "failed", "bytes_out", "bytes_in", "answers", "attacks")


@dataclass(frozen=True)
class Members:
    """``flows`` are those of the stories, each with the position of its ``story`` and the ``start``
    of the window that it is in, if a window raised the story."""

    flows: Frames
    stories: int

    @classmethod
    def of(cls, views: Views, stories: list[Story]) -> "Members":
        owners = np.full(views.conversation.height, -1, np.int32)
        for at, story in enumerate(stories):
            owners[story.conversations] = at
        # The last place serves the flows of no story.
        only = np.array([*(s.alert["row"] if s.shape == "flow" else -1 for s in stories), -2])
        lengths = np.array(
            [WINDOWS.get(s.alert.get("window", ""), 2**40) for s in stories], np.int64
        )

        def choose(flows: pl.DataFrame) -> pl.DataFrame:
            story = owners[flows["conversation"].to_numpy()]
            chosen = (only[story] == -1) | (only[story] == flows["row"].to_numpy())
            length = pl.Series(lengths[story[chosen]])
            return flows.filter(chosen).with_columns(
                story=story[chosen], start=pl.col("time").dt.epoch("s") // length * length
            )

        return cls(views.flows.map(choose), len(stories))

    def totals(self) -> list[pl.DataFrame]:
        """Return each story's sums by state, history and start, with the ``first`` and ``last``
        time of each, and the ``first_row`` and ``last_row`` in the log."""
        first = (
            pl.len().cast(pl.Int64).alias("flows"),
            pl.col("failed", "bytes_out", "bytes_in").sum().cast(pl.Float64),
            pl.col("bytes_in").count().cast(pl.Int64).alias("answers"),
            (pl.col("label") == 1).cast(pl.Int64).sum().alias("attacks"),
            *_ends("time", "row", "time", "row"),
        )
        later = pl.col(_SUMS).sum(), *_ends("first", "first_row", "last", "last_row")
        found = grouped(self.flows, ["story", "state", "history", "start"], first, later)
        return found.sort("story", "first", "first_row").partition_by("story", maintain_order=True)

    def rows(self) -> list[Ints]:
        """Return each story's positions in the log."""
        found = pl.concat(self.flows.map(lambda own: own["story", "row"])).sort("story", "row")
        return [own["row"].to_numpy() for own in found.partition_by("story", maintain_order=True)]


def _ends(first: str, first_row: str, last: str, last_row: str) -> list[pl.Expr]:
    return [
        pl.col(first).min().alias("first"),
        pl.col(first_row).filter(pl.col(first) == pl.col(first).min()).min().alias("first_row"),
        pl.col(last).max().alias("last"),
        pl.col(last_row).filter(pl.col(last) == pl.col(last).max()).max().alias("last_row"),
    ]


@dataclass(frozen=True)
class Rivals:
    """The two ``highest`` of each of the flows' amounts, and for some values of those, how many
    flows reach them."""

    highest: dict[str, list[float]]
    reaching: dict[tuple[str, float], int]

    @classmethod
    def of(cls, views: Views, stories: list[Story]) -> "Rivals":
        flows = [story.alert for story in stories if story.view == "flow"]
        asked = {(name, alert[name] or 0) for alert in flows for name in RISING["flow"]}

        def count(own: pl.DataFrame) -> Rivals:
            amounts = {name: np.sort(own[name].drop_nulls().to_numpy()) for name in RISING["flow"]}
            return cls(
                {name: values[-2:].tolist() for name, values in amounts.items()},
                {(n, v): len(amounts[n]) - int(np.searchsorted(amounts[n], v)) for n, v in asked},
            )

        return views.flows.total(count)

    def __add__(self, other: "Rivals") -> "Rivals":
        return Rivals(
            {name: sorted(own + other.highest[name])[-2:] for name, own in self.highest.items()},
            {key: count + other.reaching[key] for key, count in self.reaching.items()},
        )

    def beside(self, name: str, value: float | None) -> tuple[int, float]:
        """Return how many other flows reach one flow's amount, and the highest of theirs."""
        others = list(self.highest[name])
        if value in others:
            others.remove(value)
        return self.reaching[name, value or 0] - (value is not None), max(others, default=0)
