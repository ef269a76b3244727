"""Merging the alerts that tell one story, and ranking the stories."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
import polars as pl

from whyflag.arrays import Array, Bools, Ints
from whyflag.flows.views import Views

Shape = Literal["conversation", "ports", "destinations", "spread", "flow"]

_WINDOWS = 150  # source alerts that are looked into
_SOME = 300  # alerts of the other views
_SCANS: dict[Shape, str] = {"ports": "target", "destinations": "service"}  # and what they share
_MOST_SURPRISE = 300.0  # beyond this, a Gaussian's tail says nothing more
_TOP, _PLACES = 20, 2  # each view has so many places among the top
_LEAST_SCAN = 10  # conversations
_ALIKE = 2.0  # the factor within which two conversations' figures are alike
# What counts beside the logarithm of the surprise: those of the flows, the conversations and the
# net upload in 100 kB, the failed share, and being new since the baseline.
_SIZE, _BREADTH, _UPLOAD, _FAILED, _NEW = 0.7, 0.3, 0.4, 0.5, 2.0


@dataclass(frozen=True)
class Story:
    """``alert`` is the row of ``view`` that raised it. ``conversations`` are positions in that
    view. A story of the shape ``flow`` is only the alert's own flow."""

    view: str
    shape: Shape
    conversations: Ints
    alert: dict[str, Any]
    score: float


