"""``ADMNCDetector``: the scikit-learn face of ADMNC and EADMNC."""

from typing import Any, Self, get_args

import numpy as np
import polars as pl
from sklearn.base import OutlierMixin
from threadpoolctl import threadpool_limits

from whyflag.admnc.details import Details
from whyflag.admnc.fitting import BINS, Settings, fit_detector
from whyflag.admnc.judged import Judged
from whyflag.admnc.mixing import Method, Recipe
from whyflag.admnc.model import Detector
from whyflag.admnc.surrogate import Surrogate, TreeSettings
from whyflag.arrays import Floats, Ints
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, counted
from whyflag.estimator import RowEstimator, check_choice, check_number, check_whole
from whyflag.evaluation.drift import Profile
from whyflag.explanation import Explanation, results_of
from whyflag.modelfile import Stored
from whyflag.rules import Rules
from whyflag.table.grid import MOST_BINS
from whyflag.table.leading import Leading
from whyflag.table.roles import Names
from whyflag.table.schema import Batch
from whyflag.trees.tree import Tree

LEAST_ROWS = 10


class ADMNCDetector(OutlierMixin, RowEstimator):  # type: ignore[misc]
    """Finds the odd rows of a table of numbers and categories, and says why.

    Parameters
    ----------
    contamination : the share of rows to flag.
    assume_clean : the training rows are known to be good.
    method : ``"tuned"``, or ``"paper"`` for the published model.
    n_components : Gaussians in a mixture. ``None`` means the method's own number.
    adt, ndt : the shares of ranks that the tree calls anomalous, and beyond which it calls them
        normal. ``None`` means ``contamination``, and twice that.
    penalty : the λ of pruning. ``None`` means 0.003 times the root's variance.
    max_depth, max_bins : of the tree.
    t_filter : a category with a lower estimator is improbable.
    top_n : the rows that ``details`` describes.
    categorical, numeric, ignore, keep : columns whose kind or role is to be corrected.
    random_state : the seed of the sample, the held-out rows and the mixtures.
    n_jobs : threads. ``None`` means all cores.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"bytes": [*range(100, 200), 9000]})
    >>> ADMNCDetector().fit(X).explain(X).texts([100])[0][:16]
    '`bytes` is 9,000'
    """

    kind = "admnc"

    def __init__(
        self,
        contamination: float = 0.01,
        assume_clean: bool = False,
        *,
        method: Method = "tuned",
        n_components: int | None = None,
        adt: float | None = None,
        ndt: float | None = None,
        penalty: float | None = None,
        max_depth: int = 5,
        max_bins: int = BINS,
        t_filter: float = 0.05,
        top_n: int = 400,
        categorical: Names = None,
        numeric: Names = None,
        ignore: Names = None,
        keep: Names = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.contamination = contamination
        self.assume_clean = assume_clean
        self.method = method
        self.n_components = n_components
        self.adt = adt
        self.ndt = ndt
        self.penalty = penalty
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.t_filter = t_filter
        self.top_n = top_n
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is usual from the rows of ``X``. ``y`` is ignored, and if it names a
        column, so is that."""
        self.fit_and_judge(self._features(self._parts(X), y))
        return self

    def fit_and_judge(self, X: Any) -> Judged:
        """Fit, and return the training rows' ``scores()`` and top ``reasons(count)``. No row is
        scored twice."""
        settings, parts = self.settings(), self._parts(X)
        schema = self._infer_schema(parts)
        if parts.height < LEAST_ROWS:
            raise WhyflagError(
                f"The table has only {counted(parts.height, 'row')} (n_samples={parts.height}). "
                f"To tell what is usual takes at least {LEAST_ROWS}."
            )
        # The products are small, and their rounding must not depend on the number of threads.
        with threadpool_limits(1, "blas"):
            model, scored = fit_detector(parts, schema, settings)
        self.adopt(model)
        return Judged(model, scored)

    def fit_predict(self, X: Any, y: Any = None) -> Ints:
        """Fit, and return -1 for each flagged row of ``X``."""
        return np.where(self.fit_and_judge(X).scores() < self.offset_, -1, 1)

    def score_samples(self, X: Any) -> Floats:
        """Return each row's log density. Higher is more normal."""
        return self._over_rows(X, self.features_, self._model.scores)

    def score_one(self, record: dict[str, Any]) -> float:
        """Return ``score_samples`` of one record, with the least overhead."""
        return float(self._model.density.log_density(self._batch(record))[0])

    def profile(self) -> Profile:
        contexts, grid = self._model.contexts, self._model.density.fields.grid
        return Profile.of(
            grid,
            [
                contexts.histograms(c)[0][0]
                for c in np.flatnonzero(contexts.plan[:, 1] < 0).tolist()
            ],
        )

    def decision_function(self, X: Any) -> Floats:
        """Return ``score_samples`` less ``offset_``. Flagged rows are negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Return -1 for each flagged row, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def tail_probability(self, X: Any) -> Floats:
        """Return the chance that a new row like the training rows is at least as odd.

        It is counted on ``n_held_out_`` rows, and is never below 1 / (``n_held_out_`` + 1).
        """
        return self._model.held_out.tail(self.score_samples(X))

    def explain(self, X: Any) -> Explanation:
        """Return each column's contribution to ``-score_samples``, and a sentence for each row."""
        return self._model.explain(self._batch(X, copy=True), thread_count(self.n_jobs))

    def explain_batch(self, batch: Batch) -> Explanation:
        return self._model.explain(batch)

    def results(self, batch: Batch) -> pl.DataFrame:
        scores = self._model.scores(batch)
        rows = np.flatnonzero(flagged := scores < self.offset_)
        reasons = (
            self._model.explain(batch.take(rows), 1, scores[rows]).texts() if len(rows) else []
        )
        return results_of(np.where(flagged, -1, 1), -scores, flagged, rows, reasons)

    def details(self, X: Any) -> list[Details]:
        """Return the paper's own explanation of the ``top_n`` oddest rows, oddest first."""
        model, parts = self._model, self._parts(X)
        scored = parts.encoded(model.schema).map(
            lambda p: (p, -model.scores(p.encode(model.schema)))
        )
        oddest = Leading.of(scored, self.top_n).part.table
        return model.details(
            model.schema.encode(oddest), oddest.rows, self.t_filter, self.contamination
        )

    @property
    def offset_(self) -> float:
        """Rows that score below this are flagged."""
        return self._model.offset

    @property
    def n_held_out_(self) -> int:
        """The training rows that the mixtures did not see."""
        return self._model.held_out.rows

    @property
    def features_(self) -> list[str]:
        """The columns that are scored."""
        return self._model.schema.features

    @property
    def surrogate_(self) -> Surrogate:
        """The tree's ``before_pruning``, ``after_pruning``, ``penalty``, ``mse`` and ``r2``."""
        return self._model.surrogate

    @property
    def tree_(self) -> Tree:
        """The pruned tree."""
        return self.surrogate_.tree

    @property
    def rules_(self) -> Rules:
        """One rule for each leaf of the tree. The anomalous ones flag."""
        return self.surrogate_.rules

    def to_stored(self) -> Stored:
        return Stored.pack(self.kind, self.plain_params(), self._model)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        estimator, model = cls.from_params(stored.model["parameters"]), stored.unpack(Detector)
        estimator.settings()
        model.check()
        return estimator.adopt(model)

    @property
    def _model(self) -> Detector:
        self._fitted_schema()
        return self.model_

    def adopt(self, model: Detector) -> Self:
        """Take on a model that was fitted elsewhere."""
        self.model_: Detector = model
        self.schema_ = model.schema
        return self

    def _batch(self, X: Any, *, copy: bool = False) -> Batch:
        return self._encode(X, self.features_, copy=copy)

    def settings(self) -> Settings:
        """Check the parameters, and resolve their defaults."""
        check_choice("method", self.method, get_args(Method))
        check_choice("assume_clean", self.assume_clean, (False, True))
        check_number("contamination", self.contamination, 1e-9, 0.5)
        check_whole("n_components", self.n_components, 1, 1000, none=True)
        check_number("ndt", self.ndt, 1e-9, 1, none=True)
        ndt = self.ndt or min(
            1.0, 2 * (self.adt if isinstance(self.adt, float) else self.contamination)
        )
        check_number("adt", self.adt, 1e-9, ndt, none=True)
        check_number("penalty", self.penalty, 0, 1, none=True)
        check_whole("max_depth", self.max_depth, 1, 10)
        check_whole("max_bins", self.max_bins, 4, MOST_BINS - 1)
        check_number("t_filter", self.t_filter, 0, 1)
        check_whole("top_n", self.top_n, 1)
        check_whole("random_state", self.random_state, 0, 2**53, none=True)
        check_whole("n_jobs", self.n_jobs, -1, none=True)
        adt = self.adt or (self.contamination if self.contamination < ndt else ndt / 2)
        clean = bool(self.assume_clean)
        return Settings(
            Recipe.of(self.method, clean, self.n_components),
            self.contamination,
            clean,
            TreeSettings(adt, ndt, self.penalty, self.max_depth),
            self.max_bins,
            self.random_state or 0,
        )
