import math

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyflag
from benchmarks.datasets import anomaly_set, anomaly_split
from tests.printed import recount, selects
from whyflag import ADMNCDetector, WhyflagError
from whyflag.flows.simulation import simulate_flows
from whyflag.trees.conditions import conjunction

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
SETTINGS = pytest.mark.parametrize(
    "settings", [{}, {"assume_clean": True}, {"method": "paper"}], ids=["tuned", "clean", "paper"]
)


@parametrize_with_checks([ADMNCDetector(), ADMNCDetector(method="paper")])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def shop(rng, rows):
    """A table whose columns depend on one another."""
    kind = rng.integers(4, size=rows)
    items = rng.integers(1, 9, rows)
    return pl.DataFrame(
        {
            "kind": np.array(["book", "tool", "toy", "sofa"])[kind],
            "aisle": kind * 10 + 3,
            "items": items,
            "price": (items * 5.0**kind * rng.lognormal(0, 0.1, rows)).round(2),
            "tip": pl.Series(
                np.where(rng.random(rows) < 0.2, np.nan, rng.exponential(size=rows))
            ).fill_nan(None),
            "shop": rng.zipf(1.4, rows).clip(max=3000).astype(str).astype(object) + "x",
            "tax": np.zeros(rows),
        }
    )


def nasty(rng, rows):
    values = [-math.inf, -1e300, -2.5, 0, 1e-300, 0.1, 3, 2**53, 1.7e308, math.inf, math.nan]
    columns = {}
    for at in range(rng.integers(1, 6)):
        own = rng.choice(values, rng.integers(1, 6))
        cells = rng.choice(own, rows, p=rng.dirichlet(np.full(len(own), 0.4)))
        columns[f"n{at}"] = np.where(
            rng.random(rows) < rng.choice([0, 0.5]), rng.normal(size=rows).round(2), cells
        )
    for at in range(rng.integers(3)):
        words = ["a", "b c", "missing", None, "d"][: rng.integers(1, 6)]
        columns[f"c{at}"] = pl.Series(
            [words[i] for i in rng.zipf(2, rows) % len(words)], dtype=pl.String
        )
    return pl.DataFrame(columns)


