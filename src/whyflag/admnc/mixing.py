"""Fitting the density: the recipe of each method, and the steps that they share."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from whyflag.admnc import em
from whyflag.admnc.density import Block, Cells, Density, Fields, Part
from whyflag.admnc.draw import HELD_OUT
from whyflag.admnc.logistic import Logistic
from whyflag.admnc.mixture import Mixture
from whyflag.admnc.pairs import Clashes
from whyflag.admnc.scaling import Scale, Scaling
from whyflag.admnc.smoothing import fit_smoothed, sparse_floors
from whyflag.admnc.trimming import Forest, with_fringe
from whyflag.arrays import Bools, Floats, Ints
from whyflag.batches import Batches
from whyflag.compute import in_threads
from whyflag.table.schema import Batch

Method = Literal["tuned", "paper"]

_WIDEST_BLOCK = 96
_NARROWEST_BLOCK = 16
_ORDERED_TOGETHER = 1000  # columns
_FRINGE_COMPONENTS = 8


@dataclass(frozen=True)
class Member:
    """``floor`` is added to each variance, and ``pooling`` is the share of all rows by which a
    component is pulled toward the others."""

    scale: Scale
    components: int
    floor: float
    pooling: float


@dataclass(frozen=True)
class Recipe:
    """At most ``passes`` of EM on ``sample`` distinct rows, and if there are more, ``last_passes``
    on about ``wider``. ``tried`` components are evaluated for a row, or all. A ``trimmed`` fit
    keeps the fringe apart."""

    members: tuple[Member, ...]
    passes: int
    tried: int | None
    sample: int
    trimmed: bool = False
    logistic: bool = False
    held_out: float = HELD_OUT
    wider: int = 80_000
    last_passes: int = 1

    @classmethod
    def of(cls, method: Method, assume_clean: bool, components: int | None) -> "Recipe":
        recipe = PAPER if method == "paper" else CLEAN if assume_clean else GUARDED
        members = (replace(m, components=components or m.components) for m in recipe.members)
        return replace(recipe, members=tuple(members))


PAPER = Recipe(
    (Member("range", 4, 1e-6, 0.0),),
    100,
    None,
    50_000,
    logistic=True,
    wider=250_000,
    last_passes=10,
)
CLEAN = Recipe((Member("spread", 48, 0.05, 2e-4), Member("median", 48, 0.005, 2e-4)), 5, 2, 24_000)
GUARDED = Recipe(
    (
        Member("spread", 24, 0.2, 0.02),
        Member("spread", 1, 0.3, 0.02),
        Member("median", 24, 0.05, 0.02),
    ),
    5,
    2,
    16_000,
    trimmed=True,
)


@dataclass(frozen=True)
class Rows:
    cells: Cells
    weights: Floats
    fringe: Bools

    def side(self, block: Block, fringe: bool) -> em.Weighted:
        chosen = self.fringe == fringe
        return block.points(self.cells).take(chosen), self.weights[chosen]


def fit_density(
    fields: Fields,
    sample: tuple[Batch, Floats],
    wider: Batches[tuple[Batch, Floats]] | None,
    partners: list[list[int]],
    recipe: Recipe,
    seed: int,
    threads: int,
) -> Density:
    """Fit on distinct rows with their weights, and go on with the statistics of ``wider``."""
    batch, weights = sample
    cells, shares = fields.cells(batch), fields.levels.shares
    forest, fringe = None, np.zeros(len(batch), bool)
    if recipe.trimmed:
        forest, fringe = Forest.fit(cells, weights, shares, np.random.default_rng(seed))

    def prepare(pair: tuple[Batch, Floats]) -> Rows:
        own = fields.cells(pair[0])
        return Rows(own, pair[1], forest.fringe(own) if forest else np.zeros(len(pair[1]), bool))

    rows, more = Rows(cells, weights, fringe), None if wider is None else wider.map(prepare).keep()
    # In blocks, a table with more columns than rows still has covariances that mean something.
    widest = int(np.clip(len(batch) // 4, _NARROWEST_BLOCK, _WIDEST_BLOCK))
    groups = _related(cells.numbers, weights, _WIDEST_BLOCK * 4 if recipe.logistic else widest)
    # A very wide table gets fewer components, which bounds the model's size.
    thinning = min(1.0, 3 * _WIDEST_BLOCK / max(len(cells.numbers), 1))

    def fit_part(task: tuple[int, int]) -> Part:
        member, group = task
        own = recipe.members[member]
        own = replace(own, components=math.ceil(own.components * thinning))
        scaling = Scaling.fit(own.scale, cells.numbers[groups[group]][:, ~fringe], weights[~fringe])
        block = Block(groups[group], scaling, not recipe.logistic and group == member % len(groups))
        points = block.points(cells)
        gaps = (np.isnan(points.z) @ weights + 0.5) / (weights.sum() + 1)
        levels = shares if block.categorical else shares[:0]
        floors = own.floor + (
            sparse_floors(points.z[:, ~fringe], weights[~fringe]) if own.pooling else 0
        )
        prior = em.Prior(floors, 0.0, levels, gaps, recipe.tried or own.components)
        rng = np.random.default_rng([seed, member, group])
        return Part(block, _fit_mixture(block, rows, more, own, recipe, prior, rng))

    tasks = [(m, g) for m in range(len(recipe.members)) for g in range(len(groups))]
    parts = tuple(in_threads(fit_part, tasks, threads))
    logistic = _fit_logistic(rows, more, shares) if recipe.logistic and len(shares) else None
    clashes = Clashes.fit(
        batch.stack(fields.names), fields.grid, weights, [] if recipe.logistic else partners
    )
    return Density(fields, parts, len(recipe.members), clashes, logistic)


def _fit_mixture(
    block: Block,
    rows: Rows,
    more: Batches[Rows] | None,
    member: Member,
    recipe: Recipe,
    prior: em.Prior,
    rng: np.random.Generator,
) -> Mixture:
    def fit(fringe: bool, count: int) -> Mixture:
        own = rows.side(block, fringe)
        pulled = replace(prior, rows=member.pooling and max(2.0, member.pooling * own[1].sum()))
        if member.pooling:
            mixture, pulled = fit_smoothed(own, count, pulled, recipe.passes, rng)
        else:
            start = em.seed(own, count, pulled, rng)
            mixture = em.improve(start, Batches([own]), pulled, recipe.passes)
        if more is None or fringe:
            return mixture
        core = more.map(lambda each: each.side(block, False))
        return em.improve(mixture, core, pulled, recipe.last_passes)

    core = fit(False, member.components)
    if not rows.fringe.any():
        return core
    outer = fit(True, min(_FRINGE_COMPONENTS, member.components))
    return with_fringe(core, outer, block.points(rows.cells), rows.weights, rows.fringe)


def _fit_logistic(rows: Rows, more: Batches[Rows] | None, shares: Floats) -> tuple[Block, Logistic]:
    numbers = rows.cells.numbers
    block = Block(np.arange(len(numbers)), Scaling.fit("range", numbers, rows.weights), True)
    model = Logistic.start(len(numbers), shares).improved(Batches([rows.side(block, False)]))
    return block, model if more is None else model.improved(
        more.map(lambda r: r.side(block, False))
    )


def _related(numbers: Floats, weights: Floats, widest: int) -> list[Ints]:
    """Split the columns into blocks of at most ``widest``, with correlated ones together."""
    if len(numbers) <= widest:
        return [np.arange(len(numbers))]
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    numbers, weights = numbers[:, :2000], weights[:2000]
    z = np.nan_to_num(Scaling.fit("median", numbers, weights).apply(numbers)).astype(np.float64)
    z /= np.sqrt((z * z).sum(axis=1, keepdims=True)) + 1e-9
    order = []
    for run in np.array_split(np.arange(len(z)), -(-len(z) // _ORDERED_TOGETHER)):
        distances = squareform(np.maximum(1 - np.abs(z[run] @ z[run].T), 0), checks=False)
        order.append(run[leaves_list(linkage(distances, "average"))])
    return [np.sort(block) for block in np.array_split(np.concatenate(order), -(-len(z) // widest))]
