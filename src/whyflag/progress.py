"""Saying what a long job is doing. The command line shows it, and Python logs it."""

import logging

LOGGER = logging.getLogger("whyflag.progress")


def stage(text: str) -> None:
    LOGGER.info(text)


def advance(done: int, total: int) -> None:
    """Say how far a pass over the rows has come."""
    LOGGER.debug("%d of %d", done, total, extra={"share": done / total})
