import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whyflag
from tests.models.make import results
from tests.mutations import mutations
from whyflag import GlassBoostClassifier, WhyflagError

MODELS = Path(__file__).parent.parent / "models"
SAVED = sorted(MODELS.glob("*.whyflag"))
ROWS = whyflag.read(MODELS / "rows.csv")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(content, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in content.items():
            archive.writestr(name, member)
    return path


@pytest.mark.filterwarnings("ignore::whyflag.WhyflagWarning")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_stored_models_keep_opening(path):
    found = results(whyflag.load(path), ROWS)
    expected = pl.read_json(path.with_suffix(".json"))
    assert found["verdict"].to_list() == expected["verdict"].to_list()
    assert found["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), rel=1e-3)


def test_a_loaded_model_is_the_saved_one(flows, tmp_path):
    y = flows["label"] != "benign"
    model = GlassBoostClassifier(class_weight={True: 2}, ignore=["history"], max_rules=np.int64(9))
    whyflag.save(model.fit(flows[::2], y[::2], eval_set=(flows[1::2], y[1::2])), tmp_path / "a")
    loaded = whyflag.load(tmp_path / "a")
    assert loaded.get_params() == model.get_params()
    assert loaded.model_.about == model.model_.about
    assert np.array_equal(loaded.predict_proba(flows), model.predict_proba(flows))
    whyflag.save(loaded, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_foreign_newer_and_damaged_files(tmp_path, write):
    path = MODELS / "glassboost-1.whyflag"
    content = members(path)
    newer = json.dumps(json.loads(content["model.json"]) | {"version": 999})
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], object))
    for file, cause in (
        (tmp_path / "absent", "cannot be read"),
        (write(b"\x80\x04pickle", "a"), "not a whyflag model"),
        (repack({"other.txt": ""}, tmp_path / "b"), "not a whyflag model"),
        (repack(content | {"model.json": newer}, tmp_path / "c"), "format 999.*Upgrade"),
        (write(path.read_bytes()[:-40], "d"), "truncated or damaged"),
        (repack(content | {"leaf_weights.npy": pickled.getvalue()}, tmp_path / "e"), "damaged"),
    ):
        with pytest.raises(WhyflagError, match=cause):
            whyflag.load(file)


def test_a_failed_save_leaves_the_old_file(write, monkeypatch, tmp_path):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = write("old", "model.whyflag")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(WhyflagError, match="No space left"):
        whyflag.save(whyflag.load(SAVED[0]), path)
    with pytest.raises(WhyflagError, match="not fitted"):
        whyflag.save(GlassBoostClassifier(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def places(node):
    """Yield every container and key in a JSON value."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(st.data(), st.sampled_from(SAVED), st.sampled_from(["file", "member", "value"]))
def test_mutated_models_give_a_result_or_our_error(tmp_path, draws, path, level):
    content, mutated = members(path), tmp_path / "mutated"
    if level == "file":
        mutated.write_bytes(draws.draw(mutations(path.read_bytes())))
    elif level == "member":
        name = draws.draw(st.sampled_from(sorted(content)))
        repack(content | {name: draws.draw(mutations(content[name]))}, mutated)
    else:
        description = json.loads(content["model.json"])
        node, key = draws.draw(st.sampled_from(list(places(description))))
        node[key] = draws.draw(st.sampled_from([None, -1, 10**6, "x", "category", [], {}, True]))
        repack(content | {"model.json": json.dumps(description)}, mutated)
    with suppress(WhyflagError):
        assert results(whyflag.load(mutated), ROWS).height
