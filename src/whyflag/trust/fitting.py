"""The whole fit: ask the model, hold rows out, fit the terms, and measure them."""

import time
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from whyflag.arrays import Array, Floats, Ints
from whyflag.errors import WhyflagError, counted
from whyflag.evaluation.metrics import Quality, Share, Truth, mcc
from whyflag.evaluation.splits import hold_out
from whyflag.table.grid import Grid
from whyflag.table.hashing import hash_rows, mix, uniform
from whyflag.table.labels import Classes, Labels, Normal
from whyflag.table.sampling import distinct, sample
from whyflag.table.schema import Batch, Schema
from whyflag.trust import native
from whyflag.trust.blackbox import BlackBox
from whyflag.trust.boosting import Lesson, boost
from whyflag.trust.curves import Curves
from whyflag.trust.factors import Factors
from whyflag.trust.model import Explainer, Fidelity
from whyflag.trust.modes import Search
from whyflag.trust.probing import Mixes
from whyflag.trust.verifying import COLUMNS, Bench

Method = Literal["tuned", "paper"]
_HELD_OUT = 0.15
_MOST_HELD_OUT = 10_000  # distinct rows, in all but rare classes
_SAMPLE = 50_000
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
class Known:
    """The rows whose verdict is known, by their ``positions`` in the user's table."""

    positions: Ints
    batch: Batch
    hashes: Array
    labels: Labels
    classes: Classes


@dataclass(frozen=True)
class Fitted:
    explainer: Explainer
    bench: Bench | None
    seconds: dict[str, float]


