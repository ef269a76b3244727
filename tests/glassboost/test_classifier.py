import math
import pickle
from itertools import permutations

import numpy as np
import polars as pl
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyflag
from benchmarks.datasets import load
from tests.printed import selects
from whyflag import GlassBoostClassifier, WhyflagError, WhyflagWarning
from whyflag.glassboost.booster import TUNED, Booster
from whyflag.trees.conditions import Range, conjunction

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")

NUMBERS = [
    -math.inf,
    -2.5,
    0.0,
    1e-7,
    0.1,
    0.3,
    7.0,
    2**24 + 1.0,
    2**24 + 2.0,
    1e300,
    math.inf,
    None,
]
WORDS = ["tcp", "TCP", "a, b", 'say "x"', "missing", " AND ", "\x1b[0m", "", "é", None]


def expected_failures(estimator):
    reason = "the paper's CART keeps pure leaves of one row, whatever their class weight"
    return {"check_class_weight_classifiers": reason} if estimator.method == "paper" else {}


@parametrize_with_checks(
    [GlassBoostClassifier(), GlassBoostClassifier(method="paper")],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def odd_table(rng, rows, numbers=NUMBERS, words=WORDS):
    choices = {"a`b": numbers, "size": numbers, "word": words, "on": [True, False, None]}
    picks = {name: rng.integers(len(values), size=rows) for name, values in choices.items()}
    X = pl.DataFrame({name: [choices[name][at] for at in picks[name]] for name in choices})
    return X, sum(rng.normal(size=len(choices[name]))[picks[name]] for name in choices)


@given(st.integers(0, 10**6), st.sampled_from(["tuned", "paper"]), st.integers(2, 4), st.booleans())
def test_printed_rules_select_exactly_the_models_rows(seed, method, classes, gaps):
    rng = np.random.default_rng(seed)
    X, signal = odd_table(rng, 400, *(() if gaps else (NUMBERS[1:-2], WORDS[:-1])))
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1]))
    model = GlassBoostClassifier(method=method).fit(X, y)
    bounds = [
        c.upper
        for path in model.tree_.paths
        for c in path
        if isinstance(c, Range) and c.upper is not None
    ]
    near = [math.nextafter(bound, to) for bound in bounds for to in (-math.inf, bound, math.inf)]
    new, _ = odd_table(rng, 200, [*NUMBERS, *near, math.nan], [*WORDS, "unseen"])
    texts = [conjunction(rule.conditions) for rule in model.rules_]
    for row, leaf, verdict in zip(
        new.to_dicts(), model.apply(new), model.predict(new), strict=True
    ):
        assert [at for at, text in enumerate(texts) if selects(text, row)] == [leaf]
        assert verdict == model.rules_[leaf].verdict
    for rule, text in zip(model.rules_, texts, strict=True):
        matched = np.array([selects(text, row) for row in X.to_dicts()])
        assert (rule.training.rows, rule.training.hits) == (
            matched.sum(),
            (y[matched] == rule.verdict).sum(),
        )
    for first, second in zip(model.rules_, model.rules_[1:], strict=False):
        siblings = (
            model.tree_.paths[first.number - 1][:-1] == model.tree_.paths[second.number - 1][:-1]
        )
        assert not (siblings and first.verdict == second.verdict)


@pytest.mark.parametrize("method", ["tuned", "paper"])
@pytest.mark.parametrize(
    "limits", [(2, 8, None), (4, 2, None), (4, 1, None), (None, 3, 6), (6, None, 2)]
)
def test_limits_hold(flows, method, limits):
    model = GlassBoostClassifier(*limits, normal="benign", method=method).fit(flows, flows["label"])
    found = model.tree_.depth, len(model.features_), len(model.rules_)
    assert all(0 < used <= (limit or used) for used, limit in zip(found, limits, strict=True))


def test_the_same_rows_give_the_same_model(flows, convert):
    expected = GlassBoostClassifier(normal="benign", n_jobs=1).fit(flows, flows["label"])
    shuffled = convert(flows.sample(fraction=1, shuffle=True, seed=1))
    model = GlassBoostClassifier(normal="benign", n_jobs=2).fit(shuffled, shuffled["label"])
    assert str(model.rules_) == str(expected.rules_)
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict(convert(flows)), expected.predict(flows)
    )


def test_held_out_rows_are_measured_and_change_nothing(flows):
    train, test = flows[::2], flows[1::2]
    plain = GlassBoostClassifier(normal="benign").fit(train, train["label"])
    model = GlassBoostClassifier(normal="benign").fit(
        train, train["label"], eval_set=(test, test["label"])
    )
    assert model.tree_ == plain.tree_
    assert "On training rows" in str(plain.rules_[0]) and plain.held_out_ is None
    flagged, attack = model.predict(test) == "attack", (test["label"] != "benign").to_numpy()
    quality = model.held_out_.quality
    assert quality.recall.value == pytest.approx(flagged[attack].mean())
    assert quality.by_label["flood"].hits == flagged[test["label"] == "flood"].sum()
    assert model.held_out_.majority.errors == attack.sum()
    assert model.score(test, test["label"]) == pytest.approx(quality.accuracy.value)
    assert [rule.held_out.rows for rule in model.rules_] == np.bincount(
        model.apply(test), None, len(model.rules_)
    ).tolist()


