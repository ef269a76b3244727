import gzip
import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import whyflag
from whyflag.flows.simulation import simulate_flows, write_zeek
from whyflag.jobs import streaming
from whyflag.readers.pieces import Cutter

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
KINDS = ["rules", "detector", "explainer"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, flows = tmp_path_factory.mktemp("models"), simulate_flows(6000, 2)
    write_zeek(flows, folder / "conn.log")
    rules = whyflag.learn_rules(
        folder / "conn.log",
        "label",
        whyflag.GlassBoostClassifier(normal="benign"),
        split=whyflag.Split(rows=True),
    ).model
    models = {
        "rules": rules,
        "detector": whyflag.ADMNCDetector().fit(flows),
        "explainer": whyflag.TrustExplainer(rules, normal="benign").fit(flows),
        "flows": whyflag.IncidentFinder(True).fit(flows.filter(label="benign")),
    }
    for name, model in models.items():
        whyflag.save(model, folder / name)
    return folder


@contextmanager
def live(model, *options):
    """Start ``whyflag score`` on a pipe. It is killed if it does not answer."""
    command = [sys.executable, "-m", "whyflag", "score", model, "-", "--to", "jsonl", *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A job in the background inherits an ignored SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        signal.signal(signal.SIGINT, earlier)
        (watchdog := threading.Timer(60, process.kill)).start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("conn.log", "o.csv"),
        ("t.csv.gz", "o.parquet"),
        ("t.jsonl", "o.jsonl"),
        ("t.parquet", "o.csv"),
    ],
)
def test_pieces_score_as_the_whole_does(run, saved, flows, kind, given, written, monkeypatch):
    monkeypatch.setattr(streaming, "_BLOCK", 50_000)
    monkeypatch.setattr(streaming, "_PARQUET_ROWS", 700)
    table = flows.with_columns(note=pl.lit('two\nlines, "quoted"'))
    write_zeek(flows, Path("conn.log"))
    Path("t.csv.gz").write_bytes(gzip.compress(table.write_csv().encode()))
    table.write_ndjson("t.jsonl"), table.write_parquet("t.parquet")
    status, _, errors = run("score", saved / kind, given, "-o", written)
    assert status == 0, errors
    found = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}[written[2:]](
        written, **({} if "parquet" in written else {"infer_schema_length": None})
    )
    why = whyflag.load(saved / kind).explain(flows)
    assert found["verdict"].to_list() == why.verdicts.tolist()
    assert found["score"].to_numpy() == pytest.approx(why.output)
    assert found["uid"].equals(flows["uid"]) and found["row"].to_list() == list(range(1, 3001))
    rows = found["flagged"].arg_true().to_list()
    assert rows and all(
        a.endswith(b) for a, b in zip(found["reason"][rows], why.texts(rows), strict=True)
    )
    assert not Path(f"{written}.partial").exists()


def test_a_live_stream_with_a_bad_line_and_a_new_header(saved, flows):
    lines = (saved / "conn.log").read_bytes().splitlines(True)
    swapped = [
        b"\t".join([*cells[:-2], cells[-1], cells[-2]]) + b"\n"
        for cells in (line.rstrip(b"\n").split(b"\t") for line in lines[5:10])
    ]
    expected = whyflag.load(saved / "rules").predict(whyflag.read(saved / "conn.log")[:3]).tolist()
    with live(saved / "rules") as process:

        def ask(*sent):
            process.stdin.write(b"".join(sent))
            return json.loads(process.stdout.readline())

        assert ask(*lines[:8])["verdict"] == expected[0]
        assert ask(b"cut\tshort\n", lines[8].replace(b"\t", b"\tx", 6), lines[8])["row"] == 2
        last = ask(b"#close\tnow\n", *lines[:5], *swapped[:2], swapped[4])
        assert (last["verdict"], last["label"]) == (expected[2], lines[9].split()[-1].decode())
        errors = process.communicate()[1].decode()
    assert process.returncode == 3
    assert "line 9" in errors and "line 10" in errors


def test_no_header_and_no_xgboost(saved):
    lines = b"".join((saved / "conn.log").read_bytes().splitlines(True)[7:])
    code = (
        "import atexit, sys; atexit.register(lambda: print('xgboost' in sys.modules, "
        "file=sys.stderr)); from whyflag.cli.app import main; main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "score", saved / "rules", "-", "--flagged"],
        input=lines,
        capture_output=True,
    )
    flagged = whyflag.load(saved / "rules").predict(whyflag.read(saved / "conn.log")) != "benign"
    assert (
        pl.read_csv(done.stdout, infer_schema=False)["row"].cast(int).to_list()
        == (np.flatnonzero(flagged) + 1).tolist()
    )
    assert b"order of the fit" in done.stderr and done.stderr.endswith(b"False\n")
    with live(saved / "rules") as process:
        assert b"do not have the 16 fields" in process.communicate(b"1,2,3\n")[1]


