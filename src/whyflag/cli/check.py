"""``whyflag check``."""

from typing import Any

from whyflag.cli import options, printing
from whyflag.readers.options import ReadOptions


@options.with_table_options
def check(
    files: options.Files,
    *,
    label: options.Label = None,
    normal: options.Normal = None,
    threads: options.Threads = None,
    spark: options.Spark = None,
    json: options.Json = False,
    roles: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Show each column's kind and role, and what would mislead a model."""
    options.limit_threads(threads)
    from whyflag.jobs import checking
    from whyflag.jobs.scanning import Scanner

    read = Scanner(reading, threads, options.start_spark(spark))(files, label)
    printing.tell(read.notes)
    found = checking.check(read.parts, label, normal=normal, **roles)
    if json:
        columns = found.columns.to_dicts()
        summary = {"rows": found.rows, "format": found.format, "columns": columns}
        printing.as_json({**summary, "findings": found.findings, "notes": read.notes})
    else:
        printing.say(found.heading(), bold=True)
        printing.table(["column", *found.columns.columns[1:]], found.columns.iter_rows(), left=3)
        printing.heading(
            "Findings" if len(found) else "Nothing was found that would mislead a model."
        )
        for finding in found:
            printing.say(finding.message, "! " if finding.serious else "- ")
    printing.exit_if_skipped(read.notes)
