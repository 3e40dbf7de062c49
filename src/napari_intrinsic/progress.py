"""The running job: how far it has come, and how many threads it may use.

A public call opens a `job`. Code below it reports fractions of its own work, and
`span` maps those into the whole, so no callback is handed down from call to call.
"""

import math
import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from napari_intrinsic.errors import InputError

Progress = Callable[[float], object]
"""Receives the finished share of a job, from 0 to 1. Raising cancels the job."""

_Item = TypeVar("_Item")

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass
class _Tracker:
    """Passes on a share that never falls, since some work is tried twice."""

    progress: Progress
    reached: float = 0.0

    def __call__(self, share: float) -> None:
        self.reached = min(max(self.reached, float(share)), 1.0)
        self.progress(self.reached)


@dataclass(frozen=True)
class _Job:
    workers: int | None = None
    tracker: _Tracker | None = None
    start: float = 0.0
    extent: float = 1.0


_current = ContextVar("job", default=_Job())  # noqa: B039 - a _Job is immutable


@contextmanager
def _running(current: _Job) -> Iterator[None]:
    token = _current.set(current)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def job(*, workers: int | None = None, progress: Progress | None = None) -> Iterator[None]:
    """Run a public call. An option left at None is taken from the enclosing job."""
    current = _current.get()
    if workers is not None:
        if not isinstance(workers, numbers.Integral) or workers < 1:
            raise InputError(f"workers must be a whole number from 1 up, not {workers!r}.")
        current = replace(current, workers=int(workers))
    if progress is not None:
        current = _Job(current.workers, _Tracker(progress))
    with _running(current):
        report(0.0)
        yield
        report(1.0)


def aside(*, workers: int, progress: Progress | None = None) -> AbstractContextManager[None]:
    """Run part of a job on another thread, which must not call the job's own `progress`."""
    return _running(_Job(workers, None if progress is None else _Tracker(progress)))


def report(fraction: float) -> None:
    """Say how much of the current span is done, and let the caller cancel."""
    current = _current.get()
    if current.tracker is not None:
        current.tracker(current.start + current.extent * fraction)


def allow_cancel() -> None:
    """Let the caller cancel, where there is no new share to report."""
    report(0.0)


def span(start: float, stop: float) -> AbstractContextManager[None]:
    """Let the enclosed work cover `start` to `stop` of the current span."""
    current = _current.get()
    return _running(
        replace(
            current,
            start=current.start + current.extent * start,
            extent=current.extent * (stop - start),
        )
    )


def tracked(items: Sequence[_Item]) -> Iterator[_Item]:
    """Yield each item, reporting the share that came before it."""
    for index, item in enumerate(items):
        report(index / len(items))
        yield item


def share_of(index: int, count: int) -> AbstractContextManager[None]:
    """Let the enclosed work cover one of `count` equal parts of the current span."""
    return span(index / count, (index + 1) / count)


def worker_count() -> int:
    """Return the number of threads that the current job may use."""
    if workers := _current.get().workers:
        return workers
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_thread_limits()])


@cache
def _thread_limits() -> list[int]:
    """Return what numba's setting and a container's quota allow, where they are set."""
    setting = os.environ.get("NUMBA_NUM_THREADS", "")
    limits = [int(setting)] if setting.isdigit() else []
    quota, period = _CPU_QUOTA.read_text().split() if _CPU_QUOTA.exists() else ("max", "")
    if quota.isdigit():
        limits.append(math.ceil(int(quota) / int(period)))
    return [limit for limit in limits if limit > 0]
