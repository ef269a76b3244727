"""The paper's three steps. The tuned method changes the booster's settings and the last step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from whyflag.arrays import Floats
from whyflag.glassboost.booster import PAPER, TUNED, Booster, ranked
from whyflag.glassboost.budget import verdicts_within, within_budget
from whyflag.glassboost.candidates import Candidates
from whyflag.glassboost.cart import grow_cart
from whyflag.glassboost.search import Goal
from whyflag.glassboost.settling import Settled, by_cost, settle
from whyflag.glassboost.training import Training
from whyflag.glassboost.tuned import grow_tuned, split_prices
from whyflag.trees.tree import Tree

Method = Literal["tuned", "paper"]

DEEPEST = 12
SAMPLE = {"tuned": 150_000, "paper": PAPER.rows}  # distinct rows
_BUDGET_EFFORT = 0.4  # a budget takes several searches


@dataclass(frozen=True)
class Settings:
    """``budget`` is the normal class and the false-positive rate that is allowed."""

    method: Method
    depth: int | None
    columns: int | None
    leaves: int | None
    costs: Floats
    budget: tuple[int, float] | None
    threads: int


def fit_tree(training: Training, settings: Settings) -> tuple[Settled, Booster]:
    """Return the readable tree, and the booster that proposed its columns."""
    learned, booster = boost(training, settings)
    grow = grower(learned, booster, settings)
    if settings.budget is not None:
        return within_budget(grow, training, *settings.budget), booster
    return settle(grow(settings.costs), training, by_cost(settings.costs)), booster


def judge_again(settled: Settled, weights: Floats, settings: Settings) -> Settled:
    """Give the leaves of a tree that was grown on a sample the verdicts that all rows call for."""
    if settings.budget is None:
        return Settled(settled.tree, weights, (weights * settings.costs).argmax(axis=1))
    return Settled(settled.tree, weights, verdicts_within(weights, *settings.budget))


def boost(training: Training, settings: Settings) -> tuple[Training, Booster]:
    """Return the rows that the method learns from, and the booster fitted on them."""
    paper = settings.method == "paper"
    learned = training.finite() if paper else training
    return learned, Booster(learned, settings.costs, PAPER if paper else TUNED, settings.threads)


def grower(
    training: Training, booster: Booster, settings: Settings, ranking: list[str] | None = None
) -> Callable[[Floats], Tree]:
    """Return step 3 as a function of the class costs. ``ranking`` replaces the paper's by gain."""
    depth = min(settings.depth or DEEPEST, (settings.leaves or DEEPEST + 1) - 1)
    if settings.method == "paper":
        top = (ranking or ranked(booster.importance("gain")))[: settings.columns]
        return lambda costs: grow_cart(training, top, costs, depth, settings.leaves)
    candidates = Candidates.propose(training, booster, settings.columns or 0, settings.threads)
    effort = _BUDGET_EFFORT if settings.budget else 1.0

    def grow(costs: Floats) -> Tree:
        prices = split_prices(candidates, costs, booster.error_rate)
        goal = Goal(depth, settings.columns, settings.leaves, costs, prices)
        return grow_tuned(candidates, goal, settings.threads, effort)

    return grow
