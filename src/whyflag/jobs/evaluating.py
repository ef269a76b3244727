"""``whyflag.evaluate``: a model's quality on new rows, and what has moved since its fit."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from whyflag import wording
from whyflag.admnc.detector import ADMNCDetector
from whyflag.admnc.judged import Judged
from whyflag.batches import Batches
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, WhyflagWarning
from whyflag.evaluation.drift import Change, drifted
from whyflag.evaluation.metrics import Quality, Share, Truth
from whyflag.evaluation.ranking import Ranking
from whyflag.evaluation.splits import split_by_hash
from whyflag.flows.finder import IncidentFinder
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.glassboost.figures import count_leaves
from whyflag.names import match_names
from whyflag.table.census import Cells, Hashed, with_hashes
from whyflag.table.hashing import hash_rows
from whyflag.table.labelling import with_labels
from whyflag.table.labels import Classes, Normal
from whyflag.table.parts import Part, Parts
from whyflag.trust.explainer import TrustExplainer
from whyflag.trust.model import Explainer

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
    """Measure a fitted model on new rows. ``y`` is their labels or the name of that column, and
    ``normal`` names the normal label for a detector."""
    if isinstance(model, IncidentFinder):
        raise WhyflagError(
            "A flow model has no drift test. Use `whyflag anomalies --baseline`, which "
            "lists what is new."
        )
    if not isinstance(model, GlassBoostClassifier | ADMNCDetector | TrustExplainer):
        raise WhyflagError(f"Only whyflag's models can be evaluated, not a {type(model).__name__}.")
    parts = Parts.of(X, thread_count(model.n_jobs))
    if not parts.height:
        raise WhyflagError("The table is empty: it has no rows.")
    parts, schema, names = (
        parts if y is None else with_labels(parts, y),
        model.schema_,
        model.features_,
    )
    rows = with_hashes(parts, schema, names)
    changes = list(
        model.profile().changes(rows.map(lambda pair: pair[0].encode(schema, names)), schema)
    )
    if isinstance(model, ADMNCDetector):
        return _of_detector(model, parts, normal, changes)
    if isinstance(model, TrustExplainer):
        return _of_explainer(model.explainer_, parts, rows, changes)
    return _of_rules(model, parts, rows, changes)


def _of_detector(
    model: ADMNCDetector, parts: Parts, normal: Normal, changes: list[Change]
) -> Evaluation:
    if parts.labels:
        classes = Classes.choose(parts.labels, normal)
        marks = (classes.each(parts.labels) != classes.require_normal("--label")).astype(np.int8)
        parts = parts.changed(lambda part: replace(part, labels=marks[part.codes]))
    judged, held = Judged.of(model.model_, parts), model.model_.held_out
    before = int(held.below(np.array([model.offset_]))[0]), held.rows
    changes.append(Change.of_rate("The alert rate", before, (judged.flagged, parts.height)))
    return Evaluation(parts.height, changes, judged.ranking(20, 100) if parts.labels else None)


def _of_rules(
    model: GlassBoostClassifier, parts: Parts, rows: Batches[Hashed], changes: list[Change]
) -> Evaluation:
    about, rules = model.model_.about, model.rules_
    cells, trained = (
        count_leaves(rows, parts, about.schema, about.tree),
        about.training.quality.accuracy.rows,
    )
    matched = np.bincount(cells.keys[1], cells.rows, len(rules))
    groups = {f"Rows that match rule {rule.number}": [rule] for rule in rules}
    for subject, own in (
        groups | {"The alert rate": [rule for rule in rules if rule.flags]}
    ).items():
        before, now = (
            sum(r.training.rows for r in own),
            int(sum(matched[r.number - 1] for r in own)),
        )
        changes += [Change.of_rate(subject, (before, trained), (now, parts.height))] * bool(own)
    if not parts.labels:
        return Evaluation(parts.height, changes)
    quality = Quality.of(
        Truth.of(cells, parts.labels, about.classes), np.array(about.verdicts)[cells.keys[1]]
    )
    if earlier := about.held_out.quality.accuracy if about.held_out else None:
        changes.append(_fall("Accuracy", earlier, quality.accuracy))
    return Evaluation(
        parts.height, changes, quality, earlier, _advise(model, parts) if drifted(changes) else None
    )


def _fall(subject: str, before: Share, now: Share) -> Change:
    change = Change.of_rate(subject, (before.hits, before.rows), (now.hits, now.rows))
    return replace(change, matters=change.matters and (now.value or 0) < (before.value or 0))


def _of_explainer(
    fitted: Explainer, parts: Parts, rows: Batches[Hashed], changes: list[Change]
) -> Evaluation:
    shape, counts = (
        (len(parts.labels) or 1, len(fitted.classes.values)),
        fitted.counts[0].sum(axis=1),
    )
    cells = Cells.count(
        rows, parts.height, lambda p: [p.codes, fitted.verdicts(p.encode(fitted.schema))], shape
    )
    if (flagged := fitted.classes.flagged) is not None and not fitted.fidelity.poor:
        now = int(cells.rows[cells.keys[1] == flagged].sum()), parts.height
        changes.append(
            Change.of_rate("The alert rate", (int(counts[flagged]), int(counts.sum())), now)
        )
    if not parts.labels:
        return Evaluation(parts.height, changes)
    quality = Quality.of(Truth.of(cells, parts.labels, fitted.classes), cells.keys[1])
    changes.append(_fall("Agreement with the model", fitted.fidelity.agreement, quality.accuracy))
    return Evaluation(parts.height, changes, quality, fitted.fidelity.agreement)


def _advise(model: GlassBoostClassifier, parts: Parts) -> Advice | None:
    """Try both mends, as the GlassBoost paper describes them."""
    schema, about = model.schema_, model.model_.about
    if (
        parts.height < _LEAST_TO_REFIT
        or not model.features_
        or len(set(about.classes.each(parts.labels))) < 2
    ):
        return None
    if parts.whole and not (parts.named and schema.named):
        present = schema.locate(parts.whole.table, schema.features)
    else:
        present = match_names(schema.features, parts.names)
    parts, by_name = parts.renamed(present), replace(schema, named=True)
    training, test = split_by_hash(
        parts, lambda p: hash_rows(p.encode(by_name, list(present))), 0.3, 0
    )
    if not test.height:
        return None

    def error(fitted: GlassBoostClassifier) -> float:
        own = fitted.model_.about
        verdicts, of_label = np.array(own.verdicts), own.classes.each(test.labels)

        def wrong(part: Part) -> int:
            leaves = own.tree.apply(part.encode(replace(own.schema, named=True), own.tree.columns))
            return int(np.count_nonzero(verdicts[leaves] != of_label[part.codes]))

        return test.batches.total(wrong) / test.height

    def refit(columns: list[str]) -> GlassBoostClassifier:
        kinds = [name for name in columns if schema.by_name[name].kind == "category"]
        lenient = [name for name in columns if schema.by_name[name].lenient]
        copy = clone(model).set_params(
            keep=columns, ignore=None, categorical=kinds, numeric=lenient
        )
        copy.fit(training.select(columns), None, eval_set=(test, None))
        copy.schema_.origin.update(schema.origin)
        return copy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WhyflagWarning)
        same = refit(model.features_)
        return Advice(error(model), error(same), error(refit(parts.names)), same)
