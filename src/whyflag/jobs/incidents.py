"""The job behind ``whyflag anomalies`` on a flow log."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from sklearn.base import clone

from whyflag.flows.finder import IncidentFinder, Incidents, KnownGoodList
from whyflag.jobs.anomalies import Tables
from whyflag.jobs.results import csv_writer
from whyflag.jobs.storage import write_run
from whyflag.progress import stage
from whyflag.readers.options import Note

_JUDGED = 20


@dataclass(frozen=True)
class IncidentsRun:
    """``table`` is the incidents, with each one's ``attack_share`` of flows if a label was
    named."""

    found: Incidents
    notes: list[Note] = field(repr=False)

    @property
    def table(self) -> pl.DataFrame:
        return self.found.table

    @property
    def hits(self) -> list[int] | None:
        """The ranks of the incidents most of whose flows are attacks."""
        if "attack_share" not in self.table.columns:
            return None
        return self.table.filter(pl.col("attack_share") > 0.5)["rank"].to_list()

    def against_label(self) -> str | None:
        if (hits := self.hits) is None:
            return None
        first = f"The first attack is incident {hits[0]}" if hits else "No incident is an attack"
        return (
            f"{first}; {sum(rank <= _JUDGED for rank in hits)} of the top "
            f"{min(_JUDGED, self.table.height)} are mostly attack flows."
        )

    def write(self, folder: str | os.PathLike[str], command: str = "") -> list[Path]:
        """Write ``model.whyflag``, ``report.html`` and ``incidents.csv``, in place of an earlier
        run's files.

        ``command`` is what makes them again.
        """
        from whyflag.reports.of_anomalies import incidents_report
        from whyflag.reports.page import Provenance

        stage("Writing")
        page = incidents_report(
            self.found, Provenance((), self.notes, command), self.against_label()
        )
        return write_run(folder, self.found.model, page, "incidents.csv", csv_writer([self.table]))


def judge_flows(
    tables: Tables, finder: IncidentFinder, known_good: KnownGoodList, top: int
) -> IncidentsRun:
    finder = clone(finder)
    stage("Finding incidents")
    if tables.baseline is None:
        return IncidentsRun(finder.fit_find(tables.rows, known_good, top), tables.notes)
    finder.set_params(assume_clean=True).fit(tables.baseline, known_good=known_good)
    return IncidentsRun(finder.find(tables.rows, known_good, top), tables.notes)
