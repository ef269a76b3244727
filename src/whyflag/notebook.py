"""Tables for a notebook, in which all text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from whyflag import wording


def html_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], caption: str | None = None
) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (escape(wording.visible(str(cell))) for cell in cells)
        style = "text-align:left;white-space:pre-wrap"
        return (
            "<tr>" + "".join(f"<{tag} style='{style}'>{text}</{tag}>" for text in texts) + "</tr>"
        )

    title = f"<caption>{escape(wording.visible(caption))}</caption>" if caption else ""
    body = line("th", headings) + "".join(line("td", row) for row in rows)
    # The classes keep MathJax from reading a $ as a formula.
    return f"<table class='tex2jax_ignore mathjax_ignore'>{title}{body}</table>"
