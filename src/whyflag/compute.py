"""Compiling kernels and running them on threads.

Kernels release the GIL and are spread over a plain thread pool. That compiles faster than numba's
parallel mode, and is safe after a fork and when several models are used at once.
"""

import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_ROWS_FOR_A_THREAD = 2**15


class _Announcer(event.Listener):
    """Says once that kernels are being compiled. numba raises no event for a cached one."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith("whyflag."):
            self.said = True
            logging.getLogger("whyflag").warning(
                "whyflag is compiling its kernels. This happens once after an install."
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(
    *signatures: Any, fastmath: bool | set[str] = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function, and cache it beside its source or else in the user's cache folder."""

    def compile_(function: Callable[P, R]) -> Callable[P, R]:
        options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
        try:
            compiled = numba.njit(list(signatures) or None, cache=True, **options)(function)
        except RuntimeError:  # neither folder can be written
            compiled = numba.njit(list(signatures) or None, **options)(function)
        return cast("Callable[P, R]", compiled)

    return compile_


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: ``None`` and -1 mean every core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def in_threads(work: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """Map ``work`` over the items and keep their order."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def over_rows(work: Callable[[slice], object], rows: int, threads: int) -> None:
    """Call ``work`` on slices that cover the rows, on as many threads as pay off."""
    parts = max(1, min(threads, rows // _ROWS_FOR_A_THREAD))
    bounds = [rows * part // parts for part in range(parts + 1)]
    in_threads(work, map(slice, bounds, bounds[1:]), parts)
