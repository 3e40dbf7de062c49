"""Share work among the job's threads: blocks of one plane, or several small planes at once.

Whatever runs here must free the GIL for most of its time, as NumPy and the kernels do.
Results never depend on the number of threads, and only the calling thread reports progress.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from typing import Self, TypeVar

from napari_intrinsic.progress import allow_cancel, aside, report, share_of, worker_count

_Result = TypeVar("_Result")

_BAND_PIXELS = 2**18  # Few enough for the cache, and too many for the GIL to matter.
_SMALL_PLANE = 2**19  # Pixels. A larger plane keeps all threads busy by itself.
_MOST_PLANES = 4  # More at once would only wait for the GIL.
_MOST_HELPERS = 256  # They start only when needed.
_POLL_SECONDS = 0.05


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Return the pool of a process. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix="napari-intrinsic")


def in_threads(function: Callable[[int], _Result], blocks: int) -> list[_Result]:
    """Return ``[function(0), ..., function(blocks - 1)]``.

    The caller works too, and takes over from any helper that is slow to start. So unlike
    ``prange``, whose threads spin, a short call loses little on a busy machine.
    """
    results: dict[int, _Result] = {}
    waiting = iter(range(blocks))

    def assist() -> None:
        with aside(workers=1):
            for block in waiting:
                results[block] = function(block)

    count = min(worker_count(), blocks) - 1 if blocks > 1 else 0
    helpers = [_helpers(os.getpid()).submit(copy_context().run, assist) for _ in range(count)]
    try:
        for block in waiting:
            results[block] = function(block)
    finally:
        deque(waiting, maxlen=0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[block] for block in range(blocks)]


def in_bands(function: Callable[[slice], _Result], shape: tuple[int, ...]) -> list[_Result]:
    """Call `function` on each band of rows of a plane, and list what it returns.

    Array expressions on a band need no temporary planes, and can be cancelled between bands.
    Every band starts at a multiple of 16 rows.
    """
    height, width = shape[-2:]
    rows = 16 * math.ceil(_BAND_PIXELS / (16 * max(width, 1)))

    def band(index: int) -> _Result:
        allow_cancel()
        return function(slice(index * rows, min((index + 1) * rows, height)))

    return in_threads(band, math.ceil(height / rows))


def planes_at_once(planes: int, pixels: int) -> int:
    """Say how many of some planes, of so many pixels each, are best worked on together."""
    return min(planes, worker_count(), _MOST_PLANES) if pixels <= _SMALL_PLANE else 1


class ThreadPool:
    """Threads that each take a plane. Leaving its ``with`` block cancels what is unfinished."""

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(_MOST_PLANES, thread_name_prefix="napari-intrinsic")
        self._dismissed = threading.Event()
        return self

    def __exit__(self, *_: object) -> None:
        self._dismissed.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, call: Callable[[], _Result], at_once: int) -> Callable[[], _Result]:
        """Start one of `at_once` calls, and return a function that waits for its result."""
        if at_once == 1:
            return call
        workers, done = max(worker_count() // at_once, 1), 0.0

        def advance(fraction: float) -> None:
            nonlocal done
            done = fraction
            if self._dismissed.is_set():
                raise CancelledError

        def run() -> _Result:
            with aside(workers=workers, progress=advance):
                return call()

        def result() -> _Result:
            while not wait([future], _POLL_SECONDS).done:
                report(done)
            return future.result()

        future = self._pool.submit(copy_context().run, run)
        return result


def in_order(calls: Iterable[Callable[[], _Result]], planes: int, pixels: int) -> Iterator[_Result]:
    """Yield the result of a call for each plane, reporting the progress of all.

    `calls` is consumed on this thread and only a little ahead, so it may read the planes.
    """
    at_once, calls = planes_at_once(planes, pixels), iter(calls)
    started: deque[Callable[[], _Result]] = deque()
    with ThreadPool() as pool:
        for done in range(planes):
            with share_of(done, planes):
                allow_cancel()
                while len(started) < min(at_once, planes - done):
                    started.append(pool.start(next(calls), at_once))
                finished = [started.popleft()()]
            yield finished.pop()  # No name here keeps a large result alive.
