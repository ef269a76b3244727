import itertools
import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy.stats import norm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyflag
from benchmarks.black_boxes import task
from whyflag import TrustExplainer, WhyflagError, WhyflagWarning
from whyflag.evaluation.splits import hold_out
from whyflag.table.grid import Grid
from whyflag.trust import famd, modes

pytestmark = pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
METHODS = pytest.mark.parametrize("method", ["tuned", "paper"])


@parametrize_with_checks([TrustExplainer(), TrustExplainer(method="paper")])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def table(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    size = rng.lognormal(3, 1, rows).round(1)
    return pl.DataFrame(
        {
            "size": size,
            "twin": size + rng.normal(0, 0.05, rows),
            "kind": rng.choice(["a", "b", "c"], rows),
            "noise": pl.Series(
                np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
            ).fill_nan(None),
            "count": rng.integers(10, size=rows),
        }
    )


def black_box(X):
    size, kind, count = (np.asarray(X[name]) for name in ("size", "kind", "count"))
    return np.where((size > 60) | ((kind == "c") & (count > 6)), "bad", "good")


def three_classes(X):
    return np.where(
        np.asarray(X["size"]) > 60, "big", np.where(np.asarray(X["kind"]) == "c", "c", "rest")
    )


@pytest.fixture(scope="module")
def fitted():
    return TrustExplainer(black_box, normal="good").fit(table())


def test_reasons_are_true_of_the_model(fitted):
    new = table(seed=1)
    why = fitted.explain(new)
    assert np.mean(why.verdicts == black_box(new)) == pytest.approx(
        fitted.fidelity_.agreement.value, abs=0.01
    )
    assert fitted.fidelity_.agreement.value > 0.99
    assert fitted.fidelity_.flip_rate > 0.95
    importance = dict(fitted.importances_.iter_rows())
    assert importance["twin"] < 0.05 * importance["size"]
    large = ((new["size"] > 65) & (new["kind"] != "c")).to_numpy()
    assert (why.values[large].argmax(axis=1) == 0).all()
    assert ((why.output > 0) == (why.verdicts == "bad")).all()


@METHODS
@pytest.mark.parametrize("model", [black_box, three_classes])
def test_contributions_add_up_to_the_margin_and_depend_on_the_row_alone(method, model, tmp_path):
    new = table(300, 1).with_columns(pl.col("size").replace(table(300, 1)["size"][0], np.inf))
    explainer = TrustExplainer(model, method=method).fit(table())
    why, classes = explainer.explain(new), explainer.classes_.tolist()
    margins = explainer.explainer_.margins(explainer.schema_.encode(new))
    own, other = (
        margins[[classes.index(c) for c in side], np.arange(300)] for side in why.classes.T
    )
    assert why.values.sum(axis=1) + why.base_values == pytest.approx(own - other, rel=1e-6)
    assert why.verdicts.tolist() == explainer.predict(new).tolist()
    lied = explainer.explain(new, np.roll(model(new), 1))
    assert np.array_equal(lied.values, why.values)
    assert np.array_equal(
        lied.reliable, (np.roll(model(new), 1) == why.verdicts) & (not explainer.fidelity_.poor)
    )
    assert all(
        text.startswith("No confident reason")
        for text in lied.texts(np.flatnonzero(np.roll(model(new), 1) != why.verdicts))
    )
    whyflag.save(explainer, tmp_path / "m")
    for row in (0, 5, 9):
        alone = whyflag.load(tmp_path / "m").explain(new.row(row, named=True), [model(new)[row]])
        assert alone.values[0] == pytest.approx(why.values[row], rel=1e-9, abs=1e-9)
        assert alone.texts() == why.texts([row])


def test_contributions_are_shapley_values_against_the_other_class():
    rng = np.random.default_rng(0)
    X = np.array(list(itertools.product(range(3), repeat=3)) * 20, float)
    y = (X[:, 0] + X[:, 1] * X[:, 2] > 2) * 1
    explainer = TrustExplainer().fit(X, y)
    fitted, row = explainer.explainer_, X[y == 1][rng.integers(100)]
    held = ~hold_out(*_distinct(explainer, X, y))
    passed = X[:27][held & (y[:27] == 0)]

    def worth(columns):
        mixed = passed.copy()
        mixed[:, columns] = row[list(columns)]
        return fitted.margins(explainer.schema_.encode(mixed))[1].mean()

    orders = list(itertools.permutations(range(3)))
    exact = [
        np.mean([worth(o[: o.index(j) + 1]) - worth(o[: o.index(j)]) for o in orders])
        for j in range(3)
    ]
    assert explainer.explain(row[None]).values[0] == pytest.approx(exact)


def _distinct(explainer, X, y):
    hashes = whyflag.table.hashing.hash_rows(explainer.schema_.encode(X[:27]))
    return hashes, y[:27], 0.15, 1


@METHODS
def test_every_count_in_a_sentence_can_be_recounted(method):
    X = table()
    verdicts, new = three_classes(X), table(200, 2)
    pattern = (
        r"`(\w+)` is \S+: ([\d,]+) of ([\d,]+) rows called (\w+) have (.*?), and ([\d,]+) of "
        r"([\d,]+) called (\w+)(?:, most of which have (.*?))?\.(?: |$)"
    )

    def having(cells, text):
        if cells.dtype == pl.String or text == "no value":
            return (cells.is_null() if text == "no value" else cells == text).to_numpy()
        low, high = re.fullmatch(r"(?:more than (\S+))?(?: and )?(?:at most (\S+))?", text).groups()
        low, high = (
            float(b.replace(",", "")) if b else d for b, d in ((low, -np.inf), (high, np.inf))
        )
        return (cells.to_numpy() > low) & (cells.to_numpy() <= high)

    checked = 0
    for row, text in enumerate(TrustExplainer(method=method).fit(X, verdicts).explain(new).texts()):
        found = re.findall(pattern, text)
        assert len(found) == text.count("` is ")
        for name, a, of_a, first, have, b, of_b, second, most in found:
            own = having(X[name], have)
            expected = [
                mask.sum()
                for c in (first, second)
                for mask in (own & (verdicts == c), verdicts == c)
            ]
            assert [int(n.replace(",", "")) for n in (a, of_a, b, of_b)] == expected
            assert having(new[name], have)[row]
            assert not most or having(X[name], most)[verdicts == second].mean() > 0.5
            checked += 1
    assert checked >= 200


def test_the_model_gets_the_users_own_type_and_is_asked_no_more_than_allowed(convert):
    X, seen = (
        convert(
            table().with_columns(pl.col("kind").cast(pl.Categorical), pl.col("count").cast(pl.Int8))
        ),
        [],
    )

    def describe(rows):
        return type(rows), str(rows.schema if hasattr(rows, "schema") else rows.dtypes.to_dict())

    def model(rows):
        seen.append(len(rows))
        assert describe(rows) == describe(X)
        return black_box(rows)

    explainer = TrustExplainer(model, normal="good", max_model_calls=3000).fit(X)
    assert 2000 < sum(seen) == explainer.fidelity_.model_calls <= 3000
    seen.clear()
    why = explainer.explain(X)
    explainer.predict(X)
    assert why.values.any() and not seen
    assert "sampled rows" in " ".join(why.texts()) and seen == [4000]
    seen.clear()
    explainer.explain(X[:20], verify=True).texts()
    assert sum(seen) <= 20 * 200


def test_verify_finds_the_columns_that_change_the_verdict(fitted, tmp_path):
    rows = pl.DataFrame(
        {
            "count": 9,
            "size": [500.0, 5.0],
            "twin": [500.0, 5.0],
            "kind": ["a", "c"],
            "noise": 0.0,
            "extra": 1,
        }
    )
    why = fitted.explain(rows, verify=True)
    assert why.verified[0].columns[0] == "size"
    assert set(why.verified[1].columns[:2]) == {"kind", "count"}
    assert [max(each.flips) for each in why.verified] == [10, 10]
    assert (
        "as in rows called good, the model changes its verdict in 10 of 10 tries" in why.texts()[0]
    )
    whyflag.save(fitted, tmp_path / "m")
    loaded = whyflag.load(tmp_path / "m")
    with pytest.raises(WhyflagError, match="needs the model"):
        loaded.explain(rows, verify=True)
    assert (
        loaded.connect(black_box, table()).explain(rows, verify=True).verified[0].columns[0]
        == "size"
    )


def test_later_changes_to_the_rows_do_not_reach_an_explanation():
    X = np.random.default_rng(0).normal(size=(500, 2))
    explainer, buffer = TrustExplainer(lambda rows: rows[:, 0] > 0).fit(X), np.array([[3.0, 0]])
    why = explainer.explain(buffer)
    buffer[0, 0] = -3
    assert why.reliable.all()


def libraries():
    X = table().to_pandas().fillna(0)
    y, numbers = black_box(X), X.drop(columns="kind")
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    categories = X.astype({"kind": "category"})
    booster = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(
        categories, y == "bad"
    )
    light = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(numbers, three_classes(X))
    yield "pipeline", pipeline, X, pipeline.predict
    shifted = FixedThresholdClassifier(pipeline, threshold=0.9).fit(X, y)
    yield "own threshold", shifted, X, shifted.predict
    yield "xgboost", booster, categories, booster.predict
    yield "booster", booster.get_booster(), categories, booster.predict
    yield "lightgbm", light, numbers, light.predict
    yield (
        "probabilities",
        light.predict_proba,
        numbers,
        lambda rows: light.predict_proba(rows).argmax(axis=1),
    )


@pytest.mark.parametrize("case", list(libraries()), ids=lambda case: case[0])
def test_models_of_each_library(case):
    _, model, X, verdicts = case
    explainer = clone(TrustExplainer(model)).fit(X[:3000])
    assert np.mean(explainer.predict(X[3000:]) == verdicts(X[3000:])) > 0.96


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda X: 1 / 0, "raised ZeroDivisionError"),
        (lambda X: np.zeros(3), r"shape \(3,\)"),
        (lambda X: np.full(len(X), np.nan), "NaN"),
        (lambda X: np.zeros(len(X)), "one class"),
        (lambda X: X["size"].to_numpy(), "neither labels nor probabilities"),
        (7, "must have a predict method"),
        (None, "y"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(WhyflagError, match=message):
        TrustExplainer(model).fit(table(300))


@METHODS
def test_a_tiny_class_and_a_column_that_is_constant_within_a_class(method):
    X = table(600).with_columns(on=pl.col("size") > 30, flat=1)
    y = np.where(np.arange(600) == 3, "lone", np.where(X["on"], "on", "off"))
    why = TrustExplainer(method=method).fit(X, y).explain(X)
    assert np.isfinite(why.values).all()
    assert np.mean(why.verdicts == y) > 0.9


def test_a_poor_fit_is_said_plainly():
    with pytest.warns(WhyflagWarning, match="poor fit"):
        explainer = TrustExplainer().fit(table(), np.random.default_rng(0).integers(2, size=4000))
    why = explainer.explain(table(5))
    assert not why.reliable.any()
    assert why.texts()[0].startswith("Not to be trusted")
    assert "could not be checked" in str(explainer.fidelity_)


@pytest.mark.parametrize("most", [1, 3, 6])
def test_the_terms_are_few_and_what_is_shown_is_applied(most):
    explainer = TrustExplainer(black_box, most, "good").fit(table())
    assert 0 < len(explainer.representatives_) <= most
    X, total = table(40, 3), np.zeros(40)

    def within(value, text):
        spans = [
            [float(end.replace(",", "")) for end in span]
            for span in re.findall(r"\((\S+) to (\S+)\]", text)
        ]
        if value is None or isinstance(value, str):
            return (value or "(missing)") in text.split(", ")
        return any(low < value <= high for low, high in spans)

    for term in range(len(explainer.representatives_)):
        for cell in explainer.curve(term).to_dicts():
            where = {name[6:]: text for name, text in cell.items() if name.startswith("where:")}
            total += [
                (cell["for:bad"] - cell["for:good"])
                * all(within(row[n], t) for n, t in where.items())
                for row in X.to_dicts()
            ]
    assert np.ptp(explainer.explain(X).output - total) < 1e-9


def test_order_threads_and_library_do_not_change_the_explainer(fitted):
    other = TrustExplainer(black_box, normal="good", n_jobs=1).fit(table().reverse().to_pandas())
    assert np.array_equal(other.explain(table(50)).values, fitted.explain(table(50)).values)


def test_the_papers_view_is_equations_6_to_10():
    explainer = TrustExplainer(black_box, 3, method="paper").fit(table())
    why, factors = explainer.explain(table(20, 1)), explainer.explainer_.factors
    view = why.likelihoods()
    logs = view["for:bad", "for:good"].to_numpy().reshape(20, 3, 2)
    values = factors.project(*explainer.explainer_.prepared(why.batch))
    weights, means, variances = factors.mixtures[1, 0]
    assert logs[:, 1, 0] == pytest.approx(
        np.log(norm.pdf(values[1][:, None], means, np.sqrt(variances)) @ weights)
    )
    assert (
        explainer.classes_[(factors.weights @ logs).argmax(axis=1)].tolist()
        == why.verdicts.tolist()
    )
    assert (
        view["vote"].to_list()
        == np.where(logs[..., 0] >= logs[..., 1], "bad", "good").ravel().tolist()
    )
    assert explainer.curve(0).height == 200


def test_famd_is_pca_of_the_weighted_table():
    X = table(500).drop("noise", "twin")
    schema = whyflag.Schema.infer(X)
    grid = Grid.fit(schema.encode(X), X.columns, np.ones(500), 10)
    cells = schema.encode(X).stack(X.columns)
    z = famd.Design.fit(grid, cells, grid.of(cells), np.ones(500)).of(cells, grid.of(cells))
    dummies = pd.get_dummies(X["kind"].to_numpy()) * 1.0
    plain = np.hstack(
        [StandardScaler().fit_transform(X["size", "count"]), dummies / np.sqrt(dummies.mean())]
    )
    assert np.abs(famd.factors(z, np.ones(500)) @ z) == pytest.approx(
        np.abs(PCA(4).fit_transform(plain).T), abs=1e-6
    )


def test_modes_match_scikit_learn_and_the_search_finds_them():
    rng = np.random.default_rng(0)
    values = rng.normal(rng.choice([-6, 0, 9], 6000), 1)
    own = modes.fit_mixture(modes.atoms(values, np.ones(6000)), 3, 1e-6)
    peer = GaussianMixture(3, random_state=0).fit(values[:, None])
    assert modes.log_likelihoods(own, values).mean() == pytest.approx(
        peer.score(values[:, None]), abs=0.01
    )
    for count, search in itertools.product((2, 5), ("fast", "full")):
        places = rng.integers(3 * count, size=6000)
        values = rng.normal(places * 8.0, 1)
        mixtures = modes.fit_modes(values, places % count, np.ones(6000), search)
        assert (
            np.mean(
                np.argmax([modes.log_likelihoods(m, values) for m in mixtures], axis=0)
                == places % count
            )
            > 0.99
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("method", "least"), [("tuned", 0.995), ("paper", 0.9)])
def test_the_papers_network_on_nsl_kdd(data, method, least):
    own = task(data, "NSL-KDD", "network")
    assert (
        np.mean(
            own.explainer(method=method).fit(own.train).predict(own.test)
            == own.model.predict(own.test)
        )
        > least
    )


def test_shapley_values_of_many_classes_against_their_definition():
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(4000, 2)).astype(float)
    y = (X[:, 0] * X[:, 1] + rng.integers(2, size=4000)).astype(int) % 7
    model = TrustExplainer().fit(X, y).explainer_
    curves, (cells, binned) = model.curves, model.prepared(model.schema.encode(X[:20]))
    found, margins = curves.cells(binned), curves.margins(cells, binned)
    assert margins == pytest.approx(
        curves.intercepts[:, None] + curves.evidence[:, found].sum(axis=1)
    )
    expected, start = np.zeros((2, 20)), 0
    for pair, shape, own in zip(curves.pairs, curves.shapes, found, strict=True):
        span = slice(start, start := start + shape.prod())
        gaps = (curves.evidence[3, span] - curves.evidence[5, span]).reshape(shape)
        density = curves.densities[5, span].reshape(shape)
        i, j = np.unravel_index(own - span.start, shape)
        neither, both = (gaps * density).sum(), gaps[i, j]
        first, second = (gaps @ density.sum(axis=0))[i], (density.sum(axis=1) @ gaps)[j]
        expected[pair[0]] += (first - neither + both - second) / 2
        expected[pair[1]] += (second - neither + both - first) / 2
    values, base = curves.contributions(cells, binned, 3, 5)
    assert values == pytest.approx(expected)
    assert values.sum(axis=0) + base == pytest.approx(margins[3] - margins[5])
