import numpy as np
import polars as pl
import pytest

import whyflag


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    label = rng.choice(["normal", "dos", "probe"], 600)
    label[:3] = "worm"
    size = rng.integers(0, 1000, 600)
    return pl.DataFrame(
        {
            "size": size,
            "twin": size,
            "zero": 0,
            "window": np.where(size < 200, -1, rng.integers(0, 65535, 600)),
            "ratio": np.where(size < 10, np.inf, np.where(size > 990, np.nan, rng.random(600))),
            "ttl": np.where(label == "normal", 60, 250) + rng.integers(0, 5, 600),
            "proto": np.where(label == "normal", rng.choice(["tcp", "udp"], 600), "icmp"),
            "family": np.char.upper(label),
            "flag": label != "normal",
            "y": label,
        }
    )


def kinds(findings):
    found = {}
    for finding in findings:
        found.setdefault(finding.kind, set()).update(finding.columns)
    return found


def test_findings(table, convert):
    found = kinds(whyflag.check(convert(table), "y", normal="normal"))
    assert found == {
        "restates label": {"family", "flag"},
        "shortcut": {"ttl", "proto"},
        "rare class": set(),
        "constant": {"zero"},
        "duplicate column": {"twin"},
        "missing": {"ratio"},
        "infinite": {"ratio"},
        "sentinel": {"window"},
    }


def test_keep_overrides_a_finding(table):
    findings = whyflag.check(table, -1, normal="normal", keep="flag")
    roles = dict(findings.columns["name", "role"].rows())
    assert (roles["flag"], roles["family"], roles["y"]) == ("feature", "label", "label")


def test_copies_and_conflicts_are_counted():
    frame = pl.DataFrame({"x": [1, 1, 1, 2, 2, 3], "y": ["a", "a", "b", "a", "a", None]})
    messages = {finding.kind: finding.message for finding in whyflag.check(frame, "y")}
    assert messages["duplicate rows"].startswith("3 of 5 rows")
    assert messages["conflicting labels"].startswith("3 rows")
    assert messages["missing labels"].startswith("Left out 1 row")


def test_noise_has_no_findings():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"a": rng.normal(size=500), "b": rng.integers(-5, 5, 500), "y": rng.integers(2, size=500)}
    )
    assert not whyflag.check(frame, "y")


@pytest.mark.parametrize(
    ("name", "label", "normal", "carried"),
    [
        ("unsw-nb15/*.gz", "label", None, "id,attack_cat"),
        ("nsl-kdd/KDDTest+.txt.gz", "label", "normal", "difficulty"),
        ("iot23/*34-1*", "label", "Benign", "ts,uid,id.orig_h,id.orig_p,detailed-label"),
        ("argus/test5*", "Proto", "udp", "StartTime,SrcAddr,Sport,DstAddr,Label"),
        (
            "cic-ids2017-improved",
            "Label",
            "BENIGN",
            "id,Flow ID,Src IP,Src Port,Timestamp,Attempted Category",
        ),
    ],
)
def test_carried_columns_change_no_score(data, name, label, normal, carried):
    frame = whyflag.read(data / name).sample(4000, seed=0)
    X, carried = frame.drop(label), carried.split(",")
    tables = (X, X.drop(carried), X.with_columns(pl.col(carried).shuffle(1)))
    first, *others = (
        whyflag.GlassBoostClassifier(3, normal=normal).fit(rows, frame[label]).predict_proba(rows)
        for rows in tables
    )
    assert len(np.unique(first)) > 1
    assert all(np.array_equal(first, other) for other in others)
