"""Objects in a temporary file. It has no name, so no other program can read or change it, and it is
gone even if this one is killed."""

import mmap
import pickle
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from whyflag.arrays import Array
from whyflag.errors import no_room

_ALIGNED = 64  # bytes
# The system maps up to so many bytes around a page that is read, so smaller objects are copied.
_MAPPED = 2**21


class Shelf:
    """The arrays of a large object that is taken down are mapped, so only those in use are read.
    They are not to be written to."""

    def __init__(self) -> None:
        with no_room():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self._mapped: mmap.mmap | None = None
        weakref.finalize(self, self._file.close)

    def put(self, item: object) -> tuple[int, list[int]]:
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(item, 5, buffer_callback=arrays.append)
        views = [memoryview(pickled), *(array.raw() for array in arrays)]
        padded = (piece for view in views for piece in (view, bytes(-view.nbytes % _ALIGNED)))
        content = memoryview(b"".join(padded))
        with self._lock, no_room():
            start = self._file.seek(0, 2)
            while content:
                content = content[self._file.write(content) :]
            self._mapped = None
        return start, [view.nbytes for view in views]

    def get(self, place: tuple[int, list[int]]) -> Any:
        start, sizes = place
        bounds = np.cumsum([0, *(size + -size % _ALIGNED for size in sizes)]).tolist()
        whole = self._read(start, bounds[-1])
        pickled, *arrays = (whole.data[at : at + n] for at, n in zip(bounds, sizes, strict=False))
        return pickle.loads(pickled, buffers=arrays)

    def _read(self, start: int, size: int) -> Array:
        with self._lock:
            if size < _MAPPED:
                self._file.seek(start)
                return np.fromfile(self._file, np.uint8, size)
            self._mapped = mapped = self._mapped or mmap.mmap(self._file.fileno(), 0)
        whole = np.frombuffer(mapped, np.uint8, size, start)
        weakref.finalize(whole, _let_go, mapped, start, size).atexit = False
        return whole


def _let_go(mapped: mmap.mmap, start: int, size: int) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        first = start - start % _MAPPED
        mapped.madvise(mmap.MADV_DONTNEED, first, start + size - first + -(start + size) % _MAPPED)
