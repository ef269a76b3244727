"""``GlassBoostClassifier``: the scikit-learn face of GlassBoost."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import msgspec
import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin

from whyflag.arrays import Array, Floats, Ints
from whyflag.batches import Batches
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError, WhyflagWarning
from whyflag.estimator import RowEstimator, check_choice, check_whole
from whyflag.evaluation.drift import Profile
from whyflag.evaluation.metrics import Share, Truth
from whyflag.explanation import Explanation
from whyflag.glassboost.booster import Booster
from whyflag.glassboost.figures import Figures, count_leaves
from whyflag.glassboost.fitting import DEEPEST, SAMPLE, Method, Settings, fit_tree, judge_again
from whyflag.glassboost.model import Description, RuleModel
from whyflag.glassboost.training import Training
from whyflag.glassboost.weights import ClassWeight, class_costs, row_weights, weighted
from whyflag.modelfile import Stored
from whyflag.progress import stage
from whyflag.rules import Rules
from whyflag.table.census import Hashed, sketch_of, with_hashes
from whyflag.table.labels import Classes, Label, Labels, Normal
from whyflag.table.parts import Parts
from whyflag.table.roles import Names
from whyflag.table.schema import Batch, Schema
from whyflag.trees.tree import Tree


@dataclass(frozen=True)
class Problem:
    """Checked and encoded input, ready for the three steps."""

    schema: Schema
    parts: Parts
    rows: Batches[Hashed]
    classes: Classes
    settings: Settings
    seed: int

    def training(self, rows: Batches[Hashed] | None = None) -> Training:
        """Take the paper's first step, on all rows or on the given ones."""
        own, size = self.rows if rows is None else rows, SAMPLE[self.settings.method]
        return Training.of(own, self.parts, self.schema, self.classes, size, self.seed)


