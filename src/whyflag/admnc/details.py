"""EADMNC's local explanation: the tree's path, rules 1 and 2, and the improbable categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from whyflag import wording
from whyflag.admnc.density import Cells, Density
from whyflag.admnc.mixture import Mixture, Points
from whyflag.arrays import Floats
from whyflag.rules import Rule
from whyflag.table.schema import Batch
from whyflag.trees.conditions import conjunction


@dataclass(frozen=True)
class Improbable:
    """A category whose estimator is below T_filter, and the number that most lowers it, if any.

    The values are as they are printed.
    """

    column: str
    value: str
    estimator: float
    number: str | None
    number_value: str | None

    def __str__(self) -> str:
        text = f"The model finds it improbable that {wording.column(self.column)} is {self.value}"
        given = (
            f", given that {wording.column(self.number)} is {self.number_value}"
            if self.number
            else ""
        )
        return f"{text}{given} (estimator {self.estimator:.3g})."


@dataclass(frozen=True)
class Continuous:
    """The numbers under one mixture: each Gaussian's log pdf, the likeliest one and its share of
    the rows, and log P(x). ``separated`` is the paper's rule 1, and ``infrequent`` its rule 2."""

    log_pdfs: Floats
    gaussian: int
    share: float
    estimator: float
    separated: bool
    infrequent: bool


@dataclass(frozen=True)
class Categorical:
    """The estimator of each categorical term, and the columns that have one below T_filter."""

    estimators: Floats
    improbable: tuple[Improbable, ...]


@dataclass(frozen=True)
class Details:
    """All that the paper says of one row. ``row`` is its position, and ``cluster`` its leaf."""

    row: int
    cluster: Rule
    cluster_share: float
    continuous: Continuous | None
    categorical: Categorical | None

    def explanation(self) -> list[str]:
        """The tree's path if it leads to an anomalous leaf, and else the model's own arguments."""
        if self.cluster.flags:
            share = wording.percent(self.cluster_share)
            path = conjunction(self.cluster.conditions)
            return [f"{path} places it in an anomalous cluster with {share} of all rows."]
        return self.arguments()

    def arguments(self) -> list[str]:
        """Rules 1 and 2 where they fire, and the improbable categories."""
        lines = []
        if self.continuous and self.continuous.separated:
            lines.append("Rule 1: its numbers are clearly separated from all learned groups.")
        if self.continuous and self.continuous.infrequent:
            share = wording.percent(self.continuous.share)
            lines.append(
                f"Rule 2: its numbers fall in a group with only about {share} of the rows."
            )
        return lines + [
            str(term) for term in (self.categorical.improbable if self.categorical else ())
        ]

    def appendix(self) -> Iterator[str]:
        """The figures of the paper's Appendix A."""
        if numbers := self.continuous:
            yield f"Numbers: log P(x) = {numbers.estimator:,.1f}, Gaussian {numbers.gaussian}."
            best = np.argsort(-numbers.log_pdfs, kind="stable")[:4]
            listed = ", ".join(f"{k}: {numbers.log_pdfs[k]:,.1f}" for k in best)
            yield f"Highest log pdfs among {len(numbers.log_pdfs)} Gaussians: {listed}."
        if categories := self.categorical:
            total = np.log(np.maximum(categories.estimators, 1e-300)).sum()
            yield (
                f"Categories: log P(y|x) = {total:,.1f}; mean estimator "
                f"{categories.estimators.mean():.3f}; {len(categories.improbable)} below T_filter."
            )

    def __str__(self) -> str:
        arguments = self.arguments() if self.cluster.flags else []
        return "\n".join([*self.explanation(), *arguments, *self.appendix()])


@dataclass(frozen=True)
class Groups:
    """Of one mixture: the log pdf below which rule 1 fires, and each Gaussian's share of rows."""

    least_pdf: float
    shares: Floats


