"""What rules on a flow log rest on. A thousand flows of one conversation are one piece of
evidence."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Hashes
from whyflag.errors import WhyflagError, counted
from whyflag.flows.flows import Flows, grouped
from whyflag.flows.log import CONVERSATION
from whyflag.table.frames import Table, spelled

_FEW_CONVERSATIONS = 5


@dataclass(frozen=True)
class Support:
    """The conversations and the source hosts among the flows that a rule matches."""

    conversations: int
    hosts: int

    def __str__(self) -> str:
        text = (
            f"Its training flows are {counted(self.conversations, 'conversation')} of "
            f"{counted(self.hosts, 'host')}"
        )
        if self.conversations < _FEW_CONVERSATIONS:
            return f"{text}, so it may only describe those."
        return f"{text}, so it may only describe that host." if self.hosts == 1 else f"{text}."


@dataclass(frozen=True)
class FalseAlerts:
    """What rules flag in a benign log of so many ``days``."""

    flows: int
    conversations: int
    days: float

    def __str__(self) -> str:
        text = (
            f"In the benign log the rules flag {counted(self.flows, 'flow')} in "
            f"{counted(self.conversations, 'conversation')}"
        )
        if self.days < 1 / 1440:
            return f"{text}. It spans under a minute, which gives no rate."
        return (
            f"{text} over {24 * self.days:,.1f} h: {self.flows / self.days:,.1f} false alerts a "
            f"day, or {self.conversations / self.days:,.1f} by conversation."
        )


def supports(log: Flows, count: int) -> list[Support]:
    """Each flow's label is its rule."""
    source = [pl.col("source").first()]
    conversations = grouped(log.frames, ["label", "key"], source, source)
    found = conversations.group_by("label").agg(pl.len(), hosts=pl.col("source").n_unique())
    known = {leaf: Support(*figures) for leaf, *figures in found.iter_rows()}
    return [known.get(leaf, Support(0, 0)) for leaf in range(count)]


def false_alerts(log: Flows) -> FalseAlerts:
    """A flow's label is 1 if it is flagged."""
    if not log.count:
        raise WhyflagError("The benign log has no flow with a time and two addresses.")
    times = pl.col("time").dt.epoch("us")
    first = (
        pl.col("label").cast(pl.Int64).sum(),
        times.min().alias("first"),
        times.max().alias("last"),
    )
    later = pl.col("label").sum(), pl.col("first").min(), pl.col("last").max()
    found = grouped(log.frames, ["key"], first, later)
    flagged, days = found["label"].to_numpy(), np.ptp(found["first", "last"].to_numpy()) / 86_400e6
    return FalseAlerts(int(flagged.sum()), int(np.count_nonzero(flagged)), float(days))


def conversation_hashes(table: Table, fields: dict[str, str]) -> Hashes:
    """Hash each row's two addresses and, where the log has them, its protocol and port."""
    names = dict.fromkeys(fields[role] for role in CONVERSATION if role in fields)
    return (
        pl.DataFrame([spelled(table.column(name)) for name in names])
        .hash_rows(0)
        .to_numpy(writable=True)
    )
