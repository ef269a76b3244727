"""``TrustExplainer``: the scikit-learn face of TRUST."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin
from threadpoolctl import threadpool_limits

from whyflag.arrays import Array, Ints
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, WhyflagWarning
from whyflag.estimator import RowEstimator, check_choice, check_whole
from whyflag.evaluation.drift import Profile
from whyflag.explanation import results_of
from whyflag.modelfile import Stored
from whyflag.table.frames import as_table
from whyflag.table.labels import Labels, Normal
from whyflag.table.parts import Parts, is_deferred
from whyflag.table.roles import Names
from whyflag.table.schema import Batch
from whyflag.trust import native
from whyflag.trust.blackbox import BlackBox
from whyflag.trust.explained import HIGHEST, Explained
from whyflag.trust.explanation import TrustExplanation
from whyflag.trust.fitting import Method, Settings, fit_explainer
from whyflag.trust.model import Explainer, Fidelity
from whyflag.trust.modes import Search
from whyflag.trust.verifying import Bench
from whyflag.trust.views import curve_of

_TERMS = {"tuned": 200, "paper": 8}


class TrustExplainer(ClassifierMixin, RowEstimator):  # type: ignore[misc]
    """Gives a reason for each verdict of a classifier, without asking it again.

    Parameters
    ----------
    model : anything with ``predict``, or a function, that returns labels or probabilities. With
        ``None``, ``fit`` takes the verdicts that it logged.
    n_representatives : the most terms. ``None`` means 200, or the paper's 8.
    normal : the normal label, or several. All others become one flagged class.
    method : ``"tuned"``, or ``"paper"`` for the published steps.
    mode_search : the paper's ``"fast"`` or ``"full"`` search, or ``"none"`` for one mode.
    max_model_calls : the most rows that the fit asks the model about.
    categorical, numeric, ignore, keep : columns whose kind or role is to be corrected.
    random_state : the seed of the held-out rows, the samples and the mixed rows.
    n_jobs : threads. ``None`` means all cores.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"bytes": range(500, 1000), "port": [80, 443] * 250})
    >>> explainer = TrustExplainer(lambda rows: rows["bytes"] > 900).fit(X)
    >>> explainer.explain(X).texts([499])[0][:46]
    'Called true rather than false. `bytes` is 999:'
    """

    kind = "trust"
    _bench: Bench | None = None

    def __init__(
        self,
        model: Any = None,
        n_representatives: int | None = None,
        normal: Normal = None,
        *,
        method: Method = "tuned",
        mode_search: Search = "fast",
        max_model_calls: int = 1_000_000,
        categorical: Names = None,
        numeric: Names = None,
        ignore: Names = None,
        keep: Names = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.n_representatives = n_representatives
        self.normal = normal
        self.method = method
        self.mode_search = mode_search
        self.max_model_calls = max_model_calls
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_clone__(self) -> Self:
        """Copy the parameters, and share the black box, which must stay fitted."""
        return type(self)(self.model, **deepcopy(self._own_params()))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the model's behaviour on the rows of ``X``.

        ``y`` is its logged verdicts, or the name of their column. It is needed if there is no
        model, and else not used.
        """
        settings, parts = self._settings(), self._parts(X)
        box = None if self.model is None else BlackBox(self.model)
        if isinstance(y, str) and box:
            raise WhyflagError(f"y names the column {y!r}, but the model gives the verdicts.")
        schema = self._infer_schema(self._features(parts, y))
        parts, data = parts if box else self._labelled(parts, y), None
        if box and parts.whole is not None:
            data = parts.collect() if is_deferred(X) else native.as_native(X)
        # The paper's products must round the same way on any number of threads.
        with threadpool_limits(1, "blas"):
            fitted = fit_explainer(data, parts, schema, box, settings)
        self._bench, self.seconds_ = fitted.bench, fitted.seconds
        if fitted.explainer.fidelity.poor:
            warnings.warn(str(fitted.explainer.fidelity), WhyflagWarning, stacklevel=2)
        return self._adopt(fitted.explainer)

    def connect(self, model: Any, X: Any) -> Self:
        """Give a loaded explainer its model, and rows of every class for ``verify=True``."""
        box, data, classes = BlackBox(model), self._as_fitted(X), self._fitted.classes
        verdicts = box.verdicts(data, classes)
        rows = np.flatnonzero(verdicts >= 0)
        if len(np.unique(verdicts[rows])) < len(classes.values):
            raise WhyflagError(
                "The model must give each of the explainer's classes to some row of X."
            )
        box.use_labels_only()
        self.model = model
        self._bench = Bench.of(
            box, classes, data, rows, verdicts[rows], np.ones(len(rows)), np.random.default_rng(0)
        )
        return self

    def predict(self, X: Any) -> Array:
        """Return the explainer's own verdicts. The model is not asked."""
        return self._fitted.labels[self._over_rows(X, self.features_, self._fitted.verdicts)]

    def explain(self, X: Any, verdicts: Any = None, *, verify: bool = False) -> TrustExplanation:
        """Return each column's contribution, and a sentence for each row.

        ``verdicts`` are the model's. Without them, the model is asked once, if it is at hand and a
        sentence or ``reliable`` is wanted. ``verify`` tests each reason with under 200 calls.
        """
        fitted, batch = self._fitted, self._encode(X, self.features_)
        threads = 1 if len(batch) < 1000 else thread_count(self.n_jobs)
        found, ask, verified = (
            fitted.attribute(batch, threads),
            self._asker(X, verdicts, len(batch)),
            None,
        )
        if verify:
            if self._bench is None or ask is None:
                raise WhyflagError(
                    "verify=True needs the model. Fit with it, or call connect(model, X) "
                    "after loading."
                )
            given = ask()
            own = fitted.attribute(batch, threads, np.where(given < 0, found.compared[:, 0], given))
            verified = self._bench.verify(
                self._as_fitted(X), own.compared, own.values, fitted.schema.names, fitted.places
            )
            ask = given.copy
        return TrustExplanation.of(fitted, batch, found, ask, verified)

    def model_verdicts(self, X: Any) -> Labels | None:
        """Ask the model, if it is at hand."""
        return self._bench.box.ask(self._as_fitted(X))[0] if self._bench else None

    def explain_all(self, parts: Parts, highest: int = HIGHEST) -> Explained:
        """Explain a table of any size. Its labels are the model's verdicts. If it has none, the
        model is asked if it is at hand."""
        fitted, bench = self._fitted, self._bench
        classes = fitted.classes
        if parts.labels:
            of_label = classes.each(parts.labels)
            parts = parts.changed(lambda part: replace(part, labels=of_label[part.codes]))
        elif bench:
            box, schema = bench.box, fitted.schema
            parts = parts.with_codes(
                lambda part: box.verdicts(
                    part.table.to_frame(schema.locate(part.table, schema.names).values()), classes
                )
            )
        return Explained.of(fitted, parts, highest, known=bool(parts.labels or bench))

    def explain_batch(self, batch: Batch) -> TrustExplanation:
        return TrustExplanation.of(self._fitted, batch, self._fitted.attribute(batch), None, None)

    def results(self, batch: Batch) -> pl.DataFrame:
        why, classes = self.explain_batch(batch), self._fitted.classes
        codes = why.found.compared[:, 0]
        rows = np.flatnonzero(flagged := codes != classes.normal)
        flags = [None] * len(batch) if classes.normal is None else flagged
        return results_of(
            pl.Series(classes.values).gather(codes), why.output, flags, rows, why.texts(rows)
        )

    def profile(self) -> Profile:
        fitted = self._fitted
        used = {name for names in self.representatives_ for name in names}
        return Profile.of(fitted.grid, list(fitted.counts.sum(axis=1)), used)

    def curve(self, representative: int) -> pl.DataFrame:
        """Return one term as it is applied, with each class's ``density:`` beside its evidence."""
        check_whole("representative", representative, 0, len(self.representatives_) - 1)
        return curve_of(self._fitted, representative).drop("cell", strict=False)

    @property
    def classes_(self) -> Array:
        return self._fitted.labels

    @property
    def features_(self) -> list[str]:
        """The columns that a row needs."""
        return list(self._fitted.grid.names)

    @property
    def fidelity_(self) -> Fidelity:
        """Agreement, MCC, undetected rate and flip rate on held-out rows, and the calls made."""
        return self._fitted.fidelity

    @property
    def importances_(self) -> pl.DataFrame:
        """Each ``column``'s mean absolute contribution, as its ``importance``, highest first."""
        frame = pl.DataFrame(
            {"column": self._fitted.schema.names, "importance": self._fitted.importances}
        )
        return frame.sort("importance", descending=True, maintain_order=True)

    @property
    def representatives_(self) -> list[list[str]]:
        """The columns of each term, or each factor's main columns."""
        return [[self._fitted.grid.names[at] for at in own] for own in self._fitted.terms.columns]

    def to_stored(self) -> Stored:
        return Stored.pack(self.kind, self.plain_params(), self._fitted)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        estimator, fitted = cls.from_params(stored.model["parameters"]), stored.unpack(Explainer)
        estimator._settings()
        fitted.check()
        return estimator._adopt(fitted)

    @property
    def _fitted(self) -> Explainer:
        self._fitted_schema()
        return self.explainer_

    def _adopt(self, fitted: Explainer) -> Self:
        self.explainer_: Explainer = fitted
        self.schema_ = fitted.schema
        return self

    def _own_params(self) -> dict[str, Any]:
        return {
            name: value for name, value in self.get_params(deep=False).items() if name != "model"
        }

    def _as_fitted(self, X: Any) -> Any:
        """Return the rows with the columns that the model had in the fit, in that order."""
        data, schema = native.as_native(X), self._fitted.schema
        table = as_table(data)
        own = schema.locate(table, schema.names)
        return native.select(data, [table.names.index(own[name]) for name in schema.names])

    def _asker(self, X: Any, verdicts: Any, rows: int) -> Callable[[], Ints] | None:
        classes, bench = self._fitted.classes, self._bench
        if verdicts is not None:
            plain = (
                rows == 1
                and isinstance(verdicts, list | tuple | np.ndarray)
                and np.shape(verdicts) == (1,)
            )
            given = (
                np.array([classes.index(verdicts[0])])
                if plain
                else classes.of(Labels.of(verdicts, rows))
            )
            return given.copy
        if bench is None or not rows:
            return None
        data = native.snapshot(X)
        return lambda: bench.box.verdicts(self._as_fitted(data), classes)

    def _settings(self) -> Settings:
        check_choice("method", self.method, get_args(Method))
        check_choice("mode_search", self.mode_search, get_args(Search))
        check_whole("n_representatives", self.n_representatives, 1, 10_000, none=True)
        check_whole("max_model_calls", self.max_model_calls, 100)
        check_whole("random_state", self.random_state, 0, 2**53, none=True)
        check_whole("n_jobs", self.n_jobs, -1, none=True)
        terms = self.n_representatives or _TERMS[self.method]
        return Settings(
            self.method,
            terms,
            self.mode_search,
            self.normal,
            self.max_model_calls,
            self.random_state or 0,
            thread_count(self.n_jobs),
        )
