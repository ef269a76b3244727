"""``whyflag.save`` and ``whyflag.load``."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError
from whyflag.estimator import TableEstimator
from whyflag.jobs.outputs import Writer, text_writer, write_outputs
from whyflag.modelfile import damaged, read_model, write_model

# The public class of each kind of model. A file can choose among these and name nothing else.
_CLASSES = {
    "admnc": ("whyflag.admnc.detector", "ADMNCDetector"),
    "flows": ("whyflag.flows.finder", "IncidentFinder"),
    "glassboost": ("whyflag.glassboost.classifier", "GlassBoostClassifier"),
    "trust": ("whyflag.trust.explainer", "TrustExplainer"),
}


def save(model: TableEstimator, path: str | os.PathLike[str]) -> None:
    """Save a fitted model. The path holds its old content until the new one is whole."""
    if not isinstance(model, TableEstimator):
        raise WhyflagError(f"Only whyflag's models can be saved, not a {type(model).__name__}.")
    write_model(model.to_stored(), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Load a saved model. No code from the file is run."""
    stored = read_model(path)
    if stored.kind not in _CLASSES:
        raise WhyflagError(f"{path}: models of kind {stored.kind!r} need a newer whyflag.")
    module, name = _CLASSES[stored.kind]
    try:
        return getattr(import_module(module), name).from_stored(stored)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(path, error) from None


def write_run(
    folder: str | os.PathLike[str], model: TableEstimator, page: str, name: str, results: Writer
) -> list[Path]:
    """Write a fitting command's model, its report, and its results under ``name``."""
    writers = {"model.whyflag": lambda path: save(model, path), "report.html": text_writer(page)}
    return write_outputs(folder, {**writers, name: results})
