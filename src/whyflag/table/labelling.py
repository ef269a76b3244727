"""Giving the parts of a table their labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from whyflag.arrays import Ints
from whyflag.errors import WhyflagError, counted
from whyflag.names import find_column
from whyflag.table.checks import Finding, replaced_bytes
from whyflag.table.labels import Classes, Label, Labels, Normal, merge_spellings, normal_keys
from whyflag.table.parts import Part, Parts


def with_labels(parts: Parts, y: Any) -> Parts:
    """``y`` has a label for each row, or is the name of the column that has, which is taken out."""
    if y is None and parts.labels:
        return parts
    if isinstance(y, str):
        name = find_column(y, parts.names, "y")
        values = parts.distinct_values([name])[name]
        labels = Labels.of(values["value"], values.height, values["rows"])
        return LabelColumn(name, labels.values, values.with_columns(code=labels.codes), []).take(
            parts
        )
    y = y.collect() if isinstance(y, pl.LazyFrame) else y
    labels = y if isinstance(y, Labels) else Labels.of(y, parts.height)
    codes, large = labels.codes, parts.whole is None
    labelled = parts.changed(
        lambda part: replace(part, labels=codes[part.table.rows] if large else codes)
    )
    return replace(labelled, labels=labels.values, label_rows=tuple(np.bincount(codes).tolist()))


@dataclass(frozen=True)
class LabelColumn:
    """``values`` has each distinct ``value`` with its ``rows`` and its ``code`` among the labels.
    The code after theirs means no label."""

    name: str
    labels: tuple[Label, ...]
    values: pl.DataFrame
    findings: list[Finding]

    @classmethod
    def of(cls, parts: Parts, name: str, normal: Normal) -> "LabelColumn":
        """An unset label counts as ``-`` if that is named as normal, since Zeek logs write it
        so."""
        values = parts.distinct_values([name])[name]
        y, merges = merge_spellings(values["value"], values["rows"])
        y, rows = y.fill_nan(None) if y.dtype.is_float() else y, values["rows"]
        findings = [Finding("spelling", (name,), merge, True) for merge in merges]
        if y.dtype == pl.String:
            y = y.fill_null("-") if "-" in normal_keys(normal) else y
            findings += replaced_bytes({name: rows.filter(y.str.contains("\ufffd")).sum()})
        if not y.count():
            raise WhyflagError(f"No row has a label in {name!r}.")
        if unlabelled := int(rows.filter(y.is_null()).sum()):
            message = f"Left out {counted(unlabelled, 'row')} with no label in {name!r}."
            findings.append(Finding("missing labels", (name,), message, True))
        labels = Labels.of(y.drop_nulls(), y.count())
        codes = np.full(len(y), len(labels.values))
        codes[y.is_not_null().to_numpy()] = labels.codes
        return cls(name, labels.values, values.with_columns(code=codes), findings)

    def codes(self, part: Part) -> Ints:
        cells = part.table.column(self.name).to_frame("value")
        found = cells.join(self.values, "value", "left", nulls_equal=True, maintain_order="left")
        return found["code"].to_numpy().astype(np.int32)

    def mark(self, parts: Parts, normal: Normal) -> Parts:
        """Return all rows, with the code 0 if they are normal, 1 if not, and 2 with no label."""
        classes = Classes.choose(self.labels, normal)
        marks = np.append(classes.each(self.labels) != classes.require_normal("--label"), 2)
        marked = parts.with_codes(lambda part: marks[self.codes(part)].astype(np.int8))
        return replace(marked, labels=("normal", "anomalous", "unknown"))

    def take(self, parts: Parts) -> Parts:
        """Return the rows that have a label, with it, and without its column."""
        rows = np.bincount(self.values["code"], self.values["rows"]).astype(np.int64).tolist()
        coded = parts.with_codes(self.codes).drop(self.name)
        coded, last = replace(coded, labels=self.labels, label_rows=tuple(rows)), len(self.labels)
        if len(rows) == last:
            return coded
        return replace(coded, labels=(*self.labels, "")).split(lambda part: part.codes == last)[0]
