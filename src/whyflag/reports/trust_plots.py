"""Figures of explanations."""

import re

import numpy as np
from matplotlib.axes import Axes

from whyflag.explanation import Explanation
from whyflag.reports.drawing import BLUE, COLOURS, PLAIN, RED, bars, prepared, short, with_legend
from whyflag.table.frames import spell
from whyflag.trust.explainer import TrustExplainer
from whyflag.trust.explanation import TrustExplanation
from whyflag.trust.views import curve_of

_MOST = 12  # columns, or groups of values
_MOST_CLASSES = 3


def plot_importances(explainer: TrustExplainer, ax: Axes | None = None) -> Axes:
    """Each column's mean absolute contribution."""
    table = explainer.importances_.head(_MOST)
    return bars(ax, table["column"].to_list(), {"": table["importance"]}, "mean contribution")


def plot_contributions(why: Explanation, row: int, ax: Axes | None = None) -> Axes:
    """The largest contributions to one row, for any of the three methods."""
    order = [at for at in np.argsort(-np.abs(why.values[row]))[:8] if why.values[row, at]]
    names, values = [why.feature_names[at] for at in order], why.values[row, order]
    labels = [f"{short(name, 16)} = {short(why.batch.show(name, row), 9)}" for name in names]
    first, second = (short(spell(name), 18) for name in why.classes[row])
    ax = bars(
        ax,
        labels,
        {"": values},
        f"← for {second}  |  for {first} →",
        [[RED if value > 0 else BLUE for value in values] or BLUE],
    )
    ax.axvline(0, color="black", lw=0.8)
    return ax


def plot_densities(
    why: TrustExplanation, row: int, representative: int, ax: Axes | None = None
) -> Axes:
    """The class densities of one representative, with the row marked on them."""
    explainer = why.explainer
    cells, binned = explainer.prepared(why.batch.take(np.array([row])))
    codes = range(len(explainer.classes.values))
    shown = [
        spell(explainer.classes.values[c])
        for c in (codes if len(codes) <= _MOST_CLASSES else why.found.compared[row])
    ]
    if explainer.classes.normal == 1:
        shown.reverse()  # so that the normal class is the blue one
    curve, titles = (
        curve_of(explainer, representative),
        [f"called {short(name, 14)}" for name in shown],
    )
    names = " and ".join(
        short(explainer.grid.names[at], 20) for at in explainer.terms.columns[representative]
    )
    if explainer.factors:
        ax = prepared(ax, 2.4)
        for name, title, colour, dashes in zip(
            shown, titles, COLOURS, ("-", "--", ":"), strict=False
        ):
            ax.plot(curve["value"], curve[f"density:{name}"], dashes, color=colour, label=title)
        ax.axvline(
            explainer.factors.project(cells, binned)[representative, 0],
            color="black",
            label="this row",
        )
        ax.set_xlabel(f"factor of {names}", **PLAIN)
        return with_legend(ax)
    assert explainer.curves
    own = np.flatnonzero(
        curve["cell"].to_numpy() == explainer.curves.cells(binned)[representative, 0]
    )
    shares = curve.select(f"density:{name}" for name in shown).to_numpy()
    wheres, (at, *others) = (
        curve.select("^where:.*$").rows(),
        explainer.curves.columns[representative],
    )
    if not others and not explainer.grid.categorical[at] and len(shares) > _MOST:
        ax, places = prepared(ax, 2.6), np.arange(len(shares))
        for line, title, colour, dashes in zip(
            100 * shares.T, titles, COLOURS, ("-", "--", ":"), strict=False
        ):
            ax.plot(places, line, dashes, drawstyle="steps-mid", color=colour, label=title)
        ax.axvline(own[0], color="black", label="this row")
        ticks = np.linspace(0, len(shares) - 1, 6).astype(int)
        ax.set_xticks(
            ticks, [_brief(wheres[tick][0]) for tick in ticks], rotation=20, ha="right", **PLAIN
        )
        ax.set_xlabel(names, **PLAIN)
        ax.set_ylabel("% of rows")
        return with_legend(ax)
    lines = np.union1d(own, np.argsort(-shares.max(axis=1), kind="stable")[: 5 if others else 7])
    labels = ["▶ " * int(line in own) + "\n".join(map(_brief, wheres[line])) for line in lines]
    ax = bars(
        ax, labels, dict(zip(titles, 100 * shares[lines].T, strict=False)), f"% of rows, by {names}"
    )
    ax.set_yticks(range(len(labels)), labels, size=8, **PLAIN)
    return ax


def _brief(values: str) -> str:
    """Shorten the text of a group of values."""
    values = re.sub(
        r"\(-infinity to (\S+)\]", r"≤ \1", re.sub(r"\((\S+) to infinity\]", r"> \1", values)
    )
    return short(values.removesuffix(", (missing)"), 26)


def plot_mcc(explainer: TrustExplainer, ax: Axes | None = None) -> Axes:
    """Held-out MCC with the model when only the first representatives are summed."""
    ax, values = prepared(ax), explainer.explainer_.mcc_by_terms
    ax.plot(np.arange(len(values)) + 1, values, color=BLUE, marker="o" if len(values) < 30 else "")
    ax.set(xlabel="representatives", ylabel="MCC", ylim=(min(0, values.min(initial=0)), 1.02))
    ax.locator_params(axis="x", integer=True)
    return ax
