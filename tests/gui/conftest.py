import time

import dask.array as da
import numpy as np
import pytest


@pytest.fixture
def model():
    """A viewer without a window."""
    from napari.components import ViewerModel
    from npe2 import PluginManager

    PluginManager.instance().discover()
    return ViewerModel()


@pytest.fixture
def notices():
    """The notifications that napari is given during a test."""
    from napari.utils.notifications import notification_manager

    received = []
    callback = notification_manager.notification_ready.connect(
        lambda notice: received.append(notice)
    )
    yield received
    notification_manager.notification_ready.disconnect(callback)


@pytest.fixture
def wait(qt):
    """Run Qt's event loop until a condition holds. The limit allows for compiling."""

    def wait(condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert time.monotonic() < deadline, "Timed out."
            qt.processEvents()
            time.sleep(0.005)

    return wait


@pytest.fixture
def open_widget(qt, model):
    """Make a widget that the manifest names, on the viewer without a window."""
    from npe2 import PluginManifest
    from npe2.manifest.utils import import_python_name

    contributions = PluginManifest.from_distribution("napari-intrinsic").contributions
    classes = {command.id: command.python_name for command in contributions.commands}
    opened = []

    def open_widget(name):
        [command] = [w.command for w in contributions.widgets if w.display_name == name]
        opened.append(import_python_name(classes[command])(model))
        return opened[-1]

    yield open_widget
    for widget in opened:
        widget.cancel()
        widget.runner.join()
        widget.close()


@pytest.fixture
def press(wait):
    """Click a widget's button by its text and, unless told not to, wait for the work."""
    from qtpy.QtWidgets import QPushButton

    def press(widget, text, *, finish=True):
        [button] = [b for b in widget.native.findChildren(QPushButton) if b.text() == text]
        assert button.isEnabled()
        button.click()
        if finish:
            wait(lambda: not widget.runner.busy)

    return press


@pytest.fixture
def picture():
    """Make noisy stripes under a ramp of light, with the plane last or before a colour."""

    def picture(*shape, colours=0):
        rows, columns = np.indices(shape[-2:])
        clean = (100 + 60 * (columns // 8 % 2)) * (0.5 + rows / shape[-2])
        clean = clean[..., None] * [1, 0.8, 0.6, 1][:colours] if colours else clean
        whole = shape + (colours,) * bool(colours)
        return (clean + np.random.default_rng(0).normal(0, 4, whole)).astype(np.float32)

    return picture


@pytest.fixture
def counting():
    """Turn a stack into a dask array and the list of the planes read from it."""

    def counting(stack):
        reads = []

        def read(block, block_id):
            reads.append(block_id[0])
            return block

        lazy = da.from_array(stack, chunks=(1, *stack.shape[1:]))
        return lazy.map_blocks(read, meta=stack[:0]), reads

    return counting
