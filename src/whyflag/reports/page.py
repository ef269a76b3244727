"""The frame of every report: one HTML file that loads nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from whyflag import wording
from whyflag.estimator import TableEstimator
from whyflag.readers.options import Note
from whyflag.reports.drawing import svg
from whyflag.table.checks import Finding


@dataclass(frozen=True)
class Provenance:
    """The data checks, what happened to the input, and the command that makes the report again."""

    findings: Sequence[Finding] = ()
    notes: Sequence[Note] = ()
    command: str = ""


def render(
    template: str,
    model: TableEstimator,
    provenance: Provenance,
    doubts: Iterable[str | None],
    **content: Any,
) -> str:
    """``doubts`` is what the reader should distrust, beside the serious findings and notes."""
    remarks = [(f.message, f.serious) for f in provenance.findings] + [
        (n.text, n.serious) for n in provenance.notes
    ]
    # Columns that were only left out are no cause for doubt.
    serious = [f.message for f in provenance.findings if f.serious and f.kind != "left out"]
    serious += [note.text for note in provenance.notes if note.serious]
    settings = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if value not in (None, [], ()) and name not in ("model", "keep")
    }
    return (
        _environment()
        .get_template(template)
        .render(
            doubts=[*filter(None, doubts), *serious[:3]],
            remarks=remarks,
            settings=settings,
            command=provenance.command,
            version=version("whyflag"),
            **content,
        )
    )


def _prose(text: object) -> Markup:
    """Escape a sentence, and set the names between its backticks as code."""
    return Markup(
        re.sub(r"`((?:[^`]|``)+)`", r"<code>\1</code>", str(escape(wording.visible(str(text)))))
    )


def _shown(value: Any) -> Any:
    return (
        wording.visible(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("whyflag.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _prose,
        "percent": wording.percent,
        "count": "{:,}".format,
        "svg": svg,
    }
    return environment
