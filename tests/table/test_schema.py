import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from whyflag import Schema, WhyflagError, WhyflagWarning
from whyflag.table.binning import Bins
from whyflag.table.hashing import hash_rows, mix, uniform
from whyflag.table.roles import Overrides
from whyflag.table.sampling import distinct, sample
from whyflag.table.schema import UNSEEN, Column

NAN = math.nan
FRAME = pl.DataFrame(
    {
        "bytes": [2**24 + 1, None, 3],
        "rate": [math.inf, NAN, 0.5],
        "proto": ["udp", "tcp", None],
        "local": [True, None, False],
    }
)
ENCODED = [[2**24 + 1, math.inf, 1, 1], [NAN, NAN, 0, NAN], [3, 0.5, NAN, 0]]


def test_every_library_encodes_alike(convert):
    schema = Schema.infer(convert(FRAME))
    assert [column.kind for column in schema.columns] == ["numeric"] * 2 + ["category"] * 2
    assert_array_equal(schema.encode(convert(FRAME)).values, ENCODED)


def test_other_inputs_encode_alike():
    schema, frame = Schema.infer(FRAME), FRAME.to_pandas()
    reordered = FRAME.select("local", "proto", pl.lit(0).alias("extra"), "rate", Bytes="bytes")
    nullable = frame.convert_dtypes().astype({"proto": "category"})
    for rows in (
        FRAME.rows(),
        FRAME.to_dicts(),
        frame.to_numpy(),
        reordered,
        nullable,
        FRAME.lazy(),
    ):
        assert_array_equal(schema.encode(rows).values, ENCODED)


def codes(fitted, scored):
    schema = Schema.infer(pl.DataFrame({"c": fitted}), Overrides(categorical=frozenset("c")))
    return schema.encode(pl.DataFrame({"c": scored}))["c"].tolist()


def test_a_category_survives_a_change_of_type():
    assert codes(["01", "02", "A"], [2, 1, 3]) == [1, 0, UNSEEN]
    assert codes([443, 80], ["80", "443.0", "http"]) == [1, 0, UNSEEN]
    assert codes([443, 80], [80.0, 443.0]) == [1, 0]
    assert codes([False, True], [1, 0]) == codes([False, True], ["T", "False"]) == [1, 0]
    assert codes(["01", "S"], ["1", "s"]) == [UNSEEN, UNSEEN]
    with pytest.raises(WhyflagError, match="could be any of the categories"):
        codes(["1.1", "1.10", "x"], [1.1])


def test_retyped_and_absent_columns():
    schema = Schema.infer(FRAME[["bytes"]])
    assert_array_equal(
        schema.encode(pl.DataFrame({"bytes": ["7", "-", " 1e3"]}))["bytes"], [7, NAN, 1000]
    )
    for text in ("many", "1,234"):
        with pytest.raises(WhyflagError, match=f"'bytes' holds numbers.*'{text}' in row 2"):
            schema.encode(pl.DataFrame({"bytes": ["7", text]}))
    with pytest.raises(WhyflagError, match="lacks: 'bytes'"):
        schema.encode(FRAME[["rate"]])
    with pytest.raises(WhyflagError, match="repeated"):
        schema.encode(pd.DataFrame([[1, 2]], columns=["bytes", "bytes"]))


def test_a_stray_word_does_not_make_numbers_categories():
    frame = pl.DataFrame({"x": [*map(str, np.arange(99) / 4), "oops"]})
    with pytest.raises(WhyflagError, match=r"'oops' in row 100.*--numeric"):
        Schema.infer(frame).encode(frame)
    with pytest.warns(WhyflagWarning, match="count as missing"):
        values = Schema.infer(frame, Overrides(numeric=frozenset("x"))).encode(frame)["x"]
    assert_array_equal(values[-2:], [24.5, NAN])


def test_roles_of_an_unknown_table():
    rng = np.random.default_rng(0)
    columns = {
        "n": (range(1, 101), "identifier"),
        "customer_id": (rng.permutation(100), "identifier"),
        "token": ([f"t{n}" for n in range(100)], "identifier"),
        "peer": ([f"10.0.0.{n % 3}" for n in range(100)], "address"),
        "day": ([date(2024, 1, 1)] * 100, "time"),
        "created_at": (1.7e9 + rng.random(100), "time"),
        "paid": (rng.permutation(100), "feature"),
        "store_id": (rng.integers(4, size=100), "feature"),
        "response_time": (rng.random(100), "feature"),
    }
    frame = pl.DataFrame({name: values for name, (values, _) in columns.items()})
    assert [c.role for c in Schema.infer(frame).columns] == [role for _, role in columns.values()]
    overrides = Overrides.resolve(frame.columns, keep=["day", 0], ignore="paid")
    assert Schema.infer(frame, overrides).features == ["n", "day", "store_id", "response_time"]


@given(st.lists(st.floats(), min_size=1, max_size=300), st.integers(4, 64))
def test_bins_agree_with_searchsorted(values, most):
    cells = np.array(values)
    bins = Bins.fit(Column("x", "numeric"), cells, most)
    assert len(bins) <= most
    assert_array_equal(
        bins.of(cells), np.where(np.isnan(cells), 0, np.searchsorted(bins.edges, cells) + 1)
    )


def test_hashes_group_equal_rows():
    rows = np.random.default_rng(0).choice([0.0, -0.0, 1.0, NAN, -NAN, math.inf], (2000, 3))
    chosen, counts = distinct(hash_rows(Schema.infer(rows).encode(rows)), np.ones(2000))
    expected = np.unique(np.nan_to_num(rows, nan=7) + 0.0, axis=0, return_counts=True)[1]
    assert (len(chosen), sorted(counts)) == (4**3, sorted(expected))


def test_a_sample_keeps_heavy_rows_rare_classes_and_totals():
    hashes = mix(np.arange(100_000, dtype=np.uint64), 0)
    weights, strata = np.ones(100_000), np.zeros(100_000, int)
    weights[5], strata[:30:2] = 50_000, 1
    chosen, adjusted = sample(weights / uniform(hashes), weights, 2000, strata)
    assert len(chosen) <= 2000
    assert {5, *range(0, 30, 2)} <= set(chosen)
    # Three standard errors of a total that is estimated from 2,000 rows.
    assert adjusted.sum() == pytest.approx(weights.sum(), abs=3 * 100_000 / 2000**0.5)
    backwards, _ = sample((weights / uniform(hashes))[::-1], weights[::-1], 2000, strata[::-1])
    assert set(hashes[::-1][backwards]) == set(hashes[chosen])
