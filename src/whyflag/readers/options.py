"""What a user can tell the readers, and what the readers tell the user."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from whyflag.errors import WhyflagError, counted, listing
from whyflag.limits import MAX_COLUMNS

FileFormat = Literal["csv", "zeek", "json", "arff", "parquet", "arrow", "xlsx"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ReadOptions:
    """Overrides of what the readers detect. ``None`` means detect.

    ``skip_lines`` is the number of lines above the table, ``sheet`` names a worksheet, and the
    columns in ``text`` keep their spelling even if they look like numbers.
    """

    format: FileFormat | None = None
    separator: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    sheet: str | None = None
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, kind in (("format", FileFormat), ("decimal", DecimalMark), ("dates", DateOrder)):
            value = getattr(self, name)
            if value is not None and value not in get_args(kind):
                allowed = listing(map(repr, get_args(kind)))
                raise WhyflagError(f"{name} is {value!r}; it must be one of {allowed}.")
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise WhyflagError(
                f"separator is {self.separator!r}; it must be one ASCII character, "
                "and neither a quote nor a line end."
            )
        if self.skip_lines is not None and self.skip_lines < 0:
            raise WhyflagError(f"skip_lines is {self.skip_lines}; it must be 0 or more.")
        try:
            b" ".decode(self.encoding, "replace")
        except (LookupError, UnicodeError):
            raise WhyflagError(f"encoding {self.encoding!r} is not a text encoding.") from None


@dataclass(frozen=True)
class Note:
    """One thing that happened to the input.

    ``serious`` notes may change a result. ``skipped`` counts lines of data that were not read.
    """

    text: str
    serious: bool = False
    skipped: int = 0


@dataclass
class FileLog:
    """Collects the notes on one file, and puts its name before every message.

    ``sparse`` says that the file leaves out the fields that have no value, as JSON does.
    ``raw_names`` has names as they were before cleaning. If the text is a piece of a file,
    ``lines_before`` is added to its line numbers. The file's ``decimal`` mark, if
    that was proved, and the ``plan`` of delimited text let its later pieces be read alike.
    """

    name: str
    sparse: bool = False
    raw_names: dict[str, str] = field(default_factory=dict)
    lines_before: int = 0
    decimal: DecimalMark | None = None
    plan: Any = None
    _texts: dict[str, bool] = field(default_factory=dict)
    _passed: Counter[tuple[str, str]] = field(default_factory=Counter)
    _skipped: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    def note(self, text: str, *, serious: bool = False) -> None:
        self._texts[text] = serious

    def pass_over(self, count: int, noun: str, rest: str = "") -> None:
        """Record lines that hold no data."""
        self._passed[noun, rest] += count

    def skip(self, lines: list[int], why: str) -> None:
        """Record lines of data, by their numbers in the file, that could not be read."""
        self._skip(why, len(lines), [line + self.lines_before for line in lines])

    def extend(self, later: "FileLog") -> None:
        """Take over the notes on a later piece of the file."""
        self._texts |= later._texts
        self._passed += later._passed
        for why, skipped in later._skipped.items():
            self._skip(why, *skipped)

    @property
    def notes(self) -> list[Note]:
        notes = [Note(text, serious) for text, serious in self._texts.items()]
        notes += (
            Note(f"passed over {counted(count, noun)}{rest}.")
            for (noun, rest), count in (+self._passed).items()
        )
        for why, (count, lines) in self._skipped.items():
            more = f" and {count - len(lines):,} more" * (count > len(lines))
            text = f"skipped {counted(count, 'line')} ({why}): line {listing(lines)}{more}."
            notes.append(Note(text, serious=True, skipped=count))
        return [replace(note, text=f"{self.name}: {note.text}") for note in notes]

    def _skip(self, why: str, count: int, lines: list[int]) -> None:
        if count:
            earlier, first = self._skipped.get(why, (0, []))
            self._skipped[why] = earlier + count, (first + lines)[:8]

    def error(self, text: str) -> WhyflagError:
        return WhyflagError(f"{self.name}: {text}")

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.error(f"it has more than {MAX_COLUMNS:,} columns, which is the limit.")
