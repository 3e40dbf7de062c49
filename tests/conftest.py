"""Fixtures for tests that need Qt, or a real viewer with OpenGL.

Where these cannot start, such tests skip and say why; with
NAPARI_INTRINSIC_REQUIRE_DISPLAY=1 they fail. Import Qt only inside tests and fixtures, and
napari only in tests/gui, so that the rest run on a machine that lacks their system libraries.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import pytest

from napari_intrinsic.cli import main
from napari_intrinsic.gui.display import offscreen_problem, viewer_problem

# Keeps the tests from reading or changing the user's napari preferences.
os.environ["NAPARI_CONFIG"] = ""


def _require(what, problem):
    if problem is not None:
        required = os.environ.get("NAPARI_INTRINSIC_REQUIRE_DISPLAY") == "1"
        (pytest.fail if required else pytest.skip)(f"This test needs {what}, but: {problem}")


def _require_napari():
    """Even without a window, napari's layers load the system's OpenGL and fontconfig."""
    problem = None
    try:
        import_module("napari.layers")
    except (ImportError, OSError) as error:
        problem = error
    _require("napari", problem)


class _NapariModule(pytest.Module):
    def collect(self):
        _require_napari()
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.is_relative_to(Path(__file__).with_name("gui")):
        return _NapariModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture
def small_tiles(monkeypatch):
    """Returns a call after which planes of over 40,000 pixels are too large to take whole."""
    from napari_intrinsic.noise import removal
    from napari_intrinsic.stacks import planes, tiling
    from napari_intrinsic.stacks.tiling import Tiling

    for colours in (1, 3):
        monkeypatch.setitem(removal.TILING, colours, Tiling(160**2, 64, 32))

    def shrink():
        monkeypatch.setattr(tiling, "LARGEST_WHOLE", 40_000)
        monkeypatch.setattr(Tiling.__new__, "__defaults__", (128**2, 0, 64))
        monkeypatch.setattr(planes, "_SAMPLES_A_SIDE", 100)

    return shrink


@pytest.fixture
def command(capsys):
    """Run the command in this process, and return its status, output and error stream."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def napari_layers():
    """For a test outside tests/gui that imports napari."""
    _require_napari()


@pytest.fixture(scope="session")
def _application():
    arguments = ["pytest"]
    if viewer_problem() is not None:
        _require("Qt", offscreen_problem())
        arguments += ["-platform", "offscreen"]
    from qtpy.QtWidgets import QApplication

    return QApplication.instance() or QApplication(arguments)


@pytest.fixture
def qt(_application, monkeypatch):
    """The Qt application. An error in a slot fails the test, where Qt would abort or print."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    yield _application
    _application.processEvents()
    if errors:
        raise errors[0]


@pytest.fixture
def display():
    """A display with OpenGL, for a test that starts napari in another process."""
    _require("a display with OpenGL, or Xvfb", viewer_problem())


@pytest.fixture
def viewer(display, qt):
    """A real napari window. It is slow to open: prefer a ViewerModel."""
    import napari

    viewer = napari.Viewer()
    yield viewer
    viewer.close()
