"""A table in parts on disk gives what it gives in memory."""

import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import whyflag
from whyflag import ADMNCDetector, GlassBoostClassifier, TrustExplainer, WhyflagError
from whyflag.admnc import mixing
from whyflag.batches import Batches
from whyflag.evaluation.ranking import Ranking
from whyflag.evaluation.sketch import Sketch
from whyflag.flows.simulation import write_zeek
from whyflag.glassboost.fitting import SAMPLE
from whyflag.jobs.demo import write_demo
from whyflag.jobs.scanning import Scanner
from whyflag.shelf import Shelf
from whyflag.table.census import Census, Distinct
from whyflag.table.frames import as_table
from whyflag.table.hashing import find, mix
from whyflag.table.parts import Part
from whyflag.table.roles import Overrides
from whyflag.table.sampling import sample

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")


def lines(row, count=3000, header="a,b,c"):
    return "\n".join([header, *(row(i) for i in range(count))]) + "\n"


TEXTS = {
    "a late float": lines(lambda i: f"{i if i < 2900 else i + 0.5},x{i % 3},{i % 7}"),
    "late text": lines(lambda i: f"{'n/k' if i == 2900 else f'{i}.50'},x,{i % 7}"),
    "late codes": lines(lambda i: f"{'007' if i == 2900 else i},x,{i % 7}"),
    "a run of markers": lines(
        lambda i: f"{'NA' if 500 < i < 2500 else i},{'' if i < 2000 else i},1"
    ),
    "line breaks in quotes": lines(lambda i: f'{i},"one\ntwo, ""{i}""\nthree",{i % 7}'),
    "bad lines": lines(lambda i: ["1,2", "", "a,b,c"][i % 3] if i % 301 == 300 else f"{i},x,2"),
    "totals": lines(lambda i: f"x{i},{i},2") + "Total,5,6\n",
    "half a line": lines(lambda i: f"{i},x,2") + "3000,",
    "decimal commas": lines(lambda i: f"{i},{5 if i < 50 else 500};x;1.234", header="a;b;c"),
    "dates that settle late": lines(lambda i: f"{1 + i // 200:02}/03/2024,x,{i}"),
    "dates that stay open": lines(lambda i: f"{1 + i // 300:02}/03/2024,x,{i}"),
    "label spellings": lines(
        lambda i: f"{i},{'BENIGN' if i < 900 else 'Benign'},1", header="a,label,c"
    ),
    "no header": lines(lambda i: f"{i},x{i % 3},2.5", header="7,x0,2.5"),
    "old line ends": lines(lambda i: f"{i},x,2").replace("\n", "\r"),
    "json": lines(
        lambda i: json.dumps({"a": i, "b": "x"} | ({"c": 1.5} if i > 2900 else {})), header=""
    ),
    "arff": lines(
        lambda i: f"{i},'x y'", header="@relation r\n@attribute a real\n@attribute b string\n@data"
    ),
    "two zeek headers": "".join(
        lines(
            lambda i: f"{i}\t{i + 1}\t-",
            1500,
            f"#separator \\x09\n#fields\t{names}\n#types\tcount\tcount\tstring",
        )
        for names in ("a\tb\tc", "b\ta\tc")
    ),
}


def same_reading(paths, in_parts, size=2**12, **given):
    whole = whyflag.read_with_notes(paths, **given)
    in_parts(size)
    read = Scanner()(paths, **given)
    assert read.parts.whole is None
    assert read.parts.collect().schema == whole.frame.schema
    assert read.parts.collect().equals(whole.frame)
    assert (set(read.notes), read.origin) == (set(whole.notes), whole.origin)


@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_as_it_is_whole(name, write, in_parts):
    same_reading(write(TEXTS[name]), in_parts, label="label" if "label" in name else None)


