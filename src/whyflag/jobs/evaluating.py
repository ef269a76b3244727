"""``whyflag.evaluate``: a model's quality on new rows, and what has moved since its fit."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from whyflag import wording
from whyflag.admnc.detector import ADMNCDetector
from whyflag.errors import WhyflagError, WhyflagWarning
from whyflag.evaluation.drift import Change, drifted
from whyflag.evaluation.metrics import Quality, Share, Truth
from whyflag.evaluation.ranking import Ranking
from whyflag.evaluation.splits import hold_out
from whyflag.flows.finder import IncidentFinder
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.names import match_names
from whyflag.table.frames import as_series, as_table
from whyflag.table.hashing import hash_rows
from whyflag.table.labels import Classes, Labels, Normal
from whyflag.table.schema import Batch
from whyflag.trust.explainer import TrustExplainer

_LEAST_TO_REFIT = 200  # rows
_SLACK, _LEAST_SLACK = 1.3, 0.005  # an error rate within this of another is as good


@dataclass(frozen=True)
class Advice:
    """Error rates on 30% of the new rows: of the rules as they are, and of rules fitted on the
    other 70%, with the same columns and with any. ``refitted`` has the same columns."""

    present: float
    same_columns: float
    any_columns: float
    refitted: GlassBoostClassifier = field(repr=False)

    @property
    def needs_ranking(self) -> bool:
        return self.same_columns > _SLACK * self.any_columns + _LEAST_SLACK

    def __str__(self) -> str:
        present, same, other = map(
            wording.percent, (self.present, self.same_columns, self.any_columns)
        )
        text = (
            f"On held-out new rows the rules get {present} wrong, a refit on the same columns "
            f"{same}, and one that ranks the columns anew {other}."
        )
        if self.present <= _SLACK * min(self.same_columns, self.any_columns) + _LEAST_SLACK:
            return f"{text} No refit would help much."
        if self.needs_ranking:
            return f"{text} The columns need a new ranking: run `whyflag rules` on the new rows."
        return f"{text} Refitting the tree on the same columns mends this."


@dataclass(frozen=True)
class Evaluation:
    """``drift`` is those of the ``changes`` that count. ``quality`` needs labels or, for an
    explainer, the model's verdicts; ``before`` is the same figure at the fit."""

    rows: int
    changes: list[Change]
    quality: Quality | Ranking | None = None
    before: Share | None = None
    advice: Advice | None = None

    @property
    def drift(self) -> list[Change]:
        return drifted(self.changes)

    def __str__(self) -> str:
        lines = [
            f"{self.rows:,} rows. "
            + ("They have drifted since the fit:" if self.drift else "No drift was found.")
        ]
        lines += [f"- {change}" for change in self.drift]
        if isinstance(quality := self.quality, Quality):
            earlier = f"; at the fit it was {self.before}" * bool(self.before)
            lines.append(f"Accuracy is {quality.accuracy}{earlier}. MCC is {quality.mcc:.3f}.")
            if quality.recall:
                lines.append(
                    f"Recall is {quality.recall}, and the false-positive rate "
                    f"{quality.false_positive_rate}."
                )
        elif quality:
            lines.append(str(quality))
        return "\n".join([*lines, *([str(self.advice)] if self.advice else [])])


