"""Other libraries' model files, as black boxes that take a polars frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Array
from whyflag.errors import WhyflagError, counted, listing, need
from whyflag.names import match_names

_ONNX_TYPES = {
    "float": np.float32,
    "double": np.float64,
    "int64": np.int64,
    "int32": np.int32,
    "bool": np.bool_,
    "string": object,
}


@dataclass(frozen=True)
class Foreign:
    """``inputs`` is the names of the model's columns, or only their number if it has no names."""

    inputs: Sequence[str] | int
    predict: Callable[[pl.DataFrame], Any]
    predict_proba: Callable[[pl.DataFrame], Any] | None = None
    classes_: Any = None
    file: tuple[bytes, str, bool] | None = field(default=None, repr=False)

    def __reduce__(self) -> Any:
        """Spark's executors open the file's content themselves."""
        return _open, self.file

    def columns(self, columns: list[str], features: list[str]) -> list[str]:
        """Return the table's columns that the model takes, in its order."""
        if isinstance(self.inputs, int):
            for names in (features, columns):
                if len(names) == self.inputs:
                    return names
            raise WhyflagError(
                f"The model takes {counted(self.inputs, 'unnamed column')}, and the table has "
                f"{len(features)}: {listing(map(repr, features))}. Mend that with --ignore "
                "or --keep."
            )
        found = match_names(self.inputs, columns)
        if absent := [name for name in self.inputs if name not in found]:
            raise WhyflagError(
                f"The model needs columns that the table lacks: {listing(map(repr, absent))}."
            )
        return [found[name] for name in self.inputs]


def load_foreign(path: Path, *, run_code: bool = False) -> Foreign:
    """Open an ONNX, XGBoost or skops file by its ending. Any other is a pickle, and runs code."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WhyflagError(f"{path}: it cannot be read ({error.strerror}).") from None
    kind = path.suffix.lower()
    if kind not in (".onnx", ".json", ".ubj", ".skops") and not run_code:
        raise WhyflagError(
            f"{path}: only .onnx, XGBoost's .json or .ubj, and .skops files are safe to "
            "open. A pickle "
            "or joblib file runs code when it is opened; if you trust it, add --run-model-code."
        )
    try:
        return _open(content, kind, run_code)
    except WhyflagError as error:
        raise WhyflagError(f"{path}: {error}") from None
    except Exception as error:  # each library has errors of its own
        raise WhyflagError(
            f"{path}: it cannot be opened as a model ({str(error).partition(chr(10))[0]})."
        ) from None


def _open(content: bytes, kind: str, run_code: bool) -> Foreign:
    if kind == ".onnx":
        model = _onnx(content)
    elif kind in (".json", ".ubj"):
        model = _xgboost(content)
    elif kind == ".skops":
        model = _estimator(_skops(content, run_code))
    else:
        model = _estimator(need("joblib", "skops").load(BytesIO(content)))
    return replace(model, file=(content, kind, run_code))


def _numbers(frame: pl.DataFrame) -> Array:
    if text := frame.select(
        ~(pl.selectors.numeric() | pl.selectors.boolean() | pl.selectors.by_dtype(pl.Null))
    ).columns:
        raise WhyflagError(
            f"it takes only numbers, and these columns hold text: {listing(map(repr, text))}"
        )
    return frame.cast(pl.Float64).to_numpy()


def _pandas(frame: pl.DataFrame, names: Sequence[str]) -> Any:
    need("pandas", "pandas"), need("pyarrow", "pandas")
    return frame.to_pandas().set_axis(list(names), axis=1)


def _skops(content: bytes, run_code: bool) -> Any:
    io = need("skops.io", "skops")
    unknown = io.get_untrusted_types(data=content)
    if unknown and not run_code:
        raise WhyflagError(
            f"it holds types that skops does not vouch for: {listing(unknown)}. If you "
            "trust the file, add --run-model-code."
        )
    return io.loads(content, trusted=unknown)


def _estimator(model: Any) -> Foreign:
    names = getattr(model, "feature_names_in_", None)
    if not hasattr(model, "predict") or not hasattr(model, "n_features_in_"):
        raise WhyflagError(
            f"it holds a {type(model).__name__}, which is not a fitted scikit-learn classifier."
        )

    def given(frame: pl.DataFrame) -> Any:
        return _numbers(frame) if names is None else _pandas(frame, names)

    return Foreign(
        int(model.n_features_in_) if names is None else list(names),
        lambda frame: model.predict(given(frame)),
        (lambda frame: model.predict_proba(given(frame)))
        if hasattr(model, "predict_proba")
        else None,
        getattr(model, "classes_", None),
    )


def _xgboost(content: bytes) -> Foreign:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    names, kinds = booster.feature_names, booster.feature_types or ()
    # The scikit-learn interface predicts with the trees up to the best round, so we do too.
    rounds = (0, int(booster.attr("best_iteration") or -1) + 1)

    def predict(frame: pl.DataFrame) -> Any:
        if "c" not in kinds or names is None:
            return booster.inplace_predict(
                _numbers(frame), iteration_range=rounds, validate_features=False
            )
        if booster.get_categories().empty():
            raise WhyflagError(
                "it does not hold the names of its categories. Train it with XGBoost 3.1 or newer"
            )
        categories = {
            name: "category" for name, kind in zip(names, kinds, strict=True) if kind == "c"
        }
        return booster.inplace_predict(
            _pandas(frame, names).astype(categories), iteration_range=rounds
        )

    return Foreign(names or booster.num_features(), predict)


def _onnx(content: bytes) -> Foreign:
    runtime = need("onnxruntime", "onnx")
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    inputs, outputs = session.get_inputs(), session.get_outputs()
    types = [_ONNX_TYPES[each.type.removeprefix("tensor(").rstrip(")")] for each in inputs]
    whole = len(inputs) == 1 and len(inputs[0].shape) == 2 and inputs[0].shape[1] != 1

    def run(frame: pl.DataFrame, output: int = 0) -> Any:
        arrays = [_numbers(frame)] if whole else [cells.to_numpy() for cells in frame]
        feed: dict[str, Array] = {
            each.name: array.astype(kind).reshape(len(frame), -1)
            if len(each.shape) > 1
            else array.astype(kind)
            for each, kind, array in zip(inputs, types, arrays, strict=True)
        }
        return session.run([outputs[output].name], feed)[0]

    chances = len(outputs) == 2 and outputs[1].type == "tensor(float)" and "prob" in outputs[1].name
    return Foreign(
        int(inputs[0].shape[1]) if whole else [each.name for each in inputs],
        run,
        (lambda frame: run(frame, 1)) if chances else None,
    )
