"""Share the processor's threads among the planes that dask runs at the same time."""

import multiprocessing
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Budget:
    """Threads in use by this process's plane tasks, and how many tasks want some."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._tasks = 0
        self._in_use = 0

    @contextmanager
    def share(self, limit: int) -> Iterator[int]:
        threads = 0
        try:
            with self._changed:
                self._tasks += 1
                self._changed.wait_for(lambda: self._in_use < limit)
                threads = max(1, min(limit // self._tasks, limit - self._in_use))
                self._in_use += threads
            yield threads
        finally:
            with self._changed:
                self._tasks -= 1
                self._in_use -= threads
                self._changed.notify_all()


_budget = _Budget()


@contextmanager
def shared_threads(limit: int) -> Iterator[int]:
    """Wait for a fair share of `limit` threads, and yield its size.

    A plane computed alone, as for a viewer, gets them all. In a worker process each task
    gets one, since whoever started the workers has already divided the machine.
    """
    if multiprocessing.parent_process() is not None:
        yield 1
    else:
        with _budget.share(limit) as threads:
            yield threads
