"""The whole fit. Each step sees a bounded sample, or adds up statistics of batches."""

from dataclasses import dataclass

import numpy as np

from whyflag.admnc.contexts import Contexts, choose_contexts
from whyflag.admnc.density import Density, Fields
from whyflag.admnc.details import Groups, log_pdfs
from whyflag.admnc.draw import STRATA, Draw, Holding
from whyflag.admnc.levels import Levels, slots
from whyflag.admnc.mixing import Recipe, fit_density
from whyflag.admnc.model import Detector
from whyflag.admnc.pairs import find_partners
from whyflag.admnc.ranks import Ranks
from whyflag.admnc.surrogate import Scored, Surrogate, TreeSettings
from whyflag.arrays import Floats, Hashes, Ints
from whyflag.batches import Batches
from whyflag.evaluation.sketch import Sketch
from whyflag.progress import stage
from whyflag.table.census import Census, Distinct, Hashed
from whyflag.table.grid import Grid
from whyflag.table.hashing import hash_rows, mix
from whyflag.table.parts import Part, Parts
from whyflag.table.schema import Batch, Schema

BINS = 40
_GLANCE = 2000  # rows of the sample that set each column's usual surprise
_RARE = 10  # rows of a category that a sample would have by chance


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    contamination: float
    clean: bool
    tree: TreeSettings
    tree_bins: int
    seed: int


def fit_detector(
    parts: Parts, schema: Schema, settings: Settings
) -> tuple[Detector, Batches[tuple[Part, Floats]]]:
    """Return the detector, and the training rows with their log densities."""
    recipe = settings.recipe
    numbers, categories = (
        tuple(name for name in schema.features if schema.by_name[name].kind == kind)
        for kind in ("numeric", "category")
    )
    stage("Sampling")
    rows = parts.encoded(schema)
    every = _count_categories(rows.map(lambda part: (part, None)), schema, categories)
    rare = _RARE * parts.height / recipe.sample * (parts.height > recipe.sample)

    def identify(part: Part) -> tuple[Hashes, Ints]:
        batch = part.encode(schema)
        return mix(hash_rows(batch), settings.seed), _strata(batch, categories, every, rare)

    identified = rows.attach(identify)
    hashed = identified.map(lambda pair: (pair[0], pair[1][0]))
    census = Census(identified.map(lambda pair: Distinct.of(*pair[1])), parts.height)
    draw = Draw.of(hashed, census, schema, recipe.sample, recipe.held_out)
    sample, weights, holding = draw.batch, draw.weights, draw.holding

    stage("Fitting the mixtures")
    seen = _count_categories(
        hashed.map(lambda pair: (pair[0], 1 - holding.held_out(pair[1]))), schema, categories
    )
    grid = Grid.fit(sample, numbers + categories, weights, BINS)
    partners = find_partners(grid.of(sample.stack(grid.names)), weights, grid.sizes)
    density = fit_density(
        Fields(numbers, categories, Levels(seen), grid),
        (sample, weights),
        None if draw.whole else draw.wider(hashed, schema, recipe.wider / parts.height),
        partners,
        recipe,
        settings.seed,
        rows.threads,
    )

    stage("Scoring")
    scored = hashed.attach(lambda pair: _score(pair, schema, density, holding)).map(
        lambda pair: (pair[0][0], pair[1])
    )
    training, held_out, offset = _rank(scored.map(lambda pair: pair[1]), settings)

    stage("Counting similar rows")
    plan = choose_contexts(grid, partners)
    contexts = scored.total(
        lambda pair: Contexts.of(plan, grid, pair[0].encode(schema), pair[1].binned)
    )

    stage("Growing the tree")
    own = scored
    if settings.tree_bins != BINS:
        fine = Grid.fit(sample, grid.names, weights, settings.tree_bins)
        own = scored.map(lambda p: (p[0], p[1].on(fine, p[0].encode(schema))))
    surrogate = Surrogate.fit(
        own.map(lambda pair: pair[1]),
        training,
        offset,
        grid if own is scored else fine,
        schema,
        settings.tree,
    )
    usual, groups = _usual(density, sample, weights, offset, settings.contamination)
    counts = tuple(each.astype(np.int64) for each in every)
    detector = Detector(
        schema, density, offset, training, held_out, usual, contexts, counts, surrogate, groups,
        settings.clean,
    )  # fmt: skip
    return detector, scored.map(lambda pair: (pair[0], pair[1].scores))


def _count_categories(
    rows: Batches[tuple[Part, Floats | None]], schema: Schema, names: tuple[str, ...]
) -> tuple[Floats, ...]:
    """Add up the rows' weights in each slot of each category column."""
    if not names:
        return ()
    sizes = [len(schema.by_name[name].categories) + 2 for name in names]

    def count(pair: tuple[Part, Floats | None]) -> Floats:
        batch = pair[0].encode(schema, names)
        each = zip(names, sizes, strict=True)
        return np.concatenate([np.bincount(slots(batch[n]), pair[1], size) for n, size in each])

    return tuple(np.split(rows.total(count).astype(np.float64).round(), np.cumsum(sizes))[:-1])


def _strata(batch: Batch, names: tuple[str, ...], counts: tuple[Floats, ...], rare: float) -> Ints:
    """Put a row with a rare category into a stratum by its rarity, so that the sample has some."""
    strata = np.zeros(len(batch), np.int8)
    for name, own in zip(names, counts, strict=True):
        rarity = np.log(np.maximum(rare / np.maximum(own, 1), 1)) / np.log(6)
        if rarity[own > 0].any():
            levels = np.minimum(np.ceil(rarity), STRATA - 1).astype(np.int8)
            np.maximum(strata, levels[slots(batch[name])], out=strata)
    return strata


def _score(pair: Hashed, schema: Schema, density: Density, holding: Holding) -> Scored:
    part, hashes = pair
    scores, binned = density.scores_and_bins(part.encode(schema))
    return Scored.of(scores, binned, hashes, holding)


def _rank(rows: Batches[Scored], settings: Settings) -> tuple[Ranks, Ranks, float]:
    """Return the ranks of all rows and of the held-out ones, and the threshold of the flags."""
    scores = rows.map(lambda own: own.scores)
    every = scores.reduce(Sketch.of, Sketch.merge)
    held_out = Ranks.of(
        rows.reduce(lambda s: Sketch.of(s.scores[s.held > 0], s.held[s.held > 0]), Sketch.merge)
    )
    offset = every.quantile(settings.contamination, scores)
    if settings.clean:
        # The rows to be judged are new ones, and rows of the fit score better than those.
        offset = min(offset, held_out.quantile(settings.contamination))
    return Ranks.of(every), held_out, offset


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