def test_lookahead_finds_what_greedy_splits_miss():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 6))
    y = X[:, 0] ^ X[:, 1]
    X[:, 2] = np.where(rng.random(2000) < 0.7, y, 1 - y)
    assert GlassBoostClassifier(2).fit(X, y).score(X, y) == 1
    assert GlassBoostClassifier(2, method="paper").fit(X, y).score(X, y) < 0.8


def test_small_noisy_tables_are_not_overfitted():
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        noise = pl.Series("noise", rng.integers(40, size=rows)).cast(str) + "n"
        X = pl.DataFrame(rng.random((rows, 10))).with_columns(noise)
        return X, (X[:, 0].to_numpy() > 0.5) ^ (rng.random(rows) < 0.15)

    models = [GlassBoostClassifier().fit(*table(400, seed)) for seed in range(8)]
    # The best model has 2 rules and an accuracy of 0.85.
    assert np.mean([len(model.rules_) for model in models]) < 4
    assert np.mean([model.score(*table(5000, 99)) for model in models]) > 0.83


def test_the_papers_last_step_is_scikit_learns_tree():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 9)).astype(np.float32)
    y = (X[:, :5].sum(axis=1) + rng.normal(0, 0.2, 3000) > 2.5).astype(int)
    model = GlassBoostClassifier(3, 4, method="paper").fit(X, y)
    top = [int(name[1:]) for name in model.importances_["column"][:4]]
    assert set(top) < set(range(5))
    assert np.array_equal(
        model.predict(X), DecisionTreeClassifier(max_depth=3).fit(X[:, top], y).predict(X[:, top])
    )
    assert model.importances_.shape == (9, 4)


def test_thresholds_are_read_as_xgboost_reports_them(flows):
    training = GlassBoostClassifier(normal="benign").prepare(flows, flows["label"]).training()
    booster = Booster(training, np.ones(2), TUNED, 1)
    assert isinstance(booster._model, xgboost.Booster)
    dumped = booster._model.trees_to_dataframe().query(
        f"Feature == 'f{booster.columns.index('resp_bytes')}'"
    )
    expected = dumped.groupby("Split")["Gain"].sum().sort_values(ascending=False).index
    assert booster.thresholds("resp_bytes") == pytest.approx(expected.to_numpy(float))


def overlapping(seed, rows=20_000):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.2
    return rng.normal(size=(rows, 3)) + y[:, None], y


@pytest.mark.parametrize("method", ["tuned", "paper"])
def test_a_false_alarm_budget_trades_recall(method):
    recalls = []
    for rate in (0.005, 0.05, 0.3):
        model = GlassBoostClassifier(method=method, max_false_positive_rate=rate)
        model.fit(*overlapping(0), eval_set=overlapping(1))
        assert 0.6 * rate < model.training_.quality.false_positive_rate.value <= rate
        assert model.held_out_.quality.false_positive_rate.low < 1.15 * rate
        recalls.append(model.held_out_.quality.recall.value)
    # The best possible recalls are 0.20, 0.53 and 0.89.
    assert np.all(np.array(recalls) > [0.1, 0.4, 0.8])


def test_weights_shift_the_verdicts():
    X, y = overlapping(0, 3000)
    plain = GlassBoostClassifier().fit(X, y).predict(X)
    for model in (
        GlassBoostClassifier(class_weight="balanced").fit(X, y),
        GlassBoostClassifier(class_weight={True: 4}).fit(X, y),
        GlassBoostClassifier().fit(X, y, np.where(y, 4e-3, 1e-3)),
    ):
        assert model.predict(X)[y].mean() > plain[y].mean() + 0.15
        assert np.array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.5)


def test_distillation_reports_fidelity():
    (X, y), (new, _) = overlapping(0, 3000), overlapping(1, 1000)
    teacher = xgboost.XGBClassifier(n_estimators=20).fit(X, y)
    model = GlassBoostClassifier().distill(teacher, X, new)
    assert model.fidelity_.value == np.mean(model.predict(new) == teacher.predict(new)) > 0.9


@pytest.mark.parametrize(
    ("labels", "normal", "classes", "flagged"),
    [
        ([0, 1], None, [0, 1], 1),
        ([False, True], None, [False, True], True),
        ([1, 2], None, [1, 2], None),
        (["bad", "good"], None, ["bad", "good"], None),
        (["bad", "good."], "Good", ["bad", "good."], "bad"),
        (["dos", "ok", "probe"], "ok", ["attack", "ok"], "attack"),
        ([0, 1, 2], ["0", 2], ["attack", "normal"], "attack"),
    ],
)
def test_the_normal_class(labels, normal, classes, flagged):
    X = np.arange(len(labels) * 20)[:, None] % len(labels)
    model = GlassBoostClassifier(normal=normal).fit(X, labels * 20)
    assert model.classes_.tolist() == classes
    assert {rule.verdict for rule in model.rules_ if rule.flags} == {flagged} - {None}


