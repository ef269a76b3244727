"""The whole fit: ask the model, hold rows out, fit the terms, and measure them."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from whyflag.arrays import Floats, Ints
from whyflag.errors import WhyflagError, counted
from whyflag.evaluation.metrics import Quality, Share, Truth, mcc
from whyflag.table.census import Hashed, with_hashes
from whyflag.table.grid import Grid
from whyflag.table.labelling import with_labels
from whyflag.table.labels import Classes, Labels, Normal
from whyflag.table.parts import Parts
from whyflag.table.schema import Batch, Schema
from whyflag.trust import native
from whyflag.trust.blackbox import BlackBox
from whyflag.trust.boosting import Lesson, boost
from whyflag.trust.curves import Curves
from whyflag.trust.factors import Factors
from whyflag.trust.model import Explainer, Fidelity
from whyflag.trust.modes import Search
from whyflag.trust.probing import Mixes
from whyflag.trust.sampling import Sample, rows_to_ask, split
from whyflag.trust.verifying import COLUMNS, Bench

Method = Literal["tuned", "paper"]
_MIXES = 40_000
_MIX_WEIGHT = 0.2
_BINS = 128
_FLIPPED_ROWS = 300
_GLANCE = 2000
_LEAST_TO_WATCH = 1000  # distinct rows


@dataclass(frozen=True)
class Settings:
    method: Method
    terms: int
    search: Search
    normal: Normal
    calls: int
    seed: int
    threads: int


@dataclass(frozen=True)
class Fitted:
    explainer: Explainer
    bench: Bench | None
    seconds: dict[str, float]


def fit_explainer(
    data: Any, parts: Parts, schema: Schema, box: BlackBox | None, settings: Settings
) -> Fitted:
    """``data`` is the rows in the user's own type of table, if they are in memory. With no ``box``
    to ask, the parts have its verdicts as their labels."""
    start, height, rng = time.perf_counter(), parts.height, np.random.default_rng(settings.seed)
    if box:
        data = rows_to_ask(data, parts, schema, settings.calls // 2, settings.seed)
        parts = with_labels(Parts.of(data, settings.threads), box.ask(data)[0])
    if len(parts.labels) < 2:
        raise WhyflagError(
            f"The model gives one class, {parts.labels[0]!r}, to all "
            f"{counted(parts.height, 'row')} (n_samples={parts.height}). "
            "To explain it takes rows of at least two."
        )
    classes = Classes.choose(parts.labels, settings.normal)
    rows, of_label = with_hashes(parts, schema), classes.each(parts.labels)
    sample, held = split(rows, parts.height, schema, of_label, settings.seed)
    glance = np.arange(0, len(sample), len(sample) // (10 * _GLANCE) + 1)
    grid = Grid.fit(
        sample.batch.take(glance), schema.features, np.sqrt(sample.weights[glance]), _BINS
    )
    counts = rows.total(partial(_count, schema, grid, of_label))
    seconds = {"verdicts": time.perf_counter() - start}
    curves = factors = None
    targets = 1.0 * (sample.verdicts == np.arange(len(classes.values))[:, None])
    if box:
        _put_chances(targets, box, native.take(data, sample.positions), classes, settings)
    cells = sample.batch.stack(grid.names)
    if settings.method == "paper":
        factors, stages = Factors.fit(
            grid,
            cells,
            sample.verdicts,
            sample.weights,
            settings.terms,
            settings.search,
            settings.threads,
        )
        seconds |= stages
    else:
        start, binned = time.perf_counter(), grid.of(cells)
        # Copies count, but a flood of them must not drown the other rows.
        lesson = Lesson(binned, targets, np.sqrt(sample.weights))
        if (
            box
            and (room := min(_MIXES, 50 * len(sample), settings.calls * 9 // 10 - box.calls)) > 0
        ):
            mixes = Mixes.draw(sample.verdicts, sample.weights, len(grid.names), room, rng)
            lesson = _with_mixes(lesson, mixes, box, (data, sample.positions), schema, classes)
        elif len(sample) >= _LEAST_TO_WATCH:
            # Logged verdicts may depend on more than these columns, and then are noisy.
            learned = np.arange(len(sample)) % max(10, len(sample) // _GLANCE) > 0
            lesson = Lesson(binned, targets, lesson.weights * learned, watching=True)
        curves = Curves.of(
            *boost(lesson, grid, settings.terms, rng), binned, sample.verdicts, sample.weights
        )
        seconds["curves"] = time.perf_counter() - start
    unmeasured, nothing = Fidelity(Share.of(0, 0, 0), 0.0, None), np.zeros(0)
    explainer = Explainer(
        schema, classes, grid, curves, factors, counts, parts.height < height, unmeasured, nothing,
        nothing,
    )  # fmt: skip
    bench = (
        Bench.of(box, classes, data, sample.positions, sample.verdicts, sample.weights, rng)
        if box
        else None
    )
    explainer = _measure(explainer, held, (data, bench), settings)
    marks = (np.arange(_GLANCE) + 0.5) / _GLANCE * sample.weights.sum()
    spread = sample.batch.take(np.searchsorted(np.cumsum(sample.weights), marks))
    importances = np.abs(explainer.attribute(spread).values).mean(axis=0)
    return Fitted(replace(explainer, importances=importances), bench, seconds)


def _count(schema: Schema, grid: Grid, of_label: Ints, rows: Hashed) -> Ints:
    """Return columns x classes x bins of rows."""
    count, size = int(of_label.max()) + 1, grid.sizes.max()
    starts, binned = (
        of_label[rows[0].codes] * size,
        grid.of(rows[0].encode(schema).stack(grid.names)),
    )
    return np.array([np.bincount(starts + own, None, count * size) for own in binned]).reshape(
        -1, count, size
    )


def _put_chances(
    targets: Floats, box: BlackBox, rows: Any, classes: Classes, settings: Settings
) -> None:
    """Replace the model's verdicts by its probabilities, as far as the budget allows.

    A model with a threshold of its own is from here on asked for labels only.
    """
    verdicts = targets.argmax(axis=0)
    wanted = _GLANCE if settings.method == "paper" else len(verdicts)
    asked = min(len(verdicts), wanted, (settings.calls - box.calls) // 3)
    if box.has_chances and asked:
        chances = box.chances(
            rows if asked == len(verdicts) else native.take(rows, np.arange(asked)), classes
        )
        if (chances[verdicts[:asked], np.arange(asked)] <= chances.max(axis=0) * (1 - 1e-6)).any():
            box.use_labels_only()
        else:
            targets[:, :asked] = chances


def _with_mixes(
    lesson: Lesson,
    mixes: Mixes,
    box: BlackBox,
    real: tuple[Any, Ints],
    schema: Schema,
    classes: Classes,
) -> Lesson:
    places = [at for at, column in enumerate(schema.columns) if column.role == "feature"]
    sources = mixes.sources(places, len(schema.columns))
    targets = box.chances(native.mix(real[0], real[1].astype(np.int32)[sources]), classes)
    binned = np.array([own[rows] for own, rows in zip(lesson.binned, sources[places], strict=True)])
    # A mix that got a class which no real row has is given no weight.
    weights = _MIX_WEIGHT * (targets.sum(axis=0) > 0)
    return Lesson(
        np.hstack([lesson.binned, binned]),
        np.hstack([lesson.targets, targets]),
        np.concatenate([lesson.weights, weights]),
    )


def _measure(
    explainer: Explainer, held: Sample, model: tuple[Any, Bench | None], settings: Settings
) -> Explainer:
    """Add the figures on the held-out rows."""
    (data, bench), classes = model, explainer.classes
    batch, verdicts, copies = held.batch, held.verdicts, held.weights
    given = explainer.attribute(batch).compared[:, 0]
    truth = Truth(Labels(classes.values, verdicts), classes, copies, np.ones(len(held)))
    quality = Quality.of(truth, given)
    missed = (
        None
        if classes.normal is None
        else truth.share(given == classes.normal, truth.codes == classes.flagged)
    )
    fidelity = Fidelity(quality.accuracy, quality.mcc, missed)
    if bench:
        flagged = np.flatnonzero(verdicts != (-1 if classes.normal is None else classes.normal))
        if len(tested := flagged[: min(_FLIPPED_ROWS, (settings.calls - bench.box.calls) // 10)]):
            own = explainer.attribute(batch.take(tested), wanted=verdicts[tested])
            top = np.array(explainer.places)[
                np.argsort(-own.values[:, explainer.places], axis=1)[:, :COLUMNS]
            ]
            rate = bench.flip_rate(native.take(data, held.positions[tested]), own.compared, top)
            fidelity = replace(fidelity, flip_rate=rate)
        fidelity = replace(fidelity, model_calls=bench.box.calls)
    return replace(
        explainer,
        fidelity=fidelity,
        mcc_by_terms=_mcc_by_terms(
            explainer, batch.take(np.arange(min(len(held), _GLANCE))), verdicts, copies
        ),
    )


def _mcc_by_terms(explainer: Explainer, batch: Batch, verdicts: Ints, copies: Floats) -> Floats:
    """Return the MCC of the first term, the first two and so on, with none refitted."""
    terms, count, rows = explainer.terms, len(explainer.classes.values), len(batch)
    prepared = explainer.prepared(batch)
    evidence = terms.by_term(*prepared) * (
        terms.weights[:, None] if isinstance(terms, Factors) else 1
    )
    sums = (
        np.cumsum(evidence, axis=1) + (terms.margins(*prepared).T - evidence.sum(axis=1))[:, None]
    )
    cells = verdicts[:rows, None] * count + sums.argmax(axis=2)
    return np.array(
        [mcc(np.bincount(own, copies[:rows], count**2).reshape(count, count)) for own in cells.T]
    )
