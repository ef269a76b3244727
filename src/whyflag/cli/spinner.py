"""Showing the stage of a long job, on a terminal only."""

import logging
import sys
from typing import Any

from whyflag.progress import LOGGER


class _Spinner(logging.Handler):
    progress: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.progress is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

            columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
            self.progress = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.progress.add_task("", total=None)
            self.progress.start()
        (task,) = self.progress.task_ids
        if (share := getattr(record, "share", None)) is not None:
            # A total that is never reached keeps the clock running over the passes of a stage.
            self.progress.update(task, total=1.001, completed=share)
        else:
            self.progress.update(task, description=record.getMessage(), refresh=True)


_SPINNER = _Spinner()


def watch() -> None:
    if sys.stderr.isatty():
        LOGGER.setLevel(logging.DEBUG)
        LOGGER.addHandler(_SPINNER)


def unwatch() -> None:
    LOGGER.removeHandler(_SPINNER)


def stop() -> None:
    if _SPINNER.progress is not None:
        _SPINNER.progress.stop()
        _SPINNER.progress = None
