"""The public data sets, as the benchmarks and the tests use them."""

from pathlib import Path

import numpy as np
import polars as pl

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
    """Return the features, without ids and labels, and 1 for each row that is not normal."""
    path, label, normal = (NETWORK | GENERAL | OTHER)[name]
    frame = whyflag.read(data / path)
    X = frame.drop(label)
    return X.select(whyflag.Schema.infer(X).features), (frame[label] != normal).to_numpy() * 1


def kdd_shaped(data: Path, rows: int, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """Draw rows of NSL-KDD and make them distinct, so that merging copies cannot flatter a time."""
    X, y = load(data, "NSL-KDD")
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(y), size=rows)
    noisy = ("duration", "src_bytes", "dst_bytes", "count", "srv_count")
    X = X[drawn].with_columns(pl.col(name) + rng.random(rows).round(4) for name in noisy)
    return X, y[drawn]
