"""From paths, globs, folders, archives and standard input to the bytes of each table."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import mmap
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from whyflag.errors import WhyflagError, no_room
from whyflag.limits import MAX_LINE_BYTES, Batching

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Bytes = bytes | mmap.mmap

HEAD_BYTES = 2**16
_BLOCK = 2**20
BINARY_TABLES = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"(\xb5/\xfd": ("zstd", zstd.open),
    b"\xfd7zXZ\x00": ("xz", lzma.open),
    **{b"BZh%d1AY&SY" % level: ("bzip2", bz2.open) for level in range(1, 10)},
}
_ARCHIVE_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,
    UnicodeDecodeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)
_MAX_ARCHIVE_DEPTH = 3
_JSON_ARRAY = rb"(\xef\xbb\xbf)?\s*\[\s*\{"
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|tab|txt|data|log|labeled|json|jsonl|ndjson|arff|parquet|pq|arrow|arrows|feather"
    r"|ipc|xlsx|binetflow|gz|zst|xz|bz2|zip)$",
    re.IGNORECASE,
)
_PROSE_NAME = re.compile(r"readme|licen[cs]e|.*[-_.]names\b|[._]|~\$", re.IGNORECASE)
_CONN_LOG = re.compile(r"conn(\.|_\d)(.*\.)?(log|json)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """The unpacked bytes of one table. ``path`` is set while they are still the file's own.

    A ``piece`` is whole lines of UTF-8 from a larger table, which may go on unless it is the
    ``last``.
    """

    name: str
    data: Bytes
    path: Path | None = None
    lines_before: int = 0
    piece: bool = False
    last: bool = True

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the bytes, and let go of the pages of a mapped file on the way."""
        for start in range(0, len(self.data), size):
            yield self.data[start : start + size]
            if isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                self.data.madvise(mmap.MADV_DONTNEED)

    def stream(self) -> Any:
        if self.path:
            return self.path.open("rb")
        return io.BytesIO(self.data) if isinstance(self.data, bytes) else _Mapped(self.data)

    @property
    def head(self) -> bytes:
        return self.data[:HEAD_BYTES]


def entries(paths: Paths) -> list[str]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise WhyflagError("No file was given.")
    return [str(os.fspath(path)) for path in given]


def open_sources(paths: Paths, passed_over: list[str]) -> Iterator[Source]:
    """Yield every table that the paths name. ``passed_over`` gains the files that are not read."""
    for entry in entries(paths):
        if entry == "-":
            yield from _unpack(
                Source("standard input", _drain("standard input", sys.stdin.buffer)), passed_over
            )
            continue
        for path in expand(entry, passed_over):
            yield from _unpack(_open_file(path), passed_over)


def unpacked_sources(source: Source) -> list[Source]:
    return list(_unpack(source, []))


def unpacked_blocks(path: Path, size: int) -> Iterator[bytes]:
    """Yield a file's bytes, uncompressed, without holding them all."""
    try:
        with path.open("rb") as file:
            head = file.peek(16)
            opener = next(
                (o for magic, (_, o) in _COMPRESSIONS.items() if head.startswith(magic)), None
            )
            stream = opener(file) if opener else file
            while block := stream.read(size):
                yield block
    except _ARCHIVE_ERRORS as error:
        raise WhyflagError(
            f"{path}: it is truncated, damaged or cannot be read ({error})."
        ) from None


def is_lines(head: bytes) -> bool:
    """Say whether the bytes begin a table that has a record on each line."""
    packed = head.startswith((*_COMPRESSIONS, *BINARY_TABLES, b"PK\x03\x04"))
    whole = re.match(rb"(?i)(\xef\xbb\xbf)?\s*(\[|%|@relation|\{\s*\n)", head)
    return not (packed or whole or re.search(rb"\r[^\n]|\0", head[:HEAD_BYTES]))


def as_text(source: Source, encoding: str) -> Source:
    """Return the source as UTF-8 with line feeds, or refuse it as binary or too long a line."""
    if codecs.lookup(encoding).name != "utf-8":
        texts = codecs.iterdecode(source.blocks(_BLOCK), encoding, "replace")
        source = Source(source.name, _spool(map(str.encode, texts)))
    head = source.head
    controls = len(head) - len(head.translate(None, bytes([*range(9), *range(14, 27)])))
    if controls > 2 + len(head) // 100:
        raise WhyflagError(
            f"{source.name}: this is a binary file, not a table. If it is text in UTF-16, give "
            "--encoding utf-16. A packet capture or an nfcapd file must first be turned into a "
            "flow log."
        )
    if re.search(rb"\r[^\n]", head):
        source = Source(source.name, _spool(_with_line_feeds(source.blocks(_BLOCK))))
    _check_lines(source.name, source.data)
    return source


