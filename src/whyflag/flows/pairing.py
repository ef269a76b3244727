"""Joining the two one-way records of a connection into one flow."""

import polars as pl

_PAUSE = 120  # seconds, after which the same ports are another connection


def paired(records: pl.DataFrame) -> pl.DataFrame:
    """The flow goes the way of the record that began it. Its state becomes both sides' flags."""
    near, far = (
        pl.concat_str(address, pl.col(port).fill_null(-1), separator=" ")
        for address, port in (("source", "source_port"), ("destination", "port"))
    )
    flags = pl.col("state").fill_null("").str.replace_all(".", "", literal=True)
    link = ["protocol", "low", "high"]
    pause = (
        pl.col("time").diff().dt.total_seconds() - pl.col("duration").shift().fill_null(0)
    ) > _PAUSE
    records = (
        records.with_columns(
            state=flags,
            low=pl.min_horizontal(near, far),
            high=pl.max_horizontal(near, far),
            up=near < far,
        )
        .sort(*link, "time")
        .with_columns(
            session=(pause | (pl.struct(link).rle_id().diff() > 0)).fill_null(False).cum_sum()
        )
        .with_columns(nth=pl.int_range(pl.len()).over("session", "up"))
    )
    # Times often tie at a log's resolution. Then a SYN alone tells, and else the higher port.
    opening = pl.col("state").str.contains("S") & ~pl.col("state").str.contains("A")
    records = records.sort("session", "nth", ~opening, "time", -pl.col("source_port"), "up")
    second = pl.struct("session", "nth").rle_id().diff().fill_null(1) == 0
    answered = second.shift(-1).fill_null(False)

    def reply(column: pl.Expr) -> pl.Expr:
        return pl.when(answered).then(column.shift(-1))

    later = (reply(pl.col("time")) - pl.col("time")).dt.total_microseconds() / 1e6
    flows = (
        records.with_columns(
            *(
                pl.sum_horizontal(f"{n}_in", reply(pl.col(f"{n}_out")))
                for n in ("bytes", "packets")
            ),
            pl.max_horizontal("duration", later + reply(pl.col("duration"))),
            pl.concat_str("state", reply(pl.col("state")).fill_null(""), separator="_"),
            second=second,
        )
        .filter(~pl.col("second"))
        .drop("low", "high", "up", "session", "nth", "second")
        .sort("row")
    )
    # A lone reset, SYN-ACK or ACK from a server's port answers a request that was not recorded.
    served = (
        (pl.col("source_port") < 1024)
        & (pl.col("port") >= 1024)
        & pl.col("state").str.contains("A.*_$")
    )
    lone = pl.col("state").is_in(["AR_", "AS_"]) | served.fill_null(False)
    ends = {
        "source": "destination",
        "source_port": "port",
        "bytes_out": "bytes_in",
        "packets_out": "packets_in",
    }
    return flows.with_columns(
        *(
            pl.when(lone).then(b).otherwise(a).alias(a)
            for pair in ends.items()
            for a, b in (pair, pair[::-1])
        ),
        state=pl.when(lone).then("_" + pl.col("state").str.head(-1)).otherwise("state"),
    )
