"""The explainer's reasons, and how the model's own verdicts qualify them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from whyflag import wording
from whyflag.arrays import Bools, Ints
from whyflag.explanation import Explanation
from whyflag.table.frames import spell
from whyflag.table.labels import Label
from whyflag.table.schema import Batch
from whyflag.trust.model import Attribution, Explainer
from whyflag.trust.verifying import COLUMNS, Verified

_LEAST_PART = 0.25  # of the top contribution, for another column to be named


@dataclass(frozen=True)
class TrustExplanation(Explanation):
    """``values``, ``output`` and ``verdicts`` come from the explainer alone.

    The model's verdicts are fetched when ``reliable`` or a sentence first needs them. ``verified``
    holds what ``verify=True`` found for each row, and is otherwise ``None``.
    """

    explainer: Explainer = field(repr=False)
    found: Attribution = field(repr=False)
    ask: Callable[[], Ints] | None = field(repr=False)
    verified: list[Verified] | None

    @classmethod
    def of(
        cls,
        explainer: Explainer,
        batch: Batch,
        found: Attribution,
        ask: Callable[[], Ints] | None,
        verified: list[Verified] | None,
    ) -> "TrustExplanation":
        normal, values, bases, compared = (
            explainer.classes.normal,
            found.values,
            found.bases,
            found.compared,
        )
        if normal is not None:
            signs = np.where(compared[:, 0] == normal, -1.0, 1.0)
            values *= signs[:, None]
            bases *= signs
            compared = np.broadcast_to([1 - normal, normal], compared.shape)
        labels = explainer.labels
        output = values.sum(axis=1) + bases
        return cls(
            values,
            bases,
            output,
            explainer.schema.names,
            labels[found.compared[:, 0]],
            labels[compared],
            batch,
            explainer,
            found,
            ask,
            verified,
        )

    @cached_property
    def _model_verdicts(self) -> Ints:
        return self.found.compared[:, 0] if self.ask is None else self.ask()

    @cached_property
    def reliable(self) -> Bools:
        """False where the model disagrees, and everywhere if the fit is poor."""
        return (self._model_verdicts == self.found.compared[:, 0]) & (
            not self.explainer.fidelity.poor
        )

    @property
    def model_verdicts(self) -> list[Label | None] | None:
        """The model's own verdicts, if they are known. A class that the fit did not see is None."""
        classes = [*self.explainer.classes.values, None]
        return (
            None if self.ask is None else [classes[code] for code in self._model_verdicts.tolist()]
        )

    def likelihoods(self, rows: Iterable[int] | None = None) -> pl.DataFrame:
        """Return the paper's Table VII: for each ``row`` and ``representative``, its ``columns``,
        its evidence ``for:`` each class, and its ``vote``."""
        explainer, chosen = self.explainer, self._positions(rows)
        evidence = explainer.terms.by_term(*explainer.prepared(self.batch.take(chosen)))
        flat, terms = evidence.reshape(-1, evidence.shape[2]), evidence.shape[1]
        columns = [[explainer.grid.names[at] for at in own] for own in explainer.terms.columns]
        return pl.DataFrame(
            {
                "row": np.repeat(chosen, terms),
                "representative": np.tile(np.arange(terms), len(chosen)),
                "columns": pl.Series(columns * len(chosen), dtype=pl.List(pl.String)),
                **{
                    f"for:{spell(label)}": flat[:, at]
                    for at, label in enumerate(explainer.classes.values)
                },
                "vote": explainer.labels[flat.argmax(axis=1)].tolist(),
            }
        )

    def _sentences(self, rows: Ints) -> list[str]:
        explainer = self.explainer
        passed = self.found.compared[rows, :1] == explainer.classes.normal
        values = self.values[rows][:, explainer.places] * np.where(passed, -1, 1)
        order = np.argsort(-values, axis=1, kind="stable")[:, :COLUMNS].tolist()
        return [
            self._sentence(row, [at for at in top if own[at] > max(_LEAST_PART * own[top[0]], 0)])
            for row, top, own in zip(rows.tolist(), order, values, strict=True)
        ]

    def _sentence(self, row: int, columns: list[int]) -> str:
        explainer, (code, other) = self.explainer, self.found.compared[row].tolist()
        names, given = explainer.contrast.names, int(self._model_verdicts[row])
        check = self.verified[row] if self.verified else None
        if given != code:
            called = "another class" if given < 0 else names[given]
            text = (
                f"No confident reason: the model calls it {called}, and the explainer "
                f"{names[code]}."
            )
            return f"{text} {check.text(names[code])}" if check and max(check.flips) else text
        parts = [f"Called {names[code]} rather than {names[other]}."]
        if explainer.fidelity.poor:
            parts.insert(0, "Not to be trusted, since the explainer fits the model poorly.")
        if check and max(check.flips):
            columns = [explainer.grid.names.index(name) for name in check.columns[: check.needed]]
        for at in columns:
            name = explainer.grid.names[at]
            contrast = explainer.contrast.text(at, int(self.found.binned[at, row]), code, other)
            parts.append(f"{wording.column(name)} is {self.batch.show(name, row)}: {contrast}")
        if not columns:
            parts.append("No single column speaks for that.")
        return " ".join([*parts, check.text(names[other])] if check else parts)
