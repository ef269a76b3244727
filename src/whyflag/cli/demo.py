"""``whyflag demo``."""

import shlex
from pathlib import Path

import typer

from whyflag.cli import options, printing


def demo(context: typer.Context, output: options.Folder = Path("whyflag-demo")) -> None:
    """Simulate a flow log with planted attacks, and run whyflag on it."""
    from whyflag.jobs.demo import write_demo

    files = write_demo(output)
    log, flows = files.log, files.flows
    printing.say(
        f"This data is simulated: {flows:,} flows of a made-up office network, with six planted "
        f"attacks. Its figures say nothing about real traffic. The log is in {log}.",
        bold=True,
    )
    commands = [
        ["anomalies", str(log), "--top", "8", "-o", str(output / "incidents")],
        ["anomalies", str(log), "--single-rows", "--top", "3", "-o", str(output / "rows")],
        ["rules", str(log), "--label", "label", "--normal", "benign", "-o", str(output / "rules")],
        [
            "explain",
            str(log),
            "--model",
            str(files.model),
            "--top",
            "3",
            "-o",
            str(output / "explain"),
        ],
        [
            "export",
            str(output / "rules/model.whyflag"),
            "--to",
            "python",
            "--verify",
            str(log),
            "-o",
            str(output / "rules.py"),
        ],
    ]
    for command in commands:
        printing.COMMAND.set(shlex.join(["whyflag", *command]))
        print(f"\n$ {printing.COMMAND.get()}\n", flush=True)
        context.find_root().command.main(command, "whyflag", standalone_mode=False)
