"""Which rows ``whyflag rules`` holds out, and how many of them the fit has seen copies of."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyflag.arrays import Floats
from whyflag.errors import WhyflagError, counted
from whyflag.evaluation.metrics import Share
from whyflag.evaluation.splits import latest_from, split_by_hash
from whyflag.flows.support import conversation_hashes
from whyflag.glassboost.model import Description
from whyflag.names import find_column, match_names
from whyflag.readers.sources import Paths
from whyflag.table.census import Census, Distinct
from whyflag.table.checks import Inspection
from whyflag.table.formats import recognise
from whyflag.table.hashing import hash_rows
from whyflag.table.parts import Part, Parts
from whyflag.table.schema import Schema


@dataclass(frozen=True)
class Split:
    """Which rows are held out: other files, the latest by a column, or a share at random.

    ``time`` may be ``True`` for the table's own time column. A flow log is split by conversation
    rather than at random, unless ``rows`` is set.
    """

    test: Paths | None = None
    time: str | bool = False
    share: float = 0.3
    rows: bool = False


def held_out(
    rows: Parts, found: Inspection, split: Split, seed: int, roles: dict[str, str] | None
) -> tuple[Parts, Parts, str]:
    """Return the training rows, the held-out rows, and how those were chosen."""
    schema = found.schema
    if roles and not split.time and not split.rows:
        training, test = split_by_hash(
            rows, lambda p: conversation_hashes(p.table, roles), split.share, seed
        )
        # With few conversations, a whole one on either side would leave a class untested or
        # unlearned.
        if (
            test.labels == rows.labels
            and abs(test.height / rows.height - split.share) < 0.25
            and (np.divide(test.label_rows, rows.label_rows) < 0.9).all()
        ):
            return training, test, f"{split.share:.0%} of the conversations, at random"
    if split.time or (roles and not split.rows):
        name = _time_column(
            schema, roles["time"] if roles and isinstance(split.time, bool) else split.time
        )
        start = latest_from(rows.batches.map(lambda part: _times(part, name)), split.share)
        training, test = rows.split(lambda part: _times(part, name) >= start)
        how = f"the latest by {name!r}"
    else:
        training, test = split_by_hash(
            rows, lambda p: hash_rows(p.encode(schema)), split.share, seed, found.census
        )
        how = f"{split.share:.0%} of the distinct rows, at random"
    if not training.height or not test.height:
        distinct = found.census.buckets.total(len)
        cause = (
            f"With {counted(distinct, 'distinct row')}"
            if distinct > 1
            else "Every column is constant"
        )
        raise WhyflagError(
            f"{cause}, so no rows can be held out by taking {how}. Give --test FILE."
        )
    return training, test, how


def _times(part: Part, name: str) -> Floats:
    times = part.table.column(name)
    if times.has_nulls() or not (times.dtype.is_temporal() or times.dtype.is_numeric()):
        raise WhyflagError(
            f"A split by time needs a time or a number in every row of {name!r}. "
            "If it holds dates such as 01/02/2024, give --dates dmy or --dates mdy."
        )
    return times.to_physical().cast(pl.Float64).to_numpy()


def _time_column(schema: Schema, given: str | bool) -> str:
    if isinstance(given, str):
        return find_column(given, schema.names, "time")
    times = [column.name for column in schema.columns if column.role == "time"]
    if known := recognise(schema.names):
        times = [*match_names(known.roles.get("time", "").split(), times).values(), *times]
    if not times:
        raise WhyflagError("No column holds times. Name the one to split by with --time COL.")
    return times[0]


def overlap(about: Description, training: Parts, test: Parts) -> tuple[int, Share]:
    """Count the held-out rows that also occur in training, and measure the rules on the others."""
    schema, verdicts, of_label = (
        about.schema,
        np.array(about.verdicts),
        about.classes.each(test.labels),
    )

    def seen(part: Part) -> Distinct:
        none = np.zeros(len(part))
        return Distinct.of(hash_rows(part.encode(schema)), np.ones(len(part), np.int8), none, none)

    def tested(part: Part) -> Distinct:
        batch = part.encode(schema)
        right = verdicts[about.tree.apply(batch)] == of_label[part.codes]
        return Distinct.of(hash_rows(batch), np.zeros(len(part), np.int8), None, right)

    def count(own: Distinct) -> Floats:
        fresh = own.sums[own.strata == 0]
        return np.array([*fresh.sum(axis=0), len(fresh)])

    both = training.batches.map(seen).chain(test.batches.map(tested))
    rows, right, distinct = map(
        int, Census(both, training.height + test.height).buckets.total(count)
    )
    return test.height - rows, Share.of(right, rows, distinct)