def test_an_interrupted_or_failed_run_leaves_no_whole_looking_file(run, saved, tmp_path):
    with live(saved / "rules", "-o", tmp_path / "o.jsonl") as process:
        process.stdin.write(
            b"".join((saved / "conn.log").read_bytes().splitlines(True)[:20]) + b"bad\n"
        )
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() != 0
    assert not (tmp_path / "o.jsonl").exists()
    status, _, errors = run("score", saved / "rules", saved / "conn.log", "-o", "/dev/full")
    assert (status, "No space left" in errors) == (2, True)


def test_a_flow_model_on_files_and_live(run, saved):
    day = simulate_flows(8000, 5)
    write_zeek(day, Path("new.log"))
    assert pl.read_csv(run("score", saved / "flows", "new.log")[1].encode())["stands_out"][0]
    with live(saved / "flows") as process:
        alerts = pl.read_ndjson(process.communicate(Path("new.log").read_bytes())[0])
    sources = set(alerts.filter(view="source")["source"])
    assert (
        {"10.0.1.23", "10.0.1.41", "203.0.113.9"}
        <= sources
        <= set(day.filter(pl.col("label") != "benign")["id.orig_h"])
    )
    assert "10.0.1.15" in alerts.filter(view="flow")["source"]


def test_windows_close_while_the_log_goes_on(saved):
    from whyflag.flows.live import Watcher

    watcher, day = Watcher(whyflag.load(saved / "flows")), simulate_flows(8000, 5)
    alerts = pl.concat(
        watcher.feed(part)
        for part in day.filter(pl.col("ts") % 86400 < 16.5 * 3600).iter_slices(200)
    )
    assert "203.0.113.9" in alerts["source"]
    assert len(watcher.open) < 30


def test_single_records(saved, flows):
    rules, detector = whyflag.load(saved / "rules"), whyflag.load(saved / "detector")
    table = flows[:400].with_columns(pl.col("history").replace("Dd", "new"))
    assert [rules.predict_one(row) for row in table.to_dicts()] == rules.predict(table).tolist()
    assert [detector.score_one(row) for row in table.to_dicts()] == detector.score_samples(
        table
    ).tolist()
    with pytest.raises(whyflag.WhyflagError, match="lacks"):
        rules.predict_one({"other": 1})


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_rows_have_not_drifted_and_shifted_ones_have(saved, kind):
    model = whyflag.load(saved / kind)
    assert not any(
        whyflag.evaluate(model, simulate_flows(rows, seed)).drift
        for rows, seed in [*((1000, s) for s in range(10, 20)), (100_000, 3)]
    )
    shifted = simulate_flows(1000, 3).with_columns(
        pl.col("orig_bytes", "resp_bytes", "duration") * 30, pl.col("id.resp_p") + 1
    )
    assert whyflag.evaluate(model, shifted).drift


def test_a_refit_is_told_from_a_new_ranking():
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(6000, 3)), list("abc"), orient="row")
    model = whyflag.GlassBoostClassifier().fit(
        X[:2000], X["a"][:2000] > 0, eval_set=(X[2000:3000], X["a"][2000:3000] > 0)
    )
    moved, other = (
        whyflag.evaluate(model, X[3000:], y[3000:]).advice for y in (X["a"] > 1, X["b"] > 0)
    )
    assert (moved.needs_ranking, other.needs_ranking) == (False, True)
    assert moved.refitted.score(X, X["a"] > 1) > 0.99


def test_the_real_shift_of_nsl_kdd(run, data):
    run("rules", data / "nsl-kdd/KDDTrain+.txt.gz", "--label", "label", "--normal", "normal")
    arguments = "evaluate", "whyflag-out/model.whyflag", data / "nsl-kdd/KDDTest+.txt.gz"
    assert run(*arguments)[0] == 4
    status, out, _ = run(*arguments, "--label", "label", "--refit", "new.whyflag")
    assert (status, "at the fit it was 99" in " ".join(out.split())) == (4, True)
    assert set(whyflag.load("new.whyflag").features_) <= set(whyflag.load(arguments[1]).features_)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("rules", "held-out rows: accuracy"),
        ("detector", "fitted on 6,000 rows"),
        ("explainer", "agrees with the model"),
        ("flows", "of a baseline"),
    ],
)
def test_show(run, saved, kind, words):
    assert words in " ".join(run("show", saved / kind)[1].split())


@pytest.mark.parametrize("names", [["n0", "n1", "c0"], ["kind", "state", "x"], ["é", "ü", "ö"]])
def test_rows_that_resemble_the_names_are_not_searched_for_a_header(names):
    header, rows = ",".join(names).encode() + b"\n", b"kind 0,1.5,n 1\n" * 5000
    cutter = Cutter("log", names, names, print, None)
    pieces = list(cutter.cut(header + rows + header + rows))
    assert [(piece.header, piece.lines) for piece in pieces] == [(header, rows)] * 2
    assert len(cutter._suspects(rows + header)) == 1
