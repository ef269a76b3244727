"""``whyflag.incidents``: from a flow log to a ranked list of incidents."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from whyflag.admnc.detector import ADMNCDetector
from whyflag.admnc.mixing import Method
from whyflag.admnc.model import Detector
from whyflag.arrays import Bools, Floats, Ints
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, counted, listing
from whyflag.estimator import NotFittedError, TableEstimator, check_whole
from whyflag.flows.alerts import find_alerts, fit_view, oddest_flows
from whyflag.flows.describing import COLUMNS, Describer, highest
from whyflag.flows.fields import find_fields
from whyflag.flows.flows import Flows
from whyflag.flows.ignoring import read_known_good
from whyflag.flows.log import CONVERSATION
from whyflag.flows.members import Members, Rivals
from whyflag.flows.stories import Teller, with_every_view
from whyflag.flows.views import CONTEXT, RISING, Views
from whyflag.modelfile import Stored, require
from whyflag.table.parts import Parts

KnownGoodList = str | os.PathLike[str] | Iterable[str] | None
_SLACK = np.array([3, 10_000])  # flows and bytes
_GROWTH = 3.0  # a conversation this many times its size in the baseline is no longer covered by it


@dataclass(frozen=True)
class Baseline:
    """Each conversation of good traffic, with its flows and bytes sent, and each view's limits."""

    keys: list[str]
    amounts: Floats
    limits: dict[str, float]


@dataclass(frozen=True)
class FlowModel:
    """A view that had too few rows has no detector. ``columns`` are those of the log, and
    ``ceilings`` the high amounts that a live alert must be far beyond."""

    detectors: dict[str, Detector | None]
    flows: int
    baseline: Baseline | None
    columns: list[str]
    ceilings: dict[str, float]


@dataclass(frozen=True)
class Incidents:
    """``table`` has the incidents, best first. Unpacking gives it and the ``model``.

    ``hidden`` counts the flows that were known good, and ``unscored`` the rows that were no flows.
    """

    table: pl.DataFrame
    model: "IncidentFinder"
    flows: int
    conversations: int
    hidden: int
    unscored: dict[str, int]
    members: Members = field(repr=False)

    @cached_property
    def rows(self) -> list[Ints]:
        """Each incident's positions in the log."""
        return self.members.rows()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.table, self.model))

    def summary(self) -> str:
        text = f"{counted(self.flows, 'flow')} in {counted(self.conversations, 'conversation')}."
        if "stands_out" not in self.table.columns:
            text += " The list is the oddest of this log; odd need not mean bad."
        elif count := self.table["stands_out"].sum():
            text += (
                f" {counted(int(count), 'incident')} {'stands' if count == 1 else 'stand'} out "
                "from the baseline."
            )
        else:
            text += " Nothing stands out from the baseline."
        if self.hidden:
            text += f" Hid {counted(self.hidden, 'known-good flow')}."
        if self.unscored:
            text += (
                " Not scored: "
                f"{listing(f'{cause} ({count:,})' for cause, count in self.unscored.items())}."
            )
        if few := [view for view, detector in self.model.detectors_.items() if detector is None]:
            text += (
                f" Too few rows to model, so ranked by size alone: the {' and '.join(few)} view."
            )
        return text


