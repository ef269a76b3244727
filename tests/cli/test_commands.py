import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import whyflag
from whyflag.flows.simulation import write_zeek

RULES = ("--label", "label", "--normal", "benign")


@pytest.fixture
def log(flows, tmp_path):
    write_zeek(flows, tmp_path / "conn.log")
    return tmp_path / "conn.log"


def test_demo(run):
    status, out, _ = run("demo")
    assert status == 0
    assert out.startswith("This data is simulated")
    assert "$ whyflag rules whyflag-demo/simulated-conn.log --label label" in out
    flows = whyflag.read("whyflag-demo/simulated-conn.log")
    first = pl.read_csv("whyflag-demo/incidents/incidents.csv")["example_ids"].head(8)
    found = flows.filter(pl.col("uid").is_in(first.str.split(" ").explode().implode()))
    assert set(found["label"]) >= set(flows["label"]) - {"benign"}
    assert whyflag.load("whyflag-demo/rules/model.whyflag").score(flows, flows["label"]) > 0.97
    assert max(len(line) for line in out.splitlines() if not line.startswith("$")) <= 80


def test_figures_are_of_the_saved_model_on_the_test_file(run, flows, tmp_path):
    write_zeek(flows[::2], tmp_path / "train.log")
    flows[1::2].write_parquet("test.parquet")
    status, out, _ = run("rules", "train.log", *RULES, "--test", "test.parquet", "--json")
    summary, model = json.loads(out), whyflag.load("whyflag-out/model.whyflag")
    wrong = (model.predict(flows[1::2]) == "benign") != (
        flows[1::2]["label"] == "benign"
    ).to_numpy()
    accuracy = summary["held_out"]["quality"]["accuracy"]
    assert (status, accuracy["rows"], accuracy["hits"]) == (0, 1500, 1500 - wrong.sum())
    seen = set(flows[::2][model.schema_.features].rows())
    copies = sum(row in seen for row in flows[1::2][model.schema_.features].rows())
    assert summary["held_out_copies_of_training_rows"] == copies > 0
    assert (
        Path("whyflag-out/rules.txt")
        .read_text("utf-8")
        .startswith(f"{model.rules_[0]} Its training flows are")
    )


def test_memorised_copies_cannot_flatter(run):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"x": rng.random(60), "z": rng.random(60), "y": rng.integers(2, size=60)})
    pl.concat([rows] * 50).with_row_index("n").write_csv("t.csv")
    summary = json.loads(run("rules", "t.csv", "--label", "-1", "--json")[1])
    assert summary["held_out_copies_of_training_rows"] == 0
    assert summary["held_out"]["quality"]["accuracy"]["value"] < 0.75


def test_split_by_time(run, log, flows):
    summary = json.loads(run("rules", log, *RULES, "--split", "time", "--json")[1])
    latest = dict(flows.tail(900)["label"].value_counts().rows())
    assert {k: v["rows"] for k, v in summary["held_out"]["quality"]["by_label"].items()} == latest


def test_leaks_are_left_out_unless_kept(run, flows):
    flows.select("orig_pkts", "label", bad=pl.col("label") != "benign").write_csv("t.csv")
    assert "Left out 'bad': it restates the label" in run("rules", "t.csv", *RULES)[1]
    assert json.loads(run("rules", "t.csv", *RULES, "--keep", "bad", "--json")[1])["features"] == [
        "bad"
    ]


def test_budget_and_fidelity_are_reported(run, log):
    out = run(
        "rules",
        log,
        "--predictions",
        "label",
        "--normal",
        "benign",
        "--max-false-positive-rate",
        0.02,
    )[1]
    assert "Fidelity: the rules agree" in out
    assert "budget was 2.0%; held-out rows reached" in out


