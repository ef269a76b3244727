"""What the estimators share: the gate for input, and their parameters as plain data."""

import numbers
import warnings
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from whyflag.errors import WhyflagError, WhyflagWarning, counted, listing
from whyflag.modelfile import Stored
from whyflag.table.frames import Table, as_table
from whyflag.table.labels import Labels
from whyflag.table.roles import Names, Overrides
from whyflag.table.schema import Batch, Schema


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

    def _infer_schema(self, table: Table) -> Schema:
        """Type the columns of the training rows, and refuse a table with nothing to learn from."""
        shape = (table.height, len(table.names))
        if not table.names:
            raise WhyflagError(
                f"The table has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        if not table.height:
            raise WhyflagError("The table is empty: it has no rows.")
        schema = Schema.infer(table, self.overrides(table.names))
        if not schema.features:
            reasons = listing(f"{column.name!r} ({column.reason})" for column in schema.columns)
            raise WhyflagError(f"No column is usable: {reasons}. Name some with --keep (keep=).")
        return schema

    @staticmethod
    def _labels(y: Any, rows: int) -> Labels:
        if getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, exceptions.DataConversionWarning, stacklevel=4)
        return Labels.of(y, rows)

    def _encode(self, X: Any, names: Sequence[str], *, copy: bool = True) -> Batch:
        """Encode rows for scoring, and say so if they hold categories that the fit did not see."""
        batch = self._fitted_schema().encode(as_table(X), names, copy=copy)
        if unseen := batch.unseen():
            cases = listing(f"{name!r} ({counted(n, 'row')})" for name, n in unseen.items())
            warnings.warn(f"Categories that the fit did not see: {cases}.", WhyflagWarning, 3)
        return batch

    def _plain_params(self, *left_out: str) -> dict[str, Any]:
        given = self.get_params(deep=False).items()
        return {name: _plain(value) for name, value in given if name not in left_out}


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
