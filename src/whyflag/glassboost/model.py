"""A fitted GlassBoost model, as it is saved, applied and explained."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from whyflag.arrays import Array, Floats, Ints
from whyflag.evaluation.drift import Profile
from whyflag.explanation import Explanation, WordedExplanation, results_of
from whyflag.glassboost.figures import Figures
from whyflag.modelfile import require
from whyflag.rules import Rule, Rules
from whyflag.table.labels import Classes
from whyflag.table.schema import Batch, Schema
from whyflag.trees.shapley import distinct_routes, shapley_values
from whyflag.trees.tree import Tree


@dataclass(frozen=True)
class Description:
    """All of a model that is not an array.

    ``importances`` maps a column to its gain, weight and cover. ``verdicts`` has each leaf's class.
    A ``distilled`` model learned another model's verdicts, so its accuracy is fidelity. ``sketch``
    has a few hashes of the training rows.
    """

    schema: Schema
    classes: Classes
    tree: Tree
    verdicts: tuple[int, ...]
    importances: dict[str, tuple[float, float, float]]
    training: Figures
    held_out: Figures | None = None
    distilled: bool = False
    profile: Profile = field(default_factory=Profile)
    sketch: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()


@dataclass(frozen=True)
class RuleModel:
    """``weights`` is leaves x classes: the training weight, with class weights applied."""

    about: Description
    weights: Floats

    @classmethod
    def restore(cls, description: Any, weights: Array) -> "RuleModel":
        """Rebuild a model from a file's content, and check all that is later relied on."""
        about = msgspec.convert(description, Description)
        about.schema.check()
        about.tree.check(about.schema)
        leaves, classes = len(about.tree.paths), len(about.classes.values)
        about.classes.check()
        about.profile.check(about.schema)
        require(weights.shape == (leaves, classes), "shape of the leaf weights")
        require(np.isfinite(weights).all() and (weights.sum(axis=1) > 0).all(), "leaf weights")
        require(
            len(about.verdicts) == leaves and set(about.verdicts) <= set(range(classes)), "verdicts"
        )
        require(
            all(len(f.rules) == leaves for f in (about.training, about.held_out) if f), "figures"
        )
        return cls(about, weights.astype(np.float64))

    @cached_property
    def probabilities(self) -> Floats:
        """Each leaf's share of each class."""
        return self.weights / self.weights.sum(axis=1, keepdims=True)

    @cached_property
    def labels(self) -> Array:
        """Each leaf's verdict, as the user's label."""
        return self.about.classes.array()[list(self.about.verdicts)]

    @cached_property
    def rules(self) -> Rules:
        about = self.about
        return Rules(
            Rule(
                leaf + 1,
                conditions,
                about.classes.values[verdict],
                None if about.classes.normal is None else verdict != about.classes.normal,
                about.training.rules[leaf],
                about.held_out.rules[leaf] if about.held_out else None,
            )
            for leaf, (conditions, verdict) in enumerate(
                zip(about.tree.rules, about.verdicts, strict=True)
            )
        )

    @cached_property
    def results(self) -> pl.DataFrame:
        """Each leaf's columns in ``whyflag score``."""
        rules, normal, ordered = (
            self.rules,
            self.about.classes.normal,
            np.sort(self.probabilities, axis=1),
        )
        return results_of(
            [rule.verdict for rule in rules],
            ordered[:, -1] - ordered[:, -2]
            if normal is None
            else self.probabilities[:, 1 - normal],
            [rule.flags for rule in rules],
            np.arange(len(rules)),
            # One rule's whole text on every row that passes would be most of the file.
            [f"Rule {rule.number}" + f": {rule}" * (rule.flags is not False) for rule in rules],
        )

    def explain(self, batch: Batch) -> Explanation:
        """Explain each row by its rule, and by exact Shapley values of the tree's output."""
        tree, names = self.about.tree, self.about.schema.names
        rows, groups = distinct_routes(tree, batch)
        routes = batch.take(rows)
        leaves = tree.apply(routes)
        compared = self._compared()[leaves]
        outputs = self.probabilities.T[compared[:, 0]]
        if self.about.classes.normal is None:
            outputs = outputs - self.probabilities.T[compared[:, 1]]
        weights = self.weights.sum(axis=1)
        values = np.zeros((len(rows), len(names)))
        values[:, [names.index(name) for name in tree.columns]] = shapley_values(
            tree, weights, outputs, routes
        )
        classes = self.about.classes.array()
        sentences = np.array([str(rule) for rule in self.rules], object)
        return WordedExplanation(
            values=values[groups],
            base_values=(outputs @ weights / weights.sum())[groups],
            output=outputs[np.arange(len(rows)), leaves][groups],
            feature_names=names,
            verdicts=self.labels[leaves][groups],
            classes=classes[compared][groups],
            batch=batch,
            describe=lambda chosen: sentences[leaves[groups[chosen]]].tolist(),
        )

    def _compared(self) -> Ints:
        """Return for each leaf the class that is explained, and the one that it is set against."""
        verdicts, normal = np.array(self.about.verdicts), self.about.classes.normal
        if normal is not None:
            return np.tile([1 - normal, normal], (len(verdicts), 1))
        # In a pure leaf, the runner-up is the commonest other class.
        others = self.probabilities + 1e-12 * self.weights.sum(axis=0) / self.weights.sum()
        others[np.arange(len(verdicts)), verdicts] = -1
        return np.column_stack([verdicts, others.argmax(axis=1)])
