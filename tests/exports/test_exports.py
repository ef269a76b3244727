import glob
import gzip
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
import yaml

import whyflag
from whyflag import WhyflagError
from whyflag.exports import engines
from whyflag.jobs.exporting import Export

pytestmark = pytest.mark.filterwarnings("ignore")
WORDS = [
    "a",
    "A",
    "b*",
    "b?x",
    "bx",
    "it's",
    'q"',
    "back\\",
    "\\*",
    "*/ ??/",
    "x\n-- y",
    "%_",
    "",
    "null",
    "1e-05",
    "ü€",
    "[a]",
    "80",
]
NUMBERS = [
    -math.inf,
    -1e12,
    -2.5,
    0.0,
    1e-05,
    0.1,
    0.30000000000000004,
    0.3,
    2.0**24,
    2.0**24 + 1,
    1.2345678901234567e-200,
    math.inf,
    math.nan,
    None,
]
NAMES = ["a b", "id.resp_p", "q\"'`", "*/ \n-- x", "select"]
TARGETS = ["sqlite", "duckdb", "postgres", "spark", "sigma", "c", "python", "onnx"]


@pytest.fixture(scope="module")
def postgres():
    """A server of our own, on a socket in a private folder."""
    if not (
        found := glob.glob("/usr/lib/postgresql/*/bin/initdb")
        or list(filter(None, [shutil.which("initdb")]))
    ):
        pytest.skip("PostgreSQL's initdb is not installed")
    tools, user = Path(found[0]).parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(tool, *arguments):
            subprocess.run(
                [tools / tool, "-D", f"{folder}/data", *arguments],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        call("initdb", "-U", "test", "-E", "UTF8", "--locale=C", "--no-sync")
        call("pg_ctl", "-w", "-o", f"-k {folder} -c listen_addresses=''", "start")
        yield f"host={folder} user=test dbname=postgres"
        call("pg_ctl", "-m", "immediate", "stop")


def verify(model, target, X, request, **options):
    if target == "c" and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    if target == "spark":
        request.getfixturevalue("spark")
    sql = target in TARGETS[:4]
    made = Export.of(
        model, "sql" if sql else target, **({"dialect": target} if sql else {}), **options
    )
    return made.verify(X, request.getfixturevalue("postgres") if target == "postgres" else None)


def odd_table(rng, rows, words=WORDS[:-3]):
    pools = [
        NUMBERS,
        [22, 80, 443, 8080, None],
        [*words, None],
        [True, False, None],
        [0, 1, 2**24, 2**24 + 1, 2**53 - 2, 2**53 - 1],
    ]
    kinds = [pl.Float64, pl.Int64, pl.String, pl.Boolean, pl.Int64]
    picks = [rng.integers(len(pool), size=rows) for pool in pools]
    columns = (
        pl.Series(n, [pool[i] for i in own], kind)
        for n, pool, own, kind in zip(NAMES, pools, picks, kinds, strict=True)
    )
    return pl.DataFrame(list(columns)), sum(rng.normal(size=20)[own] for own in picks)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(6))
def test_every_engine_agrees_on_random_models(target, seed, request):
    rng = np.random.default_rng(seed)
    X, merit = odd_table(rng, 1500)
    y = [merit > 0, np.where(merit > 0, "b'a\"d*/", "ok"), (merit > 0) * 1][seed % 3]
    model = whyflag.GlassBoostClassifier(
        6,
        normal="ok" if seed % 3 == 1 else None,
        categorical=[NAMES[1]],
        method="paper" if seed % 2 else "tuned",
    ).fit(X, y)
    new, _ = odd_table(rng, 1500, WORDS)
    bounds = [
        c.upper
        for path in model.tree_.paths
        for c in path
        if c.column == NAMES[0] and c.upper is not None
    ]
    near = [np.nextafter(b, to) for b in bounds for to in (-np.inf, b, np.inf)] or [0.0]
    new = pl.concat(
        [
            new,
            new.with_columns(
                pl.Series(NAMES[0], rng.choice(near, 1500)),
                pl.col(NAMES[1]) + 1,
                pl.col(NAMES[4]) + 2,
            ),
        ]
    )
    assert verify(model, target, new, request).differing == 0


