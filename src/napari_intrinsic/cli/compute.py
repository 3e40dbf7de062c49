"""Where planes are computed: in this process, or on a dask.distributed cluster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari_intrinsic.errors import FileError
from napari_intrinsic.parallel import ThreadPool, planes_at_once

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Computer:
    """Runs one function on many planes.

    Attributes
    ----------
    start : callable
        Takes the `capacity` and the function's arguments, and returns a callable that waits
        for its result.
    capacity : callable
        Given the number of planes left and their pixels each, says how many to keep under
        way. It bounds the memory of a run.
    """

    start: Callable[..., Callable[[], Any]]
    capacity: Callable[[int, int], int]


@contextmanager
def computer(function: Callable[..., Any], scheduler: str | None) -> Iterator[Computer]:
    """Prepare to run `function` here or, given an address, on that scheduler's workers.

    Planes travel to the workers and results come back, so no shared disk is needed.
    """
    if scheduler is None:
        with ThreadPool() as pool:

            def start_here(capacity: int, *arguments: Any, **keywords: Any) -> Callable[[], Any]:
                return pool.start(partial(function, *arguments, **keywords), capacity)

            yield Computer(start_here, planes_at_once)
        return
    with _client(scheduler) as client:
        if not client.nthreads():
            logging.getLogger("napari_intrinsic").info("Waiting for a worker to join the cluster.")
            client.wait_for_workers(1)
        # As a task of its own, the function and its model travel once.
        shared = client.submit(partial, function, pure=False)

        def start(capacity: int, *arguments: Any, **keywords: Any) -> Callable[[], Any]:
            return client.submit(_on_worker, shared, keywords, *arguments, pure=False).result

        threads = sum(client.nthreads().values())
        yield Computer(start, lambda planes, pixels: 2 * threads)


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise FileError("--scheduler needs dask.distributed: pip install distributed") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot reach a dask scheduler at {address}: {error}") from error
    # Sending big planes is the purpose here, not a slip to be warned of.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        yield client


def _on_worker(function: Callable[..., Any], keywords: dict[str, Any], *arguments: Any) -> Any:
    from napari_intrinsic.progress import job, worker_count
    from napari_intrinsic.stacks.threads import shared_threads

    with shared_threads(worker_count()) as threads, job(workers=threads):
        return function(*arguments, **keywords)