class GlassBoostClassifier(ClassifierMixin, RowEstimator):  # type: ignore[misc]
    """A few IF-THEN rules that come close to a boosted model.

    Parameters
    ----------
    max_depth : the most splits on the way to a rule, up to 12. ``None`` means 12.
    n_features : the most columns that the rules use in all, or ``None``.
    max_rules : the most rules, or ``None``.
    normal : the normal label, or several. All others become one flagged class.
    method : ``"tuned"`` for the lookahead search, or ``"paper"`` for the published steps.
    class_weight : ``"balanced"``, or a weight for each class.
    max_false_positive_rate : get the best recall while flagging at most this share of normal rows.
    categorical, numeric, ignore, keep : columns whose kind or role is to be corrected.
    random_state : the seed of the samples and the booster's inner split.
    n_jobs : threads. ``None`` means all cores.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"bytes": [10, 20, 30, 700, 800, 900] * 5})
    >>> rules = GlassBoostClassifier(normal="ok").fit(X, (["bad"] * 3 + ["ok"] * 3) * 5)
    >>> rules.rules_[1].statement()
    'IF `bytes` > 400 THEN ok.'
    """

    kind = "glassboost"

    def __init__(
        self,
        max_depth: int | None = 4,
        n_features: int | None = 8,
        max_rules: int | None = None,
        normal: Normal = None,
        *,
        method: Method = "tuned",
        class_weight: ClassWeight = None,
        max_false_positive_rate: float | None = None,
        categorical: Names = None,
        numeric: Names = None,
        ignore: Names = None,
        keep: Names = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.n_features = n_features
        self.max_rules = max_rules
        self.normal = normal
        self.method = method
        self.class_weight = class_weight
        self.max_false_positive_rate = max_false_positive_rate
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.keep = keep
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, eval_set: tuple[Any, Any] | None = None
    ) -> Self:
        """Learn rules from all the rows of ``X``. ``y`` is their labels, or the name of a column.

        ``eval_set`` is ``(X, y)`` of other rows. They are only measured on, after the fit.
        """
        problem = self.prepare(X, y, sample_weight)
        schema, classes, settings = problem.schema, problem.classes, problem.settings
        evaluation = None if eval_set is None else self._evaluation(eval_set, schema)
        stage("Sampling")
        training = problem.training()
        stage("Searching for rules")
        settled, booster = fit_tree(training, settings)
        tree = settled.tree
        stage("Measuring")
        cells = count_leaves(problem.rows, problem.parts, schema, tree)
        truth = Truth.of(cells, problem.parts.labels, classes)
        if not training.whole:
            weights = np.zeros(settled.weights.shape)
            np.add.at(weights, (cells.keys[1], truth.codes), cells.weights)
            settled = judge_again(settled, weights, settings)
        held_out = None
        if evaluation is not None:
            held = count_leaves(*evaluation, schema, tree, booster)
            held_out = Figures.of(
                Truth.of(held, evaluation[1].labels, classes),
                held.keys[1],
                settled.verdicts,
                held.keys[2],
                settled.weights.sum(axis=0).argmax(keepdims=True),
            )
        every = problem.rows.map(lambda pair: pair[0].encode(schema, tree.columns))
        about = Description(
            schema,
            classes,
            tree,
            tuple(settled.verdicts.tolist()),
            _importances(schema, booster),
            Figures.of(truth, cells.keys[1], settled.verdicts),
            held_out,
            profile=Profile.fit(training.batch, tree.columns, every),
            sketch=tuple(sketch_of(problem.rows).tolist()),
        )
        self._adopt(RuleModel(about, settled.weights * settings.costs))
        if warning := self.rules_.warning():
            warnings.warn(warning, WhyflagWarning, stacklevel=2)
        return self

    def distill(self, teacher: Any, X: Any, eval_X: Any = None) -> Self:
        """Learn another model's verdicts, and set ``fidelity_`` from ``eval_X`` if it is given.

        ``teacher`` has a ``predict`` method or is a function, and receives ``X`` as it is.
        """
        ask = getattr(teacher, "predict", teacher)
        self.fit(X, ask(X), eval_set=None if eval_X is None else (eval_X, ask(eval_X)))
        return self.mark_distilled()

    def mark_distilled(self) -> Self:
        """Record that the labels of the fit were another model's verdicts."""
        return self._adopt(replace(self.model_, about=replace(self.model_.about, distilled=True)))

    def predict(self, X: Any) -> Array:
        """Return each row's verdict. Only the columns in ``features_`` are needed."""
        leaves = self.apply(X)
        return self.model_.labels.take(leaves)

    def predict_one(self, record: dict[str, Any]) -> Label:
        """Return the verdict on one record, in microseconds."""
        about = self._about
        leaf = about.tree.leaf_of(record, about.schema.by_name)
        return about.classes.values[about.verdicts[self.apply(record)[0] if leaf is None else leaf]]

    def profile(self) -> Profile:
        return self._about.profile

    def predict_proba(self, X: Any) -> Floats:
        """Return rows x ``classes_``: the weighted class shares of its rule's training rows."""
        leaves = self.apply(X)
        return self.model_.probabilities.take(leaves, axis=0)

    def apply(self, X: Any) -> Ints:
        """Return the index in ``rules_`` of the rule that each row matches."""
        return self._over_rows(X, self.features_, self.tree_.apply)

    def explain(self, X: Any) -> Explanation:
        """Return each row's rule, and each column's exact Shapley contribution."""
        return self.explain_batch(self._encode(X, self.features_))

    def explain_batch(self, batch: Batch) -> Explanation:
        return self.model_.explain(batch)

    def results(self, batch: Batch) -> pl.DataFrame:
        return self.model_.results[self.tree_.apply(batch)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. Labels are mapped to the classes as they were in the fit."""
        given = np.array(self._about.verdicts)[self.apply(X)]
        right = self._about.classes.of(Labels.of(y, len(given))) == given
        return float(np.average(right, weights=row_weights(sample_weight, len(given))))

    @property
    def classes_(self) -> Array:
        return self._about.classes.array()

    @property
    def tree_(self) -> Tree:
        return self._about.tree

    @property
    def rules_(self) -> Rules:
        """One rule for each leaf."""
        self._fitted_schema()
        return self.model_.rules

    @property
    def features_(self) -> list[str]:
        """The columns that the rules use."""
        return list(self.tree_.columns)

    @property
    def importances_(self) -> pl.DataFrame:
        """The booster's ``gain``, ``weight`` and ``cover`` for each ``column``, by falling gain."""
        rows = [(name, *scores) for name, scores in self._about.importances.items()]
        frame = pl.DataFrame(rows, ["column", "gain", "weight", "cover"], orient="row")
        return frame.sort("gain", descending=True, maintain_order=True)

    @property
    def training_(self) -> Figures:
        """Figures on the training rows. They flatter the rules."""
        return self._about.training

    @property
    def held_out_(self) -> Figures | None:
        """Figures on ``eval_set``, beside the booster's and the majority guess's."""
        return self._about.held_out

    @property
    def fidelity_(self) -> Share | None:
        """A distilled model's agreement with its teacher on held-out rows."""
        about = self._about
        return about.held_out.quality.accuracy if about.distilled and about.held_out else None

    def to_stored(self) -> Stored:
        model = {"parameters": self.plain_params(), "fitted": msgspec.to_builtins(self._about)}
        return Stored(self.kind, model, {"leaf_weights": self.model_.weights})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        estimator = cls.from_params(stored.model["parameters"])
        estimator._check_parameters()
        return estimator._adopt(
            RuleModel.restore(stored.model["fitted"], stored.arrays["leaf_weights"])
        )

    def prepare(self, X: Any, y: Any, sample_weight: Any = None) -> Problem:
        """Check the parameters and the input."""
        self._check_parameters()
        parts = self._parts(X)
        schema = self._infer_schema(self._features(parts, y))
        parts = self._labelled(parts, y)
        classes = Classes.choose(parts.labels, self.normal)
        parts, by_label = weighted(parts, sample_weight)
        totals = np.bincount(classes.each(parts.labels), by_label, len(classes.values))
        if np.count_nonzero(totals) < 2:
            raise WhyflagError("Only one class has rows with a weight above zero.")
        budget = None
        if self.max_false_positive_rate is not None:
            budget = classes.require_normal("max_false_positive_rate"), self.max_false_positive_rate
        costs = class_costs(self.class_weight, classes, totals)
        limits = self.max_depth, self.n_features, self.max_rules
        settings = Settings(self.method, *limits, costs, budget, thread_count(self.n_jobs))
        rows = with_hashes(parts, schema)
        return Problem(schema, parts, rows, classes, settings, self.random_state or 0)

    def _evaluation(self, eval_set: Any, schema: Schema) -> tuple[Batches[Hashed], Parts]:
        pair = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise WhyflagError("eval_set must be a pair (X, y).")
        parts = self._parts(pair[0])
        if not parts.height:
            raise WhyflagError("eval_set has no rows.")
        parts = self._labelled(parts, pair[1])
        return with_hashes(parts, schema), parts

    @property
    def _about(self) -> Description:
        self._fitted_schema()
        return self.model_.about

    def _adopt(self, model: RuleModel) -> Self:
        self.model_: RuleModel = model
        self.schema_ = model.about.schema
        return self

    def _check_parameters(self) -> None:
        check_choice("method", self.method, get_args(Method))
        check_whole("max_depth", self.max_depth, 1, DEEPEST, none=True)
        check_whole("n_features", self.n_features, 1, none=True)
        check_whole("max_rules", self.max_rules, 2, none=True)
        check_whole("random_state", self.random_state, 0, 2**53, none=True)
        check_whole("n_jobs", self.n_jobs, -1, none=True)
        rate = self.max_false_positive_rate
        if rate is not None and not (isinstance(rate, int | float) and 0 <= rate < 1):
            raise WhyflagError(
                f"max_false_positive_rate is {rate!r}; it must be from 0 to below 1."
            )
        if rate is not None and self.class_weight is not None:
            raise WhyflagError(
                "Give class_weight or max_false_positive_rate, not both: the budget sets the "
                "classes' weights."
            )


def _importances(schema: Schema, booster: Booster) -> dict[str, tuple[float, float, float]]:
    gain, weight, cover = (booster.importance(kind) for kind in ("gain", "weight", "cover"))
    return {n: (gain.get(n, 0.0), weight.get(n, 0.0), cover.get(n, 0.0)) for n in schema.names}
