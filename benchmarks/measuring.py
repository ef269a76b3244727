"""Timing, and tables of results."""

import time
from collections.abc import Callable, Iterable

import numpy as np

Row = dict[str, object]


def side_by_side(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """Return each job's median seconds. They take turns, after one round to warm up."""
    seconds = np.zeros((repeats + 1, len(jobs)))
    for turn in range(repeats + 1):
        for at, job in enumerate(jobs):
            seconds[turn, at] = once(job)
    return np.median(seconds[1:], axis=0).tolist()


def once(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def percent(share: float) -> str:
    return f"{100 * share:.{2 if share >= 0.001 else 3}f}%"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def markdown(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---", *["--:"] * (len(names) - 1)]]
    lines += [[str(row.get(name, "")) for name in names] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
