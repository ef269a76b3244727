"""A story as a row of the list of incidents: who, what, when and how unusual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Bools
from whyflag.errors import counted
from whyflag.flows import words
from whyflag.flows.log import CONVERSATION
from whyflag.flows.members import Rivals
from whyflag.flows.stories import Story
from whyflag.flows.views import RISING, WINDOWS, Views

COLUMNS: dict[str, Any] = {
    "view": pl.String, "source": pl.String, "destination": pl.String, "protocol": pl.String,
    "port": pl.Int32, "flows": pl.Int64, "first_seen": pl.Datetime("us", "UTC"),
    "last_seen": pl.Datetime("us", "UTC"), "score": pl.Float64, "reason": pl.String,
    "example_ids": pl.String, "example_rows": pl.List(pl.Int64),
}  # fmt: skip
_REGULAR = 0.5
# So many times the baseline's highest make an incident stand out. Bytes have the heavier tail.
BEYOND = {"flows": 3, "destinations": 3, "ports": 3, "bytes_out": 10}
_AMOUNTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "flows": ("had", lambda n: counted(int(n), "flow")),
    "destinations": ("tried", lambda n: counted(int(n), "destination")),
    "ports": ("tried", lambda n: counted(int(n), "port")),
    "packets_out": ("sent", lambda n: counted(int(n), "packet")),
    "bytes_out": ("sent", words.size),
    "duration": ("lasted", words.span),
}


def highest(views: Views, share: float = 1.0) -> dict[str, float]:
    """Return the highest of each amount in each view and window, or a quantile below it."""
    flows = {name: [max(own, default=0)] for name, own in Rivals.of(views, []).highest.items()}
    parts = {"flow": pl.DataFrame(flows), "conversation": views.conversation}
    parts |= {window: views.source.filter(window=window) for window in WINDOWS}
    return {
        f"{part} {n}": float(rows[n].fill_null(0).quantile(share, "lower") or 0)
        for part, rows in parts.items()
        for n in _AMOUNTS
        if n in rows.columns
    }


@dataclass(frozen=True)
class Describer:
    """``limits`` is what ``highest`` gave for the baseline, and ``new`` marks the conversations
    that it lacks."""

    views: Views
    limits: dict[str, float] | None
    new: Bools | None

    def stands_out(self, story: Story) -> tuple[str | None, str, float] | None:
        """Return the window, name and value of an amount that is far beyond the baseline's."""
        limits, members = self.limits or {}, self.views.conversation[story.conversations]
        amounts: list[tuple[str | None, str, float]] = [
            (None, name, members[name].to_numpy().max()) for name in ("flows", "bytes_out")
        ]
        if window := story.alert.get("window"):
            # A window's amount counts only if the story can account for most of it.
            own = {name: members[name].sum() for name in ("flows", "bytes_out")}
            own |= {
                "destinations": members["target"].n_unique(),
                "ports": members["door"].n_unique(),
            }
            amounts += [(window, n, story.alert[n]) for n in BEYOND if 2 * own[n] > story.alert[n]]
        ratios = [
            value / BEYOND[name] / max(limits[f"{part or 'conversation'} {name}"], 1)
            for part, name, value in amounts
        ]
        return amounts[np.argmax(ratios)] if max(ratios) > 1 else None

    def row(self, story: Story, flows: pl.DataFrame, rivals: Rivals) -> dict[str, Any]:
        """``flows`` is the story's part of ``Members.totals``."""
        members = self.views.conversation[story.conversations]
        distinct = {name: members[name].n_unique() for name in CONVERSATION}
        latest = flows.sort("last", "last_row")["last_row"][-1]
        examples = dict.fromkeys([*flows["first_row"].gather([0, flows.height // 2]), latest])
        sentences = (
            self._what(story, flows, members, distinct),
            _state(flows),
            self._how_unusual(story, flows, rivals),
            self._novelty(story),
        )
        return {
            name: members[name][0] if count == 1 else None for name, count in distinct.items()
        } | {
            "view": story.view,
            "flows": flows["flows"].sum(),
            "first_seen": flows["first"].min(),
            "last_seen": flows["last"].max(),
            "score": round(story.score, 3),
            "reason": " ".join(filter(None, sentences)),
            "example_rows": list(examples),
        }

    def _what(
        self, story: Story, flows: pl.DataFrame, members: pl.DataFrame, distinct: dict[str, int]
    ) -> str:
        who, whom = (
            words.name(members[end][0]) if distinct[end] == 1 else counted(distinct[end], end)
            for end in ("source", "destination")
        )
        services = members["service"].n_unique()
        service = (
            f" on {words.name(members['service'][0])}"
            if services == 1 and members["service"][0]
            else ""
        )
        times = pl.concat([flows["first"], flows["last"]]).dt.epoch("us").to_numpy()
        count, failed = int(flows["flows"].sum()), float(flows["failed"].sum())
        lasted = f" over {words.span(np.ptp(times) / 1e6)}" if np.ptp(times) else ""
        if story.shape == "flow":
            lasted = (
                f" that lasted {words.span(story.alert['duration'])}"
                if story.alert["duration"]
                else ""
            )
        if story.shape in ("conversation", "flow"):
            text = f"{who} made {counted(count, 'flow')} to {whom}{service}{lasted}"
            if count > 1 and members.height == 1 and members["regularity"][0] >= _REGULAR:
                text += f", about one every {words.span(members['period'][0])}"
        else:
            verb = "tried" if 2 * failed > count else "contacted"
            ports = f"{counted(services, 'port')} on " * (services > 1)
            text = f"{who} {verb} {ports}{whom}{service}{lasted}"
        sent, received = flows["bytes_out"], flows["bytes_in"]
        if count > 1 and failed >= 0.1 * count:
            text += f", and {words.share(failed / count)} went unanswered or were refused"
        if sent.sum() or received.sum():
            back = f" and got {words.size(float(received.sum()))}" * (flows["answers"].sum() > 0)
            text += (
                f". {'It' if distinct['source'] == 1 else 'They'} sent "
                f"{words.size(float(sent.sum()))}{back}"
            )
        return f"{text}."

    def _how_unusual(self, story: Story, flows: pl.DataFrame, rivals: Rivals) -> str:
        """Compare the amount that surprised the detector most with the rest of its view."""
        alert, amounts = story.alert, [name for name in RISING[story.view] if name in _AMOUNTS]
        name = max(amounts, key=lambda each: alert[f"why:{each}"])
        name = story.shape if story.shape in ("ports", "destinations") else name
        view, window, value = story.view, alert.get("window"), alert[name] or 0
        if self.limits is not None and (beyond := self.stands_out(story)):
            window, name, value = beyond
            view = "source" if window else "conversation"
        verb, write = _AMOUNTS[name]
        lead = f"In one {window} the source {verb} {write(value)}" if window else ""
        if not window and len(story.conversations) > 1:
            lead = f"One of these conversations {verb} {write(value)}"
        if self.limits is not None:
            most = self.limits[f"{window or view} {name}"]
            text = f"no {view} in the baseline {verb} more than {write(most)}"
        else:
            if view == "flow":
                noun, total = view, self.views.count - 1
                count, most = rivals.beside(name, alert[name])
            else:
                others, noun = self._others(story, name, flows)
                total, count = len(others), int(np.count_nonzero(others >= value))
                most = np.nan_to_num(others).max(initial=0)
            if not total:
                return f"{lead}." if lead else ""
            if noun in WINDOWS:
                text = (
                    f"it {verb} {write(value)} or more in {count:,} of its {total:,} other {noun}s"
                    if count
                    else f"in its other {noun}s it {verb} at most {write(most)}"
                )
            elif count:
                text = f"{count:,} of {total:,} other {noun}s {verb} {write(value)} or more"
            else:
                text = f"no other {noun} {verb} more than {write(most)}"
        return f"{lead}; {text}." if lead else f"{text[0].upper()}{text[1:]}."

    def _others(self, story: Story, name: str, flows: pl.DataFrame) -> tuple[Array, str]:
        """Return the amount in the view's rows that are no part of the story, and what they are."""
        rows, alert = getattr(self.views, story.view), story.alert
        if story.view == "conversation":
            return np.delete(rows[name].to_numpy(), story.conversations), story.view
        rows = rows.lazy().filter(window=alert["window"]).select("host", "start", name).collect()
        if (others := rows.filter(pl.col("host") != alert["host"])).height:
            return others.group_by("host").agg(pl.col(name).max())[name].to_numpy(), "source"
        others = rows.filter(~pl.col("start").is_in(flows["start"].implode()))
        return others[name].to_numpy(), alert["window"]

    def _novelty(self, story: Story) -> str:
        if self.new is None or not (count := int(self.new[story.conversations].sum())):
            return ""
        if len(story.conversations) == 1:
            return "This conversation is not in the baseline."
        return (
            f"{count:,} of its {len(story.conversations):,} conversations are not in the baseline."
        )


def _state(flows: pl.DataFrame) -> str:
    """Describe the commonest state, if most flows have it."""
    states = flows.group_by("state", "history").agg(pl.col("flows").sum())
    (*key, count), total = states.sort("flows", "state", "history").row(-1), flows["flows"].sum()
    if 2 * count <= total or (key[0] == "SF" and total > 1) or not (text := words.state(*key)):
        return ""
    return f"The flow {text}." if total == 1 else f"The typical flow {text}."
