"""Asking a model of any kind for its verdicts, and counting the rows that it is asked about."""

from collections.abc import Callable
from typing import Any

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.errors import WhyflagError, counted
from whyflag.table.labels import Classes, Labels

_ROWS_A_CALL = 2**16


class BlackBox:
    """``calls`` counts rows. ``predict`` may give labels, or probabilities of classes 0, 1, ..."""

    def __init__(self, model: Any) -> None:
        if type(model).__name__ == "Booster" and hasattr(model, "inplace_predict"):
            self._predict = model.inplace_predict
        else:
            self._predict = getattr(model, "predict", model)
        if not callable(self._predict):
            raise WhyflagError(
                f"The model is a {type(model).__name__}. It must have a predict method, or "
                "be a function."
            )
        self._proba = getattr(model, "predict_proba", None)
        self._names = getattr(model, "classes_", None)
        self.calls = 0

    def ask(self, rows: Any) -> tuple[Labels, Floats | None]:
        """Return the verdicts, and rows x classes of probabilities if those were what came."""
        answer = self._call(self._predict, rows)
        chances = _as_chances(answer)
        if chances is not None:
            answer = self._labels(chances.shape[1])[chances.argmax(axis=1)]
        return Labels.of(answer, len(answer)), chances

    def verdicts(self, rows: Any, classes: Classes) -> Ints:
        """Return each row's class, or -1 for one that the fit did not see."""
        return classes.of(self.ask(rows)[0])

    def chances(self, rows: Any, classes: Classes) -> Floats:
        """Return classes x rows: probabilities if the model has them, and else ones and zeros."""
        if self._proba is None:
            labels, chances = self.ask(rows)
        else:
            chances = _as_chances(self._call(self._proba, rows))
            if chances is None:
                raise WhyflagError("The model's predict_proba did not return probabilities.")
        count = len(classes.values)
        if chances is None:
            return 1.0 * (classes.of(labels) == np.arange(count)[:, None])
        own = np.array([classes.index(label) for label in self._labels(chances.shape[1]).tolist()])
        # Classes that are merged into one compete by their best, as they do for the verdict.
        best = np.array([chances[:, own == at].max(axis=1, initial=0) for at in range(count)])
        return best / np.maximum(best.sum(axis=0), 1e-300) * (own[chances.argmax(axis=1)] >= 0)

    def use_labels_only(self) -> None:
        """Stop using ``predict_proba``, for a model whose verdict is not its likeliest class."""
        self._proba = None

    @property
    def has_chances(self) -> bool:
        return self._proba is not None

    def _labels(self, count: int) -> Array:
        return (
            np.asarray(self._names)
            if self._names is not None and len(self._names) == count
            else np.arange(count)
        )

    def _call(self, function: Callable[[Any], Any], rows: Any) -> Array:
        answers = []
        for start in range(0, len(rows), _ROWS_A_CALL):
            part = (
                rows
                if len(rows) <= _ROWS_A_CALL
                else getattr(rows, "iloc", rows)[start : start + _ROWS_A_CALL]
            )
            self.calls += len(part)
            try:
                answer = np.asarray(function(part))
            except Exception as error:
                raise WhyflagError(f"The model raised {type(error).__name__}: {error}") from error
            if answer.ndim not in (1, 2) or len(answer) != len(part) or not answer.size:
                raise WhyflagError(
                    f"The model returned shape {answer.shape} for "
                    f"{counted(len(part), 'row')}. It must "
                    "return a label or probabilities for each row."
                )
            if (answer.dtype.kind == "f" and not np.isfinite(answer).all()) or (
                answer.dtype == object and any(a is None or a != a for a in answer.ravel().tolist())
            ):
                raise WhyflagError("The model returned NaN, infinity or None for some rows.")
            answers.append(answer[:, 0] if answer.shape[1:] == (1,) else answer)
        return np.concatenate(answers)


def _as_chances(answer: Array) -> Floats | None:
    """Return rows x classes, or ``None`` if the answer holds labels."""
    if answer.ndim == 1 and (answer.dtype.kind != "f" or (answer % 1 == 0).all()):
        return None
    chances = np.column_stack([1 - answer, answer]) if answer.ndim == 1 else answer
    if (
        chances.dtype.kind not in "fiub"
        or chances.min() < 0
        or np.abs(chances.sum(axis=1) - 1).max() > 1e-3
    ):
        raise WhyflagError(
            f"The model returned values of shape {answer.shape}, such as "
            f"{answer[0].tolist()}, that are "
            "neither labels nor probabilities. Wrap it in a function that returns one of those."
        )
    return chances.astype(np.float64)
