"""A tree as an outline: one line for each node, so that long conditions never collide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from whyflag import wording
from whyflag.admnc.detector import ADMNCDetector
from whyflag.admnc.pruning import prune, scatter
from whyflag.glassboost.classifier import GlassBoostClassifier
from whyflag.reports.drawing import COLOURS, GREY, INK, PLAIN, prepared, short
from whyflag.table.frames import spell
from whyflag.trees.tree import Node, Tree

_MOST_LINES = 130
_WIDTH, _INDENT, _FIGURES = 100, 2.2, 58  # in hundredths of the width


@dataclass(frozen=True)
class _Look:
    figures: str
    colour: Any
    pruned: bool = False


def plot_tree(model: GlassBoostClassifier | ADMNCDetector, ax: Axes | None = None) -> Axes:
    """Rules are coloured by class and purity. A detector's tree is coloured by anomaly level, and
    its pruned nodes are grey."""
    tree, look = (
        _of_rules(model) if isinstance(model, GlassBoostClassifier) else _of_detector(model)
    )
    nodes = list(_shown(tree))
    ax = prepared(ax, 0.3 + 0.23 * len(nodes), 10.5)
    texts = [
        short(n.condition or "all rows", int(1.3 * (_FIGURES - n.depth * _INDENT))) for n in nodes
    ]
    right = (
        min(
            max(n.depth * _INDENT + len(text) / 1.15 for n, text in zip(nodes, texts, strict=True)),
            _FIGURES,
        )
        + 4
    )
    last_at: dict[int, int] = {}
    for line, node in enumerate(nodes):
        own, left = look(node), 1 + node.depth * _INDENT
        ax.axhspan(line - 0.5, line + 0.5, color="#F5F7F8", lw=0, zorder=0, visible=line % 2 == 1)
        if node.depth:
            ax.plot(
                [left - _INDENT, left - _INDENT, left],
                [last_at[node.depth - 1], line, line],
                color=GREY,
                lw=0.8,
                zorder=1,
            )
        last_at[node.depth], leaf = line, node.last - node.first == 1
        ax.plot(left, line, "s" if leaf else "o", ms=9, mfc="white", mec="none")
        ax.plot(
            left,
            line,
            "s" if leaf else "o",
            ms=9,
            mfc="#E4E6E8" if own.pruned else own.colour,
            mec=GREY,
            mew=0.6,
        )
        style = {"va": "center", "color": GREY if own.pruned else INK, "size": 8.5, **PLAIN}
        ax.text(
            left + 1.3,
            line,
            texts[line],
            **style,
        )
        ax.text(right, line, own.figures, **style)
    ax.set(xlim=(0, _WIDTH), ylim=(len(nodes) - 0.4, -0.6))
    ax.set_axis_off()
    return ax


def _shown(tree: Tree) -> Iterator[Node]:
    """Leave out the deepest levels of a tree that would not fit a page."""
    nodes = tree.nodes()
    depth = np.searchsorted(
        np.cumsum(np.bincount([node.depth for node in nodes])), _MOST_LINES, "right"
    )
    return (node for node in nodes if node.depth < depth)


def _of_rules(model: GlassBoostClassifier) -> tuple[Tree, Callable[[Node], _Look]]:
    classes, weights = model.model_.about.classes, model.model_.weights

    def look(node: Node) -> _Look:
        sums, leaf = weights[node.first : node.last].sum(axis=0), node.last - node.first == 1
        code = model.model_.about.verdicts[node.first] if leaf else int(sums.argmax())
        purity, chance = sums[code] / sums.sum(), 1 / len(sums)
        colour = COLOURS[
            (code if classes.normal is None else int(code != classes.normal)) % len(COLOURS)
        ]
        text = (
            f"{wording.percent(sums.sum() / weights.sum())} of rows, {wording.percent(purity)} "
            f"{short(spell(classes.values[code]), 16)}"
        )
        return _Look(
            text + f"  → rule {node.first + 1}" * leaf,
            to_rgba(colour, 0.15 + 0.85 * max(purity - chance, 0) / (1 - chance)),
        )

    return model.tree_, look


def _of_detector(model: ADMNCDetector) -> tuple[Tree, Callable[[Node], _Look]]:
    surrogate = model.surrogate_
    kept, merged = prune(surrogate.full, surrogate.sums[0], surrogate.penalty)

    def look(node: Node) -> _Look:
        sums = surrogate.sums[0, node.first : node.last].sum(axis=0)
        share = surrogate.sums[:, node.first : node.last, 0].sum() / surrogate.sums[..., 0].sum()
        mean, pruned = sums[1] / max(sums[0], 1), node.depth > len(kept.paths[merged[node.first]])
        text = (
            f"{wording.percent(share)} of rows, mean {mean:.2g}, variance "
            f"{scatter(sums) / max(sums[0], 1):.1g}"
        )
        anomalous = mean < surrogate.adt and node.depth == len(kept.paths[merged[node.first]])
        return _Look(
            text + ", anomalous" * int(anomalous),
            colormaps["OrRd"](0.9 * (1 - mean / surrogate.ndt)),
            pruned,
        )

    return surrogate.full, look
