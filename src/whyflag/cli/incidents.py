"""What ``whyflag anomalies`` prints for a flow log."""

from typing import TYPE_CHECKING, Any

from whyflag.cli import printing

if TYPE_CHECKING:
    from whyflag.jobs.incidents import IncidentsRun


def summary(run: "IncidentsRun", top: int) -> dict[str, Any]:
    found = run.found
    return {
        "summary": found.summary(),
        "flows": found.flows,
        "conversations": found.conversations,
        "hidden": found.hidden,
        "unscored": found.unscored,
        "incidents": run.table.head(top).to_dicts(),
        "hits": run.hits,
        "notes": run.notes,
    }


def show(run: "IncidentsRun", top: int) -> None:
    printing.say(run.found.summary())
    title = None
    for incident in run.table.head(top).iter_rows(named=True):
        titles = {
            None: "Incidents",
            True: "Incidents that stand out",
            False: "The oddest of the rest",
        }
        if title != (title := titles[incident.get("stands_out")]):
            printing.heading(f"{title} (times are UTC)")
        printing.say(
            f"{incident['first_seen']:%Y-%m-%d %H:%M} {incident['reason']}",
            f"{incident['rank']:>3}. ",
        )
    if text := run.against_label():
        printing.heading("Against the label, which the fit did not see")
        printing.say(text)
