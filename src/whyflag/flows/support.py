"""What rules on a flow log rest on. A thousand flows of one conversation are one piece of
evidence."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Bools, Hashes, Ints
from whyflag.errors import WhyflagError, counted
from whyflag.flows.log import CONVERSATION, FlowLog
from whyflag.table.hashing import mix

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


def supports(log: FlowLog, leaves: Ints, count: int) -> list[Support]:
    """``leaves`` has the rule of each row of the log's table."""
    flows = log.flows.with_columns(leaf=leaves[log.flows["row"].to_numpy()])
    found = flows.group_by("leaf").agg(
        pl.struct(CONVERSATION).n_unique(), hosts=pl.col("source").n_unique()
    )
    known = {leaf: Support(*figures) for leaf, *figures in found.iter_rows()}
    return [known.get(leaf, Support(0, 0)) for leaf in range(count)]


def false_alerts(log: FlowLog, flagged: Bools) -> FalseAlerts:
    if log.flows.is_empty():
        raise WhyflagError("The benign log has no flow with a time and two addresses.")
    own = log.flows.filter(flagged[log.flows["row"].to_numpy()])
    days = np.ptp(log.flows["time"].dt.epoch("us").to_numpy()) / 86_400e6
    return FalseAlerts(own.height, own.select(CONVERSATION).unique().height, float(days))


def conversation_hashes(table: pl.DataFrame, fields: dict[str, str]) -> Hashes:
    """Hash each row's two addresses and, where the log has them, its protocol and port."""
    key = pl.struct(fields[role] for role in CONVERSATION if role in fields)
    return mix(
        np.zeros(table.height, np.uint64), table.select(key.rank("dense")).to_series().to_numpy()
    )
