"""What all figures share: colours, axes, and labels that stay text."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whyflag import wording

# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
BLUE, RED, GREY, INK = "#0072B2", "#D55E00", "#9AA0A6", "#202428"
COLOURS = (BLUE, RED, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")
PLAIN: dict[str, Any] = {"parse_math": False}  # or a $ in a name would start a formula
Draw = Callable[[Axes], object]


def short(text: object, most: int = 32) -> str:
    """Make the user's text fit a label. Its two ends are kept, since names often differ there."""
    whole = wording.visible(str(text))
    return (
        whole if len(whole) <= most else f"{whole[: most * 3 // 5]}…{whole[-(most * 2 // 5 - 1) :]}"
    )


def prepared(ax: Axes | None, height: float = 3.0, width: float = 5.4) -> Axes:
    """Return the given axes, or new ones. A figure of a report takes the size that is asked for."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif isinstance(ax.figure, Figure) and ax.figure.get_label() == "report":
        ax.figure.set_size_inches(width, height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bars(
    ax: Axes | None,
    names: Sequence[object],
    series: Mapping[str, Iterable[float]],
    label: str,
    colours: Sequence[Any] = COLOURS,
) -> Axes:
    """Draw a group of horizontal bars for each name, from the top down."""
    ax = prepared(ax, 1.0 + len(names) * (0.14 + 0.1 * len(series)))
    places, thick = np.arange(len(names)), 0.8 / len(series)
    for at, (title, values) in enumerate(series.items()):
        ax.barh(
            places - 0.4 + thick * (at + 0.5), list(values), thick, label=title, color=colours[at]
        )
    ax.set_yticks(places, [short(name, 28) for name in names], **PLAIN)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.set_xlabel(label, **PLAIN)
    return with_legend(ax) if len(series) > 1 else ax


def with_legend(ax: Axes) -> Axes:
    """Put the legend above the plot, where it covers nothing."""
    handles, labels = ax.get_legend_handles_labels()
    legend = ax.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0.1,
        handlelength=1,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def svg(draw: Draw, title: str) -> Markup:
    """Draw a figure for a page. matplotlib escapes its text, which stays text."""
    style = {"svg.fonttype": "none", "svg.hashsalt": title, "font.size": 9, "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure, text = Figure(layout="constrained"), io.StringIO()
        figure.set_label("report")
        draw(figure.add_subplot())
        figure.savefig(
            text,
            format="svg",
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
            transparent=True,
        )
    return Markup(re.sub(r"(?s)^.*?<svg", "<svg role='img'", text.getvalue(), count=1))