def test_a_model_that_never_flags_says_so_first():
    with pytest.warns(WhyflagWarning, match="never flags"):
        model = GlassBoostClassifier().fit(np.arange(400)[:, None] % 2, np.arange(400) < 10)
    assert str(model.rules_).startswith("This model never flags anything")
    assert model.explain(np.ones((3, 1))).output.tolist() == [0.025] * 3


def test_unseen_categories_are_counted():
    model = GlassBoostClassifier().fit(pl.DataFrame({"c": list("abc") * 9}), [1, 0, 0] * 9)
    with pytest.warns(WhyflagWarning, match=r"'c' \(2 rows\)"):
        assert model.predict(pl.DataFrame({"c": ["a", "x", "y"]})).tolist() == [1, 0, 0]
    assert model.predict(pl.DataFrame(schema={"c": pl.String})).shape == (0,)


X4 = pl.DataFrame({"a": [1, 2, 3, 4]})


@pytest.mark.parametrize(
    ("options", "X", "y", "cause"),
    [
        ({}, X4.clear(), [], "no rows"),
        ({}, X4, ["a"] * 4, "one class"),
        ({}, X4, ["a", None, "b", "a"], "missing.*row 2"),
        ({}, X4, [0.5, 1.5, 2.25, 3.0], "continuous"),
        ({}, X4, [0, 1], "4 rows, but y has 2"),
        ({}, X4 * 0, [0, 1, 0, 1], "Every column is constant"),
        ({}, "flows.csv", [0, 1], "whyflag.read"),
        ({"normal": "ok"}, X4, list("abab"), "labels are 'a', 'b'"),
        ({"max_false_positive_rate": 0.1}, X4, list("abab"), "--normal.*'a', 'b'"),
        ({"max_depth": 0}, X4, list("abab"), "max_depth is 0.*from 1 to 12"),
        ({"ignore": "b"}, X4, list("abab"), "no column 'b'"),
        ({"ignore": "a"}, X4, list("abab"), "No column is usable"),
        ({"class_weight": {"c": 2}}, X4, list("abab"), "classes are 'a', 'b'"),
    ],
)
def test_bad_input_names_its_cause(options, X, y, cause):
    with pytest.raises(WhyflagError, match=cause):
        GlassBoostClassifier(**options).fit(X, y)


def coalition_value(model, row, present, outputs):
    """Follow the row on the present columns, and the training weights on the others."""
    weights, paths = model.model_.weights.sum(axis=1), model.tree_.paths

    def weight(start):
        return sum(w for w, path in zip(weights, paths, strict=True) if path[: len(start)] == start)

    return sum(
        output
        * math.prod(
            selects(str(c), row)
            if c.column in present
            else weight(path[: at + 1]) / weight(path[:at])
            for at, c in enumerate(path)
        )
        for path, output in zip(paths, outputs, strict=True)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_contributions_are_shapley_values(classes):
    X, signal = odd_table(np.random.default_rng(classes), 600)
    model = GlassBoostClassifier(5).fit(X, np.digitize(signal, [0, 1][: classes - 1]))
    why, shares = model.explain(X), model.model_.probabilities
    assert np.allclose(why.values.sum(axis=1) + why.base_values, why.output, atol=1e-12)
    assert why.texts([4]) == [str(model.rules_[model.apply(X)[4]])]
    assert np.array_equal(why.verdicts, model.predict(X))
    assert why.to_frame().shape == (600, 9) and why.to_shap().shape == (600, 4)
    for at, row in enumerate(X[:4].to_dicts()):
        first, second = why.classes[at]
        outputs = shares[:, 1] if classes == 2 else shares[:, first] - shares[:, second]
        expected = dict.fromkeys(X.columns, 0.0)
        for order in permutations(X.columns):
            steps = np.diff([coalition_value(model, row, order[:n], outputs) for n in range(5)])
            for name, step in zip(order, steps, strict=True):
                expected[name] += step / 24
        assert why.values[at] == pytest.approx(list(expected.values()))


def test_the_sweep_reproduces_the_papers_trend(data):
    X, y = load(data, "CIC Wednesday 2k")
    table = whyflag.sweep(X, y, n_features=[1, 8])
    assert table.shape == (4 * 3 * 2, 6)
    accuracy = dict(table.filter(ranking="gain", depth=4)["n_features", "accuracy"].rows())
    assert accuracy[1] < 0.95 < accuracy[8]


def test_the_search_beats_the_papers_steps_on_real_flows(data):
    X, y = load(data, "CIC 12k")
    tuned, paper = (
        GlassBoostClassifier(method=method).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for method in ("tuned", "paper")
    )
    assert 1 - tuned < 0.5 * (1 - paper)
