"""``whyflag.plots``: the reports' figures, as functions that return matplotlib axes."""

from whyflag.reports.anomaly_plots import plot_scores, plot_timeline
from whyflag.reports.rule_plots import (
    plot_confusion,
    plot_correlations,
    plot_rankings,
    plot_recall,
    plot_sweep,
)
from whyflag.reports.tree_plot import plot_tree
from whyflag.reports.trust_plots import (
    plot_contributions,
    plot_densities,
    plot_importances,
    plot_mcc,
)

__all__ = [
    "plot_confusion",
    "plot_contributions",
    "plot_correlations",
    "plot_densities",
    "plot_importances",
    "plot_mcc",
    "plot_rankings",
    "plot_recall",
    "plot_scores",
    "plot_sweep",
    "plot_timeline",
    "plot_tree",
]
