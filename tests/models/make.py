"""Save a model of each kind in today's format, with its results on rows.csv.

Run this when the format version changes. The files of released versions stay as they are.
"""

from pathlib import Path

import whyflag
from whyflag.flows.simulation import simulate_flows
from whyflag.modelfile import FORMAT_VERSION

HERE = Path(__file__).parent


def results(model, rows):
    if isinstance(model, whyflag.IncidentFinder):
        return model.find(rows).table.select(verdict="example_rows", score="score")
    return model.explain(rows).to_frame()["verdict", "score"]


def main():
    flows, held = simulate_flows(3000, seed=5), simulate_flows(1000, seed=6)
    rules = whyflag.GlassBoostClassifier(normal="benign")
    models = [rules.fit(flows, flows["label"], eval_set=(held, held["label"]))]
    models.append(whyflag.ADMNCDetector(0.1, n_components=3).fit(flows))
    models.append(whyflag.TrustExplainer(rules, 12, "benign").fit(flows))
    models.append(whyflag.IncidentFinder(True).fit(flows.filter(label="benign")[:600]))
    if not (HERE / "rows.csv").exists():
        simulate_flows(40, seed=7).write_csv(HERE / "rows.csv")
    for model in models:
        path = HERE / f"{model.kind}-{FORMAT_VERSION}.whyflag"
        if path.exists():
            continue
        whyflag.save(model, path)
        results(model, whyflag.read(HERE / "rows.csv")).write_json(path.with_suffix(".json"))


if __name__ == "__main__":
    main()
