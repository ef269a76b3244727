"""What the estimators share: the gate for input, and their parameters as plain data."""

import numbers
import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn import exceptions
from sklearn.base import BaseEstimator

from whyflag.arrays import Array
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, WhyflagWarning, counted, listing
from whyflag.explanation import Explanation
from whyflag.modelfile import Stored, damaged, read_model
from whyflag.names import find_column
from whyflag.table.frames import as_table
from whyflag.table.labelling import with_labels
from whyflag.table.parts import Part, Parts, is_deferred
from whyflag.table.roles import Names, Overrides
from whyflag.table.schema import Batch, Schema

# The public class of each kind of model. A file can choose among these and name nothing else.
_CLASSES = {
    "admnc": ("whyflag.admnc.detector", "ADMNCDetector"),
    "flows": ("whyflag.flows.finder", "IncidentFinder"),
    "glassboost": ("whyflag.glassboost.classifier", "GlassBoostClassifier"),
    "trust": ("whyflag.trust.explainer", "TrustExplainer"),
}


class NotFittedError(WhyflagError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator was used before ``fit``."""


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator that takes tables as they come, and can be saved."""

    kind: ClassVar[str]  # its name in a model file
    schema_: Schema
    categorical: Names
    numeric: Names
    ignore: Names
    keep: Names
    n_jobs: int | None

    def to_stored(self) -> Stored:
        raise NotImplementedError

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Rebuild a fitted estimator, or raise ``ValueError`` if the content is wrong."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted_schema().columns)

    @property
    def feature_names_in_(self) -> Any:
        if not self._fitted_schema().named:
            raise AttributeError("An array has no column names.")
        return np.array(self.schema_.names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fitted_schema(self) -> Schema:
        if "schema_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.schema_

    def overrides(self, columns: Sequence[str]) -> Overrides:
        """Return the user's corrections of kinds and roles, resolved among the columns."""
        given = {name: getattr(self, name) for name in ("categorical", "numeric", "ignore", "keep")}
        return Overrides.resolve(columns, **given)

    def fitted_overrides(self, columns: Sequence[str]) -> Overrides:
        """Return the corrections that give those of the columns that the fit knew their use in
        it."""
        known = [column for column in self._fitted_schema().columns if column.name in columns]
        return Overrides(
            categorical=frozenset(
                c.name for c in known if c.role == "feature" and c.kind == "category"
            ),
            numeric=frozenset(c.name for c in known if c.lenient),
            ignore=frozenset(c.name for c in known if c.role == "ignored"),
            keep=frozenset(c.name for c in known if c.role == "feature"),
        )

    def _parts(self, X: Any) -> Parts:
        return Parts.of(X, thread_count(self.n_jobs))

    def _infer_schema(self, table: Parts) -> Schema:
        """Type the columns of the training rows, and refuse a table with nothing to learn from."""
        shape = (table.height, len(table.names))
        if not table.names:
            raise WhyflagError(
                f"The table has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        if not table.height:
            raise WhyflagError("The table is empty: it has no rows.")
        schema = table.schema(self.overrides(table.names))
        if not schema.features:
            reasons = listing(f"{column.name!r} ({column.reason})" for column in schema.columns)
            raise WhyflagError(f"No column is usable: {reasons}. Name some with --keep (keep=).")
        return schema

    @staticmethod
    def _features(parts: Parts, y: Any) -> Parts:
        """Leave out the column of labels, if ``y`` names one."""
        return parts.drop(find_column(y, parts.names, "y")) if isinstance(y, str) else parts

    @staticmethod
    def _labelled(parts: Parts, y: Any) -> Parts:
        if getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, exceptions.DataConversionWarning, stacklevel=4)
        return with_labels(parts, y)

    def _encode(self, X: Any, names: Sequence[str], *, copy: bool = True) -> Batch:
        """Encode rows for scoring, and say so if they hold categories that the fit did not see."""
        batch = self._fitted_schema().encode(as_table(X), names, copy=copy)
        warn_of_unseen(batch.unseen())
        return batch

    def _over_rows(
        self, X: Any, names: Sequence[str], work: Callable[[Batch, int], Array]
    ) -> Array:
        """Return the result for each row of work that takes a batch and a number of threads."""
        if not is_deferred(X):
            return work(self._encode(X, names, copy=False), thread_count(self.n_jobs))
        schema = self._fitted_schema()

        def step(part: Part) -> tuple[Array, Counter[str]]:
            batch = part.encode(schema, names)
            return work(batch, 1), Counter(batch.unseen())

        results, unseen = zip(*self._parts(X).encoded(schema, names).map(step), strict=True)
        warn_of_unseen(sum(unseen, Counter()))
        return np.concatenate(results)

    def plain_params(self) -> dict[str, Any]:
        """Return the parameters as JSON can hold them, which leaves out a black box."""
        given = self.get_params(deep=False).items()
        return {name: _plain(value) for name, value in given if name != "model"}

    @classmethod
    def from_params(cls, plain: Mapping[str, Any]) -> Self:
        """Undo ``plain_params``."""
        pairs = (name for name in ("class_weight", "fields") if isinstance(plain.get(name), list))
        return cls(**{**plain, **{name: dict(plain[name]) for name in pairs}})


class RowEstimator(TableEstimator):
    """One that gives each row a verdict and a reason."""

    @property
    def features_(self) -> list[str]:
        raise NotImplementedError

    def explain_batch(self, batch: Batch) -> Explanation:
        """Explain encoded rows, on one thread."""
        raise NotImplementedError

    def results(self, batch: Batch) -> pl.DataFrame:
        """Return the ``verdict``, ``score``, ``flagged`` and ``reason`` of encoded rows."""
        raise NotImplementedError


def class_of(kind: str) -> Any:
    module, name = _CLASSES[kind]
    return getattr(import_module(module), name)


def load_model(path: str | os.PathLike[str]) -> Any:
    stored = read_model(path)
    if stored.kind not in _CLASSES:
        raise WhyflagError(f"{path}: models of kind {stored.kind!r} need a newer whyflag.")
    try:
        return class_of(stored.kind).from_stored(stored)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(path, error) from None


def unseen_text(unseen: Mapping[str, int]) -> str:
    cases = listing(f"{name!r} ({counted(count, 'row')})" for name, count in unseen.items())
    return f"Categories that the fit did not see: {cases}."


def warn_of_unseen(unseen: Mapping[str, int]) -> None:
    if unseen:
        warnings.warn(unseen_text(unseen), WhyflagWarning, stacklevel=4)


def _plain(value: Any) -> Any:
    """Return a parameter as JSON can hold it. A mapping becomes pairs, to keep its keys' types."""
    if isinstance(value, dict):
        return [[_plain(key), _plain(item)] for key, item in value.items()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value


def check_whole(
    name: str, value: object, low: int, high: int | None = None, *, none: bool = False
) -> None:
    """Refuse a parameter that is not a whole number in its range."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if (value is None and none) or (whole and low <= value <= (high or value)):  # type: ignore[operator]
        return
    allowed = f"from {low} to {high}" if high else f"of {low} or more"
    raise WhyflagError(f"{name} is {value!r}; it must be a whole number {allowed}.")


def check_number(name: str, value: object, low: float, high: float, *, none: bool = False) -> None:
    """Refuse a parameter that is not a number from ``low`` to ``high``."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not ((value is None and none) or (real and low <= value <= high)):  # type: ignore[operator]
        raise WhyflagError(f"{name} is {value!r}; it must be a number from {low:g} to {high:g}.")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise WhyflagError(f"{name} is {value!r}; it must be one of {listing(map(repr, choices))}.")
