"""``whyflag.save`` and ``whyflag.load``."""

import os
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError
from whyflag.estimator import TableEstimator, load_model
from whyflag.jobs.outputs import Writer, text_writer, write_outputs
from whyflag.modelfile import write_model


def save(model: TableEstimator, path: str | os.PathLike[str]) -> None:
    """Save a fitted model. The path holds its old content until the new one is whole."""
    if not isinstance(model, TableEstimator):
        raise WhyflagError(f"Only whyflag's models can be saved, not a {type(model).__name__}.")
    write_model(model.to_stored(), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Load a saved model. No code from the file is run."""
    return load_model(path)


def write_run(
    folder: str | os.PathLike[str], model: TableEstimator, page: str, name: str, results: Writer
) -> list[Path]:
    """Write a fitting command's model, its report, and its results under ``name``."""
    writers = {"model.whyflag": lambda path: save(model, path), "report.html": text_writer(page)}
    return write_outputs(folder, {**writers, name: results})
