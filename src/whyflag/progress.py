"""Saying what a long job is doing. The command line shows it, and Python logs it."""

import logging

LOGGER = logging.getLogger("whyflag.progress")


def stage(text: str) -> None:
    LOGGER.info(text)
