"""A viewer that shows what the plugin does."""

import napari

from napari_intrinsic.samples import grainy_photograph


def open_demo(viewer: napari.Viewer | None = None) -> napari.Viewer:
    """Open the sample with the Decompose widget, which starts on it at once.

    The layers appear side by side once napari's event loop has run for a moment.
    """
    viewer = napari.Viewer(title="napari-intrinsic") if viewer is None else viewer
    _, widget = viewer.window.add_plugin_dock_widget("napari-intrinsic", "Decompose")
    viewer.add_image(grainy_photograph(), name="grainy coffee", rgb=True)
    widget.grid.value = True
    widget.run()
    return viewer


def run_demo() -> None:
    """Open the demo, and return when its window is closed."""
    viewer = open_demo()  # noqa: F841 - the window closes if the viewer is collected
    napari.run()