def test_archives_and_several_files(write, flows, in_parts, tmp_path):
    write(gzip.compress(gzip.compress(flows[:1000].write_csv().encode())), "logs/a.csv.gz")
    flows[1000:2000].drop("history").write_parquet(tmp_path / "logs/b.parquet")
    flows[2000:].rename(str.upper).write_ipc(tmp_path / "logs/c.arrow")
    same_reading(tmp_path / "logs", in_parts)


@pytest.mark.parametrize(
    "name",
    [
        "iot23/*34-1*",
        "argus/test5*",
        "nfdump/*",
        "suricata/*",
        "cic-ids2017/thursday*",
        "adult/*.gz",
        "sick/*.gz",
    ],
)
def test_public_files_are_read_as_they_are_whole(name, data, in_parts):
    same_reading(sorted(data.glob(name))[: 2 if "adult" in name else 1], in_parts, 2**16)


@pytest.fixture
def files(flows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_zeek(flows, Path("conn.log"))
    write_zeek(flows.filter(label="benign"), Path("good.log"))
    table = flows.drop("ts", "uid", "id.orig_h", "id.resp_h", "id.orig_p")
    pl.concat([table, table[:200], table[:50].with_columns(label=None)]).write_csv("table.csv")
    write_demo(Path("demo"))


@pytest.mark.parametrize(
    "command",
    [
        "check table.csv --label label",
        "rules table.csv --label label --normal benign",
        "rules table.csv --label label --method paper --test conn.log",
        "rules conn.log --label label --normal benign --benign good.log",
        "rules conn.log --label label --normal benign --split time",
        "anomalies table.csv --label label --normal benign --details",
        "anomalies table.csv --baseline table.csv --all --method paper",
        "anomalies conn.log --label label --normal benign",
        "anomalies conn.log --baseline good.log",
        "explain table.csv --predictions label --normal benign",
        "explain conn.log --model demo/simulated-xgboost.json --verify 3",
    ],
)
def test_a_command_prints_and_writes_the_same(command, files, run, in_parts):
    def outcome():
        status, printed, _ = run(*command.split())
        written = {
            path.name: path.read_text() for path in Path().glob("whyflag-out/*.[ct][sx][vt]")
        }
        return status, printed.split("\n\n", 1)[-1] if "check" in command else printed, written

    whole = outcome()
    in_parts()
    assert whole[0] == 0
    assert outcome() == whole


def test_saved_models_are_applied_alike(files, run, in_parts):
    run("rules", "good.log", "conn.log", "--label", "label", "--normal", "benign", "-o", "rules")
    run("anomalies", "good.log", "--single-rows", "-o", "rows")
    run("anomalies", "good.log", "-o", "flows")
    commands = [
        "evaluate rules/model.whyflag conn.log --label label",
        "evaluate rows/model.whyflag conn.log --label label --normal benign",
        "export rules/model.whyflag --to python --verify conn.log",
        "score flows/model.whyflag conn.log",
    ]
    whole = [run(*command.split()) for command in commands]
    in_parts()
    assert [run(*command.split()) for command in commands] == whole


def test_one_way_records_are_paired_across_parts(data, in_parts):
    path = sorted(data.glob("nfdump/*"))[0]
    whole = whyflag.incidents(whyflag.read(path)).table
    in_parts()
    assert whyflag.incidents(whyflag.scan(path)).table.equals(whole)


@pytest.fixture
def small_samples(monkeypatch):
    from dataclasses import replace

    monkeypatch.setitem(SAMPLE, "tuned", 600)
    for name in ("GUARDED", "PAPER"):
        monkeypatch.setattr(mixing, name, replace(getattr(mixing, name), sample=500, wider=1500))


@pytest.mark.parametrize("method", ["tuned", "paper"])
def test_a_sampled_detector_does_not_depend_on_the_parts(method, flows, in_parts, small_samples):
    whole = ADMNCDetector(method=method).fit(flows)
    in_parts()
    model = ADMNCDetector(method=method).fit(flows.reverse().lazy())
    scores = model.score_samples(flows.lazy())
    assert scores == pytest.approx(whole.score_samples(flows), rel=1e-5)
    assert model.offset_ == np.quantile(scores, 0.01)
    assert str(model.rules_) == str(whole.rules_)
    assert [str(d) for d in model.details(flows.lazy())[:5]] == [
        str(d) for d in model.details(flows)[:5]
    ]


def test_sampled_rules_are_counted_on_all_rows(flows, in_parts, small_samples):
    whole = GlassBoostClassifier(normal="benign").fit(flows, flows["label"])
    in_parts()
    model = GlassBoostClassifier(normal="benign").fit(flows.reverse().lazy(), "label")
    assert str(model.rules_) == str(whole.rules_)
    leaves, attack = model.apply(flows.lazy()), (flows["label"] != "benign").to_numpy()
    assert [rule.training.rows for rule in model.rules_] == np.bincount(leaves).tolist()
    shares = np.bincount(leaves, attack) / np.bincount(leaves)
    assert model.predict_proba(flows)[:, 0] == pytest.approx(shares[leaves])


def test_an_explainer_asks_about_a_sample(flows, in_parts):
    def box(rows):
        return rows["resp_pkts"] < 2

    whole = TrustExplainer(box, max_model_calls=2000).fit(flows)
    in_parts()
    model = TrustExplainer(box, max_model_calls=2000).fit(flows.lazy())
    assert model.fidelity_ == whole.fidelity_ and model.fidelity_.model_calls <= 2000
    assert "sampled rows" in model.explain(flows[0]).texts()[0]
    assert np.array_equal(model.predict(flows.lazy()), whole.predict(flows))


def test_a_sample_keeps_a_rare_category(in_parts, small_samples):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"x": rng.normal(size=30_000), "kind": ["rare"] * 6 + ["usual"] * 29_994})
    in_parts()
    model = ADMNCDetector().fit(X.lazy())
    assert len(model.model_.density.fields.grid.edges[1]) == 2
    assert "only 6 have the same" in model.explain(X[0]).texts()[0]


