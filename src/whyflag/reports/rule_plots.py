"""Figures of GlassBoost."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from whyflag.arrays import Floats
from whyflag.evaluation.metrics import Quality
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.reports.drawing import BLUE, COLOURS, GREY, PLAIN, bars, prepared, short, with_legend
from whyflag.table.frames import spell

_MOST = 12  # columns or classes in a figure


def plot_confusion(
    model: GlassBoostClassifier, quality: Quality | None = None, ax: Axes | None = None
) -> Axes:
    """Rows by class and verdict, for the largest classes; by default on the held-out rows."""
    counts = np.array((quality or (model.held_out_ or model.training_).quality).confusion)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = _matrix(
        ax,
        shares[np.ix_(shown, shown)],
        [[f"{counts[i, j]:,}" for j in shown] for i in shown],
        [spell(model.classes_[at]) for at in shown],
        "Blues",
        0,
    )
    ax.set(xlabel="verdict", ylabel="label")
    return ax


def plot_recall(own: Quality, booster: Quality | None = None, ax: Axes | None = None) -> Axes:
    """The share of each label's rows that gets the right verdict, for the largest labels."""
    labels = sorted(own.by_label, key=lambda label: -own.by_label[label].rows)[: 2 * _MOST]
    qualities = {"rules": own} | ({"booster": booster} if booster else {})
    series = {
        title: [100 * (each.by_label[label].value or 0) for label in labels]
        for title, each in qualities.items()
    }
    return bars(
        ax,
        [f"{short(label, 18)} ({own.by_label[label].rows:,})" for label in labels],
        series,
        "recall, %",
        (BLUE, GREY),
    )


def plot_rankings(table: pl.DataFrame, ax: Axes | None = None) -> Axes:
    """Each measure of a ``column``, as a share of its highest. Takes ``importances_`` or
    ``whyflag.rankings``, and shows the columns that lead by any measure."""
    shares = table.with_columns((pl.exclude("column") / pl.exclude("column").max()).fill_nan(0))
    leading = shares.top_k(_MOST, by=pl.max_horizontal(pl.exclude("column"))).sort(
        table.columns[1], descending=True
    )
    return bars(
        ax,
        leading["column"].to_list(),
        {name: leading[name] for name in table.columns[1:]},
        "share of the highest",
    )


def plot_sweep(table: pl.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy against the number of columns, for each depth in the result of ``whyflag.sweep``."""
    ax, several = prepared(ax), table["ranking"].n_unique() > 1
    for at, ((ranking, depth), own) in enumerate(
        table.group_by("ranking", "depth", maintain_order=True)
    ):
        label = f"depth {depth}" + f", {ranking}" * several
        ax.plot(
            own["n_features"],
            100 * own["accuracy"],
            marker="os^Dv"[at % 5],
            color=COLOURS[at % len(COLOURS)],
            label=label,
        )
    ax.set(xlabel="columns", ylabel="accuracy, %")
    ax.locator_params(axis="x", integer=True)
    return with_legend(ax)


def plot_correlations(model: GlassBoostClassifier, X: Any, ax: Axes | None = None) -> Axes:
    """Rank correlations of the numeric columns that the rules use."""
    names = [name for name in model.features_ if model.schema_.by_name[name].kind == "numeric"][
        :_MOST
    ]
    batch = model.schema_.encode(X, names)
    frame = pl.DataFrame({name: batch[name] for name in names}).fill_nan(None)
    cells = np.reshape(
        [frame.select(pl.corr(a, b, method="spearman")).item() for a in names for b in names],
        (len(names),) * 2,
    ).astype(float)
    texts = [
        ["" if np.isnan(cell) else f"{cell:.1f}".replace("-0.0", "0.0") for cell in row]
        for row in cells
    ]
    return _matrix(ax, np.nan_to_num(cells), texts, names, "PuOr_r", -1)


def _matrix(
    ax: Axes | None,
    cells: Floats,
    texts: list[list[str]],
    names: list[str],
    colours: str,
    least: float,
) -> Axes:
    slanted = len(names) > 3 or max(map(len, names), default=0) > 12
    ax, places = prepared(ax, 1.3 + 0.9 * slanted + 0.28 * len(names)), np.arange(len(names))
    if len(names) > 1:
        ax.pcolormesh(places, places, cells, cmap=colours, vmin=least, vmax=1, edgecolors="white")
    for i, j in np.ndindex(cells.shape):
        dark = abs(cells[i, j]) > 0.6 and len(names) > 1
        ax.text(
            j,
            i,
            texts[i][j],
            ha="center",
            va="center",
            size=8 if len(names) < 8 else 6.5,
            color="white" if dark else "black",
        )
    labels = [short(name, 22) for name in names]
    slant: dict[str, Any] = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    ax.set_xticks(places, labels, **PLAIN, **slant)
    ax.set_yticks(places, labels, **PLAIN)
    ax.set(xlim=(-0.5, max(len(names), 1) - 0.5), ylim=(max(len(names), 1) - 0.5, -0.5))
    return ax
