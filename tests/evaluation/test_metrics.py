import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from whyflag.batches import Batches
from whyflag.evaluation.metrics import Quality, Share, Truth
from whyflag.evaluation.splits import hold_out, latest_from
from whyflag.table.labels import Classes, Labels


@pytest.mark.parametrize(("hits", "rows"), [(0, 7), (3, 10), (996, 1000), (5, 5)])
def test_intervals_agree_with_scipy(hits, rows):
    expected = binomtest(hits, rows).proportion_ci(method="wilson")
    for copies in (1, 100):
        share = Share.of(hits * copies, rows * copies, rows)
        assert (share.low, share.high) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("count", [2, 4])
def test_figures_agree_with_scikit_learn(count):
    rng = np.random.default_rng(count)
    y = rng.integers(count, size=500)
    given = np.where(rng.random(500) < 0.7, y, rng.integers(count, size=500))
    labels = Labels.of(y, 500)
    quality = Quality.of(
        Truth(labels, Classes.choose(labels.values, None), np.ones(500), np.ones(500)), given
    )
    assert quality.mcc == pytest.approx(metrics.matthews_corrcoef(y, given))
    assert np.array_equal(quality.confusion, metrics.confusion_matrix(y, given))
    recalls = metrics.recall_score(y, given, average=None)
    assert [share.value for share in quality.by_label.values()] == pytest.approx(recalls)
    if count == 2:
        assert quality.precision.value == pytest.approx(metrics.precision_score(y, given))
        assert quality.false_positive_rate.value == pytest.approx(1 - recalls[0])


def test_copies_stay_together_whatever_the_order():
    rows = np.random.default_rng(0).integers(1000, size=5000).astype(np.uint64)
    strata = (rows < 100).astype(int)
    held = hold_out(rows, strata, 0.3, seed=1)
    assert not set(rows[held]) & set(rows[~held])
    assert len(set(rows[held & (strata == 1)])) == round(0.3 * len(set(rows[strata == 1])))
    assert np.array_equal(hold_out(rows[::-1], strata[::-1], 0.3, seed=1), held[::-1])
    assert not np.array_equal(hold_out(rows, strata, 0.3, seed=2), held)


def test_the_latest_rows_are_held_out():
    times = np.array([5.0, 1, 1, 1, 2, 2, 9, 5])
    assert times[times >= latest_from(Batches([times[:3], times[3:]]), 0.3)].tolist() == [5, 9, 5]
