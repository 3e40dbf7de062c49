"""Run one job at a time off the GUI thread, with progress, messages and cancelling."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from napari_intrinsic.errors import logger
from napari_intrinsic.progress import job

_POLL_MILLISECONDS = 25


@dataclass
class _Run:
    """The state that a worker writes and the GUI thread reads."""

    cancelled: threading.Event = field(default_factory=threading.Event)
    fraction: float = 0.0
    message: str = ""
    started: float = field(default_factory=time.perf_counter)

    def execute(self, work: Callable[[], Any]) -> Any:
        handler = _Relay(self)
        logger.addHandler(handler)
        try:
            with job(progress=self._advance):
                return work()
        finally:
            logger.removeHandler(handler)

    def _advance(self, fraction: float) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        self.fraction = fraction


class _Relay(logging.Handler):
    """Hand a run what the package logs, such as that it is compiling."""

    def __init__(self, run: _Run) -> None:
        super().__init__(logging.INFO)
        self._run = run

    def emit(self, record: logging.LogRecord) -> None:
        self._run.message = record.getMessage()


class Runner(QObject):
    """Runs work inside a `job`, whose every report of progress is a chance to cancel.

    All signals and callbacks arrive on the GUI thread. A cancelled run is forgotten at
    once, so nothing of it is ever delivered.
    """

    advanced = Signal(float, str)
    """The finished share of the work, and the last message that it logged."""
    failed = Signal(object)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        if logger.level == logging.NOTSET and not logger.isEnabledFor(logging.INFO):
            logger.setLevel(logging.INFO)
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="napari-intrinsic")
        self._current: tuple[_Run, Future, Callable[[Any], None]] | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        self.seconds = 0.0
        """How long the last finished run took."""
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        """Whether a run is under way."""
        return self._current is not None

    def start(self, work: Callable[[], Any], deliver: Callable[[Any], None]) -> None:
        """Cancel any run, call `work` in the worker, and pass its result to `deliver`."""
        self.cancel()
        run = _Run()
        # Python waits for workers at exit, so one must not outlive its window.
        self.destroyed.connect(lambda *_, cancelled=run.cancelled: cancelled.set())
        self._current = (run, self._pool.submit(run.execute, work), deliver)
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Stop the run, if there is one."""
        if self._current is not None:
            self._current[0].cancelled.set()
            self._release()

    def join(self) -> None:
        """Block until the worker has come to rest."""
        self._pool.submit(int).result()

    def _release(self) -> None:
        self._current = None
        self._timer.stop()
        self.busy_changed.emit(False)

    def _poll(self) -> None:
        if self._current is None:
            return
        run, future, deliver = self._current
        if not future.done():
            self.advanced.emit(run.fraction, run.message)
            return
        self.seconds = time.perf_counter() - run.started
        self._release()
        try:
            deliver(future.result())
        except Exception as error:
            self.failed.emit(error)
