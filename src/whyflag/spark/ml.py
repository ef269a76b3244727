"""whyflag's models as stages of a ``pyspark.ml`` Pipeline."""

import base64
import json
import tempfile
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError, need

need("pyspark.ml", "spark")

from pyspark.ml import Estimator, Model  # noqa: E402
from pyspark.ml.param import Param, Params, TypeConverters  # noqa: E402
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable  # noqa: E402

from whyflag.estimator import RowEstimator, class_of, load_model  # noqa: E402
from whyflag.modelfile import write_model  # noqa: E402
from whyflag.spark.scoring import explain, score  # noqa: E402


def _param(name: str, purpose: str, convert: Any = TypeConverters.toString) -> Param[Any]:
    return Param(Params._dummy(), name, purpose, convert)


class _Stage(Params, DefaultParamsReadable[Any], DefaultParamsWritable):
    """All that a stage holds is in its parameters, as text, so Spark saves it to any path."""

    prefix = _param("prefix", "put before the names of the new columns")
    explainAll = _param(
        "explainAll", "give every row a reason and contributions", TypeConverters.toBoolean
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(prefix="", explainAll=False)


class WhyflagModel(_Stage, Model):
    """Adds the columns of ``whyflag.spark.score``, or of ``explain`` with ``explainAll``."""

    modelFile = _param("modelFile", "the model file, in Base64")

    def __init__(
        self, model: RowEstimator | None = None, *, prefix: str = "", explainAll: bool = False
    ) -> None:
        super().__init__()
        if model is not None:
            with tempfile.TemporaryDirectory() as folder:
                write_model(model.to_stored(), path := Path(folder, "model"))
                content = base64.b64encode(path.read_bytes()).decode()
            self._set(modelFile=content, prefix=prefix, explainAll=explainAll)

    @property
    def model(self) -> Any:
        """The ordinary whyflag model."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model")).write_bytes(
                base64.b64decode(self.getOrDefault("modelFile"))
            )
            return load_model(path)

    def _transform(self, dataset: Any) -> Any:
        apply = explain if self.getOrDefault("explainAll") else score
        return apply(self.model, dataset, self.getOrDefault("prefix"))


class WhyflagEstimator(_Stage, Estimator[WhyflagModel]):
    """Fits a copy of a whyflag estimator. ``labelCol`` has the labels for rules, or the logged
    verdicts for an explainer. A detector leaves it out."""

    settings = _param("settings", "the estimator's kind and parameters, as JSON")
    labelCol = _param("labelCol", "the column of labels or logged verdicts")

    def __init__(
        self,
        estimator: RowEstimator | None = None,
        labelCol: str = "",
        *,
        prefix: str = "",
        explainAll: bool = False,
    ) -> None:
        super().__init__()
        if estimator is None:
            return
        if not isinstance(estimator, RowEstimator) or getattr(estimator, "model", None) is not None:
            raise WhyflagError(
                "A stage fits rules, a detector, or an explainer of logged verdicts. Fit an "
                "explainer with a black box by itself, and wrap it in WhyflagModel."
            )
        settings = json.dumps([estimator.kind, estimator.plain_params()])
        self._set(settings=settings, labelCol=labelCol, prefix=prefix, explainAll=explainAll)

    def _fit(self, dataset: Any) -> WhyflagModel:
        kind, parameters = json.loads(self.getOrDefault("settings"))
        model = (
            class_of(kind)
            .from_params(parameters)
            .fit(dataset, self.getOrDefault("labelCol") or None)
        )
        return WhyflagModel(
            model, prefix=self.getOrDefault("prefix"), explainAll=self.getOrDefault("explainAll")
        )
