"""``whyflag.report``."""

import os
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError
from whyflag.estimator import TableEstimator
from whyflag.jobs.outputs import text_writer, write_file
from whyflag.reports.page import Provenance
from whyflag.table.checks import inspect
from whyflag.table.frames import as_table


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
    table = as_table(X)
    if not table.height:
        raise WhyflagError("The table is empty: it has no rows.")
    command = f"whyflag.report(model, X{', y' * (y is not None)}, path={Path(path).name!r})"
    if model.kind == "flows":
        page = incidents_report(fitted.find(X), Provenance(command=command))
    else:
        provenance = Provenance(
            inspect(table, model.fitted_overrides(table.names)).findings, (), command
        )
        if model.kind == "admnc":
            page = anomalies_report(fitted, X, provenance)
        elif model.kind == "trust":
            page = explanations_report(fitted, fitted.explain(X, y), provenance)
        elif y is None:
            raise WhyflagError("A report on rules needs the labels: whyflag.report(rules, X, y).")
        else:
            page = rules_report(fitted, X, y, provenance)
    return write_file(path, text_writer(page))