def _with_line_feeds(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        text = (rest + block).rstrip(b"\r")
        rest = b"\r" * (len(rest) + len(block) - len(text))
        yield re.sub(rb"\r*\n|\r", b"\n", text)
    yield b"\n" * len(rest)


def _check_lines(name: str, data: Bytes) -> None:
    """Refuse an overlong line. A JSON array of records may stand on one line."""
    if re.match(_JSON_ARRAY, data):
        return
    line_end = re.compile(rb"(?s).*[\r\n]")
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        end = start + MAX_LINE_BYTES + 1
        last = line_end.match(data, start, end)
        if last is None:
            raise too_long(name)
        start = last.end()


def too_long(name: str) -> WhyflagError:
    limit = MAX_LINE_BYTES // 2**20
    return WhyflagError(f"{name}: a line is longer than {limit} MiB, which is the limit.")


def expand(entry: str, passed_over: list[str]) -> list[Path]:
    path = Path(os.path.expanduser(entry))
    if os.path.isdir(path):
        inside = sorted(str(file) for file in path.rglob("*") if file.is_file())
        return [Path(name) for name in tables_among(inside, entry, passed_over)]
    if os.path.exists(path):
        return [path]
    matches = sorted(filter(os.path.isfile, glob.glob(str(path), recursive=True)))
    if not matches:
        raise WhyflagError(f"{entry}: there is no such file.")
    return [Path(match) for match in matches]


def tables_among(names: list[str], place: str, passed_over: list[str]) -> list[str]:
    """Choose what to read of a folder or archive: Zeek's conn logs, or else all that are tables."""
    visible = [name for name in names if not _PROSE_NAME.match(Path(name).name)]
    chosen = (
        [name for name in visible if _CONN_LOG.match(Path(name).name)]
        or [name for name in visible if _TABLE_NAME.search(name)]
        or visible
    )
    if not chosen:
        raise WhyflagError(f"{place}: it holds no table.")
    passed_over.extend(sorted(set(names) - set(chosen)))
    return chosen


def _open_file(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            if not path.is_file() or not path.stat().st_size:
                return Source(str(path), _drain(str(path), file))
            return Source(str(path), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
    except OSError as error:
        raise WhyflagError(f"{path}: it cannot be read ({error.strerror}).") from None


def _unpack(source: Source, passed_over: list[str], depth: int = 0) -> Iterator[Source]:
    if depth > _MAX_ARCHIVE_DEPTH:
        raise WhyflagError(f"{source.name}: archives are nested too deeply. Unpack it first.")
    kind, stream = "zip", source.stream()
    try:
        for magic, (kind, opener) in _COMPRESSIONS.items():  # noqa: B007 (the error names it)
            if source.head.startswith(magic):
                data = _drain(source.name, opener(stream))
                yield from _unpack(replace(source, data=data, path=None), passed_over, depth + 1)
                return
        kind = "zip"
        if source.head.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(stream)
            members = sorted(info.filename for info in archive.infolist() if not info.is_dir())
            if "xl/workbook.xml" not in members:
                for member in tables_among(members, source.name, passed_over):
                    name = f"{source.name}/{member}"
                    inner = Source(name, _drain(name, archive.open(member)))
                    yield from _unpack(inner, passed_over, depth + 1)
                return
    except _ARCHIVE_ERRORS as error:
        raise WhyflagError(
            f"{source.name}: this {kind} archive is truncated or damaged ({error})."
        ) from None
    finally:
        stream.close()
    yield source


def _drain(name: str, stream: Any) -> Bytes:
    """Read a stream, and stop early at an endless line so that it is never stored whole."""

    def blocks() -> Iterator[bytes]:
        line, lined = 0, None
        while block := stream.read(_BLOCK):
            if lined is None:
                packed = block.startswith((*BINARY_TABLES, *_COMPRESSIONS, b"PK"))
                lined = not packed and not re.match(_JSON_ARRAY, block)
            end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            line = len(block) - end + (0 if end else line)
            if lined and line > MAX_LINE_BYTES:
                raise too_long(name)
            yield block

    return _spool(blocks())


def _spool(blocks: Iterable[bytes]) -> Bytes:
    """Join blocks in memory, or in a temporary file if they are many."""
    blocks, held = iter(blocks), io.BytesIO()
    for block in blocks:
        held.write(block)
        if held.tell() > Batching.bytes_in_memory:
            break
    else:
        return held.getvalue()
    with no_room():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    with file:
        for block in chain([held.getvalue()], blocks):
            with no_room():
                file.write(block)
                file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class _Mapped(io.RawIOBase):
    """A mapped file as a stream. Before Python 3.13 it cannot serve as one itself."""

    def __init__(self, data: mmap.mmap) -> None:
        data.seek(0)
        self.read, self.seek, self.tell = data.read, data.seek, data.tell  # type: ignore[assignment,method-assign]

    def seekable(self) -> bool:
        return True
