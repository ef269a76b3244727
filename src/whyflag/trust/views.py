"""One representative as a table: the evidence that is applied, and each class's density."""

import numpy as np
import polars as pl

from whyflag import wording
from whyflag.arrays import Bools
from whyflag.table.binning import MISSING_BIN, OTHER_BIN
from whyflag.table.frames import spell
from whyflag.trust.model import Explainer
from whyflag.trust.modes import log_likelihoods

_POINTS = 200


def curve_of(explainer: Explainer, term: int) -> pl.DataFrame:
    """A factor gets a row for each of some ``value``s. A tuned term gets one for each cell, with
    the values of its columns in ``where:`` and their names."""
    if factors := explainer.factors:
        weights, means, variances = factors.mixtures[term].transpose(1, 0, 2)
        common = weights > 0.005
        ends = [(means + sign * 3 * np.sqrt(variances))[common] for sign in (-1, 1)]
        values = np.linspace(ends[0].min(), ends[1].max(), _POINTS)
        logs = np.array([log_likelihoods(mixture, values) for mixture in factors.mixtures[term]])
        places: dict[str, object] = {"value": values}
        evidence, densities = logs * factors.weights[term], np.exp(logs)
    else:
        curves = explainer.curves
        assert curves is not None
        first, second = (np.unique(own) for own in curves.offsets[term])
        cells = np.add.outer(first, second)
        places = {"cell": cells.ravel()}
        for side, at in enumerate(dict.fromkeys(curves.pairs[term].tolist())):
            own = curves.offsets[term, side, : explainer.grid.sizes[at]]
            texts = np.array(
                [_describe(explainer, at, own == group) for group in (first, second)[side]]
            )
            places[f"where:{explainer.grid.names[at]}"] = texts[
                np.indices(cells.shape)[side].ravel()
            ]
        evidence, densities = curves.evidence[:, cells.ravel()], curves.densities[:, cells.ravel()]
    for title, rows in (("for", evidence), ("density", densities)):
        places |= {
            f"{title}:{spell(label)}": row
            for label, row in zip(explainer.classes.values, rows, strict=True)
        }
    # The bins beyond a column's last hold no value.
    return pl.DataFrame(places).filter(pl.all_horizontal(True, pl.col(pl.String) != ""))


def _describe(explainer: Explainer, at: int, bins: Bools) -> str:
    grid, parts = explainer.grid, []
    edges = grid.edges[at].tolist()
    if grid.categorical[at]:
        names = explainer.schema.by_name[grid.names[at]].categories
        parts += [
            wording.category(names[int(code)])
            for code, own in zip(edges, bins[2:], strict=True)
            if own
        ]
        parts += ["(others)"] * int(bins[OTHER_BIN])
    else:
        ends = [wording.number(edge) for edge in (-np.inf, *edges, np.inf)]
        runs = np.flatnonzero(np.diff(bins[1:], prepend=False, append=False)).reshape(-1, 2)
        parts += [f"({ends[start]} to {ends[end]}]" for start, end in runs]
    return ", ".join(parts + ["(missing)"] * int(bins[MISSING_BIN]))
