"""Compile numba loops, and run them on several threads without risk to the process.

``prange`` is fatal in two situations: under numba's workqueue layer while another
thread is in a parallel kernel (napari has some), and under GNU OpenMP in a forked
child. There the same function runs as a serial build on a thread pool.
"""

import logging
import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from types import FunctionType
from typing import Any

import numba
from numba.core import event

from napari_intrinsic.progress import worker_count

# Full fastmath would make isnan false.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}
# Multiply-adds. For less, waking a thread can lose a time slice and so more than it gains.
_WORTH_A_THREAD = 3e8
_IMPORTING_PROCESS = os.getpid()

logger = logging.getLogger("napari_intrinsic")


def _jit(function: Any, **options: bool) -> Any:
    options = {"nogil": True, "no_cfunc_wrapper": True, **options}
    compiled = numba.njit(function, fastmath=_FASTMATH, error_model="numpy", **options)
    try:
        compiled.enable_caching()
    except RuntimeError:
        logger.debug("No folder can hold the compiled %s.", function.__name__)
    return compiled


def serial(function: Callable[..., Any]) -> Any:
    """Compile a function for one thread. Python and other kernels can call it."""
    return _jit(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, which is quicker than `serial`.

    Keep it in the file of its callers: numba's cache does not notice changes elsewhere.
    """
    return numba.njit(
        function,
        fastmath=_FASTMATH,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


class parallel:  # noqa: N801 - used as a decorator
    """Compile ``function(start, stop, ...)``, a loop over ``prange(start, stop)``.

    Call the result with the number of blocks in place of ``start, stop``. A block's
    result must not depend on which thread takes it. The keyword `cost`, a rough count of
    multiply-adds, keeps short calls on few threads.
    """

    def __init__(self, function: Any) -> None:
        # numba's cache tells two builds of one function apart only by name.
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = f"{function.__qualname__}_serial"
        self._serial = _jit(twin)
        self._parallel = _jit(function, parallel=True)
        self.__doc__ = function.__doc__

    def __call__(self, blocks: int, *arguments: Any, cost: float = math.inf) -> None:
        """Run all blocks, and wait for them."""
        threads = int(min(blocks, cost / _WORTH_A_THREAD))
        if not _prange_is_safe():
            in_threads(lambda start, stop: self._serial(start, stop, *arguments), blocks, threads)
            return
        before = numba.get_num_threads()
        numba.set_num_threads(_allowed(threads))
        try:
            self._parallel(0, blocks, *arguments)
        finally:
            numba.set_num_threads(before)


def in_threads(function: Callable[[int, int], object], blocks: int, threads: int) -> None:
    """Share ``range(blocks)`` among calls of ``function(start, stop)``, which frees the GIL."""
    threads = _allowed(threads)
    first, *others = pairwise(blocks * index // threads for index in range(threads + 1))
    if not others:
        function(*first)
        return
    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(function, *share) for share in others]
        function(*first)
    for future in running:
        future.result()


def _allowed(threads: int) -> int:
    return max(1, min(worker_count(), numba.config.NUMBA_NUM_THREADS, threads))


def _prange_is_safe() -> bool:
    # A worker of multiprocessing may have been forked before it imported this module.
    if os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None:
        return False
    numba.get_num_threads()  # Makes numba choose its threading layer.
    return numba.threading_layer() != "workqueue"


class _CompileNotice(event.Listener):
    """Log once, at level INFO, that the wait which follows is compilation."""

    said = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith(__package__):
            self.said = True
            logger.info("Compiling for this processor. Later runs start at once.")

    def on_end(self, ended: Any) -> None:
        """Do nothing: more kernels may follow."""


event.register("numba:compile", _CompileNotice())
