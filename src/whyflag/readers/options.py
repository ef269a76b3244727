"""What a user can tell the readers, and what the readers tell the user."""

from dataclasses import dataclass, field
from typing import Literal, get_args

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
    ``lines_before`` is added to its line numbers.
    """

    name: str
    notes: list[Note] = field(default_factory=list)
    sparse: bool = False
    raw_names: dict[str, str] = field(default_factory=dict)
    lines_before: int = 0

    def note(self, text: str, *, serious: bool = False) -> None:
        self.notes.append(Note(f"{self.name}: {text}", serious))

    def skip(self, lines: list[int], why: str) -> None:
        """Record lines of data, by their numbers in the file, that could not be read."""
        if lines := [line + self.lines_before for line in lines]:
            text = f"skipped {counted(len(lines), 'line')} ({why}): line {listing(lines)}."
            self.notes.append(Note(f"{self.name}: {text}", serious=True, skipped=len(lines)))

    def error(self, text: str) -> WhyflagError:
        return WhyflagError(f"{self.name}: {text}")

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise self.error(f"it has more than {MAX_COLUMNS:,} columns, which is the limit.")
