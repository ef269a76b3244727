"""``whyflag.report``."""

import os
from pathlib import Path
from typing import Any

from whyflag.admnc.judged import Judged
from whyflag.compute import thread_count
from whyflag.errors import WhyflagError
from whyflag.estimator import TableEstimator
from whyflag.jobs.outputs import text_writer, write_file
from whyflag.reports.page import Provenance
from whyflag.table.checks import inspect
from whyflag.table.labelling import with_labels
from whyflag.table.parts import Parts, is_deferred


def report(model: Any, X: Any, y: Any = None, path: str | os.PathLike[str] = "report.html") -> Path:
    """Write one HTML file on what a fitted model does with the rows of ``X``.

    Rules need the labels ``y``, best of rows that they were not fitted on. For an explainer, ``y``
    is the black box's verdicts, if it is not at hand itself.
    """
    from whyflag.reports.of_anomalies import anomalies_report, incidents_report
    from whyflag.reports.of_explanations import explanations_report
    from whyflag.reports.of_rules import rules_report

    if not isinstance(model, TableEstimator):
        raise WhyflagError(f"A report is on one of whyflag's models, not a {type(model).__name__}.")
    fitted: Any = model
    parts = Parts.of(X, thread_count(model.n_jobs))
    if not parts.height:
        raise WhyflagError("The table is empty: it has no rows.")
    command = f"whyflag.report(model, X{', y' * (y is not None)}, path={Path(path).name!r})"
    if model.kind == "flows":
        return write_file(
            path, text_writer(incidents_report(fitted.find(parts), Provenance(command=command)))
        )
    if model.kind == "trust" and y is None and not is_deferred(X):
        y = fitted.model_verdicts(X)  # the model needs the user's own type of table
    if y is not None and model.kind != "admnc":
        parts = with_labels(parts, y)
    provenance = Provenance(
        inspect(parts, model.fitted_overrides(parts.names)).findings, (), command
    )
    if model.kind == "admnc":
        page = anomalies_report(fitted, Judged.of(fitted.model_, parts), provenance)
    elif model.kind == "trust":
        page = explanations_report(fitted, fitted.explain_all(parts), provenance)
    elif y is None:
        raise WhyflagError("A report on rules needs the labels: whyflag.report(rules, X, y).")
    else:
        page = rules_report(fitted, parts, provenance)
    return write_file(path, text_writer(page))