class Teller:
    """Turns alerts into stories. ``novel`` marks the conversations that a baseline does not
    cover."""

    def __init__(self, views: Views, novel: Bools | None) -> None:
        self.views, self.novel = views, novel
        names = "host", "target", "door", "flows", "bytes_out", "bytes_in", "failed_share"
        self.of: dict[str, Array] = {
            n: views.conversation[n].fill_null(0).to_numpy() for n in names
        }
        self.of["service"] = views.conversation["service"].cast(pl.String).rank("dense").to_numpy()
        self.surprises = np.zeros(views.conversation.height)

    def tell(self, alerts: dict[str, pl.DataFrame]) -> list[Story]:
        """Return the stories, best first. No conversation is in two of them."""
        self.surprises[alerts["conversation"]["at"]] = alerts["conversation"]["surprise"]
        size = _SIZE * pl.col("flows").log()
        best = {
            view: rows.sort(
                pl.col("surprise").clip(0, _MOST_SURPRISE).log1p()
                + (size if view != "flow" else 0),
                "surprise",
                "at",
                descending=True,
            )
            .head(_WINDOWS if view == "source" else _SOME)
            .to_dicts()
            for view, rows in alerts.items()
        }
        raised = alerts["source"].filter(pl.col("at").is_in([a["at"] for a in best["source"]]))
        inside = self.views.inside(raised).partition_by("at", as_dict=True)
        windows = [s for a in best["source"] for s in self._of_window(a, inside[a["at"],])]
        scans = self._join_scans([story for story in windows if story.shape != "conversation"])
        single = [story for story in windows if story.shape == "conversation"]
        single += [
            self._story("conversation", "conversation", np.array([a["at"]]), a)
            for a in best["conversation"]
        ]
        single += [
            self._story("flow", "flow", np.array([a["conversation"]]), a) for a in best["flow"]
        ]
        taken, stories = np.zeros(len(self.of["host"]), bool), list[Story]()

        def take(story: Story) -> bool:
            free = story.conversations[~taken[story.conversations]]
            if whole := 2 * len(free) > len(story.conversations):
                stories.append(Story(story.view, story.shape, free, story.alert, story.score))
                taken[free] = True
            return whole

        # Scans of a definite shape take their conversations first. Single flows get their places
        # before the lesser conversations take theirs.
        ranked = sorted(scans + single, key=lambda story: (story.shape not in _SCANS, -story.score))
        leading = min(len(scans) + _TOP, len(ranked))
        for story in ranked[:leading]:
            take(story)
        list(
            islice(
                (story for story in ranked[leading:] if story.view == "flow" and take(story)),
                _PLACES,
            )
        )
        for story in ranked[leading:]:
            take(story)
        return self._join_alike(sorted(stories, key=lambda story: -story.score))

    def _story(self, view: str, shape: Shape, members: Ints, alert: dict[str, Any]) -> Story:
        """Score by the detector's surprise and by what is at stake, each on a log scale."""
        own = {name: cells[members] for name, cells in self.of.items()}
        flows, sent, received = own["flows"].sum(), own["bytes_out"].sum(), own["bytes_in"].sum()
        failed = own["failed_share"] @ own["flows"] / flows
        if shape == "flow":
            flows, sent, received = 1, alert["bytes_out"] or 0, alert["bytes_in"] or 0
        # Many conversations that succeed are how a host browses, so only failures add to a scan.
        size = _SIZE * math.log(flows) + _BREADTH * math.log(len(members))
        surprises = [alert["surprise"]]
        if (view, shape) == ("source", "conversation"):
            # A window can be odd for other reasons than its busiest conversation.
            surprises.append(self.surprises[members[0]])
        score = np.log1p(np.minimum(surprises, _MOST_SURPRISE)).mean() + size * (
            failed if len(members) > 1 else 1
        )
        score += _FAILED * failed * (flows >= _LEAST_SCAN) + _UPLOAD * math.log1p(
            max(sent - received, 0) / 1e5
        )
        if self.novel is not None:
            score += _NEW * (2 * self.novel[members].mean() - 1)
        return Story(view, shape, members, alert, float(score))

    def _of_window(self, alert: dict[str, Any], inside: pl.DataFrame) -> list[Story]:
        """Find what a source did in a window: one conversation, or a scan of some shape."""
        members = inside["conversation"].to_numpy()
        amounts = inside["bytes_out" if alert["cause"] == "bytes_out" else "flows"].to_numpy()
        if alert["cause"] not in ("ports", "destinations") and 2 * amounts.max() > amounts.sum():
            return [self._story("source", "conversation", members[[amounts.argmax()]], alert)]
        # A scan touches each conversation about as often, and a host's regular traffic does not.
        flows = self.of["flows"][members]
        members = members[flows <= 3 * np.median(flows)]
        found, everything = [], len(members)
        for shape, key in _SCANS.items():
            keys, sizes = np.unique(self.of[key][members], return_counts=True)
            # One of many like groups is a slice of a wider scan.
            for at in np.argsort(-sizes, kind="stable")[:3]:
                others = np.delete(sizes, at)
                apart = 3 * np.quantile(others, 0.9) if len(others) else 0
                if sizes[at] >= max(apart, min(everything / 4, 5 * _LEAST_SCAN), _LEAST_SCAN):
                    grouped = self.of[key][members] == keys[at]
                    found.append(self._story("source", shape, members[grouped], alert))
                    members = members[~grouped]
        if len(members) >= max(everything / 2, _LEAST_SCAN):
            found.append(self._story("source", "spread", members, alert))
        return found

    def _join_scans(self, scans: list[Story]) -> list[Story]:
        """Join the windows of one scan. Its best alert speaks for it."""
        groups: dict[tuple[object, ...], list[Story]] = {}
        for story in scans:
            key = _SCANS.get(story.shape, "host")
            groups.setdefault(
                (story.shape, story.alert["host"], self.of[key][story.conversations[0]]), []
            ).append(story)
        return [
            self._story(
                "source",
                own[0].shape,
                np.unique(np.concatenate([s.conversations for s in own])),
                max(own, key=lambda s: s.alert["surprise"]).alert,
            )
            for own in groups.values()
        ]

    def _join_alike(self, stories: list[Story]) -> list[Story]:
        """Join conversations that share a service and one end, and have like figures."""
        joined: list[Story] = []
        figures = np.log1p(
            [
                self.of["flows"],
                *(self.of[n] / self.of["flows"] for n in ("bytes_out", "bytes_in")),
                4 * self.of["failed_share"],
            ]
        ).T
        leaders: dict[tuple[object, ...], list[int]] = {}
        for story in stories:
            own = story.conversations[0]
            keys = [
                (end, self.of[end][own], self.of["service"][own]) for end in ("host", "target")
            ] * (story.shape == "conversation")
            for at in (at for key in keys for at in leaders.get(key, ())):
                leader = joined[at]
                if np.abs(figures[own] - figures[leader.conversations[0]]).max() < math.log(_ALIKE):
                    joined[at] = Story(
                        leader.view,
                        leader.shape,
                        np.append(leader.conversations, own),
                        leader.alert,
                        leader.score,
                    )
                    break
            else:
                for key in keys:
                    leaders.setdefault(key, []).append(len(joined))
                joined.append(story)
        return joined


def with_every_view(stories: list[Story]) -> list[Story]:
    """Move stories up so that each view has its places among the top, if it has
    stories."""
    kept = {
        id(s)
        for view in ("source", "conversation", "flow")
        for s in [s for s in stories if s.view == view][:_PLACES]
    }
    kept |= {
        id(story) for story in [s for s in stories if id(s) not in kept][: max(_TOP - len(kept), 0)]
    }
    return sorted(stories, key=lambda story: id(story) not in kept)
