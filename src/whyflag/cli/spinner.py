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
            from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

            columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
            self.progress = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.progress.add_task("", total=None)
            self.progress.start()
        self.progress.update(
            self.progress.task_ids[0], description=record.getMessage(), refresh=True
        )


_SPINNER = _Spinner()


def watch() -> None:
    if sys.stderr.isatty():
        LOGGER.setLevel(logging.INFO)
        LOGGER.addHandler(_SPINNER)


def unwatch() -> None:
    LOGGER.removeHandler(_SPINNER)


def stop() -> None:
    if _SPINNER.progress is not None:
        _SPINNER.progress.stop()
        _SPINNER.progress = None
