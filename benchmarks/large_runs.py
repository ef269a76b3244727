"""The programs that ``large.py`` times. Each prints the start of its stages."""

import logging
import sys
import time


def stage(name: str) -> None:
    print(f"{time.time()}\t{name}")


class _Stages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stage(record.getMessage())


def anomalies(path: str) -> None:
    import whyflag

    judged = whyflag.ADMNCDetector().fit_and_judge(whyflag.scan(path).drop("y"))
    stage("Explaining the top 400")
    assert len(judged.reasons(400)) == 400


def anomalies_by_hand(path: str) -> None:
    import numpy as np
    import pandas as pd
    import shap
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    stage("Reading")
    X = _codes(pd.read_csv(path).drop(columns="y"))
    stage("Fitting the mixtures")
    forest = IsolationForest(n_jobs=-1).fit(X)
    stage("Scoring")
    with parallel_config("threading", n_jobs=-1):
        scores = forest.score_samples(X)
    stage("Explaining the top 400")
    shap.TreeExplainer(forest).shap_values(X[np.argpartition(scores, 400)[:400]])


def rules_by_hand(path: str) -> None:
    import pandas as pd
    from sklearn.model_selection import train_test_split

    from benchmarks.by_hand import PaperSteps

    frame = pd.read_csv(path)
    y = frame.pop("y").to_numpy()
    X, X_test, y, y_test = train_test_split(_codes(frame), y, test_size=0.3, random_state=0)
    print((PaperSteps().fit(X, y).predict(X_test) == y_test).mean())


def _codes(frame):
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].factorize()[0]
    return frame.to_numpy("float32")


if __name__ == "__main__":
    logging.getLogger("whyflag.progress").setLevel(logging.INFO)
    logging.getLogger("whyflag.progress").addHandler(_Stages())
    stage("Importing")
    globals()[sys.argv[1]](sys.argv[2])
    stage("Done")
