"""Putting frames below one another, with columns matched by name."""

import polars as pl


def clashing(frames: list[pl.DataFrame]) -> list[str]:
    """Name the columns that hold different kinds of value in different frames."""
    return [name for name, kinds in _kinds(frames).items() if _common(kinds) is None]


def stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Stack frames. Absent columns are null, and a column whose kinds clash becomes text."""
    if len(frames) == 1:
        return frames[0]
    common = {name: _common(kinds) or pl.String() for name, kinds in _kinds(frames).items()}
    return pl.concat(
        [
            frame.with_columns(c.cast(common[c.name]) for c in frame if c.dtype != common[c.name])
            for frame in frames
            if frame.width
        ],
        how="diagonal",
    )


def _kinds(frames: list[pl.DataFrame]) -> dict[str, set[pl.DataType]]:
    """Collect each column's types, from the frames in which it has a value."""
    kinds: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for column in frame:
            seen = kinds.setdefault(column.name, set())
            if column.null_count() < frame.height:
                seen.add(column.dtype)
    return kinds


def _common(kinds: set[pl.DataType]) -> pl.DataType | None:
    if len(kinds) <= 1:
        return next(iter(kinds), pl.String())
    temporal = all(kind in (pl.Date, pl.Datetime) for kind in kinds)
    zones = {getattr(kind, "time_zone", None) for kind in kinds}
    if all(kind.is_numeric() for kind in kinds) or (temporal and len(zones) == 1):
        empty = [pl.DataFrame(schema={"column": kind}) for kind in kinds]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return None
