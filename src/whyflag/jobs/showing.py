"""What a saved model is, what it was fitted on, and how well it did."""

from collections.abc import Iterator
from typing import Any

from whyflag import wording
from whyflag.errors import counted, listing


def describe(model: Any) -> Iterator[str]:
    """Yield paragraphs."""
    if model.kind == "flows":
        fitted = model.model_
        yield f"A flow model, fitted on {counted(fitted.flows, 'flow')}" + (
            " of a baseline." if fitted.baseline else "."
        )
        for view, detector in fitted.detectors.items():
            yield f"The {view} view: " + (
                f"a detector of {counted(detector.training.rows, 'row')}."
                if detector
                else "too few rows for a detector."
            )
        yield "It was fitted without labels, so how often it is right was not measured."
        return
    rules = None if model.kind == "trust" else model.rules_
    if model.kind == "glassboost":
        quality = (model.held_out_ or model.training_).quality
        yield (
            f"{counted(len(model.rules_), 'rule')} (GlassBoost, {model.method}), fitted on "
            f"{counted(model.training_.quality.accuracy.rows, 'row')}."
        )
        rows = "held-out rows" if model.held_out_ else "training rows, which flatter it"
        alarms = (
            f", recall {quality.recall}, false-positive rate {quality.false_positive_rate}"
            * bool(quality.recall)
        )
        yield f"On {quality.accuracy.rows:,} {rows}: accuracy {quality.accuracy}{alarms}."
    elif model.kind == "admnc":
        yield (
            f"A detector (ADMNC, {model.method}), fitted on "
            f"{counted(model.model_.training.rows, 'row')}"
            + (" of a baseline." if model.assume_clean else ".")
        )
        fit = "was not measured" if model.surrogate_.r2 is None else f"is {model.surrogate_.r2:.2f}"
        yield (
            f"It flags scores above {-model.offset_:.4g}. Its tree's held-out R² {fit}. It was "
            "fitted without labels."
        )
    else:
        yield (
            f"An explainer (TRUST, {model.method}) of "
            f"{counted(len(model.representatives_), 'term')}, fitted on "
            f"{counted(int(model.explainer_.counts[0].sum()), 'row')}."
        )
        yield str(model.fidelity_)
    known = f" of the {model.schema_.format} format" * bool(model.schema_.format)
    yield (
        f"It needs {counted(len(model.features_), 'column')}{known}: "
        f"{listing(map(wording.column, model.features_), 50)}."
    )
    yield from (f"{rule.number}. {rule}" for rule in (rules.by_importance() if rules else ()))
