"""Share work among the job's threads: blocks of one plane, or several small planes at once.

Whatever runs here must free the GIL for most of its time, as NumPy and the kernels do.
Results never depend on the number of threads, and only the calling thread reports progress.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Self, TypeVar

from napari_intrinsic.progress import allow_cancel, aside, report, share_of, worker_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_BAND_PIXELS = 2**18  # Few enough for the cache, and too many for the GIL to matter.
_SMALL_PLANE = 2**19  # Pixels. A larger plane keeps all threads busy by itself.
_MOST_PLANES = 4  # More at once would only wait for the GIL.
_MOST_HELPERS = 256  # They start only when needed.
_POLL_SECONDS = 0.05

THREAD_NAME = "napari-intrinsic"
"""How the name of each thread that is started here begins."""


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Return the pool of a process. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix=THREAD_NAME)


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


Submit = Callable[[Callable[[Any], Any], Any], Callable[[], Any]]
"""Starts a function of one item elsewhere, and returns the call that waits for its result."""

cluster: ContextVar[Submit | None] = ContextVar("cluster", default=None)
"""While this is set, `in_order` sends its items there, one at a time for each worker."""


def planes_at_once(planes: int, pixels: int) -> int:
    """Say how many of some planes, of so many pixels each, are best worked on together."""
    if cluster.get():
        return min(planes, worker_count())
    return min(planes, worker_count(), _MOST_PLANES) if pixels <= _SMALL_PLANE else 1


class ThreadPool:
    """Threads that each take a plane or a file. Leaving the ``with`` block cancels the rest."""

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix=THREAD_NAME)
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


def in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item], count: int, pixels: int
) -> Generator[_Result, None, None]:
    """Yield the result of a function for each of so many planes, reporting the progress of all.

    `items` is consumed on this thread and only a little ahead, so it may read the planes.
    """
    at_once, items, submit = planes_at_once(count, pixels), iter(items), cluster.get()
    started: deque[Callable[[], _Result]] = deque()
    with ThreadPool() as pool:
        for done in range(count):
            with share_of(done, count):
                allow_cancel()
                while len(started) < min(at_once, count - done):
                    started.append(
                        submit(function, next(items))
                        if submit
                        else pool.start(partial(function, next(items)), at_once)
                    )
                finished = [started.popleft()()]
            yield finished.pop()  # No name here keeps a large result alive.