class IncidentFinder(TableEstimator):
    """Three detectors over a flow log: of single flows, of conversations, and of sources.

    Parameters
    ----------
    assume_clean : the log of the fit is a baseline of good traffic.
    fields : the column of each role, where the format is not known or is to be corrected.
    timezone : that of times which name none.
    method, random_state, n_jobs : as in ``ADMNCDetector``.
    """

    kind = "flows"

    def __init__(
        self,
        assume_clean: bool = False,
        *,
        fields: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        method: Method = "tuned",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.assume_clean = assume_clean
        self.fields = fields
        self.timezone = timezone
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, known_good: KnownGoodList = None) -> Self:
        """Learn what is usual in a log."""
        parts = self._parts(X)
        return self._fit(self._views(parts, known_good)[1], parts)

    def find(self, X: Any, known_good: KnownGoodList = None, top: int = 100) -> Incidents:
        """Return at most ``top`` incidents of a log."""
        parts = self._parts(X)
        return self._find(parts, *self._views(parts, known_good), top)

    def fit_find(self, X: Any, known_good: KnownGoodList = None, top: int = 100) -> Incidents:
        parts = self._parts(X)
        log, views = self._views(parts, known_good)
        return self._fit(views, parts)._find(parts, log, views, top)

    @property
    def detectors_(self) -> dict[str, ADMNCDetector | None]:
        """The detector of each view."""
        return {
            view: ADMNCDetector(assume_clean=model.clean).adopt(model) if model else None
            for view, model in self._model.detectors.items()
        }

    def to_stored(self) -> Stored:
        return Stored.pack(self.kind, self.plain_params(), self._model)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        finder, model = cls.from_params(stored.model["parameters"]), stored.unpack(FlowModel)
        finder.fields = msgspec.convert(finder.fields, dict[str, str] | None)
        require(
            isinstance(finder.timezone, str) and model.detectors.keys() == RISING.keys(), "views"
        )
        check_whole("n_jobs", finder.n_jobs, -1, none=True)
        for view, detector in model.detectors.items():
            if detector:
                detector.check()
                require(detector.schema.features == [*RISING[view], *CONTEXT[view]], "columns")
        require(
            not model.baseline or model.baseline.amounts.shape == (len(model.baseline.keys), 2),
            "baseline",
        )
        finder.model_ = model
        return finder

    @property
    def _model(self) -> FlowModel:
        if "model_" not in vars(self):
            raise NotFittedError("This IncidentFinder is not fitted yet. Call fit first.")
        return self.model_

    def _views(self, parts: Parts, known_good: KnownGoodList) -> tuple[Flows, Views]:
        entries = [] if known_good is None else read_known_good(known_good)
        log = Flows.of(parts, self.fields, self.timezone, entries)
        if not log.count:
            raise WhyflagError(
                "Every flow is known good."
                if log.hidden
                else "The log has no flow with a time and two addresses."
            )
        return log, Views.of(log)

    def _fit(self, views: Views, parts: Parts) -> Self:
        model = ADMNCDetector(
            assume_clean=self.assume_clean,
            method=self.method,
            n_components=1,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        baseline = None
        if self.assume_clean:
            baseline = Baseline(_keys(views).to_list(), _amounts(views), highest(views))
        self.model_ = FlowModel(
            {view: fit_view(view, views.training(view), model) for view in RISING},
            views.count,
            baseline,
            parts.names,
            highest(views, 1.0 if self.assume_clean else 0.95),
        )
        return self

    def _find(self, parts: Parts, log: Flows, views: Views, top: int) -> Incidents:
        check_whole("top", top, 1)
        baseline, threads = self._model.baseline, thread_count(self.n_jobs)
        new, novel = _against(views, baseline) if baseline else (None, None)
        alerts = {
            view: find_alerts(
                view,
                oddest_flows(views, detector, threads) if view == "flow" else getattr(views, view),
                detector,
                threads,
            )
            for view, detector in self._model.detectors.items()
        }
        describer, stories = (
            Describer(views, baseline.limits if baseline else None, new),
            Teller(views, novel).tell(alerts),
        )
        if baseline:
            stories.sort(key=lambda story: not describer.stands_out(story))
        stories = with_every_view(stories)[:top]
        members, rivals = Members.of(views, stories), Rivals.of(views, stories)
        totals = members.totals()
        rows = [describer.row(*each, rivals) for each in zip(stories, totals, strict=True)]
        table = self._with_examples(pl.DataFrame(rows, COLUMNS).with_row_index("rank", 1), parts)
        if baseline:
            table = table.with_columns(
                stands_out=pl.Series(
                    [bool(describer.stands_out(story)) for story in stories], dtype=pl.Boolean
                )
            )
        if parts.labels:
            shares = [int(own["attacks"].sum()) / int(own["flows"].sum()) for own in totals]
            table = table.with_columns(attack_share=pl.Series(shares, dtype=pl.Float64))
        conversations = views.conversation.height
        return Incidents(table, self, log.count, conversations, log.hidden, log.unscored, members)

    def _with_examples(self, table: pl.DataFrame, parts: Parts) -> pl.DataFrame:
        """Write the example rows from 1, and their ids if the log has any."""
        examples = table["example_rows"].to_list()
        if name := find_fields(parts.names, self.fields)[0].get("id"):
            found = parts.select([name]).rows_at(np.array([row for own in examples for row in own]))
            ids = dict(zip(found.table.rows.tolist(), found.table.column(name), strict=True))
            texts = [" ".join(str(ids[row]) for row in own) for own in examples]
            table = table.with_columns(example_ids=pl.Series(texts, dtype=pl.String))
        texts = [" ".join(str(row + 1) for row in own) for own in examples]
        return table.with_columns(example_rows=pl.Series(texts, dtype=pl.String))


def incidents(
    frame: Any,
    baseline: Any = None,
    *,
    known_good: KnownGoodList = None,
    top: int = 100,
    **settings: Any,
) -> Incidents:
    """Rank the incidents of a flow log, by itself or against a ``baseline`` of good traffic.

    ``known_good`` is an ignore file or its lines, and ``settings`` are ``IncidentFinder``'s.

    >>> table, model = incidents(whyflag.read("conn.log"))  # doctest: +SKIP
    """
    finder = IncidentFinder(baseline is not None, **settings)
    if baseline is None:
        return finder.fit_find(frame, known_good, top)
    known_good = (
        known_good if isinstance(known_good, str | os.PathLike | None) else list(known_good)
    )
    return finder.fit(baseline, known_good=known_good).find(frame, known_good, top)


def _keys(views: Views) -> pl.Series:
    return views.conversation.select(
        pl.concat_str(CONVERSATION, separator=" ", ignore_nulls=True)
    ).to_series()


def _amounts(views: Views) -> Floats:
    return views.conversation["flows", "bytes_out"].cast(pl.Float64).to_numpy()


def _against(views: Views, baseline: Baseline) -> tuple[Bools, Bools]:
    """Mark the conversations that the baseline lacks, and those together with the much grown."""
    known = (
        pl.DataFrame({"key": baseline.keys}, {"key": pl.String})
        .with_row_index()
        .unique("key", keep="first")
    )
    places = _keys(views).to_frame("key").join(known, "key", "left", maintain_order="left")["index"]
    new, earlier = places.is_null().to_numpy(), baseline.amounts[places.fill_null(0).to_numpy()]
    return new, new | np.any(_amounts(views) > _GROWTH * (earlier + _SLACK), axis=1)
