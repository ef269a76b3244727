"""The errors and warnings that a user can cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class WhyflagError(ValueError):
    """Root of every error that a user can cause. The message names the cause and the mend."""


class WhyflagTypeError(WhyflagError, TypeError):
    """The input is of a type that cannot be a table or a cell."""


class WhyflagWarning(UserWarning):
    """Something was skipped, merged or unseen, and the work went on."""


def need(module: str, extra: str) -> Any:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise WhyflagError(f"This needs {module}: pip install 'whyflag[{extra}]'") from None


@contextmanager
def no_room() -> Iterator[None]:
    """Explain a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        raise WhyflagError(
            f"A large table needs temporary files, and they cannot be written ({error.strerror}). "
            "Set TMPDIR to a folder with about three times the input's unpacked size free."
        ) from None


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items for a message, and count the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str) -> str:
    """Write ``1 row`` or ``2,000 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
