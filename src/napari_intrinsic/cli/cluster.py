"""Compute on a dask.distributed cluster. Pieces travel there, so it needs no shared disk."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.errors import ClusterError, UserError, logger
from napari_intrinsic.parallel import cluster
from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks.threads import shared_threads

CONNECT_SECONDS = 10
GRACE_SECONDS = 20  # For dead workers to be restarted.
_POLL_SECONDS = 0.5


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send the enclosed work to a scheduler's workers, two pieces at a time for each thread."""
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ClusterError("--scheduler needs dask.distributed: pip install distributed") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"Cannot reach a dask scheduler at {address}: {error}") from error
    # Sending big planes is the purpose here, not a slip to be warned of.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        connection = _Connection(client, address)
        with connection.explaining():
            if not client.nthreads():
                logger.info("Waiting for a worker to join the cluster.")
                client.wait_for_workers(1)
            threads = sum(client.nthreads().values())
        threading.Thread(target=connection.watch, daemon=True).start()
        token = cluster.set(connection.submit)
        try:
            with job(workers=2 * threads):
                yield
        finally:
            cluster.reset(token)


class _Connection:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._functions: dict[str, Any] = {}
        self._planes: dict[int, Any] = {}
        self._failure = f"The dask scheduler at {address} has stopped answering."

    def submit(self, function: Callable[[Any], Any], item: Any) -> Callable[[], Any]:
        from dask.base import tokenize

        with self.explaining():
            # As a task of its own, a function and its model travel once for all files.
            if (token := tokenize(function)) not in self._functions:
                self._functions[token] = self._client.submit(partial, function, pure=False)
            near = {at: self._sent(one) for at, one in getattr(item, "neighbours", {}).items()}
            run = partial(_run, replace(item, neighbours={}) if near else item, list(near))
            future = self._client.submit(run, self._functions[token], *near.values(), pure=False)
        return self.explaining()(future.result)

    def _sent(self, plane: Any) -> Any:
        """Let a neighbour travel once, and stay there for as long as it lives here."""
        if plane is not None and id(plane) not in self._planes:
            self._planes[id(plane)] = self._client.submit(partial(np.asarray, plane), pure=False)
            weakref.finalize(plane, self._planes.pop, id(plane))
        return self._planes.get(id(plane))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Put the many errors of a broken connection in the user's terms."""
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise UserError(
                "Every worker that tried it died. Give the workers more memory, or see their logs."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise ClusterError(self._failure) from error
            raise

    def watch(self) -> None:
        """Close the connection once the workers or the scheduler are gone. That ends every wait."""
        deadline = None
        while self._client.status == "running":
            try:
                workers = self._client.nthreads()
            except Exception:  # A scheduler that is going down raises errors of every kind.
                break
            if workers:
                deadline = None
            elif deadline is None:
                logger.info("The cluster has lost all its workers. Waiting for another to join.")
                deadline = time.monotonic() + GRACE_SECONDS
            elif time.monotonic() > deadline:
                self._failure = (
                    f"Every worker of the cluster at {self._address} has died, and none has "
                    f"joined for {GRACE_SECONDS} s."
                )
                break
            time.sleep(_POLL_SECONDS)
        self._client.close()


def _run(item: Any, offsets: list, function: Callable[[Any], Any], *planes: Any) -> Any:
    if offsets:
        item = replace(item, neighbours=dict(zip(offsets, planes, strict=True)))
    with shared_threads(worker_count()) as threads, job(workers=threads):
        return function(item)
