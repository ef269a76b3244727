"""``whyflag anomalies``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from whyflag.cli import incidents, options, printing
from whyflag.errors import WhyflagError, counted, listing
from whyflag.readers.options import Note, ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from whyflag.admnc.surrogate import Surrogate
    from whyflag.jobs.anomalies import AnomaliesRun


@options.with_table_options
def anomalies(
    files: options.Files,
    *,
    baseline: Annotated[
        list[str] | None, Option(metavar="FILE", help="Rows known to be good. Repeatable.")
    ] = None,
    label: options.Label = None,
    normal: options.Normal = None,
    output: options.Folder = Path("whyflag-out"),
    field: options.Fields = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="That of times which name none.")] = "UTC",
    ignore_file: Annotated[
        Path | None, Option(metavar="FILE", help="Known-good traffic to leave off the list.")
    ] = None,
    single_rows: Annotated[
        bool, Option("--single-rows", help="Score a flow log as a plain table.")
    ] = False,
    contamination: Annotated[
        float, Option(metavar="SHARE", help="The share of rows to flag.")
    ] = 0.01,
    every_row: Annotated[
        bool, Option("--all", help="Write every row, not only the flagged.")
    ] = False,
    method: Annotated[Literal["tuned", "paper"], Option(help="The model.")] = "tuned",
    components: Annotated[int | None, Option(help="Gaussians in a mixture.")] = None,
    adt: Annotated[
        float | None, Option(help="The share of ranks that the tree calls anomalous.")
    ] = None,
    ndt: Annotated[
        float | None, Option(help="The share of ranks beyond which it calls them normal.")
    ] = None,
    penalty: Annotated[float | None, Option(help="The lambda of the tree's pruning.")] = None,
    max_depth: Annotated[int, Option(help="The tree's depth before pruning.")] = 5,
    max_bins: Annotated[int, Option(help="The tree's bins for each column.")] = 40,
    t_filter: Annotated[
        float, Option(help="A category with a lower estimator is improbable.")
    ] = 0.05,
    details: Annotated[
        bool, Option("--details", help="Add EADMNC's own explanation of each row.")
    ] = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    spark: options.Spark = None,
    top: Annotated[int, Option(min=0, help="The most entries to print.")] = 20,
    json: options.Json = False,
    roles: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Find the incidents in a flow log, or the odd rows of any table, each with a reason."""
    options.limit_threads(threads)
    from whyflag.admnc.detector import ADMNCDetector
    from whyflag.flows.fields import NEEDED, lacking
    from whyflag.flows.finder import IncidentFinder
    from whyflag.jobs.anomalies import Tables, judge_rows
    from whyflag.jobs.incidents import judge_flows
    from whyflag.jobs.scanning import Scanner
    from whyflag.table.formats import recognise

    model = ADMNCDetector(
        contamination,
        method=method,
        n_components=components,
        adt=adt,
        ndt=ndt,
        penalty=penalty,
        max_depth=max_depth,
        max_bins=max_bins,
        t_filter=t_filter,
        random_state=seed,
        n_jobs=threads,
        **roles,
    )
    fields, scanner = (
        options.field_roles(field),
        Scanner(reading, threads, options.start_spark(spark)),
    )
    tables = Tables.read(scanner, files, baseline, label, normal)
    absent = lacking(tables.rows.names, fields)
    if not single_rows and (not absent or fields or ignore_file):
        if every_row or details or any(roles.values()):
            raise WhyflagError(
                "--all, --details and the options on columns are for single rows, and this "
                "is a flow log. Add --single-rows, or name fields with --field."
            )
        finder = IncidentFinder(
            fields=fields, timezone=timezone, method=method, random_state=seed, n_jobs=threads
        )
        flows = judge_flows(tables, finder, ignore_file, max(top, 100))
        printing.finish(
            flows,
            output,
            json and partial(incidents.summary, flows, top),
            partial(incidents.show, flows, top),
        )
        return
    if ignore_file or fields:
        raise WhyflagError("--ignore-file and --field are for incidents, not for --single-rows.")
    if 0 < len(absent) < len(NEEDED) or (absent and recognise(tables.rows.names)):
        text = (
            f"This log has no field for {listing(absent)}, so single rows are scored. Name "
            "fields with --field."
        )
        tables.notes.append(Note(text))
    run = judge_rows(tables, model, every_row=every_row)
    printing.finish(
        run, output, json and partial(_summary, run, top), partial(_print, run, top, details)
    )


