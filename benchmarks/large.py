"""Files of KDD99's shape and size, and ten times that, as whole processes."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.datasets import write_kdd_shaped
from benchmarks.measuring import Row, duration
from benchmarks.processes import Run, run, take_turns

ROWS = 4_900_000
_OWN = ["-m", "benchmarks.large_runs"]


def _jobs(path: Path) -> dict[str, tuple[list[object], list[object]]]:
    """Return each job's process, and its peer's."""
    out = ["-o", path.parent]
    anomalies, rules = ([*_OWN, f"{name}_by_hand", path] for name in ("anomalies", "rules"))
    return {
        "detector, tree, all scores, top 400 reasons": ([*_OWN, "anomalies", path], anomalies),
        "`whyflag anomalies`": (
            ["-m", "whyflag", "anomalies", path, "--label", "y", *out],
            anomalies,
        ),
        "`whyflag rules`": (["-m", "whyflag", "rules", path, "--label", "y", *out], rules),
    }


def speed(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_kdd_shaped(data, ROWS, path)
        runs = {name: take_turns(*pair) for name, pair in _jobs(path).items()}
        write_kdd_shaped(data, 50_000_000, path)
        for name, (own, other) in runs.items():
            larger = run(*_jobs(path)[name][0])
            yield {
                "job": name,
                "whyflag": own,
                "by hand": other,
                "ratio": f"{own.seconds / other.seconds:.2f}",
                "whyflag, 50 million rows": larger,
                "growth for 10.2 times the rows": f"{larger.seconds / own.seconds:.1f}",
            }


def stage_seconds(done: Run) -> Counter[str]:
    seconds = Counter[str]()
    for (start, name), (end, _) in pairwise(line.split("\t") for line in done.lines):
        seconds[name] += float(end) - float(start)
    return seconds


def stages(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = write_kdd_shaped(data, ROWS, Path(folder, "rows.csv"))
        own, other = map(stage_seconds, take_turns(*next(iter(_jobs(path).values()))))
    for name, seconds in own.items():
        yield {
            "stage": name,
            "whyflag": duration(seconds),
            "by hand": duration(other[name]) if other[name] else "",
        }


TABLES = {"large-speed": speed, "large-stages": stages}
