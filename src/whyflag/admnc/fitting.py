"""The whole fit. Each step sees a bounded sample, or adds up statistics of batches."""

from dataclasses import dataclass

import numpy as np

from whyflag.admnc.contexts import Contexts, choose_contexts
from whyflag.admnc.density import Density, Fields
from whyflag.admnc.details import Groups, log_pdfs
from whyflag.admnc.draw import Draw, Hashed, Scored
from whyflag.admnc.levels import Levels, slots
from whyflag.admnc.mixing import Recipe, fit_density
from whyflag.admnc.model import Detector
from whyflag.admnc.pairs import find_partners
from whyflag.admnc.ranks import Ranks
from whyflag.admnc.surrogate import Surrogate, TreeSettings
from whyflag.arrays import Floats
from whyflag.compute import Batches
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch, Schema

BINS = 40
_GLANCE = 2000  # rows of the sample that set each column's usual surprise


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    contamination: float
    clean: bool
    tree: TreeSettings
    tree_bins: int
    seed: int


def fit_detector(batches: Batches[Batch], schema: Schema, settings: Settings) -> Detector:
    hashed = batches.map(lambda batch: Hashed.of(batch, settings.seed))
    draw = Draw.of(hashed, settings.recipe.sample, settings.recipe.held_out)
    sample, weights = draw.fitted()
    kinds = {name: schema.by_name[name].kind for name in schema.features}
    numbers, categories = (
        tuple(n for n in kinds if kinds[n] == kind) for kind in ("numeric", "category")
    )
    every, seen = _count_categories(hashed, draw, categories)
    grid = Grid.fit(sample, numbers + categories, weights, BINS)
    fields = Fields(numbers, categories, Levels(seen), grid)
    partners = find_partners(grid.of(sample.stack(grid.names)), weights, grid.sizes)
    density = fit_density(
        fields, (sample, weights), partners, settings.recipe, settings.seed, batches.threads
    )

    scored = hashed.map(
        lambda part: Scored(
            part.batch, part.hashes, density.log_density(part.batch), draw.copies_of(part.hashes)
        )
    )
    scores, held = np.hstack(
        scored.total(lambda part: [np.array([part.scores, draw.held_out(part.hashes)])])
    )
    training, held_out = (
        Ranks.of(scores, np.ones(len(scores))),
        Ranks.of(scores[held > 0], held[held > 0]),
    )
    offset = float(np.quantile(scores, settings.contamination))
    if settings.clean:
        # The rows to be judged are new ones, and rows of the fit score better than those.
        offset = min(offset, held_out.quantile(settings.contamination))

    plan = choose_contexts(grid, partners)
    contexts = batches.total(lambda batch: Contexts.of(plan, grid, batch.stack(grid.names)))
    if settings.tree_bins != BINS:
        grid = Grid.fit(sample, grid.names, weights, settings.tree_bins)
    surrogate = Surrogate.fit(scored, training, offset, grid, schema, settings.tree)
    usual, groups = _usual(density, sample, weights, offset, settings.contamination)
    counts = tuple(each.round().astype(np.int64) for each in every)
    return Detector(
        schema,
        density,
        offset,
        training,
        held_out,
        usual,
        contexts,
        counts,
        surrogate,
        groups,
        settings.clean,
    )


def _count_categories(
    rows: Batches[Hashed], draw: Draw, names: tuple[str, ...]
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """Count each category among all rows, and among those that are not held out."""
    sizes = [len(draw.batch.columns[name].categories) + 2 for name in names]

    def count(part: Hashed) -> Floats:
        places = (slots(part.batch.stack(names)) + np.cumsum([0, *sizes])[:-1, None]).ravel()
        seen = np.tile(1 - draw.held_out(part.hashes), len(names))
        return np.array([np.bincount(places, weights, sum(sizes)) for weights in (None, seen)])

    every, seen = (
        tuple(np.split(each, np.cumsum(sizes, dtype=int))[:-1])
        for each in rows.total(count).round()
    )
    return every, seen


def _usual(
    density: Density, sample: Batch, weights: Floats, offset: float, contamination: float
) -> tuple[Floats, tuple[Groups, ...]]:
    """Return each column's mean surprise in rows that pass, and each mixture's groups."""
    marks = (np.arange(_GLANCE) + 0.5) / _GLANCE * weights.sum()
    rows, repeats = np.unique(np.searchsorted(np.cumsum(weights), marks), return_counts=True)
    glance = sample.take(rows)
    cells, groups = density.fields.cells(glance), []
    for part in density.parts:
        pdfs = log_pdfs(part.mixture, part.block.points(cells))
        likeliest = (pdfs + np.log(part.mixture.weights)).argmax(axis=1)
        least = np.quantile(np.repeat(pdfs.max(axis=1), repeats), contamination)
        groups.append(
            Groups(float(least), np.bincount(likeliest, repeats, pdfs.shape[1]) / _GLANCE)
        )
    passing = repeats * (density.log_density(glance) >= offset) + 1e-300
    return np.average(density.surprises(glance), axis=0, weights=passing), tuple(groups)
