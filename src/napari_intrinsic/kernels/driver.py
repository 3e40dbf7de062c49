"""Compile numba loops, and run them on several threads without risk to the process.

``prange`` is fatal in two situations: under numba's workqueue layer while another
thread is in a parallel kernel (napari has some), and under GNU OpenMP in a forked
child. There the same function runs as a serial build on a thread pool.
"""

import math
import multiprocessing
import os
import threading
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import event

from napari_intrinsic.errors import logger
from napari_intrinsic.parallel import THREAD_NAME, in_threads
from napari_intrinsic.progress import worker_count

# Full fastmath would make isnan false.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}
# Multiply-adds. For less, waking a thread can lose a time slice and so more than it gains.
_WORTH_A_THREAD = 5e7
_IMPORTING_PROCESS = os.getpid()
_setting = threading.local()


def _jit(function: Any, **options: bool) -> Any:
    options = {"nogil": True, "no_cfunc_wrapper": True, "_nrt": True, **options}
    compiled = numba.njit(function, fastmath=_FASTMATH, error_model="numpy", **options)
    try:
        compiled.enable_caching()
    except RuntimeError:
        logger.debug("No folder can hold the compiled %s.", function.__name__)
    return compiled


def serial(function: Callable[..., Any]) -> Any:
    """Compile a function for one thread. Python and other kernels can call it."""
    return _jit(function)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call, and that neither makes nor returns arrays.

    It counts no references, which for short loops would take longer than the arithmetic.
    Keep it in the file of its callers: numba's cache does not notice changes elsewhere.
    """
    options = {"fastmath": _FASTMATH, "_nrt": False, **options}
    return numba.njit(
        function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )


def allocating_helper(function: Callable[..., Any]) -> Any:
    """Compile a `helper` that makes or returns arrays."""
    return helper(function, _nrt=True)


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
        most = min(worker_count(), numba.config.NUMBA_NUM_THREADS, blocks)
        threads = max(int(min(most, cost / _WORTH_A_THREAD)), 1)
        if not _prange_is_safe():
            edges = [blocks * share // threads for share in range(threads + 1)]
            in_threads(lambda share: self._serial(*edges[share : share + 2], *arguments), threads)
            return
        if threading.current_thread().name.startswith(THREAD_NAME):
            # Our own threads keep their setting, which takes as long to change as a small call.
            if getattr(_setting, "threads", None) != threads:
                numba.set_num_threads(threads)
                _setting.threads = threads
            self._parallel(0, blocks, *arguments)
            return
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, before))
        try:
            self._parallel(0, blocks, *arguments)
        finally:
            numba.set_num_threads(before)


def _prange_is_safe() -> bool:
    # A worker of multiprocessing may have been forked before it imported this module.
    if os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None:
        return False
    return _threading_layer() != "workqueue"


@cache
def _threading_layer() -> str:
    numba.get_num_threads()  # Makes numba choose one.
    return numba.threading_layer()


class _CompileNotice(event.Listener):
    """Say once that the wait which follows is compilation.

    It is logged as a warning, the lowest level that a script shows unasked.
    """

    said = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith(__package__):
            self.said = True
            logger.warning("Compiling for this processor, which only the first run has to do.")

    def on_end(self, ended: Any) -> None:
        """Do nothing: more kernels may follow."""


event.register("numba:compile", _CompileNotice())
