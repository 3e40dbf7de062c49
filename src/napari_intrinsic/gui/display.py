"""Find out whether a napari window can open, without risking this process.

Qt aborts when it finds no display or lacks a system library, so a child process asks.
"""

import os
import subprocess
import sys
from functools import cache

_START_QT = "from qtpy import QtGui, QtWidgets; application = QtWidgets.QApplication([])"
_START_OPENGL = f"""{_START_QT}
if not QtGui.QOpenGLContext().create():
    raise SystemExit("the display offers no OpenGL")
from OpenGL import GL
"""


@cache
def _failure(script: str, platform: str | None) -> str | None:
    environment = os.environ | ({"QT_QPA_PLATFORM": platform} if platform else {})
    child = subprocess.run(
        [sys.executable, "-c", script],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if child.returncode == 0:
        return None
    lines = child.stderr.strip().splitlines() or [f"Qt stopped with status {child.returncode}"]
    # A traceback ends with its cause, while Qt's own complaints begin with theirs.
    return lines[-1] if child.returncode == 1 else lines[0]


def offscreen_problem() -> str | None:
    """Return why Qt cannot start even without a display, or None if it can."""
    return _failure(_START_QT, "offscreen")


def viewer_problem() -> str | None:
    """Return why a napari window cannot open here, or None if it can."""
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return "QT_QPA_PLATFORM selects no display"
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "there is no display"
    return _failure(_START_OPENGL, None)
