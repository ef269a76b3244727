"""``whyflag rules``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from whyflag import wording
from whyflag.cli import options, printing
from whyflag.errors import WhyflagError, counted
from whyflag.readers.options import ReadOptions

if TYPE_CHECKING:
    from whyflag.evaluation.metrics import Quality
    from whyflag.jobs.rules import RulesRun


@options.with_table_options
def rules(
    files: options.Files,
    *,
    label: options.Label = None,
    predictions: Annotated[
        str | None,
        Option(metavar="COL", help="Learn another model's logged verdicts instead of a label."),
    ] = None,
    normal: options.Normal = None,
    output: options.Folder = Path("whyflag-out"),
    method: Annotated[Literal["tuned", "paper"], Option(help="How the tree is chosen.")] = "tuned",
    max_depth: Annotated[int, Option(min=0, help="Splits on the way to a rule; 0 is free.")] = 4,
    n_features: Annotated[int, Option(min=0, help="Columns that the rules use; 0 is free.")] = 8,
    max_rules: Annotated[int | None, Option(min=2, help="The most rules.")] = None,
    max_false_positive_rate: Annotated[
        float | None, Option(metavar="RATE", help="The share of normal rows that may be flagged.")
    ] = None,
    balanced: Annotated[bool, Option("--balanced", help="Weigh every class equally.")] = False,
    test: Annotated[
        list[str] | None, Option(metavar="FILE", help="Measure on these rows. Repeatable.")
    ] = None,
    split: Annotated[
        Literal["auto", "random", "time"], Option(help="Which rows are held out.")
    ] = "auto",
    time: Annotated[
        str | None, Option(metavar="COL", help="Split by time, on this column.")
    ] = None,
    test_share: Annotated[float, Option(help="The share of rows that is held out.")] = 0.3,
    field: options.Fields = None,
    benign: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A benign log on which to count false alerts a day."),
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    spark: options.Spark = None,
    top: Annotated[int, Option(min=0, help="The most rules and labels to print.")] = 25,
    json: options.Json = False,
    roles: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Learn a few IF-THEN rules from labelled rows, and measure them on held-out rows."""
    target = predictions or label
    if target is None:
        raise WhyflagError(
            "Name the label column with --label COL. `whyflag check FILE` lists them."
        )
    if predictions and label:
        roles["ignore"] = [*(roles["ignore"] or ()), label]
    options.limit_threads(threads)
    from whyflag.glassboost.classifier import GlassBoostClassifier
    from whyflag.jobs.holding import Split
    from whyflag.jobs.rules import learn_rules

    model = GlassBoostClassifier(
        max_depth or None,
        n_features or None,
        max_rules,
        normal,
        method=method,
        class_weight="balanced" if balanced else None,
        max_false_positive_rate=max_false_positive_rate,
        random_state=seed,
        n_jobs=threads,
        **roles,
    )
    held_out = Split(test, time or split == "time", test_share, split == "random")
    run = learn_rules(
        files,
        target,
        model,
        split=held_out,
        options=reading,
        distill=bool(predictions),
        fields=options.field_roles(field),
        benign=benign,
        spark=options.start_spark(spark),
    )
    printing.finish(run, output, json and partial(_summary, run), partial(_print, run, top))


def _summary(run: "RulesRun") -> dict[str, Any]:
    model = run.model
    return {
        "warning": model.rules_.warning(),
        "method": model.method,
        "classes": model.classes_.tolist(),
        "features": model.features_,
        "training_rows": model.training_.quality.accuracy.rows,
        "split": run.split,
        "held_out": model.held_out_,
        "held_out_copies_of_training_rows": run.copies,
        "accuracy_on_other_rows": run.fresh,
        "fidelity": model.fidelity_,
        "rules": [{"text": rule.statement(), **vars(rule)} for rule in model.rules_],
        "supports": run.supports,
        "false_alerts": run.false_alerts,
        "findings": run.findings,
        "notes": run.notes,
    }


def _print(run: "RulesRun", top: int) -> None:
    model, held = run.model, run.model.held_out_
    assert held is not None and held.booster is not None and held.majority is not None
    if warning := model.rules_.warning():
        printing.say(warning, bold=True)
    printing.say(
        f"{counted(len(model.rules_), 'rule')} on {counted(len(model.features_), 'column')}, "
        f"learned from {counted(model.training_.quality.accuracy.rows, 'row')} and measured on "
        f"{held.quality.accuracy.rows:,} held-out rows ({run.split})."
    )
    _print_rules(run, top)
    _print_figures([held.quality, held.booster, held.majority], top, model.fidelity_ is not None)
    print()
    printing.say(
        "Brackets hold 95% intervals, which count the copies of a row once. The booster is the "
        "small XGBoost model that proposed the columns; a larger one may do better."
    )
    if model.fidelity_:
        printing.say(
            f"Fidelity: the rules agree with the other model on {model.fidelity_} of rows."
        )
    for remark in run.remarks():
        printing.say(remark)
    printing.findings(run.findings)


def _print_rules(run: "RulesRun", top: int) -> None:
    rules = run.model.rules_
    titles = {True: "Rules that flag", False: "Rules that pass", None: "Rules"}
    shown = rules.by_importance()[:top]
    for flags in dict.fromkeys(rule.flags for rule in shown):
        printing.heading(titles[flags])
        for rule in (rule for rule in shown if rule.flags == flags):
            printing.rule(rule, run.supports[rule.number - 1] if run.supports else "")
    if len(rules) > top:
        printing.say(f"rules.txt has the other {len(rules) - top}.")


def _print_figures(qualities: list["Quality"], top: int, distilled: bool) -> None:
    own = qualities[0]

    def line(title: str, figure: str) -> list[object]:
        first, *others = (getattr(quality, figure) for quality in qualities)
        return [title, first, *(wording.percent(other.value) for other in others)]

    rows = [line("fidelity" if distilled else "accuracy", "accuracy")]
    if own.recall is not None:
        rows += [
            line(n.replace("_", " "), n) for n in ("recall", "precision", "false_positive_rate")
        ]
    rows.append(["errors", *(quality.errors for quality in qualities)])
    rows.append(["MCC", *(f"{quality.mcc:.4f}" for quality in qualities)])
    printing.table(["On held-out rows", "rules", "booster", "majority guess"], rows)
    labels = sorted(own.by_label, key=lambda label: -own.by_label[label].rows)
    if len(labels) > 2:
        printing.table(
            ["Recall for each label", "rows", "rules", "booster"],
            (
                [
                    n,
                    own.by_label[n].rows,
                    own.by_label[n],
                    wording.percent(qualities[1].by_label[n].value),
                ]
                for n in labels[:top]
            ),
        )
        if len(labels) > top:
            printing.say(f"--top or --json shows the other {len(labels) - top}.")