def _oddest(run: "AnomaliesRun", top: int) -> "pl.DataFrame":
    """Return the oddest flagged rows with their ``copies``, each once."""
    import polars as pl

    oddest = run.judged.oddest(top)
    reasons = pl.Series(
        run.model.explain_batch(run.model.schema_.encode(oddest.part.table)).texts(),
        dtype=pl.String,
    )
    return pl.DataFrame(
        {
            "row": oddest.part.table.rows + 1,
            "score": oddest.scores,
            "reason": reasons,
            "copies": oddest.copies,
        }
    )


def _summary(run: "AnomaliesRun", top: int) -> dict[str, Any]:
    tree = run.model.surrogate_
    return {
        "method": run.model.method,
        "rows": run.judged.height,
        "baseline_rows": run.baseline_rows,
        "flagged": run.judged.flagged,
        "threshold": -run.model.offset_,
        "features": run.model.features_,
        "top": _oddest(run, top).to_dicts(),
        "ranking": run.ranking,
        "tree": {
            name: getattr(tree, name)
            for name in ("adt", "ndt", "penalty", "before_pruning", "after_pruning", "mse", "r2")
        },
        "rules": [{"text": rule.statement(), **vars(rule)} for rule in tree.rules],
        "findings": run.findings,
        "notes": run.notes,
    }


def _print(run: "AnomaliesRun", top: int, details: bool) -> None:
    model, rows = run.model, run.judged.height
    columns = counted(len(model.features_), "column")
    found = f"Flagged {run.judged.flagged:,} of {counted(rows, 'row')}, on {columns}"
    expected = max(model.contamination, 1 / (model.n_held_out_ + 1)) * rows
    if run.baseline_rows is None:
        printing.say(f"{found}: the oddest {100 * model.contamination:g}%. Odd need not mean bad.")
    else:
        printing.say(
            f"{found}, against a baseline of {run.baseline_rows:,}. Of as many rows like the "
            f"baseline's, up to about {expected:,.0f} would be flagged."
        )
    oddest = _oddest(run, top)
    if oddest.height:
        printing.heading("The oddest rows")
    for rank, (row, _, reason, copies) in enumerate(oddest.iter_rows(), 1):
        more = f" and {copies - 1:,} more like it" * (copies > 1)
        printing.say(f"Row {row:,}{more}: {reason}", f"{rank:>3}. ")
        for line in (
            str(
                model.details(run.judged.oddest(top).part.table.to_frame()[rank - 1])[0]
            ).splitlines()
            if details
            else ()
        ):
            printing.say(line, "     - ")
    _print_tree(model.surrogate_, top)
    if ranking := run.ranking:
        printing.heading("Against the label, which the fit did not see")
        printing.say(str(ranking))
    printing.findings(run.findings)


def _print_tree(tree: "Surrogate", top: int) -> None:
    anomalous = [rule for rule in tree.rules.by_importance() if rule.flags]
    printing.heading("What the flagged rows have in common")
    if not anomalous:
        printing.say("No simple rule describes them.")
        return
    for rule in anomalous[:top]:
        printing.rule(rule)
    fit = "could not be measured" if tree.r2 is None else f"is {tree.r2:.2f}"
    printing.say(
        f"Right means that the detector flags the row. The tree's R² on held-out ranks {fit}."
    )
