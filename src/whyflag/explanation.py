"""Reasons for a batch of rows, in one form for every method."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array, Bools, Floats, Ints
from whyflag.errors import need
from whyflag.notebook import html_table
from whyflag.table.schema import UNSEEN, Batch

_SHOWN = 10  # rows in a notebook


@dataclass(frozen=True)
class Explanation:
    """Contributions of the user's columns: ``values.sum(axis=1) + base_values == output``.

    ``values`` has a row for each row and a column for each of ``feature_names``. ``output`` speaks
    for the class ``classes[:, 0]`` rather than ``classes[:, 1]``: the flagged and the normal class
    if there is one, so that higher is more suspicious, and else the verdict and the runner-up.
    """

    values: Floats
    base_values: Floats
    output: Floats
    feature_names: list[str]
    verdicts: Array
    classes: Array
    batch: Batch = field(repr=False)

    def __len__(self) -> int:
        return len(self.output)

    @cached_property
    def reliable(self) -> Bools:
        """False where the reason should not be trusted."""
        return np.ones(len(self), bool)

    def texts(self, rows: Iterable[int] | None = None) -> list[str]:
        """Return a sentence for every row, or for the rows at the given positions."""
        return self._sentences(self._positions(rows))

    def _repr_html_(self) -> str:
        first = range(min(len(self), _SHOWN))
        rows = (
            (row, self.verdicts[row], f"{self.output[row]:.3g}", text)
            for row, text in enumerate(self.texts(first))
        )
        caption = f"The first {_SHOWN} of {len(self):,} rows" if len(self) > _SHOWN else None
        return html_table(["Row", "Verdict", "Score", "Reason"], rows, caption)

    def _positions(self, rows: Iterable[int] | None) -> Ints:
        every = np.arange(len(self))
        return every if rows is None else every[list(rows)]

    def _sentences(self, rows: Ints) -> list[str]:
        raise NotImplementedError

    def to_frame(self) -> pl.DataFrame:
        """Return ``verdict``, ``score``, ``reliable``, ``reason``, ``base`` and each contribution.

        A contribution's column is named ``why:`` and the user's column.
        """
        return pl.DataFrame(
            {
                "verdict": self.verdicts.tolist(),
                "score": self.output,
                "reliable": self.reliable,
                "reason": pl.Series(self.texts(), dtype=pl.String),
                "base": self.base_values,
                **{f"why:{name}": self.values[:, at] for at, name in enumerate(self.feature_names)},
            }
        )

    def to_shap(self) -> Any:
        """Return a ``shap.Explanation``, for SHAP's own plots."""
        shap = need("shap", "shap")
        data = np.full(self.values.shape, np.nan)
        shown = data.astype(object)
        for name, column in self.batch.columns.items():
            at, cells = self.feature_names.index(name), self.batch[name]
            data[:, at] = shown[:, at] = cells
            if column.kind == "category":
                names = np.array([*column.categories, "(missing)", "(unseen)"], object)
                shown[:, at] = names[np.nan_to_num(cells, nan=UNSEEN - 1).astype(np.intp)]
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            display_data=shown,
            feature_names=self.feature_names,
        )


@dataclass(frozen=True)
class WordedExplanation(Explanation):
    """One whose sentences come from a function of the rows' positions."""

    describe: Callable[[Ints], list[str]] = field(repr=False)

    def _sentences(self, rows: Ints) -> list[str]:
        return self.describe(rows)


def results_of(
    verdicts: Any, scores: Floats, flagged: Any, rows: Ints, reasons: list[str]
) -> pl.DataFrame:
    """Return the columns of ``whyflag score``. Only the ``rows`` have ``reasons``."""
    texts = np.full(len(scores), len(reasons))
    texts[rows] = np.arange(len(reasons))
    return pl.DataFrame(
        {
            "verdict": verdicts,
            "score": scores,
            "flagged": pl.Series(flagged, dtype=pl.Boolean),
            "reason": pl.Series([*reasons, None], dtype=pl.String).gather(texts),
        }
    )