def log_pdfs(mixture: Mixture, points: Points) -> Floats:
    """Return rows x Gaussians."""
    z = mixture.filled(points)
    squares = [
        (((z - mean) @ whitener.T) ** 2).sum(axis=1)
        for mean, whitener in zip(mixture.means, mixture.whiteners, strict=True)
    ]
    return mixture.column_heights.sum(axis=1) - np.transpose(squares) / 2


def continuous(
    density: Density, cells: Cells, groups: tuple[Groups, ...], least_share: float
) -> list[Continuous]:
    """Describe each row under the mixture in which it falls furthest below ``least_pdf``."""
    logs = [log_pdfs(part.mixture, part.block.points(cells)) for part in density.parts]
    margins = np.transpose([each.max(axis=1) for each in logs]) - [g.least_pdf for g in groups]
    found = []
    for row, part in enumerate(margins.argmin(axis=1)):
        pdfs, weights = logs[part][row], density.parts[part].mixture.weights
        k, total = int((pdfs + np.log(weights)).argmax()), float(logsumexp(pdfs, b=weights))
        share = float(groups[part].shares[k])
        found.append(
            Continuous(pdfs, k, share, total, bool(margins[row, part] < 0), share < least_share)
        )
    return found


def categorical(density: Density, batch: Batch, t_filter: float) -> list[Categorical]:
    fields = density.fields
    terms = _logistic_terms if density.logistic else _table_terms
    found = []
    for row, (estimators, lowest, numbers) in enumerate(terms(density, fields.cells(batch))):
        improbable = []
        for at in np.argsort(lowest, kind="stable")[: np.count_nonzero(lowest < t_filter)]:
            name, number = (
                fields.categories[at],
                fields.numbers[numbers[at]] if numbers[at] >= 0 else None,
            )
            given = batch.show(number, row) if number is not None else None
            improbable.append(
                Improbable(name, batch.show(name, row), float(lowest[at]), number, given)
            )
        found.append(Categorical(estimators, tuple(improbable)))
    return found


def _logistic_terms(density: Density, cells: Cells) -> Iterator[tuple[Floats, Floats, list[int]]]:
    """Yield each row's estimators, each column's lowest, and the number involved in it or -1."""
    assert density.logistic
    block, model = density.logistic
    points, starts = block.points(cells), density.fields.levels.starts
    for odds, addends, ones in zip(
        model.log_odds(points).T, model.addends(points).T, points.levels.T, strict=True
    ):
        terms = [start + odds[start:end].argmin() for start, end in pairwise(starts)]
        # The addend that lowers the estimator most may be the term's own intercept.
        signed = (np.append(model.intercepts[t], addends) * (1 if t in ones else -1) for t in terms)
        yield expit(odds), expit(odds[terms]), [int(each.argmin()) - 1 for each in signed]


def _table_terms(density: Density, cells: Cells) -> Iterator[tuple[Floats, Floats, list[int]]]:
    """As above, with one term for each column: P(its category | x) from the tables. A number is
    involved if marginalising it out at least doubles that probability."""
    part = next(part for part in density.parts if part.block.categorical)
    mixture, points = part.mixture, part.block.points(cells)
    diagonals = mixture.precisions.diagonal(0, 1, 2)
    rows = zip(
        mixture.filled(points),
        log_pdfs(mixture, points),
        points.levels.T,
        cells.rarities.T,
        strict=True,
    )
    for z, pdfs, levels, rarities in rows:
        pulls = np.einsum("kij,kj->ki", mixture.precisions, z - mixture.means)
        without = (pulls**2 / diagonals - np.log(diagonals)) / 2
        joint = (pdfs + np.log(mixture.weights))[:, None] + np.pad(without, ((0, 0), (1, 0)))
        chances = (
            np.exp(log_softmax(joint, axis=0)).T @ mixture.tables[:, levels] * np.exp(rarities)
        )
        estimators = chances[0].copy()
        chances[0] *= 2
        yield (
            estimators,
            estimators,
            np.append(-1, part.block.numbers)[chances.argmax(axis=0)].tolist(),
        )
