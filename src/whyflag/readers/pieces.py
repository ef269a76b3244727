"""A file or a live stream in pieces of whole lines, each of which can be read as a small file."""

import io
import os
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from whyflag.errors import WhyflagError
from whyflag.limits import MAX_LINE_BYTES
from whyflag.names import match_names, unique_names
from whyflag.readers.options import Note
from whyflag.readers.records import split_line
from whyflag.readers.sources import too_long

_FIRST_LINES = 10
_LIVE_BYTES = 2**20  # at most, of what has already arrived
_SEPARATORS = "\t,;|"
ZEEK_HEADER = re.compile(rb"(?m)(?:^#.*\n)+")


@dataclass(frozen=True)
class Piece:
    """``lines`` begin after ``lines_before`` others. With a ``separator``, they are delimited
    text."""

    header: bytes
    lines: bytes
    lines_before: int
    separator: str | None = None


def arriving(descriptor: int) -> Iterator[bytes]:
    """Yield what has arrived, without waiting for more. A thread keeps the pipe drained."""
    blocks: queue.Queue[bytes | OSError] = queue.Queue(64)

    def drain() -> None:
        try:
            while block := os.read(descriptor, 2**16):
                blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=drain, daemon=True).start()
    while True:
        held = io.BytesIO()
        while not held.tell() or (not blocks.empty() and held.tell() < _LIVE_BYTES):
            if isinstance(block := blocks.get(), OSError):
                raise WhyflagError(f"standard input cannot be read ({block.strerror}).")
            if not block:
                yield held.getvalue()
                return
            held.write(block)
        yield held.getvalue()


def whole_lines(name: str, blocks: Iterable[bytes], *, quoted: bool) -> Iterator[bytes]:
    """Cut at line ends, though never inside a Zeek header or, if ``quoted``, a quoted cell."""
    rest = b""
    for block in blocks:
        rest += block
        end = rest.rfind(b"\n") + 1
        while end and rest[(start := rest.rfind(b"\n", 0, end - 1) + 1)] == ord("#"):
            end = start
        if quoted and b'"' in rest and rest.count(b'"', 0, end) % 2:
            # A quote that stays open for long is a stray one.
            opened = re.search(
                rb'(?m)(?:^|[\t,;|])"[^"]*\Z', rest[max(end - 2**16, 0) : end].replace(b'""', b"__")
            )
            end = rest.rfind(b"\n", 0, end - len(opened[0]) + 1) + 1 if opened else end
        if len(rest) - end > MAX_LINE_BYTES:
            raise too_long(name)
        if end:
            yield rest[:end]
            rest = rest[end:]
    if rest.strip():
        yield rest


class Cutter:
    """Gives each run of lines the header that is in force. A CSV header is known by the ``needed``
    names, and lines with none get the saved ``order`` if they have as many fields."""

    def __init__(
        self,
        name: str,
        needed: Sequence[str],
        order: Sequence[str],
        tell: Callable[[Note], None],
        separator: str | None,
    ) -> None:
        self.name, self.needed, self.order, self.tell = name, needed, order, tell
        self.separators = separator or _SEPARATORS + " "
        self.header: bytes | None = None
        self.separator: str | None = None
        self.lines = 0
        words = {
            word for name in needed for word in re.findall(rb"[a-z0-9]+", name.encode().lower())
        }
        self.words = sorted(words or {name.encode() for name in needed}, key=lambda w: (-len(w), w))

    def cut(self, text: bytes) -> Iterator[Piece]:
        text, at = text if self.lines else text.removeprefix(b"\xef\xbb\xbf"), 0
        for start, end, separator in [*self._headers(text), (len(text), len(text), None)]:
            if (lines := text[at:start]).strip():
                if self.header is None and start < len(text):
                    self.tell(
                        Note(f"{self.name}: passed over the lines above its header.", serious=True)
                    )
                else:
                    self.header = self._saved_header(lines) if self.header is None else self.header
                    yield Piece(self.header, lines, self.lines, self.separator)
            if separator or b"#fields" in text[start:end]:
                self.header, self.separator = text[start:end], separator
            self.lines, at = self.lines + text.count(b"\n", at, end), end

    def _headers(self, text: bytes) -> Iterator[tuple[int, int, str | None]]:
        if text.lstrip().startswith(b"{") or self.header == b"":
            self.header = b""
        elif b"#fields" in text or (self.header and not self.separator):
            if text.startswith(b"#") or b"\n#" in text:
                yield from ((*found.span(), None) for found in ZEEK_HEADER.finditer(text))
        else:
            for start, end in self._suspects(text):
                line = text[start:end].decode("utf-8-sig", "replace")
                for separator in self.separators:
                    names = unique_names(split_line(line, separator))
                    if 2 * len(match_names(self.needed, names)) > len(self.needed):
                        yield start, end, separator
                        break

    def _suspects(self, text: bytes) -> list[tuple[int, int]]:
        """Return the spans of the first lines, and of those with a word of the names that rows
        hardly have."""
        first = islice(re.finditer(rb"[^\n]+\n?", text), _FIRST_LINES * (self.header is None))
        spans, lowered = {line.span() for line in first}, text.lower()
        rarest = sorted(self.words[:50], key=lambda own: max(lowered.count(own, 0, 2**14), 3))
        for word in rarest[:2]:
            end = 0
            while (found := lowered.find(word, end)) >= 0:
                end = text.find(b"\n", found) + 1 or len(text)
                spans.add((text.rfind(b"\n", 0, found) + 1, end))
        return sorted(spans)

    def _saved_header(self, lines: bytes) -> bytes:
        first = lines.strip().split(b"\n", 3)[:3]
        for separator in self.separators:
            if any(
                len(split_line(line.decode("utf-8", "replace"), separator)) == len(self.order)
                for line in first
            ):
                self.separator = separator
                self.tell(
                    Note(
                        f"{self.name}: found no header, so its {len(self.order)} fields are "
                        "taken in the order of the fit."
                    )
                )
                return (
                    separator.join('"' + name.replace('"', '""') + '"' for name in self.order)
                    + "\n"
                ).encode()
        raise WhyflagError(
            f"{self.name}: it has no header with the model's columns, and its lines do not "
            f"have the {len(self.order)} fields of the fit. "
            "For a live log, start from its first line: tail -n +1 -F."
        )
