"""Testing reasons against the model: give a row's columns the values of another class's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whyflag import wording
from whyflag.arrays import Bools, Floats, Ints
from whyflag.table.frames import as_table
from whyflag.table.labels import Classes
from whyflag.trust import native
from whyflag.trust.blackbox import BlackBox
from whyflag.trust.probing import of_classes

COLUMNS = 3  # of a reason
_CANDIDATES, _SEARCHED, _TRIES = 8, 8, 10
_ROWS_AT_ONCE = 500
_ODDS, _ORDER = 0.05, 0.02  # what log odds and a place in the order count, beside a flip
_KEPT = 64  # rows of each class


@dataclass(frozen=True)
class Verified:
    """With the first ``n`` of ``columns`` replaced, the model's verdict changed in ``flips[n - 1]``
    of ``tries``. Those tries used other rows than the search for the columns did."""

    columns: tuple[str, ...]
    flips: tuple[int, ...]
    tries: int

    @property
    def needed(self) -> int:
        """The fewest columns that flip as often as all of them."""
        return self.flips.index(max(self.flips)) + 1

    def text(self, other: str) -> str:
        names = " and ".join(map(wording.column, self.columns[: self.needed]))
        flips = self.flips[self.needed - 1]
        return (
            f"With {names} as in rows called {other}, the model changes its verdict in {flips} "
            f"of {self.tries} tries."
        )


@dataclass(frozen=True)
class Bench:
    """The model, and a few training rows of each class. It is kept in memory and never saved."""

    box: BlackBox
    classes: Classes
    rows: Any
    verdicts: Ints

    @classmethod
    def of(
        cls,
        box: BlackBox,
        classes: Classes,
        data: Any,
        rows: Ints,
        verdicts: Ints,
        weights: Floats,
        rng: np.random.Generator,
    ) -> "Bench":
        wanted = np.repeat(np.arange(len(classes.values)), _KEPT)
        return cls(
            box,
            classes,
            native.take(data, rows[of_classes(verdicts, weights, wanted, rng)]),
            wanted,
        )

    def flip_rate(self, data: Any, compared: Ints, columns: Ints) -> float:
        """Return how often replacing each row's ``columns`` (rows x any) changes its verdict."""
        donors = (np.arange(len(data))[:, None] * _TRIES + np.arange(_TRIES)) % _KEPT
        kept, _ = self._replace(data, compared, columns[:, None], donors)
        return float(1 - kept.mean())

    def verify(
        self, data: Any, compared: Ints, values: Floats, names: list[str], usable: list[int]
    ) -> list[Verified]:
        """Pick each row's columns one at a time, by what they do to the model's own output."""
        found = []
        for start in range(0, len(data), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(data)))
            part, every = native.take(data, rows), np.arange(len(rows))
            candidates = np.array(usable)[
                np.argsort(-values[rows][:, usable], axis=1, kind="stable")[:, :_CANDIDATES]
            ]
            chosen = candidates[:, :0]
            for turn in range(min(COLUMNS, len(usable))):
                sets = np.dstack(
                    [np.repeat(chosen[:, None], candidates.shape[1], axis=1), candidates]
                )
                kept, odds = self._replace(
                    part, compared[rows], sets, np.arange(_SEARCHED)[None] + turn * _SEARCHED
                )
                # Where the model's output does not tell candidates apart, the explainer's order
                # does.
                best = (
                    kept.mean(axis=2)
                    + _ODDS * odds.mean(axis=2)
                    + _ORDER * np.arange(candidates.shape[1])
                ).argmin(axis=1)
                chosen = sets[every, best]
                candidates = candidates[np.arange(candidates.shape[1]) != best[:, None]].reshape(
                    len(rows), -1
                )
            # A prefix is padded with its own last column.
            prefixes = chosen[
                :, np.minimum.outer(np.arange(chosen.shape[1]), np.arange(chosen.shape[1]))
            ]
            kept, _ = self._replace(
                part, compared[rows], prefixes, _KEPT - 1 - np.arange(_TRIES)[None]
            )
            found += [
                Verified(tuple(names[at] for at in columns), tuple(flips), _TRIES)
                for columns, flips in zip(
                    chosen.tolist(), (~kept).sum(axis=2).tolist(), strict=True
                )
            ]
        return found

    def _replace(self, data: Any, compared: Ints, sets: Ints, donors: Ints) -> tuple[Bools, Floats]:
        """Try each row's ``sets`` of columns (rows x sets x columns) with each of its ``donors``.

        Return rows x sets x donors: whether the verdict stayed, and its log odds.
        """
        rows, shape = len(data), (*sets.shape[:2], donors.shape[1])
        sources = np.empty((len(as_table(self.rows).names), *shape), np.int32)
        sources[:] = np.arange(rows)[:, None, None]
        given = (rows + compared[:, 1:] * _KEPT + donors)[:, None]
        for columns in sets.transpose(2, 0, 1):
            sources[columns, np.arange(rows)[:, None], np.arange(shape[1])] = given
        mixed = native.mix(native.join(data, self.rows), sources.reshape(len(sources), -1))
        chances = self.box.chances(mixed, self.classes).reshape(-1, *shape)
        own = chances[compared[:, 0], np.arange(rows)]
        kept = (chances.argmax(axis=0) == compared[:, :1, None]) & (own > 0)
        return kept, np.log((own + 1e-6) / (1 - own + 1e-6))
