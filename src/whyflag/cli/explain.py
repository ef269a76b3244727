"""``whyflag explain``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from whyflag.cli import options, printing
from whyflag.errors import counted
from whyflag.readers.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from whyflag.jobs.explaining import ExplanationsRun


@options.with_table_options
def explain(
    files: options.Files,
    *,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="An ONNX, XGBoost or skops model.")
    ] = None,
    predictions: Annotated[
        str | None, Option(metavar="COL", help="The column of a model's logged verdicts.")
    ] = None,
    run_model_code: Annotated[
        bool, Option("--run-model-code", help="Open a pickle or joblib model, which runs its code.")
    ] = False,
    normal: options.Normal = None,
    output: options.Folder = Path("whyflag-out"),
    method: Annotated[Literal["tuned", "paper"], Option(help="How terms are fitted.")] = "tuned",
    n_representatives: Annotated[int | None, Option(min=1, help="The most terms.")] = None,
    max_model_calls: Annotated[
        int, Option(help="The most rows that the fit asks about.")
    ] = 1_000_000,
    verify: Annotated[
        int, Option(metavar="ROWS", min=0, help="Test this many top rows' reasons on the model.")
    ] = 0,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    spark: options.Spark = None,
    top: Annotated[int, Option(min=0, help="The most columns and rows to print.")] = 5,
    json: options.Json = False,
    roles: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Give a reason for every verdict of another classifier."""
    options.limit_threads(threads)
    from whyflag.jobs.explaining import explain_model
    from whyflag.trust.explainer import TrustExplainer

    explainer = TrustExplainer(
        None,
        n_representatives,
        normal,
        method=method,
        max_model_calls=max_model_calls,
        random_state=seed,
        n_jobs=threads,
        **roles,
    )
    run = explain_model(
        files,
        explainer,
        model=model,
        predictions=predictions,
        run_model_code=run_model_code,
        verify=verify,
        options=reading,
        spark=options.start_spark(spark),
    )
    printing.finish(run, output, json and partial(_summary, run, top), partial(_print, run, top))


def _highest(run: "ExplanationsRun", top: int) -> "pl.DataFrame":
    ordered = run.highest()["row", "score", "reason"]
    return ordered.unique("reason", keep="first", maintain_order=True).head(top)


def _summary(run: "ExplanationsRun", top: int) -> dict[str, Any]:
    explainer = run.explainer
    return {
        "method": explainer.method,
        "rows": run.explained.height,
        "unreliable_rows": run.explained.unreliable,
        "classes": explainer.classes_.tolist(),
        "fidelity": explainer.fidelity_,
        "fidelity_text": str(explainer.fidelity_),
        "representatives": explainer.representatives_,
        "importances": dict(explainer.importances_.iter_rows()),
        "top": _highest(run, top).to_dicts(),
        "findings": run.findings,
        "notes": run.notes,
    }


def _print(run: "ExplanationsRun", top: int) -> None:
    explainer, fidelity = run.explainer, run.explainer.fidelity_
    printing.say(str(fidelity), bold=fidelity.poor)
    asked = f" The fit asked the model about {fidelity.model_calls:,} rows." * bool(
        fidelity.model_calls
    )
    printing.say(
        f"Explained {counted(run.explained.height, 'row')} with "
        f"{counted(len(explainer.representatives_), 'term')}; "
        f"{run.explained.unreliable:,} have no confident reason.{asked}"
    )
    shown = explainer.importances_.head(top).iter_rows()
    printing.table(
        ["Column", "mean contribution"], ((name, f"{value:.2f}") for name, value in shown)
    )
    printing.heading("The rows with the highest scores")
    for rank, (row, _, reason) in enumerate(_highest(run, top).iter_rows(), 1):
        printing.say(f"Row {row:,}: {reason}", f"{rank:>3}. ")
    printing.findings(run.findings)
