"""``whyflag export``."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from whyflag.cli import options, printing
from whyflag.errors import WhyflagError
from whyflag.readers.options import Note, ReadOptions


@options.with_table_options
def export(
    model: options.Model,
    *,
    to: Annotated[Literal["sql", "sigma", "c", "python", "onnx"], Option(help="The target.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The default is standard output."),
    ] = None,
    verify: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Run the export on these rows, and fail on any difference."),
    ] = None,
    dialect: Annotated[
        Literal["sqlite", "duckdb", "postgres", "spark"], Option(help="For SQL.")
    ] = "sqlite",
    table: Annotated[
        str, Option(metavar="NAME", help="For SQL: the table to select from.")
    ] = "events",
    connection: Annotated[
        str | None, Option(metavar="DSN", help="The PostgreSQL server to verify on.")
    ] = None,
    standard_fields: Annotated[
        bool, Option("--standard-fields", help="For Sigma: use its names for network connections.")
    ] = False,
    name: Annotated[
        str, Option(metavar="PREFIX", help="For C: the prefix of its names.")
    ] = "whyflag",
    rename: Annotated[
        list[str] | None,
        Option(metavar="COL=FIELD", help="A column's name in the target. Repeatable."),
    ] = None,
    reading: ReadOptions,
) -> None:
    """Write rules, or a detector's tree, for another engine."""
    from whyflag.jobs.exporting import Export
    from whyflag.jobs.outputs import write_file
    from whyflag.jobs.scanning import Scanner
    from whyflag.jobs.storage import load

    loaded, names = load(model), options.field_roles(rename, "--rename")
    made = Export.of(
        loaded,
        to,
        dialect=dialect,
        table=table,
        name=name,
        standard_fields=standard_fields,
        names=names,
    )
    content, notes = made.content(), []
    if loaded.kind == "admnc":
        notes.append(
            Note(
                "This is the detector's tree, which only approximates its flags; `whyflag "
                "show` says how well."
            )
        )
    if verify:
        read = Scanner(reading).with_text(loaded.schema_.text_columns)(verify)
        result = made.verify(read.parts, connection)
        if result.differing:
            raise WhyflagError(f"{result} Nothing was written.")
        notes += [*(note for note in read.notes if note.serious), Note(str(result))]
        for column, field in made.program.fields.items():
            if (
                not standard_fields
                and column not in (names or ())
                and field.name not in read.origin.values()
            ):
                raise WhyflagError(
                    f"The export names the field {field.name!r}, which the file spells "
                    "otherwise. Use --rename."
                )
    printing.tell(notes)
    data = content if isinstance(content, bytes) else content.encode()
    if output:
        write_file(output, lambda path: path.write_bytes(data))
    else:
        sys.stdout.buffer.write(data)
    printing.exit_if_skipped(notes)
