"""A fitted explainer, as it is saved and applied. It holds neither the model nor any row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag import wording
from whyflag.arrays import Array, Floats, Ints
from whyflag.compute import in_threads
from whyflag.evaluation.metrics import Share
from whyflag.modelfile import require
from whyflag.table.frames import spell
from whyflag.table.grid import Grid
from whyflag.table.labels import Classes
from whyflag.table.schema import Batch, Schema
from whyflag.trust.curves import Curves
from whyflag.trust.factors import Factors
from whyflag.trust.reasons import Contrast

POOR_MCC = 0.6
_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Fidelity:
    """How the explainer matches the model on rows held out of the fit.

    ``undetected_rate`` is the share of the model's flags that the explainer passes, and needs a
    normal class. ``flip_rate`` is how often the model changes a flagged row's verdict when its top
    three columns take another class's values, and needs the model.
    """

    agreement: Share
    mcc: float
    undetected_rate: Share | None
    flip_rate: float | None = None
    model_calls: int = 0

    @property
    def poor(self) -> bool:
        return self.mcc < POOR_MCC

    def __str__(self) -> str:
        if not self.agreement.rows:
            return (
                "Too few rows to hold any out, so the explainer is unmeasured. Do not trust "
                "its reasons."
            )
        text = (
            f"The explainer agrees with the model on {self.agreement} of "
            f"{self.agreement.rows:,} held-out rows; MCC {self.mcc:.3f}."
        )
        if self.undetected_rate and self.undetected_rate.rows:
            text += f" It passes {self.undetected_rate} of those that the model flags."
        if self.flip_rate is not None:
            text += (
                " Replacing a row's top 3 columns changes the model's verdict "
                f"{self.flip_rate:.0%} of the time."
            )
        elif not self.model_calls:
            text += (
                " Its reasons could not be checked against a model: a column may only stand in "
                "for one that the model uses."
            )
        return text + " That is a poor fit: do not trust its reasons." * self.poor


@dataclass(frozen=True)
class Attribution:
    """``values`` (rows x the schema's columns) and ``bases`` add up to the margin of the class
    ``compared[:, 0]`` over ``compared[:, 1]``. ``binned`` is columns x rows."""

    values: Floats
    bases: Floats
    compared: Ints
    binned: Array


@dataclass(frozen=True)
class Explainer:
    """One of ``curves`` and ``factors`` is set. ``counts`` is columns x classes x bins of the rows
    whose verdict was known, which are all the training rows unless ``sampled``."""

    schema: Schema
    classes: Classes
    grid: Grid
    curves: Curves | None
    factors: Factors | None
    counts: Ints
    sampled: bool
    fidelity: Fidelity
    importances: Floats
    mcc_by_terms: Floats

    def check(self) -> None:
        """Check an explainer that was read from a file."""
        count = len(self.classes.values)
        self.schema.check()
        self.classes.check()
        self.grid.check(self.schema.by_name)
        require(self.grid.names and (self.curves is None) != (self.factors is None), "terms")
        self.terms.check(self.grid, count)
        require(self.counts.shape == (len(self.grid.names), count, self.grid.sizes.max()), "counts")
        require(self.importances.shape == (len(self.schema.columns),), "importances")

    @property
    def terms(self) -> Curves | Factors:
        terms = self.curves or self.factors
        assert terms is not None
        return terms

    @cached_property
    def labels(self) -> Array:
        return self.classes.array()

    @cached_property
    def places(self) -> list[int]:
        """The position of each of the grid's columns in the schema."""
        every = {name: at for at, name in enumerate(self.schema.by_name)}
        return [every[name] for name in self.grid.names]

    @cached_property
    def contrast(self) -> Contrast:
        names = [wording.category(spell(value)) for value in self.classes.values]
        noun = "sampled rows" if self.sampled else "rows"
        return Contrast(self.grid, self.counts, self.schema.by_name, names, noun)

    def prepared(self, batch: Batch) -> tuple[Floats, Array]:
        """Return the cells and their bins, as columns x rows."""
        cells = batch.stack(self.grid.names)
        return cells, self.grid.of(cells)

    def margins(self, batch: Batch, threads: int = 1) -> Floats:
        """Return classes x rows."""
        parts = batch.split(_BATCH_ROWS)
        return np.hstack(
            in_threads(lambda p: self.terms.margins(*self.prepared(p)), parts, threads)
        )

    def verdicts(self, batch: Batch, threads: int = 1) -> Ints:
        return self.margins(batch, threads).argmax(axis=0)

    def attribute(self, batch: Batch, threads: int = 1, wanted: Ints | None = None) -> Attribution:
        """Explain each row's own class, or the ``wanted`` one, against the best of the others."""
        rows = len(batch)
        found = Attribution(
            np.zeros((rows, len(self.schema.columns)), order="F"),
            np.empty(rows),
            np.empty((rows, 2), np.intp),
            np.empty((len(self.grid.names), rows), np.uint8),
        )

        def fill(task: tuple[int, Batch]) -> None:
            own = slice(task[0], task[0] + _BATCH_ROWS)
            cells, binned = self.prepared(task[1])
            margins = self.terms.margins(cells, binned)
            codes = margins.argmax(axis=0) if wanted is None else wanted[own]
            margins[codes, np.arange(len(codes))] = -np.inf
            keys = codes * len(margins) + margins.argmax(axis=0)
            values, bases = np.empty(cells.shape), found.bases[own]
            for key in set(keys.tolist()):
                chosen = np.flatnonzero(keys == key)
                # Only the factors look at the cells themselves.
                part = (
                    cells.take(chosen, axis=1) if self.factors else cells,
                    binned.take(chosen, axis=1),
                )
                values[:, chosen], bases[chosen] = self.terms.contributions(
                    *part, *divmod(key, len(margins))
                )
            found.values.T[self.places, own], found.binned[:, own] = values, binned
            found.compared.T[:, own] = np.divmod(keys, len(margins))

        starts = range(0, rows, _BATCH_ROWS)
        in_threads(fill, zip(starts, batch.split(_BATCH_ROWS), strict=False), threads)
        return found
