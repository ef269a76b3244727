"""What a report adds to a run on a million rows."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import whyflag
from benchmarks.datasets import kdd_shaped
from benchmarks.measuring import Row, duration, side_by_side
from whyflag.flows.simulation import simulate_flows
from whyflag.reports.of_anomalies import anomalies_report, incidents_report
from whyflag.reports.of_explanations import explanations_report
from whyflag.reports.of_rules import rules_report
from whyflag.reports.page import Provenance
from whyflag.table.labelling import with_labels
from whyflag.table.parts import Parts


def costs(data: Path) -> Iterator[Row]:
    X, y = kdd_shaped(data, 1_000_000)
    test = X[700_000:], y[700_000:]
    rules = whyflag.GlassBoostClassifier().fit(X[:700_000], y[:700_000], eval_set=test)
    detector, explainer = whyflag.ADMNCDetector(), whyflag.TrustExplainer().fit(X, y)
    judged, explained = (
        detector.fit_and_judge(X),
        explainer.explain_all(with_labels(Parts.of(X), y)),
    )
    held_out = with_labels(Parts.of(test[0]), test[1])
    # Each as its command makes it, from what the run has already computed, and from Python.
    jobs = {
        "rules": (partial(rules_report, rules, held_out, Provenance(), "held out"), (rules, X, y)),
        "odd rows": (
            lambda: anomalies_report(detector, replace(judged), Provenance()),
            (detector, X, None),
        ),
        "explanations": (
            partial(explanations_report, explainer, explained, Provenance()),
            (explainer, X, y),
        ),
    }
    found = whyflag.incidents(flows := simulate_flows(1_000_000))
    jobs["incidents"] = (partial(incidents_report, found, Provenance()), (found.model, flows, None))
    for name, (job, arguments) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            added, whole = side_by_side(
                job, partial(whyflag.report, *arguments, Path(folder, "r.html")), repeats=3
            )
        yield {
            "report": name,
            "added to the command": duration(added),
            "`whyflag.report`": duration(whole),
            "size": f"{len(job().encode()) / 1e6:.2f} MB",
        }


TABLES = {"reports": costs}
