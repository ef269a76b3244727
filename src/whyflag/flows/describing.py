"""A story as a row of the list of incidents: who, what, when and how unusual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Bools, Ints
from whyflag.errors import counted
from whyflag.flows import words
from whyflag.flows.log import CONVERSATION
from whyflag.flows.stories import Story
from whyflag.flows.views import RISING, WINDOWS, Views

COLUMNS: dict[str, Any] = {
    "view": pl.String, "source": pl.String, "destination": pl.String, "protocol": pl.String,
    "port": pl.Int32, "flows": pl.Int64, "first_seen": pl.Datetime("us", "UTC"),
    "last_seen": pl.Datetime("us", "UTC"), "score": pl.Float64, "reason": pl.String,
    "example_ids": pl.String, "example_rows": pl.String,
}  # fmt: skip
_EXAMPLES = 3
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
    parts = {"flow": views.flow, "conversation": views.conversation}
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
    ids: pl.Series | None
    limits: dict[str, float] | None
    new: Bools | None

    @cached_property
    def _starts(self) -> Ints:
        return np.append(0, np.cumsum(self.views.conversation["flows"].to_numpy(), dtype=np.int64))

    def places(self, story: Story) -> Ints:
        """Return the positions of the story's flows in their view."""
        if story.shape == "flow":
            return np.array([story.alert["at"]])
        first, sizes = self._starts[story.conversations], np.diff(self._starts)[story.conversations]
        return np.repeat(first - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())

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

    def row(self, story: Story) -> dict[str, Any]:
        flows, members = (
            self.views.flow[self.places(story)],
            self.views.conversation[story.conversations],
        )
        distinct = {name: members[name].n_unique() for name in CONVERSATION}
        examples = flows["row"].gather(
            np.unique(np.linspace(0, flows.height - 1, _EXAMPLES).astype(int))
        )
        sentences = (
            self._what(story, flows, members, distinct),
            _state(flows),
            self._how_unusual(story),
            self._novelty(story),
        )
        return {
            name: members[name][0] if count == 1 else None for name, count in distinct.items()
        } | {
            "view": story.view,
            "flows": flows.height,
            "first_seen": flows["time"].min(),
            "last_seen": flows["time"].max(),
            "score": round(story.score, 3),
            "reason": " ".join(filter(None, sentences)),
            "example_ids": None
            if self.ids is None
            else " ".join(map(str, self.ids.gather(examples))),
            "example_rows": " ".join(str(row + 1) for row in examples),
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
        times = flows["time"].dt.epoch("us").to_numpy()
        lasted = f" over {words.span(np.ptp(times) / 1e6)}" if np.ptp(times) else ""
        if story.shape == "flow":
            lasted = (
                f" that lasted {words.span(story.alert['duration'])}"
                if story.alert["duration"]
                else ""
            )
        if story.shape in ("conversation", "flow"):
            text = f"{who} made {counted(flows.height, 'flow')} to {whom}{service}{lasted}"
            if flows.height > 1 and members.height == 1 and members["regularity"][0] >= _REGULAR:
                text += f", about one every {words.span(members['period'][0])}"
        else:
            verb = "tried" if 2 * flows["failed"].sum() > flows.height else "contacted"
            ports = f"{counted(services, 'port')} on " * (services > 1)
            text = f"{who} {verb} {ports}{whom}{service}{lasted}"
        sent, received, failed = flows["bytes_out"], flows["bytes_in"], flows["failed"]
        if flows.height > 1 and failed.sum() >= 0.1 * flows.height:
            text += (
                f", and {words.share(float(failed.sum()) / flows.height)} went unanswered or "
                "were refused"
            )
        if sent.sum() or received.sum():
            back = f" and got {words.size(float(received.sum()))}" * (received.count() > 0)
            text += (
                f". {'It' if distinct['source'] == 1 else 'They'} sent "
                f"{words.size(float(sent.sum()))}{back}"
            )
        return f"{text}."

    def _how_unusual(self, story: Story) -> str:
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
            others, noun = self._others(story, name)
            if not len(others):
                return f"{lead}." if lead else ""
            count, most = np.count_nonzero(others >= value), np.nan_to_num(others).max()
            if noun in WINDOWS:
                text = (
                    f"it {verb} {write(value)} or more in {count:,} of its {len(others):,} "
                    f"other {noun}s"
                    if count
                    else f"in its other {noun}s it {verb} at most {write(most)}"
                )
            elif count:
                text = f"{count:,} of {len(others):,} other {noun}s {verb} {write(value)} or more"
            else:
                text = f"no other {noun} {verb} more than {write(most)}"
        return f"{lead}; {text}." if lead else f"{text[0].upper()}{text[1:]}."

    def _others(self, story: Story, name: str) -> tuple[Array, str]:
        """Return the amount in the view's rows that are no part of the story, and what they are."""
        rows, alert = self.views[story.view], story.alert
        if story.view != "source":
            own = story.conversations if story.view == "conversation" else alert["at"]
            return np.delete(rows[name].to_numpy(), own), story.view
        rows = rows.lazy().filter(window=alert["window"]).select("host", "start", name).collect()
        if (others := rows.filter(pl.col("host") != alert["host"])).height:
            return others.group_by("host").agg(pl.col(name).max())[name].to_numpy(), "source"
        length = WINDOWS[alert["window"]]
        starts = self.views.flow["time"].gather(self.places(story)).dt.epoch("s") // length * length
        return rows.filter(~pl.col("start").is_in(starts.implode()))[name].to_numpy(), alert[
            "window"
        ]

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
    *key, count = flows.group_by("state", "history").len().sort("len", "state", "history").row(-1)
    if (
        2 * count <= flows.height
        or (key[0] == "SF" and flows.height > 1)
        or not (text := words.state(*key))
    ):
        return ""
    return f"The flow {text}." if flows.height == 1 else f"The typical flow {text}."
