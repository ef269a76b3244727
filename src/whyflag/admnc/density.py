"""The fitted density of rows: equation 2, as the mean log density of one or more members."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyflag.admnc.levels import Levels
from whyflag.admnc.logistic import Logistic
from whyflag.admnc.mixture import Mixture, Points
from whyflag.admnc.pairs import Clashes
from whyflag.admnc.scaling import Scaling
from whyflag.admnc.surprise import Layout, surprises
from whyflag.arrays import Array, Floats, Ints
from whyflag.modelfile import require
from whyflag.table.grid import Grid
from whyflag.table.schema import Batch, Schema

_CELLS = 2**18  # scored at a time, to stay in the cache


@dataclass(frozen=True)
class Cells:
    """Columns x rows: the numbers, each category's level, its log probability in that level, and
    the bins of both kinds of column."""

    numbers: Floats
    levels: Array
    rarities: Floats
    binned: Array


@dataclass(frozen=True)
class Fields:
    """The columns that are modelled."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    levels: Levels
    grid: Grid

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categories

    def cells(self, batch: Batch) -> Cells:
        cells, width = batch.stack(self.names), len(self.numbers)
        return Cells(cells[:width], *self.levels.of(cells[width:]), self.grid.of(cells))


@dataclass(frozen=True)
class Block:
    """Some of the numbers, by position, on one scale; with or without the categories."""

    numbers: Ints
    scaling: Scaling
    categorical: bool

    def points(self, cells: Cells) -> Points:
        whole = len(self.numbers) == len(cells.numbers)
        z = self.scaling.apply(cells.numbers if whole else cells.numbers[self.numbers])
        return Points(z, cells.levels if self.categorical else cells.levels[:0])


@dataclass(frozen=True)
class Part:
    """The mixture of one block."""

    block: Block
    mixture: Mixture

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.mixture)


@dataclass(frozen=True)
class Density:
    """Each member has one part, or in a wide table one for each block of related columns.

    The paper's has one member, and a ``logistic`` model on the block ``given`` in place of the
    mixture's tables.
    """

    fields: Fields
    parts: tuple[Part, ...]
    members: int
    clashes: Clashes
    logistic: tuple[Block, Logistic] | None = None

    def check(self, schema: Schema) -> None:
        """Check a density that was read from a file."""
        fields = self.fields
        kinds = [schema.by_name[name].kind for name in fields.names]
        require(
            kinds == ["numeric"] * len(fields.numbers) + ["category"] * len(fields.categories),
            "kinds",
        )
        shapes = [(len(schema.by_name[name].categories) + 2,) for name in fields.categories]
        require([counts.shape for counts in fields.levels.counts] == shapes, "category counts")
        require(all((counts >= 0).all() for counts in fields.levels.counts), "category counts")
        require(self.members > 0 and self.parts and fields.grid.names == fields.names, "members")
        require(
            self.logistic
            or any(part.block.categorical for part in self.parts)
            or not fields.categories,
            "members",
        )
        fields.grid.check(schema.by_name)
        self.clashes.check(len(fields.names), fields.grid.sizes.max())
        levels = int(fields.levels.starts[-1])
        for block in [part.block for part in self.parts] + (
            [self.logistic[0]] if self.logistic else []
        ):
            require(block.scaling.numbers.shape == (*block.numbers.shape, 4), "scaling")
            require(np.isin(block.numbers, np.arange(len(fields.numbers))).all(), "block")
        for part in self.parts:
            part.mixture.check(len(part.block.numbers), levels * part.block.categorical)
        if self.logistic:
            block, model = self.logistic
            shapes = [block.numbers.shape, (levels,)]
            require([model.slopes.shape, model.intercepts.shape] == shapes, "logistic model")
            require(block.categorical and levels, "logistic model")

    def log_density(self, batch: Batch) -> Floats:
        return np.concatenate([self._log_density(self.fields.cells(b)) for b in self._split(batch)])

    def scores_and_bins(self, batch: Batch) -> tuple[Floats, Array]:
        """Return the log densities, and the bins as columns x rows."""
        pieces = map(self.fields.cells, self._split(batch))
        scores, binned = zip(*((self._log_density(c), c.binned) for c in pieces), strict=True)
        return np.concatenate(scores), np.hstack(binned)

    def surprises(self, batch: Batch) -> Floats:
        """Return rows x ``fields.names``. They fall short of the negative log density by what the
        gate leaves out."""
        return np.vstack([self._surprises(self.fields.cells(b)) for b in self._split(batch)])

    def _split(self, batch: Batch) -> list[Batch]:
        return batch.split(max(_CELLS // (len(self.fields.names) + 8), 1024))

    def _log_density(self, cells: Cells) -> Floats:
        logs = sum(part.mixture.log_density(part.block.points(cells)) for part in self.parts)
        return (
            logs / self.members
            + sum(self._outside_mixtures(cells))
            - self.clashes.total(cells.binned)
        )

    def _surprises(self, cells: Cells) -> Floats:
        width = len(cells.numbers)
        values = self.clashes.by_column(cells.binned).T.copy()
        for part in self.parts:
            points = part.block.points(cells)
            places = np.concatenate([part.block.numbers, width + np.arange(len(points.levels))])
            values[:, places] += surprises(part.mixture, part.layout, points) / self.members
        values[:, width:] -= self._outside_mixtures(cells).T
        return values

    def _outside_mixtures(self, cells: Cells) -> Floats:
        """Return category columns x rows: the log probabilities that no mixture holds."""
        if not self.logistic:
            return cells.rarities
        block, model = self.logistic
        return cells.rarities + model.log_probabilities(
            block.points(cells), self.fields.levels.starts
        )