def test_errors_name_the_row_of_the_whole(write, in_parts):
    in_parts(2**12)
    with pytest.raises(WhyflagError, match="'n/k' in row 2,901"):
        whyflag.find_anomalies(write(TEXTS["late text"]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ADMNCDetector(numeric="a").fit(whyflag.scan(write(TEXTS["late text"])))
    assert len({str(each.message) for each in caught}) == 1


def test_no_room_for_temporary_files(write, in_parts, monkeypatch):
    path = write(TEXTS["totals"])
    in_parts()
    monkeypatch.setattr("tempfile.tempdir", str(path))
    with pytest.raises(WhyflagError, match="TMPDIR"):
        whyflag.scan(path)


def test_a_pipe_is_read_once_even_if_its_types_clash(in_parts, monkeypatch, write):
    in_parts(2**12)
    with write(TEXTS["late text"]).open() as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert whyflag.scan("-").collect()["a"][[1, 2900]].to_list() == ["1.50", "n/k"]


@pytest.mark.parametrize("pieces", [1, 7])
def test_a_census_samples_as_if_it_held_all_rows(pieces, in_parts):
    rng = np.random.default_rng(0)
    values = rng.zipf(1.2, 50_000) % 10**6
    hashes, strata = mix(values.astype(np.uint64), 0), (values % 97 == 0) * 1
    in_parts()
    parts = [
        Distinct.of(hashes[at], strata[at])
        for at in np.array_split(rng.permutation(50_000), pieces)
    ]
    census = Census(Batches(parts, 2, large=True), 50_000)
    chosen, weights = census.sample(900, census.sizes(2))
    keys, first, copies = np.unique(hashes, return_index=True, return_counts=True)
    rows, expected = sample(Distinct.of(hashes).priorities, copies, 900, strata[first])
    assert np.array_equal(chosen.hashes, keys[rows]) and np.array_equal(weights, expected)


def test_a_sketch_is_exact_at_its_values_and_in_any_order():
    rng = np.random.default_rng(0)
    scores = np.concatenate(
        [-rng.lognormal(3, 2, 300_000), rng.normal(20, 9, 100_000), [5.0] * 999]
    )
    batches = Batches(np.array_split(rng.permutation(scores), 9))
    sketch, ordered = batches.reduce(Sketch.of, Sketch.merge), np.sort(scores)
    assert sketch.dropped and len(sketch) < 70_000
    assert np.array_equal(sketch.values, Sketch.of(scores).values)
    assert np.array_equal(sketch.values[:1000], ordered[:1000])
    assert np.array_equal(np.cumsum(sketch.rows), np.searchsorted(ordered, sketch.values, "right"))
    for share in (0.0001, 0.01, 0.5):
        assert sketch.quantile(share, batches) == pytest.approx(
            np.quantile(scores, share), rel=1e-12
        )
    odd = rng.random(len(scores)) < 0.05 + 0.3 * (scores < -100)
    ranking = Ranking.of(Batches([(odd, -scores)]), ())
    # Only the scores within a cell count as tied.
    assert ranking.auroc == pytest.approx(roc_auc_score(odd, -scores), abs=1e-5)
    assert ranking.average_precision == pytest.approx(
        average_precision_score(odd, -scores), abs=1e-4
    )


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([0.25, 0.07, 2.55] * 500),
        pl.Series([0.25] * 1200 + [-0.0, 0.255, float("nan"), float("inf"), 2.81]),
        pl.Series([1, -(2**40), 7] * 500),
        pl.Series(["a", None, "", "b"] * 500),
        pl.Series([None] * 50, dtype=pl.String),
        pl.Series([str(at) for at in range(50)]),
        pl.Series([1.5, None, 3.0] * 9),
    ],
)
def test_a_packed_column_keeps_every_cell(cells):
    table = as_table(cells.to_frame("x"))
    rows = np.random.default_rng(0).integers(len(cells), size=len(cells) * 3)
    plain, packed = (own.take(rows).take(rows[::2]) for own in (table, table.packed()))
    for kind in ("numeric", "categorical")[cells.dtype == pl.String :]:
        overrides = Overrides(keep=frozenset("x"), **{kind: frozenset("x")})
        schema = whyflag.Schema.infer(table.take(np.arange(1)), overrides)
        for own in (packed, pickle.loads(pickle.dumps(packed))):
            assert repr(own.column("x").to_list()) == repr(plain.column("x").to_list())
            assert schema.encode(own).values.tobytes() == schema.encode(plain).values.tobytes()


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 40), max_size=60), st.integers(0, 60))
def test_hashes_are_found_where_they_are(numbers, count):
    ordered = sorted(set(numbers[:count]))
    expected = [ordered.index(own) if own in ordered else -1 for own in numbers]
    assert find(np.array(ordered, np.uint64), np.array(numbers, np.uint64)).tolist() == expected


def test_the_oddest_rows_come_with_their_reasons(flows, in_parts):
    whole = whyflag.ADMNCDetector().fit(flows)
    scores = whole.score_samples(flows)
    in_parts()
    judged = whyflag.ADMNCDetector().fit_and_judge(flows.lazy())
    found = judged.reasons(5)
    assert judged.scores() == pytest.approx(scores, rel=1e-5)
    assert found["position"].to_list() == np.argsort(scores)[:5].tolist()
    assert found["reason"].to_list() == whole.explain(flows).texts(found["position"])


def test_rows_that_are_kept_let_go_of_their_mapped_part(monkeypatch):
    released, shelf = [], Shelf()
    monkeypatch.setattr("whyflag.shelf._let_go", lambda *span: released.append(span))
    rows = np.arange(300_000)
    frame = pl.DataFrame({"x": rows / 7, "rate": rows % 100 / 100}).with_columns(kind=pl.lit("a"))
    kept = Part(shelf.get(shelf.put(as_table(frame)))).take(rows[:5]).alone()
    assert len(released) == 1
    assert kept.table.to_frame().equals(frame[:5])