def fit_explainer(
    data: Any, schema: Schema, source: BlackBox | Labels, settings: Settings
) -> Fitted:
    """``source`` is the model, or the verdicts that it gave."""
    box, rng = (
        source if isinstance(source, BlackBox) else None,
        np.random.default_rng(settings.seed),
    )
    start, known = time.perf_counter(), _know(data, schema.encode(data), source, settings)
    verdicts, count = known.classes.of(known.labels), len(known.classes.values)
    keys = mix(known.hashes, verdicts)
    first, copies = distinct(keys, np.ones(len(keys)))
    held = hold_out(
        known.hashes[first], verdicts[first], min(_HELD_OUT, _MOST_HELD_OUT / len(first)), 1
    )
    # Copies that got different verdicts could take a class's last row with them.
    held &= np.bincount(verdicts[first[~held]], minlength=count)[verdicts[first]] > 0
    chosen, weights = sample(keys[first[~held]], copies[~held], _SAMPLE, verdicts[first[~held]])
    rows = first[~held][chosen]
    glance = slice(10 * _GLANCE)
    grid = Grid.fit(
        known.batch.take(rows[glance]), schema.features, np.sqrt(weights[glance]), _BINS
    )
    binned = np.hstack([grid.of(part.stack(grid.names)) for part in known.batch.split(2**13)])
    counts = np.array(
        [
            np.bincount(verdicts * grid.sizes.max() + own, None, count * grid.sizes.max())
            for own in binned
        ]
    )
    seconds = {"verdicts": time.perf_counter() - start}
    curves = factors = None
    own_bins = binned.take(rows, axis=1)
    if box:
        targets = _check_chances(
            box, native.take(data, known.positions[rows]), verdicts[rows], known.classes, settings
        )
    else:
        targets = 1.0 * (verdicts[rows] == np.arange(count)[:, None])
    if settings.method == "paper":
        cells = known.batch.take(rows).stack(grid.names)
        factors, stages = Factors.fit(
            grid, cells, verdicts[rows], weights, settings.terms, settings.search, settings.threads
        )
        seconds |= stages
    else:
        start = time.perf_counter()
        # Copies count, but a flood of them must not drown the other rows.
        lesson = Lesson(own_bins, targets, np.sqrt(weights))
        if box and (room := min(_MIXES, 50 * len(rows), settings.calls * 9 // 10 - box.calls)) > 0:
            mixes = Mixes.draw(verdicts[rows], weights, len(grid.names), room, rng)
            lesson = _with_mixes(
                lesson, mixes, box, (data, known.positions[rows]), schema, known.classes
            )
        elif len(rows) >= _LEAST_TO_WATCH:
            # Logged verdicts may depend on more than these columns, and then are noisy.
            learned = np.arange(len(rows)) % max(10, len(rows) // _GLANCE) > 0
            lesson = Lesson(own_bins, targets, lesson.weights * learned, watching=True)
        curves = Curves.of(
            *boost(lesson, grid, settings.terms, rng), own_bins, verdicts[rows], weights
        )
        seconds["curves"] = time.perf_counter() - start
    unmeasured = Fidelity(Share.of(0, 0, 0), 0.0, None)
    explainer = Explainer(
        schema,
        known.classes,
        grid,
        curves,
        factors,
        counts.reshape(len(binned), count, -1),
        len(known.batch) < len(data),
        unmeasured,
        np.zeros(0),
        np.zeros(0),
    )
    bench = (
        None
        if box is None
        else Bench.of(box, known.classes, data, known.positions[rows], verdicts[rows], weights, rng)
    )
    explainer = _measure(explainer, known, first[held], copies[held], (data, bench), settings)
    spread = rows[
        np.searchsorted(np.cumsum(weights), (np.arange(_GLANCE) + 0.5) / _GLANCE * weights.sum())
    ]
    importances = np.abs(explainer.attribute(known.batch.take(spread)).values).mean(axis=0)
    return Fitted(replace(explainer, importances=importances), bench, seconds)


def _know(data: Any, batch: Batch, source: BlackBox | Labels, settings: Settings) -> Known:
    """Get the verdicts of all rows, or of as many as half of the model's calls allow."""
    hashes, positions = mix(hash_rows(batch), settings.seed), np.arange(len(batch))
    if isinstance(source, BlackBox):
        if len(batch) > (most := settings.calls // 2):
            # Copies of a row must not all come or all stay.
            order = np.argsort(hashes, kind="stable")
            nth = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
            positions = np.sort(order[np.argsort(uniform(mix(hashes[order], nth)))[:most]])
            data, batch, hashes = (
                native.take(data, positions),
                batch.take(positions),
                hashes[positions],
            )
        source = source.ask(data)[0]
    if len(source.values) < 2:
        raise WhyflagError(
            f"The model gives one class, {source.values[0]!r}, to all "
            f"{counted(len(batch), 'row')} (n_samples={len(batch)}). "
            "To explain it takes rows of at least two."
        )
    return Known(positions, batch, hashes, source, Classes.choose(source.values, settings.normal))


def _check_chances(
    box: BlackBox, rows: Any, verdicts: Ints, classes: Classes, settings: Settings
) -> Floats:
    """Return the model's probabilities where the budget allows, and its verdicts elsewhere.

    A model with a threshold of its own is from here on asked for labels only.
    """
    targets = 1.0 * (verdicts == np.arange(len(classes.values))[:, None])
    asked = min(
        len(verdicts),
        (settings.calls - box.calls) // 3,
        _GLANCE if settings.method == "paper" else _SAMPLE * 2,
    )
    if box.has_chances and asked:
        chances = box.chances(
            rows if asked == len(verdicts) else native.take(rows, np.arange(asked)), classes
        )
        if (chances[verdicts[:asked], np.arange(asked)] <= chances.max(axis=0) * (1 - 1e-6)).any():
            box.use_labels_only()
        else:
            targets[:, :asked] = chances
    return targets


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
    explainer: Explainer,
    known: Known,
    held: Ints,
    copies: Floats,
    model: tuple[Any, Bench | None],
    settings: Settings,
) -> Explainer:
    """Add the figures on the held-out rows, which are distinct ones with their ``copies``."""
    data, bench = model
    batch, classes = known.batch.take(held), known.classes
    found, repeated = (
        explainer.attribute(batch),
        np.repeat(np.arange(len(held)), copies.astype(int)),
    )
    truth = Truth.of(
        replace(known.labels, codes=known.labels.codes[held[repeated]]),
        classes,
        np.flatnonzero(np.diff(repeated, prepend=-1)),
    )
    given, verdicts = found.compared[:, 0], classes.of(known.labels)[held]
    quality = Quality.of(truth, given[repeated])
    missed = (
        None
        if classes.normal is None
        else truth.share(given[repeated] == classes.normal, truth.codes == classes.flagged)
    )
    fidelity = Fidelity(quality.accuracy, quality.mcc, missed)
    if bench:
        flagged = np.flatnonzero(verdicts != (-1 if classes.normal is None else classes.normal))
        if len(tested := flagged[: min(_FLIPPED_ROWS, (settings.calls - bench.box.calls) // 10)]):
            own = explainer.attribute(batch.take(tested), wanted=verdicts[tested])
            top = np.array(explainer.places)[
                np.argsort(-own.values[:, explainer.places], axis=1)[:, :COLUMNS]
            ]
            rate = bench.flip_rate(
                native.take(data, known.positions[held[tested]]), own.compared, top
            )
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
