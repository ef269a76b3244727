"""Figures of scores and incidents."""

import numpy as np
import polars as pl
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from whyflag.arrays import Floats
from whyflag.reports.drawing import BLUE, COLOURS, PLAIN, RED, prepared, short, with_legend


def plot_scores(
    scores: Floats, threshold: float, ax: Axes | None = None, rows: Floats | None = None
) -> Axes:
    """The distribution of scores, where higher is odder, and the threshold of the flags. ``rows``
    counts each score, if they are distinct."""
    rows = np.ones(len(scores)) if rows is None else rows
    ax, low = prepared(ax), min(float(scores.min()), threshold)
    # The scale is linear over the ordinary rows and logarithmic beyond them.
    unit = max(threshold - low, 1e-6) / 4
    places, cut = np.arcsinh((scores - low) / unit), np.arcsinh((threshold - low) / unit)
    edges = np.linspace(0, max(places.max(), cut) * 1.001 + 1e-9, 61)
    counts = [
        np.histogram(places[side], edges, weights=rows[side])[0]
        for side in (scores <= threshold, scores > threshold)
    ]
    ax.stairs(counts[0] + counts[1], edges, fill=True, color=RED, label="flagged")
    ax.stairs(counts[0], edges, fill=True, color=BLUE, label="passed")
    ax.axvline(cut, color="black", ls="--", lw=1, label="threshold")
    ticks = np.linspace(0, edges[-1], 6)
    ax.set_xticks(
        ticks,
        [
            f"{value:,.0f}" if 10 <= abs(value) < 1e6 else f"{value:.2g}"
            for value in np.sinh(ticks) * unit + low
        ],
    )
    ax.set(yscale="log", ylim=(0.6, None), xlabel="score", ylabel="rows")
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    return with_legend(ax)


def plot_timeline(incidents: pl.DataFrame, ax: Axes | None = None) -> Axes:
    """Each incident from its first flow to its last, coloured and marked by its view."""
    ax = prepared(ax, 1.1 + 0.22 * incidents.height, 10.5)
    shown = incidents.with_row_index("line")
    for view, colour, marker in zip(
        ("source", "conversation", "flow"), COLOURS, "osD", strict=False
    ):
        if (own := shown.filter(view=view)).height:
            first, last = (
                own[end].dt.replace_time_zone(None).to_numpy()
                for end in ("first_seen", "last_seen")
            )
            ax.hlines(own["line"], first, last, colour, lw=4)
            ax.plot(first, own["line"], marker, color=colour, label=view)
    ends = incidents.select("rank", pl.col("source", "destination").fill_null("several"))
    ax.set_yticks(
        shown["line"],
        [f"{rank}. {short(a, 20)} → {short(b, 20)}" for rank, a, b in ends.rows()],
        **PLAIN,
    )
    ax.set(ylim=(incidents.height - 0.4, -0.6), xlabel="UTC")
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    ax.grid(axis="y", color="#E4E6E8")
    ax.set_axisbelow(True)
    return with_legend(ax)
