"""Any flow log as one frame of flows, with the same columns, units and direction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from whyflag.errors import WhyflagError, listing
from whyflag.flows.fields import NEEDED, Layout, find_fields
from whyflag.flows.pairing import paired
from whyflag.table.frames import Table, as_table, spelled
from whyflag.table.schema import Column

CONVERSATION = ("source", "destination", "protocol", "port")
_NUMBERS = (
    "source_port",
    "port",
    "duration",
    "bytes_out",
    "bytes_in",
    "bytes",
    "packets_out",
    "packets_in",
    "packets",
)
_PROTOCOLS = {
    "1": "icmp",
    "6": "tcp",
    "17": "udp",
    "58": "ipv6-icmp",
    "132": "sctp",
    "icmp6": "ipv6-icmp",
}
_WITH_PORTS = ("tcp", "udp", "sctp", "udt", "rtp", "rtcp", "")
_TO_MANY = r"^(?:22[4-9]\.|23[0-9]\.|[fF][fF][0-9a-fA-F]{2}:)|\.255$"  # multicast and broadcast


@dataclass(frozen=True)
class FlowLog:
    """``flows`` has ``row`` (the position in the table), ``time`` (UTC), ``CONVERSATION``,
    ``duration`` (seconds), bytes and packets ``_out`` and ``_in``, ``state``, ``history`` and
    ``failed``: unanswered or refused. What a log does not record is null.

    ``unscored`` counts the rows that are no flows, by cause.
    """

    flows: pl.DataFrame
    unscored: dict[str, int]

    @classmethod
    def of(
        cls, data: Any, fields: Mapping[str, str] | None = None, timezone: str = "UTC"
    ) -> "FlowLog":
        table = as_table(data)
        records = cls.of_records(table, fields, timezone)
        return cls(completed(records.flows, find_fields(table.names, fields)[1]), records.unscored)

    @classmethod
    def of_records(
        cls, table: Table, fields: Mapping[str, str] | None, timezone: str, **more: pl.Series
    ) -> "FlowLog":
        """Take the steps that need no other row. ``more`` are columns to carry along."""
        found, layout = find_fields(table.names, fields)
        if absent := [role for role in NEEDED if role not in found]:
            raise WhyflagError(
                f"A flow log needs a field for {listing(absent)}. Name it with --field "
                f"{absent[0]}=COL (fields= in Python)."
            )
        cells = {role: table.column(name) for role, name in found.items() if role != "id"}
        columns = {"row": pl.Series(table.rows), "time": _utc(cells["time"], timezone), **more}
        for role in ("source", "destination", "protocol", "state", "history"):
            columns[role] = (
                spelled(cells[role])
                if role in cells
                else pl.repeat(None, table.height, dtype=pl.String, eager=True)
            )
        for role in _NUMBERS:
            columns[role] = (
                _numbers(cells[role])
                if role in cells
                else pl.repeat(None, table.height, dtype=pl.Float64, eager=True)
            )
        flows = _in_units(pl.DataFrame(columns), layout)
        unscored = {}
        for cause, rows in {
            "management records": pl.col("protocol") == "man",
            "rows with no time or address": pl.any_horizontal(pl.col(*NEEDED).is_null()),
        }.items():
            if count := flows.select(rows.sum()).item():
                unscored[cause], flows = count, flows.filter(~rows)
        return cls(flows, unscored)


def completed(records: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Pair one-way records, and tell which flows have failed."""
    flows = paired(records) if layout.one_way else records
    return flows.with_columns(failed=_failed(layout)).drop("source_port")


def _numbers(cells: pl.Series) -> pl.Series:
    """An amount that is negative or not finite was not recorded."""
    if not cells.dtype.is_numeric():
        cells = pl.Series(Column(cells.name, "numeric", lenient=True).encode(cells))
    cells = cells.cast(pl.Float64)
    return (
        cells.set(wrong, None)
        if (wrong := ~cells.is_between(0, 1e30).fill_null(True)).any()
        else cells
    )


def _utc(cells: pl.Series, timezone: str) -> pl.Series:
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime)
    if isinstance(cells.dtype, pl.Datetime):
        try:
            if cells.dtype.time_zone is None:
                cells = cells.dt.replace_time_zone(timezone, ambiguous="earliest")
        except pl.exceptions.PolarsError as error:
            raise WhyflagError(
                f"The times in {cells.name!r} do not fit --timezone {timezone}: "
                f"{str(error).splitlines()[0]}"
            ) from None
        return cells.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    try:
        seconds = pl.Series(Column(cells.name, "numeric").encode(cells), dtype=pl.Float64).fill_nan(
            None
        )
    except WhyflagError:
        raise WhyflagError(
            f"Column {cells.name!r} must hold times. If it has dates such as 01/02/2024, "
            "give --dates dmy or --dates mdy."
        ) from None
    # Numbers count from 1970, in seconds or a thousandth, millionth or billionth of one.
    largest = seconds.abs().median() or 0
    unit = next((unit for unit in (1, 1e-3, 1e-6) if largest * unit < 1e11), 1e-9)  # type: ignore[operator]
    return (
        (seconds * (unit * 1e6)).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))
    )


def _in_units(flows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    names = flows["protocol"].unique().drop_nulls()
    plain = {name: _PROTOCOLS.get(name.strip().lower(), name.strip().lower()) for name in names}
    flows = flows.with_columns(
        pl.col("protocol").replace_strict(plain, default="", return_dtype=pl.String)
    )
    # ICMP's types and codes are written in the port fields, but are no ports.
    ports = pl.when(pl.col("protocol").is_in(_WITH_PORTS)).then(pl.col("source_port", "port"))
    return flows.with_columns(
        ports.cast(pl.Int32, strict=False).name.keep(),
        pl.col("duration") * layout.seconds,
        *(
            pl.coalesce(f"{n}_in", (pl.col(n) - pl.col(f"{n}_out")).clip(0))
            for n in ("bytes", "packets")
        ),
        *(pl.coalesce(f"{n}_out", n) for n in ("bytes", "packets")),
    ).drop("bytes", "packets")


def _failed(layout: Layout) -> pl.Expr:
    silent = pl.coalesce("packets_in", "bytes_in") == 0
    refused = pl.col("state").str.contains(layout.refused).fill_null(False)
    return (silent | refused) & ~pl.col("destination").str.contains(_TO_MANY)