def evaluate(model: Any, X: Any, y: Any = None, *, normal: Normal = None) -> Evaluation:
    """Measure a fitted model on new rows. ``normal`` names the normal label for a detector."""
    if not as_table(X).height:
        raise WhyflagError("The table is empty: it has no rows.")
    if isinstance(model, IncidentFinder):
        raise WhyflagError(
            "A flow model has no drift test. Use `whyflag anomalies --baseline`, which "
            "lists what is new."
        )
    if not isinstance(model, GlassBoostClassifier | ADMNCDetector | TrustExplainer):
        raise WhyflagError(f"Only whyflag's models can be evaluated, not a {type(model).__name__}.")
    batch = model.schema_.encode(X, model.features_)
    changes = list(model.profile().changes(batch, model.schema_))
    labels = None if y is None else Labels.of(y, len(batch))
    if isinstance(model, ADMNCDetector):
        scores, held = model.model_.scores(batch), model.model_.held_out
        before = int(held.below(np.array([model.offset_]))[0]), held.rows
        changes.append(
            Change.of_rate(
                "The alert rate", before, (int(np.sum(scores < model.offset_)), len(batch))
            )
        )
        if labels is None:
            return Evaluation(len(batch), changes)
        classes = Classes.choose(labels.values, normal)
        anomalous = classes.of(labels) != classes.require_normal("--label")
        return Evaluation(len(batch), changes, Ranking.of(anomalous, -scores, (20, 100)))
    if isinstance(model, TrustExplainer):
        return _of_explainer(model, batch, labels, changes)
    about, leaves = model.model_.about, model.tree_.apply(batch)
    trained, matched = (
        about.training.quality.accuracy.rows,
        np.bincount(leaves, None, len(model.rules_)),
    )
    changes += [
        Change.of_rate(
            f"Rows that match rule {r.number}",
            (r.training.rows, trained),
            (int(matched[r.number - 1]), len(batch)),
        )
        for r in model.rules_
    ]
    if flagging := [rule for rule in model.rules_ if rule.flags]:
        counts = (
            sum(rule.training.rows for rule in flagging),
            int(sum(matched[rule.number - 1] for rule in flagging)),
        )
        changes.append(
            Change.of_rate("The alert rate", (counts[0], trained), (counts[1], len(batch)))
        )
    if labels is None:
        return Evaluation(len(batch), changes)
    quality, earlier = (
        _quality(batch, labels, about.classes, np.array(about.verdicts)[leaves]),
        about.held_out.quality.accuracy if about.held_out else None,
    )
    if earlier:
        changes.append(_fall("Accuracy", earlier, quality.accuracy))
    return Evaluation(
        len(batch),
        changes,
        quality,
        earlier,
        _advise(model, X, y, labels) if drifted(changes) else None,
    )


def _quality(batch: Batch, labels: Labels, classes: Classes, verdicts: Any) -> Quality:
    return Quality.of(
        Truth.of(labels, classes, np.unique(hash_rows(batch), return_index=True)[1]), verdicts
    )


def _fall(subject: str, before: Share, now: Share) -> Change:
    change = Change.of_rate(subject, (before.hits, before.rows), (now.hits, now.rows))
    return replace(change, matters=change.matters and (now.value or 0) < (before.value or 0))


def _of_explainer(
    model: TrustExplainer, batch: Batch, labels: Labels | None, changes: list[Change]
) -> Evaluation:
    fitted = model.explainer_
    verdicts, counts = fitted.margins(batch).argmax(axis=0), fitted.counts[0].sum(axis=1)
    if (flagged := fitted.classes.flagged) is not None and not fitted.fidelity.poor:
        changes.append(
            Change.of_rate(
                "The alert rate",
                (int(counts[flagged]), int(counts.sum())),
                (int(np.sum(verdicts == flagged)), len(batch)),
            )
        )
    if labels is None:
        return Evaluation(len(batch), changes)
    quality = _quality(batch, labels, fitted.classes, verdicts)
    changes.append(_fall("Agreement with the model", fitted.fidelity.agreement, quality.accuracy))
    return Evaluation(len(batch), changes, quality, fitted.fidelity.agreement)


def _advise(model: GlassBoostClassifier, X: Any, y: Any, labels: Labels) -> Advice | None:
    """Try both mends, as the GlassBoost paper describes them."""
    table, schema, classes = as_table(X), model.schema_, model.model_.about.classes
    present = (
        match_names(schema.features, table.names)
        if table.named and schema.named
        else schema.locate(table, schema.features)
    )
    rows, codes = (
        pl.DataFrame([table.column(own).alias(name) for name, own in present.items()]),
        classes.of(labels),
    )
    if table.height < _LEAST_TO_REFIT or not model.features_ or len(np.unique(codes)) < 2:
        return None
    held, y = (
        hold_out(hash_rows(schema.encode(table, rows.columns)), codes + 1, 0.3, 0),
        as_series(y),
    )
    if not held.any():
        return None
    test = rows.filter(held), y.filter(held)
    verdicts = np.array(model.model_.about.verdicts)[
        model.tree_.apply(schema.encode(table, model.features_))
    ]

    def refit(columns: list[str]) -> GlassBoostClassifier:
        kinds = [name for name in columns if schema.by_name[name].kind == "category"]
        lenient = [name for name in columns if schema.by_name[name].lenient]
        copy = clone(model).set_params(
            keep=columns, ignore=None, categorical=kinds, numeric=lenient
        )
        copy.fit(rows[columns].filter(~held), y.filter(~held), eval_set=test).schema_.origin.update(
            schema.origin
        )
        return copy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WhyflagWarning)
        same, other = refit(model.features_), refit(rows.columns)
        return Advice(
            float(np.mean(verdicts[held] != codes[held])),
            1 - same.score(*test),
            1 - other.score(*test),
            same,
        )
