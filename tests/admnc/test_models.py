"""Each part of the density against an independent version."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.mixture import GaussianMixture
from sklearn.tree import DecisionTreeRegressor

from whyflag.admnc import em, logistic, pairs, surprise
from whyflag.admnc.mixture import Mixture, Points
from whyflag.admnc.pruning import Complexity, prune
from whyflag.admnc.ranks import Ranks
from whyflag.admnc.regression import Rows, grow
from whyflag.admnc.scaling import Scaling
from whyflag.batches import Batches
from whyflag.evaluation.sketch import Sketch
from whyflag.table.grid import Grid
from whyflag.table.schema import Schema
from whyflag.trees.conditions import Range
from whyflag.trees.tree import Branch, Tree


def random_mixture(rng, count, width, tried=None):
    factors = rng.normal(size=(count, width, width)) / 2
    return Mixture(
        rng.dirichlet(np.full(count, 5)),
        rng.normal(size=(count, width)) * 2,
        factors @ factors.transpose(0, 2, 1) + np.eye(width) / 2,
        np.hstack([rng.dirichlet(np.ones(3), count) for _ in range(2)]),
        np.full((count, width), 1e-9),
        tried or count,
    )


def draw(rng, mixture, rows):
    own = rng.choice(len(mixture.weights), rows, p=mixture.weights)
    z = [rng.multivariate_normal(mixture.means[k], mixture.covariances[k]) for k in own]
    levels = rng.integers(3, size=(2, rows)) + np.array([[0], [3]])
    return Points(np.ascontiguousarray(np.transpose(z), np.float32), levels.astype(np.uint32))


def plain_density(mixture, points, numbers=slice(None), categories=slice(None)):
    """The log density of some of the columns, by SciPy."""
    z = points.z[numbers].T
    logs = np.log(mixture.weights)[:, None] + np.log(mixture.tables)[
        :, points.levels[categories]
    ].sum(axis=1)
    for k, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        if z.size:
            logs[k] += multivariate_normal(mean[numbers], covariance[numbers, numbers]).logpdf(z)
    return logsumexp(logs, axis=0)


@pytest.mark.parametrize(("count", "width"), [(1, 1), (3, 4), (7, 9), (20, 18)])
def test_density_is_scipys(count, width):
    rng = np.random.default_rng(width)
    mixture = random_mixture(rng, count, width)
    points = draw(rng, mixture, 700)
    # The kernels work in float32.
    assert mixture.log_density(points) == pytest.approx(plain_density(mixture, points), abs=1e-3)


def test_the_gate_never_overstates_and_mostly_loses_little():
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 12, 8, tried=2)
    points = draw(rng, mixture, 1000)
    lost = plain_density(mixture, points) - mixture.log_density(points)
    assert lost.min() > -1e-3
    assert np.median(lost) < 0.1


def test_missing_numbers_take_their_conditional_mean():
    rng = np.random.default_rng(1)
    mixture = random_mixture(rng, 1, 5)
    points = draw(rng, mixture, 4)
    points.z[:2] = np.nan
    (mean,), (covariance,) = mixture.means, mixture.covariances
    slopes = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])
    expected = mean[:2] + (points.z[2:].T - mean[2:]) @ slopes
    assert mixture.filled(points)[:, :2] == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pieces", [1, 3])
def test_em_is_scikit_learns(pieces):
    rng = np.random.default_rng(2)
    z = draw(rng, random_mixture(rng, 3, 4), 900).z
    copies, points = rng.integers(1, 4, 900), Points(z, np.zeros((0, 900), np.uint32))
    start = random_mixture(rng, 3, 4)
    start = Mixture(
        start.weights, start.means, start.covariances * 9, np.zeros((3, 0)), start.gaps, 3
    )
    batches = [(points.take(at), copies[at] * 1.0) for at in np.array_split(np.arange(900), pieces)]
    own = em.improve(start, Batches(batches), em.Prior(1e-6, 0, np.zeros(0), start.gaps[0], 3), 4)
    peer = GaussianMixture(
        3,
        max_iter=4,
        tol=0,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=start.precisions,
    )
    peer.fit(np.repeat(z.T.astype(float), copies, axis=0))
    for name in ("weights", "means", "covariances"):
        assert getattr(own, name) == pytest.approx(getattr(peer, f"{name}_"), abs=1e-3)


def test_the_logistic_model_is_a_regression_on_masked_rows():
    rng = np.random.default_rng(3)
    points = draw(rng, random_mixture(rng, 2, 3), 400)
    own = logistic.Logistic.start(3, np.full(6, 1 / 3)).improved(Batches([(points, np.ones(400))]))
    masked = np.hstack([np.tile(points.z.T, (6, 1)), np.repeat(np.eye(6), 400, axis=0)])
    ones = (points.levels == np.arange(6)[:, None, None]).any(axis=1).ravel()
    peer = LogisticRegression(C=1 / (400 * logistic.PENALTY), fit_intercept=False, tol=1e-9).fit(
        masked, ones
    )
    assert np.append(own.slopes, own.intercepts) == pytest.approx(peer.coef_[0], abs=2e-3)
    expected = (
        peer.predict_log_proba(masked)[np.arange(2400), ones * 1].reshape(2, 3, 400).sum(axis=1)
    )
    assert own.log_probabilities(points, np.array([0, 3, 6])) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("count", [1, 5, 18])
def test_surprises_add_up_and_follow_the_chain_rule(count):
    rng = np.random.default_rng(count)
    mixture = random_mixture(rng, count, 5)
    points = draw(rng, mixture, 300)
    points.z[3, 200:] += 40
    values = surprise.surprises(mixture, surprise.Layout.of(mixture), points)
    # float32, and a series in place of exp
    assert values.sum(axis=1) == pytest.approx(-plain_density(mixture, points), rel=1e-4, abs=0.02)
    assert (values[200:].argmax(axis=1) == 3).all()
    totals = [
        plain_density(mixture, points, slice(n), slice(c))
        for n, c in [(0, 0), (0, 1), *((n, 2) for n in range(6))]
    ]
    chain = np.roll(-np.diff(totals, axis=0).T, -2, axis=1)
    # Rows that needed no repair have the chain rule's terms.
    assert (np.abs(values - chain).max(axis=1) < 0.02).sum() > 20


def test_scaling_is_asinh():
    cells = np.array([[-np.inf, -1e20, -3, 0, 1e-3, 0.7, 5, 1e300, np.inf, np.nan]])
    expected = (np.arcsinh(np.clip((cells - 1) / 2, -1e30, 1e30)) / np.log(2) - 3) / 4
    assert Scaling(np.array([[1.0, 2, 3, 4]])).apply(cells) == pytest.approx(
        expected, abs=1e-5, nan_ok=True
    )
    cells = np.array([[2.0, 4, 10, 3]])
    assert Scaling.fit("range", cells, np.ones(4)).apply(cells) == pytest.approx(
        (cells - 2) / 8, abs=1e-5
    )


def test_partners_go_by_mutual_information():
    rng = np.random.default_rng(4)
    binned = np.tile(rng.integers(6, size=5000), (5, 1)).astype(np.uint8)
    for row, noise in zip(binned, (0, 0.7, 0.1, 0.5, 0.3), strict=True):
        row[rng.random(5000) < noise] = rng.integers(6)
    expected = sorted(range(1, 5), key=lambda j: -mutual_info_score(binned[0], binned[j]))
    assert pairs.find_partners(binned, np.ones(5000), np.full(5, 6))[0] == expected


@pytest.mark.parametrize("most", [4, 40, 255])
def test_the_grid_agrees_with_bins(flows, most):
    schema = Schema.infer(flows[:1000])
    batch, other = schema.encode(flows[:1000]), schema.encode(flows)
    grid = Grid.fit(batch, schema.features, np.ones(1000), most)
    assert grid.sizes.max() <= most + 1
    expected = [grid.bins(at, schema.by_name).of(other[name]) for at, name in enumerate(grid.names)]
    assert np.array_equal(grid.of(other.stack(grid.names)), expected)


def test_ranks_are_exact_at_the_odd_end_and_close_elsewhere():
    scores = np.random.default_rng(5).normal(size=50_000).round(4)
    found = Ranks.of(Sketch.of(scores)).at_most(scores)
    exact = np.searchsorted(np.sort(scores), scores, "right")
    assert np.array_equal(found[exact <= 500], exact[exact <= 500])
    assert ((found <= exact) & (found >= exact * 0.998)).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_cart(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(600, 4)).astype(float)
    X[rng.random(600) < 0.2, 1] = np.nan
    y = np.round(1000 * (np.sin(np.nan_to_num(X, nan=5)).sum(axis=1) + rng.normal(size=600)))
    schema = Schema.infer(X)
    batch = schema.encode(X)
    grid = Grid.fit(batch, schema.features, np.ones(600), 40)
    binned = grid.of(batch.stack(grid.names))
    parts = [
        Rows(binned[:, at].copy(), y[at], np.zeros(300, bool))
        for at in (slice(300), slice(300, 600))
    ]
    columns = [grid.bins(at, schema.by_name) for at in range(4)]
    splits = grow(Batches(parts), columns, 3)
    leaves = splits.tree(columns).apply(batch)
    assert np.array_equal(splits.leaves(binned), leaves)
    own = (np.bincount(leaves, y) / np.bincount(leaves))[leaves]
    assert own == pytest.approx(
        DecisionTreeRegressor(max_depth=3, min_samples_leaf=2).fit(X, y).predict(X)
    )


def subtrees(branch, moments):
    """Yield every pruning of a full tree, with its leaves' moments."""
    yield None, moments.sum(axis=0, keepdims=True)
    if branch:
        sides = (
            list(subtrees(child, half))
            for child, half in zip((branch.yes, branch.no), np.split(moments, 2), strict=True)
        )
        for (yes, first), (no, second) in itertools.product(*sides):
            yield Branch(branch.condition, yes, no), np.vstack([first, second])


@pytest.mark.parametrize("seed", range(20))
def test_pruning_finds_the_highest_quality(seed):
    rng, root = np.random.default_rng(seed), None
    for _ in range(4):
        root = Branch(Range("x", upper=0), root, root)
    leaves = [rng.normal(rng.normal(), 1, rng.integers(1, 50)) for _ in range(16)]
    moments = np.array([(len(each), each.sum(), each @ each) for each in leaves])
    penalty = 10 ** rng.uniform(-3, -1.3)
    tree, merged = prune(Tree(root), moments, penalty)
    variances = [
        np.concatenate([leaves[at] for at in np.flatnonzero(np.array(merged) == leaf)])
        for leaf in range(len(tree.paths))
    ]
    quality = -sum(v.var() * len(v) for v in variances) / moments[:, 0].sum() - penalty * sum(
        map(len, tree.paths)
    )
    assert quality == pytest.approx(
        max(Complexity.of(Tree(b), m, penalty).quality for b, m in subtrees(root, moments))
    )