@SETTINGS
@pytest.mark.parametrize("seed", range(12))
def test_extreme_tables_get_finite_scores_and_true_reasons(settings, seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = nasty(rng, rng.choice([10, 60, 700]))
    new = X.with_columns(
        pl.Series(c.name, rng.choice([0.05, -math.inf, 1e308, 7, math.nan], len(X)))
        for c in X[:, :1]
    )
    model, rows = (
        ADMNCDetector(0.3, random_state=seed, **settings).fit(X),
        pl.concat([X[:60], new[:60]]),
    )
    why = model.explain(rows)
    assert np.isfinite(why.values).all()
    assert why.values.sum(axis=1) + why.base_values == pytest.approx(why.output, rel=1e-9, abs=1e-6)
    for text, row in zip(why.texts(), rows.to_dicts(), strict=True):
        recount(text, row, X)
    assert all(str(each) for each in model.details(rows))
    whyflag.save(model, tmp_path / "m")
    assert whyflag.load(tmp_path / "m").explain(rows).texts() == why.texts()


@SETTINGS
@pytest.mark.parametrize("table", ["shop", "flows"])
def test_every_number_in_a_reason_can_be_recounted(settings, table, flows):
    rng = np.random.default_rng(0)
    X = shop(rng, 4000) if table == "shop" else flows
    model = ADMNCDetector(0.05, **settings).fit(X)
    mixed = X[:150].select(pl.col(name).shuffle(at) for at, name in enumerate(X.columns))
    rows = pl.concat([X[np.argsort(model.score_samples(X))[:150]], mixed])
    counted = [
        recount(text, row, X)
        for text, row in zip(model.explain(rows).texts(), rows.to_dicts(), strict=True)
    ]
    assert np.mean(np.array(counted) > 0) > 0.8


@pytest.mark.parametrize(
    ("change", "column", "words"),
    [
        ({"price": 1e7}, "price", "none has more than"),
        ({"price": -math.inf}, "price", "is -infinity"),
        ({"tax": 1.0}, "tax", "have 0 and none has more than 0"),
        ({"kind": "boat"}, "kind", "is boat"),
        ({"items": None}, "items", "is missing"),
        ({"aisle": 13}, "aisle", "none has more than 3"),
    ],
)
@pytest.mark.parametrize("clean", [False, True])
def test_a_changed_cell_is_named(change, column, words, clean):
    X = shop(np.random.default_rng(1), 5000)
    model = ADMNCDetector(assume_clean=clean).fit(X)
    row = X.filter(kind="book", shop="1x", items=4).drop_nulls().head(1)
    changed = row.with_columns(**{name: pl.lit(value) for name, value in change.items()})
    why = model.explain(changed)
    assert why.feature_names[why.values.argmax()] == column
    assert words in why.texts()[0]
    assert model.score_samples(changed) < model.score_samples(row) - 5


def test_tail_probabilities_and_a_baselines_threshold_hold_on_new_rows():
    rng = np.random.default_rng(2)
    new = shop(rng, 20_000)
    models = [
        ADMNCDetector(0.02, True, random_state=seed).fit(shop(rng, 2000)) for seed in range(12)
    ]
    tails = np.array([model.tail_probability(new) for model in models])
    for level in (0.01, 0.1, 0.5):
        # three standard errors of 12 x 300 held-out rows
        assert (tails <= level).mean() == pytest.approx(level, abs=3 * math.sqrt(level / 3600))
    assert np.mean([model.predict(new) == -1 for model in models]) == pytest.approx(0.02, abs=0.008)


def test_copies_are_held_out_in_proportion():
    rng = np.random.default_rng(3)
    X = np.vstack([np.zeros((50_000, 2)), rng.normal(size=(5000, 2))])
    model = ADMNCDetector().fit(X)
    assert model.n_held_out_ == pytest.approx(0.15 * len(X), rel=0.02)
    assert model.tail_probability(X[:1]) > 0.9


def test_a_cluster_of_attacks_does_not_hide_itself():
    rng = np.random.default_rng(4)
    X = np.vstack([rng.normal(size=(3000, 6)), rng.normal(4, 0.05, (90, 6)), np.full((1, 6), -30)])
    scores = -ADMNCDetector().fit(X).score_samples(X)
    assert roc_auc_score(np.arange(len(X)) >= 3000, scores) > 0.999
    assert scores.argmax() == len(X) - 1
    assert (
        roc_auc_score(
            np.arange(len(X)) >= 3000, -ADMNCDetector(assume_clean=True).fit(X).score_samples(X)
        )
        < 0.5
    )


@SETTINGS
def test_only_categories_and_more_columns_than_rows(settings):
    rng = np.random.default_rng(5)
    words = pl.DataFrame({name: rng.choice(list("abc"), 400) for name in "xyz"})
    scores = (
        ADMNCDetector(**settings)
        .fit(words)
        .score_samples(pl.DataFrame({"x": ["a", "q"], "y": "a", "z": "a"}))
    )
    assert scores[1] < scores[0] - 3
    wide = rng.normal(size=(70, 3)) @ rng.normal(size=(3, 500)) + rng.normal(0, 0.1, (70, 500))
    wide[60:, 77] += 30
    why = ADMNCDetector(**settings).fit(wide[:50]).explain(wide[50:])
    assert why.output[10:].min() > why.output[:10].max()
    assert (why.values[10:].argmax(axis=1) == 77).all() or settings == {"method": "paper"}


@SETTINGS
def test_order_batches_threads_and_library_change_nothing(settings, flows, convert, monkeypatch):
    model = ADMNCDetector(n_jobs=1, **settings).fit(flows)
    why = model.explain(flows)
    monkeypatch.setattr("whyflag.table.parts._ENCODED_ROWS", 700)
    other = ADMNCDetector(n_jobs=2, **settings).fit(
        convert(flows.sample(fraction=1, shuffle=True, seed=1))
    )
    assert np.array_equal(other.score_samples(flows), -why.output)
    assert (other.offset_, str(other.rules_)) == (model.offset_, str(model.rules_))
    for row in range(0, 3000, 500):
        alone = other.explain(convert(flows[row]))
        assert alone.values[0] == pytest.approx(why.values[row], rel=1e-9, abs=1e-9)
        assert alone.texts() == why.texts([row])


def test_rules_select_their_rows_and_count_them(flows):
    model = ADMNCDetector(0.08).fit(flows)
    flagged, leaves = model.predict(flows) == -1, model.tree_.apply(model.schema_.encode(flows))
    assert any(rule.flags for rule in model.rules_)
    for leaf, rule in enumerate(model.rules_):
        matched = np.array([selects(conjunction(rule.conditions), row) for row in flows.to_dicts()])
        assert np.array_equal(matched, leaves == leaf)
        assert rule.training.rows + rule.held_out.rows == matched.sum()
        assert rule.training.hits + rule.held_out.hits == (flagged[matched] == rule.flags).sum()
    tree = model.surrogate_
    assert tree.after_pruning.quality >= tree.before_pruning.quality
    assert tree.after_pruning.clusters == len(model.rules_) < 16
    assert tree.r2 > 0.5


def test_the_trees_r2_is_not_flattered_by_noise():
    X = np.random.default_rng(6).normal(size=(1500, 60))
    assert ADMNCDetector(0.1, penalty=0).fit(X).surrogate_.r2 < 0.05


@pytest.mark.parametrize("method", ["tuned", "paper"])
def test_details_follow_the_paper(method):
    X = shop(np.random.default_rng(7), 3000)
    model = ADMNCDetector(method=method, assume_clean=True, top_n=2, penalty=1).fit(X)
    rows = X[:3].with_columns(
        price=pl.Series([X["price"][0], 1e6, X["price"][2]]),
        kind=pl.Series([X["kind"][0], X["kind"][1], "boat"]),
    )
    far, unseen = model.details(rows)
    assert (far.row, unseen.row, far.cluster_share) == (1, 2, 1.0)
    assert far.explanation()[0].startswith("Rule 1")
    assert "improbable that `kind` is boat" in str(unseen)


def test_the_papers_score_is_equation_2():
    X = shop(np.random.default_rng(8), 2000).drop("tip", "shop")
    model = ADMNCDetector(method="paper", top_n=20).fit(X)
    for found in model.details(X):
        total = found.continuous.estimator + np.log(found.categorical.estimators).sum()
        # Each number also pays for being present, half a row in 2,000.
        assert model.score_samples(X[found.row]) == pytest.approx(total, abs=0.05)


def test_labels_and_ids_of_a_known_format_change_no_score(flows):
    bare = flows.drop("label", "uid", "ts")
    assert np.array_equal(
        ADMNCDetector().fit(bare).score_samples(bare),
        ADMNCDetector().fit(flows).score_samples(flows),
    )


def test_synthetic_rows_name_their_changed_columns():
    X, anomalous, changed = whyflag.make_synthetic(2, 4000, seed=1)
    assert X.shape == (4000, 130)
    assert np.array_equal(changed.sum(axis=1), anomalous * 2)
    why = ADMNCDetector(assume_clean=True).fit(X.filter(~anomalous)).explain(X.filter(anomalous))
    assert changed[anomalous][np.arange(200), why.values.argmax(axis=1)].mean() > 0.5


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.ones((5, 2)), {}, "only 5 rows"),
        (simulate_flows(200)[["uid"]], {}, "No column is usable"),
        (np.ones((50, 2)), {"contamination": 0.9}, "contamination is 0.9"),
        (np.ones((50, 2)), {"adt": 0.5, "ndt": 0.1}, "adt is 0.5"),
    ],
)
def test_bad_input(X, settings, message):
    with pytest.raises(WhyflagError, match=message):
        ADMNCDetector(**settings).fit(X)


def test_identical_rows_and_no_rows():
    model = ADMNCDetector().fit(np.ones((50, 2)))
    assert model.predict([[1, 1], [1, 2]]).tolist() == [1, -1]
    assert model.explain(np.ones((0, 2))).texts() == []


@pytest.mark.parametrize(
    ("name", "polluted", "least"), [("NSL-KDD", 0, 0.98), ("KDD99 10%", 0.03, 0.95)]
)
def test_public_sets(data, name, polluted, least):
    X, y = anomaly_set(data, name)
    train, test = anomaly_split(y, 0, polluted)
    model = ADMNCDetector(assume_clean=not polluted).fit(X[train])
    assert roc_auc_score(y[test], -model.score_samples(X[test])) > least