def test_skipped_lines_exit_3(run, log):
    log.write_text(log.read_text() + "1767657599.0\tCabc\t10.0")
    for command in ("rules", "check"):
        status, _, err = run(command, log, *RULES)
        assert status == 3
        assert "skipped 1 line (half written): line 3008" in err


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [
        ("", "y", "no rows"),
        ("x,y\n", "y", "no rows"),
        ("x,y\n1,a\n2,a\n", "y", "one class"),
        ("x,label\n1,a\n2,b\n", "lable", "Did you mean 'label'"),
        ("x,y\n1,a\n2,b\n", "0", "Positions run from 1 to 2"),
        ("x,y\n1,\n2,\n", "y", "No row has a label"),
        ("x,y\n1,0.5\n2,0.7\n", "y", "continuous"),
        ("x,y\n" + "1,a\n1,b\n" * 30, "y", "constant"),
        ("y\na\nb\n", "1", "no column but the label"),
    ],
)
def test_mistakes_exit_2_and_leave_earlier_outputs(run, write, content, label, cause):
    earlier = write("earlier", "whyflag-out/rules.txt")
    status, out, err = run("rules", write(content), "--label", label)
    assert (status, out, earlier.read_text()) == (2, "", "earlier")
    assert cause in err


def test_outputs_are_replaced_as_a_set(tmp_path, write):
    from whyflag.jobs.outputs import text_writer, write_outputs

    def contents():
        return {p.name: p.read_text() for p in tmp_path.iterdir() if "files" not in p.name}

    write("mine", "report.html")
    write_outputs(tmp_path, {"a": text_writer("1"), "b": text_writer("1")})
    with pytest.raises(whyflag.WhyflagError, match="cannot be written"):
        write_outputs(tmp_path, {"a": text_writer("2"), "b": lambda path: path.read_text()})
    assert contents() == {"report.html": "mine", "a": "1", "b": "1"}
    write_outputs(tmp_path, {"a": text_writer("3")})
    assert contents() == {"report.html": "mine", "a": "3"}


def test_hostile_text_stays_text(run):
    kinds = ["\x1b[31m[bold]x", "b", "c"] * 30
    pl.DataFrame({"[red]\x1b]0;t\x07": kinds, "y": ["\x1b[2J[/]", "ok", "ok"] * 30}).write_csv(
        "t.csv"
    )
    for command in (("rules", "--test", "t.csv"), ("check",)):
        status, out, err = run(*command, "t.csv", "--label", "y")
        assert status == 0
        assert "[red]\\x1b" in out
        assert not {"\x1b", "\x07"} & set(out + err)


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "whyflag", "rules", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "numba", "sklearn", "xgboost"}


def test_a_read_only_install_compiles_once(tmp_path):
    package = shutil.copytree(
        Path(whyflag.__file__).parent,
        tmp_path / "site/whyflag",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file in the cache folder's place keeps even root from writing there.
    for folder in [package, *filter(Path.is_dir, package.iterdir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    code = "import numpy, whyflag.table.hashing as h; h.mix(numpy.zeros(1, 'u8'), 1)"

    def compiles(cache):
        env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        env |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
        done = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, check=True
        )
        return b"compiling its kernels" in done.stderr

    assert [compiles(tmp_path / name) for name in ("home", "home", "blocked")] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("nsl-kdd/KDDTrain+.txt.gz", "--label label --normal normal", 0.99),
        ("unsw-nb15", "--label label", 0.9),
        ("cic-ids2017/alldays_sample_12k.csv.gz", "--label Label --normal BENIGN", 0.98),
        ("cic-ids2017/thursday_webattacks_10180.csv.gz", "--label Label", 0.9),
        ("adult/*.csv.gz", "--label -1", 0.84),
    ],
)
def test_rules_on_public_files(run, data, name, options, least):
    status, out, _ = run("rules", data / name, *options.split(), "--json")
    summary, model = json.loads(out), whyflag.load("whyflag-out/model.whyflag")
    accuracy = summary["held_out"]["quality"]["accuracy"]
    assert status == 0 and least < accuracy["value"] < 1
    frame = whyflag.read(data / name)
    label = options.split()[1].replace("-1", frame.columns[-1])
    right = model.training_.quality.accuracy.hits + accuracy["hits"]
    assert model.score(frame, frame[label]) == pytest.approx(right / len(frame), abs=1e-12)