@pytest.mark.parametrize("target", TARGETS)
def test_a_detectors_tree(target, flows, request):
    assert verify(whyflag.ADMNCDetector(0.1).fit(flows), target, flows, request).differing == 0


def test_verification_can_fail(flows, monkeypatch):
    model = whyflag.GlassBoostClassifier(normal="benign").fit(flows, flows["label"])
    honest = engines.run_python
    monkeypatch.setattr(
        engines, "run_python", lambda text, rows: honest(text.replace("<=", ">", 1), rows)
    )
    with pytest.raises(WhyflagError, match="It differs on row"):
        whyflag.export(model, "python", verify=flows)


def test_sigma_rules_and_refusals(flows):
    model = whyflag.GlassBoostClassifier(normal="benign").fit(
        flows, flows["label"], eval_set=(flows, flows["label"])
    )
    text = whyflag.export(model, "sigma", standard_fields=True, verify=flows)
    rules = list(yaml.safe_load_all(text))
    assert text == whyflag.export(model, "sigma", standard_fields=True)
    assert len({rule["id"] for rule in rules}) == sum(rule.flags for rule in model.rules_)
    assert rules[0]["logsource"] == {"category": "network", "service": "connection"}
    assert "held-out" in rules[0]["description"] and "orig_" not in str(rules[0]["detection"])
    X = pl.DataFrame({"a|b": np.arange(60.0)})
    other = whyflag.GlassBoostClassifier().fit(X, X["a|b"] > 30)
    for options, message in (
        ({}, "cannot name the field"),
        ({"standard_fields": True}, "no standard field"),
    ):
        with pytest.raises(WhyflagError, match=message):
            whyflag.export(other, "sigma", **options)
    with pytest.raises(WhyflagError, match="Only rules"):
        whyflag.export(whyflag.TrustExplainer().fit(X, X["a|b"] > 30), "c")


@pytest.mark.parametrize(
    ("path", "label", "normal"),
    [
        ("cic-ids2017/thursday*", "Label", "BENIGN"),
        ("iot23/*34-1*", "label", "Benign"),
        ("argus/test5*", "Label", "flow=Background-UDP-DNS"),
        ("suricata/*", "flow.alerted", "false"),
        ("nfdump/*", "flg", "......S."),
        ("unsw-nb15/*", "attack_cat", "Normal"),
    ],
)
def test_default_rules_of_each_format_export_to_sigma(run, data, path, label, normal):
    assert run("rules", data / path, "--label", label, "--normal", normal)[0] == 0
    status, out, errors = run(
        "export", "whyflag-out/model.whyflag", "--to", "sigma", "--verify", data / path
    )
    assert (status, "differs" in errors) == (0, False), errors
    if path.startswith("cic"):
        header = (
            gzip.decompress(next(data.glob(path)).read_bytes())
            .decode("utf-8-sig")
            .splitlines()[0]
            .split(",")
        )
        fields = {
            key.split("|")[0]
            for rule in yaml.safe_load_all(out)
            for name, each in rule["detection"].items()
            if name != "condition"
            for key in each
        }
        assert fields <= set(header) and any(field.startswith(" ") for field in fields)


@pytest.mark.parametrize(
    ("path", "label", "loader"),
    [
        ("cic-ids2017/thursday*", "Label", "read_csv"),
        ("zeek/slips-test9*", "conn_state", "read_json"),
    ],
)
def test_files_that_the_engine_loads_itself(run, data, path, label, loader):
    path = next(data.glob(path))
    assert run("rules", path, "--label", label, "--split", "random")[0] == 0
    query = run("export", "whyflag-out/model.whyflag", "--to", "sql", "--dialect", "duckdb")[1]
    with duckdb.connect() as engine:
        engine.execute(
            f"CREATE TABLE events AS SELECT * FROM {loader}(?, sample_size = -1)", [str(path)]
        )
        found = [row[-2] for row in engine.execute(query).fetchall()]
    assert found == whyflag.load("whyflag-out/model.whyflag").predict(whyflag.read(path)).tolist()
