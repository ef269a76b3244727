"""whyflag flags rows of a table and says why.

The public names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whyflag import spark as spark
    from whyflag.admnc.detector import ADMNCDetector as ADMNCDetector
    from whyflag.admnc.synthetic import make_synthetic as make_synthetic
    from whyflag.errors import WhyflagError as WhyflagError
    from whyflag.errors import WhyflagWarning as WhyflagWarning
    from whyflag.explanation import Explanation as Explanation
    from whyflag.flows.finder import IncidentFinder as IncidentFinder
    from whyflag.flows.finder import incidents as incidents
    from whyflag.glassboost.classifier import GlassBoostClassifier as GlassBoostClassifier
    from whyflag.glassboost.sweep import rankings as rankings
    from whyflag.glassboost.sweep import sweep as sweep
    from whyflag.jobs.anomalies import find_anomalies as find_anomalies
    from whyflag.jobs.checking import check as check
    from whyflag.jobs.evaluating import evaluate as evaluate
    from whyflag.jobs.explaining import explain_model as explain_model
    from whyflag.jobs.exporting import export as export
    from whyflag.jobs.holding import Split as Split
    from whyflag.jobs.reading import read as read
    from whyflag.jobs.reading import read_with_notes as read_with_notes
    from whyflag.jobs.reporting import report as report
    from whyflag.jobs.rules import learn_rules as learn_rules
    from whyflag.jobs.scanning import scan as scan
    from whyflag.jobs.storage import load as load
    from whyflag.jobs.storage import save as save
    from whyflag.readers.options import ReadOptions as ReadOptions
    from whyflag.reports import plots as plots
    from whyflag.table.schema import Schema as Schema
    from whyflag.trees.conditions import Condition as Condition
    from whyflag.trees.tree import Tree as Tree
    from whyflag.trust.explainer import TrustExplainer as TrustExplainer

_MODULES = {
    "ADMNCDetector": "admnc.detector",
    "Condition": "trees.conditions",
    "Explanation": "explanation",
    "GlassBoostClassifier": "glassboost.classifier",
    "IncidentFinder": "flows.finder",
    "ReadOptions": "readers.options",
    "Schema": "table.schema",
    "Split": "jobs.holding",
    "Tree": "trees.tree",
    "TrustExplainer": "trust.explainer",
    "WhyflagError": "errors",
    "WhyflagWarning": "errors",
    "check": "jobs.checking",
    "explain_model": "jobs.explaining",
    "evaluate": "jobs.evaluating",
    "export": "jobs.exporting",
    "find_anomalies": "jobs.anomalies",
    "incidents": "flows.finder",
    "learn_rules": "jobs.rules",
    "load": "jobs.storage",
    "make_synthetic": "admnc.synthetic",
    "rankings": "glassboost.sweep",
    "read": "jobs.reading",
    "read_with_notes": "jobs.reading",
    "report": "jobs.reporting",
    "save": "jobs.storage",
    "scan": "jobs.scanning",
    "sweep": "glassboost.sweep",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("whyflag")
    if name in ("plots", "spark"):
        return import_module("whyflag.spark" if name == "spark" else "whyflag.reports.plots")
    if name not in _MODULES:
        raise AttributeError(f"module 'whyflag' has no attribute {name!r}")
    return getattr(import_module(f"whyflag.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "plots", "spark"]
