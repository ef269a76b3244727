"""The public data sets, as the benchmarks and the tests use them."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

import whyflag

# The files, the label column (a position if there is no header), and the normal label.
NETWORK = {
    "NSL-KDD": ("nsl-kdd/KDDTrain+.txt.gz", "label", "normal"),
    "UNSW-NB15": ("unsw-nb15/*.csv.gz", "attack_cat", "Normal"),
    "CIC 12k": ("cic-ids2017/alldays_sample_12k.csv.gz", "Label", "BENIGN"),
    "KDD99 10%": ("kddcup99/kddcup.data_10_percent.gz", "label", "normal."),
}
GENERAL = {
    "adult": ("adult/adult-train.csv.gz", "column_15", "<=50K"),
    "bank": ("bank-marketing/bank-additional-full.csv.gz", "y", "no"),
    "German Credit": ("german/german.data.gz", "column_21", 1),
    "sick": ("sick/sick.arff.gz", "Class", "negative"),
    "phoneme": ("phoneme/phoneme.csv.gz", "column_6", 0),
}
OTHER = {
    "CIC Wednesday 2k": ("cic-ids2017/wednesday_random_2000.csv.gz", "Label", "BENIGN"),
}


def load(data: Path, name: str) -> tuple[pl.DataFrame, np.ndarray]:
    path, label, normal = (NETWORK | GENERAL | OTHER)[name]
    return labelled([data / path], label, str(normal))


def labelled(paths: list[Path], label: str, normal: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the features, without ids and labels, and 1 for each row that is not normal."""
    frame = whyflag.read(paths)
    X, y = frame.drop(label), (frame[label].cast(pl.String) != normal).to_numpy() * 1
    if y.all():
        raise SystemExit(f"No row has the label {normal!r}.")
    return X.select(whyflag.Schema.infer(X).features), y


def kdd_shaped(data: Path, rows: int, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """Draw rows of NSL-KDD and make them distinct, so that merging copies cannot flatter a time."""
    X, y = load(data, "NSL-KDD")
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(y), size=rows)
    noisy = ("duration", "src_bytes", "dst_bytes", "count", "srv_count")
    X = X[drawn].with_columns(pl.col(name) + rng.random(rows).round(4) for name in noisy)
    return X, y[drawn]


def write_kdd_shaped(data: Path, rows: int, path: Path) -> Path:
    """Write a CSV with the label ``y``, a million rows at a time."""
    with path.open("wb") as file:
        for start in range(0, rows, 10**6):
            X, y = kdd_shaped(data, min(rows - start, 10**6), seed=start)
            X.with_columns(y=y).write_csv(file, include_header=not start)
    return path


ADBENCH = (
    "18_Ionosphere 20_letter 23_mammography 27_PageBlocks 28_pendigits 29_Pima 2_annthyroid "
    "31_satimage-2 32_shuttle 38_thyroid 40_vowels 44_Wilt 6_cardio"
)
SUITE = [*NETWORK, "German Credit", "Abalone 11", *ADBENCH.split()]
# The detector's settings were chosen on every second set.
DEVELOPMENT = SUITE[::2]
_RINGS = {
    "Abalone 1": range(1, 9),
    "Abalone 1, reversed": range(9, 30),
    "Abalone 9": (9, 10),
    "Abalone 11": range(11, 30),
}


def anomaly_set(data: Path, name: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the features, and 1 for each anomaly."""
    if name in ADBENCH.split():
        arrays = np.load(data / "adbench" / f"{name}.npz")
        return pl.DataFrame(arrays["X"], orient="row"), arrays["y"].astype(int)
    if name in _RINGS:
        frame = whyflag.read(data / "abalone/abalone.data.gz")
        return frame[:, :-1], np.isin(frame[:, -1], _RINGS[name]) * 1
    if name == "Arrhythmia":
        frame = whyflag.read(data / "arrhythmia/arrhythmia.data.gz")
        return frame[:, :-1], (frame[:, -1] != 1).to_numpy() * 1
    if name in ("KDD99 http", "KDD99 smtp"):
        X, y = load(data, "KDD99 10%")
        chosen = X["service"] == name.split()[1]
        return X.filter(chosen), y[chosen.to_numpy()]
    return load(data, name)


def anomaly_split(y: np.ndarray, seed: int, polluted: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Split 70/30, and keep at most 10,000 normal training rows and 6,000 test rows.

    ``polluted`` is the share of anomalies among the training rows, if there are that many.
    """
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed)
    normal = train[y[train] == 0][:10_000]
    anomalies = train[y[train] == 1][: round(len(normal) * polluted / (1 - polluted))]
    return np.concatenate([normal, anomalies]), test[:6000]
