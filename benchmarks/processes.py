"""The time and the peak memory of whole processes."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import duration

# A process starts with its parent's peak memory, so a small one launches it.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    peak_bytes: int
    lines: list[str]

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.peak_bytes / 1e9:.2f} GB"


def run(*arguments: object) -> Run:
    """Run Python with the arguments."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parent.parent,
    )
    assert done.returncode == 0, done.stderr
    *lines, kibibytes = done.stdout.splitlines()
    return Run(time.perf_counter() - start, 1024 * int(kibibytes), lines)


def take_turns(*commands: Sequence[object], repeats: int = 3) -> list[Run]:
    """Return each command's run of median time."""
    rounds = [[run(*command) for command in commands] for _ in range(repeats)]
    return [sorted(own)[repeats // 2] for own in zip(*rounds, strict=True)]
