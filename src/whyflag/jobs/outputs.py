"""Writing a run's files into a folder as one set."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from whyflag.errors import WhyflagError

MANIFEST = ".whyflag-files.json"
Writer = Callable[[Path], object]


def text_writer(text: str) -> Writer:
    return lambda path: path.write_text(text, encoding="utf-8")


def write_outputs(folder: str | os.PathLike[str], writers: Mapping[str, Writer]) -> list[Path]:
    """Write every file aside first, and only then replace the earlier run's files.

    The manifest lists the files of a run, so that nothing else in the folder is ever removed.
    """
    folder = Path(folder)
    writers = {**writers, MANIFEST: text_writer(json.dumps(list(writers)))}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {*_listed(folder), *writers}
        if blocked := [name for name in writers if (folder / name).is_dir()]:
            raise WhyflagError(f"{folder / blocked[0]}: a folder is in the way of this output.")
        with tempfile.TemporaryDirectory(prefix=".whyflag-", dir=folder) as aside:
            for name, write in writers.items():
                write(Path(aside, name))
            _swap(folder, Path(aside), earlier, list(writers))
    except OSError as error:
        raise WhyflagError(f"{folder}: the outputs cannot be written ({error.strerror}).") from None
    return [folder / name for name in writers if name != MANIFEST]


def write_file(path: str | os.PathLike[str], write: Writer) -> Path:
    """Write one file aside and then move it, so that the path never holds half of it."""
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".whyflag-", dir=target.parent) as aside:
            write(Path(aside, "file"))
            return Path(aside, "file").replace(target)
    except OSError as error:
        raise WhyflagError(f"{target}: it cannot be written ({error.strerror}).") from None


def _swap(folder: Path, aside: Path, earlier: set[str], names: list[str]) -> None:
    """Move the old files out and the new ones in, and undo it all if a move fails."""
    moves = [(folder / n, aside / f"old-{n}") for n in earlier if (folder / n).is_file()]
    moves += [(aside / name, folder / name) for name in names]
    done = []
    try:
        for source, target in moves:
            done.append((source.replace(target), source))
    except BaseException:
        for target, source in reversed(done):
            target.replace(source)
        raise


def _listed(folder: Path) -> list[str]:
    with suppress(OSError, ValueError, TypeError):
        names = json.loads((folder / MANIFEST).read_bytes())
        return [name for name in names if Path(name).name == name]
    return []
