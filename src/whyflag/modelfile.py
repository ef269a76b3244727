"""The model file: a zip of ``model.json`` and NumPy arrays. Nothing in it is ever run."""

import io
import lzma
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from whyflag.arrays import Array
from whyflag.errors import WhyflagError
from whyflag.limits import MAX_MODEL_BYTES

T = TypeVar("T")

FORMAT_VERSION = 1
_DESCRIPTION = "model.json"
_DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


@dataclass(frozen=True)
class Stored:
    """What a file holds: the kind of model, its description as plain data, and its arrays."""

    kind: str
    model: Any
    arrays: Mapping[str, Array]

    @classmethod
    def pack(cls, kind: str, parameters: Any, fitted: Any) -> "Stored":
        """Describe nested dataclasses. Each array in them is replaced by the name of its member."""
        arrays: dict[str, Array] = {}

        def plain(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            arrays[name := f"array-{len(arrays)}"] = value
            return name

        described = msgspec.to_builtins(fitted, enc_hook=plain)
        return cls(kind, {"parameters": parameters, "fitted": described}, arrays)

    def unpack(self, shape: type[T]) -> T:
        """Undo ``pack``. Arrays of floats and of integers come back with 64 bits."""

        def array(wanted: Any, name: str) -> Array:
            # This is ndarray[shape, dtype[...]], which need not compare equal to its alias.
            dtype = np.float64 if get_args(wanted)[1] == np.dtype[np.float64] else np.int64
            return self.arrays[name].astype(dtype, casting="same_kind", copy=False)

        return msgspec.convert(self.model["fitted"], shape, dec_hook=array)


def write_model(stored: Stored, path: str | os.PathLike[str]) -> None:
    """Write beside the path and then rename, so that the path never holds half a model."""
    target = Path(path)
    description = {
        "format": "whyflag",
        "version": FORMAT_VERSION,
        "written_by": version("whyflag"),
        "kind": stored.kind,
        "model": stored.model,
    }
    members = {_DESCRIPTION: msgspec.json.encode(description)}
    for name, array in stored.arrays.items():
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, np.ascontiguousarray(array), (1, 0), allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    _check_size(target, sum(map(len, members.values())))
    draft = target.parent / f".{secrets.token_hex(8)}.whyflag"
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    # A bare ZipInfo has a fixed date, so equal models are equal files.
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise WhyflagError(f"{target}: it cannot be written ({error.strerror}).") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def read_model(path: str | os.PathLike[str]) -> Stored:
    """Read a model file, or say whether it is absent, foreign, newer, too large or damaged."""
    foreign = WhyflagError(f"{path}: this is not a whyflag model.")
    try:
        file = open(path, "rb")  # noqa: SIM115 (closed below, apart from this error)
    except OSError as error:
        raise WhyflagError(f"{path}: it cannot be read ({error.strerror}).") from None
    try:
        with file:
            if file.read(2) != b"PK":
                raise foreign
            archive = zipfile.ZipFile(file)
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            if _DESCRIPTION not in archive.namelist():
                raise foreign
            description = msgspec.json.decode(_member(archive, _DESCRIPTION))
            if not isinstance(description, dict) or description.get("format") != "whyflag":
                raise foreign
            if msgspec.convert(description["version"], int) > FORMAT_VERSION:
                raise WhyflagError(
                    f"{path}: it has model format {description['version']}, and this whyflag reads "
                    f"up to {FORMAT_VERSION}. Upgrade whyflag."
                )
            arrays = {
                name.removesuffix(".npy"): _array(_member(archive, name))
                for name in archive.namelist()
                if name.endswith(".npy")
            }
            return Stored(msgspec.convert(description["kind"], str), description["model"], arrays)
    except WhyflagError:
        raise
    except _DAMAGE as error:
        raise damaged(path, error) from None


def damaged(path: str | os.PathLike[str], cause: object) -> WhyflagError:
    return WhyflagError(f"{path}: this model file is truncated or damaged ({cause}).")


def require(holds: object, what: str) -> None:
    """Check a loaded model. Kernels index without bounds checks, so they rely on this."""
    if not holds:
        raise ValueError(f"wrong {what}")


def _check_size(path: str | os.PathLike[str], size: int) -> None:
    if size > MAX_MODEL_BYTES:
        limit = MAX_MODEL_BYTES // 2**20
        raise WhyflagError(f"{path}: it unpacks to more than {limit} MiB, which is the limit.")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read no more than the size that was declared and checked."""
    info = archive.getinfo(name)
    require(info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "compression")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def _array(content: bytes) -> Array:
    """Read numbers only, and only as many as are really there."""
    stream = io.BytesIO(content)
    require(np.lib.format.read_magic(stream) == (1, 0), "array version")
    try:
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # NumPy's header parser lets the tokenizer's errors through
        raise ValueError("wrong array header") from error
    size = math.prod(shape) * dtype.itemsize
    require(dtype.kind in "biuf" and not fortran and size == len(content) - stream.tell(), "array")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).copy()
