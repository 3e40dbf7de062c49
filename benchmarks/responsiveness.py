"""How long the napari window stalls while a widget works, and how soon it answers.

It needs a display: ``xvfb-run -a python benchmarks/responsiveness.py``
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import napari
import numpy as np
from qtpy.QtWidgets import QApplication
from timing import mosaic, print_table

from napari_intrinsic.progress import job


def longest_stall(done: Callable[[], bool]) -> float:
    """Run the event loop until `done`, and return its longest round in seconds."""
    longest = 0.0
    while not done():
        start = time.perf_counter()
        QApplication.processEvents()
        time.sleep(0.005)
        longest = max(longest, time.perf_counter() - start)
    return longest


def timed(widget, start: Callable[[], None]) -> tuple[float, float]:
    """Return the seconds from a press to the layers, and the longest stall on the way."""
    begun = time.perf_counter()
    start()
    stall = max(time.perf_counter() - begun, longest_stall(lambda: not widget.runner.busy))
    if not widget.status.value.startswith("Done"):
        raise SystemExit(widget.status.value)
    return time.perf_counter() - begun, stall


def record_reports(widget) -> list[float]:
    """Return a list that receives the time of each report of progress, where Cancel can act."""
    times, start = [], widget.runner.start

    def recorded(work):
        with job(progress=lambda _: times.append(time.perf_counter())):
            return work()

    widget.runner.start = lambda work, deliver: start(partial(recorded, work), deliver)
    return times


def main() -> None:
    """Measure one widget on a noisy colour photograph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widget", default="Decompose")
    parser.add_argument("--preview-only", action="store_true")
    arguments = parser.parse_args()
    noise = np.random.default_rng(0).normal(0, 8, (1000, 1000, 3))
    tile = np.clip(mosaic(1000, colour=True) + noise, 0, 255).astype(np.uint8)

    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-intrinsic", arguments.widget)
    viewer.add_image(tile[:512, :512])
    timed(widget, widget.preview)
    warm = time.perf_counter() + 1  # Lets napari compile its shaders for the new layers.
    longest_stall(lambda: time.perf_counter() > warm)
    rows = [("Warm 512² preview", timed(widget, widget.preview)[0])]
    if not arguments.preview_only:
        # Hidden, the window does all that it would but OpenGL's drawing.
        widget.native.window().hide()
        viewer.layers.clear()
        viewer.add_image(np.tile(tile, (4, 6, 1)))
        reports = record_reports(widget)
        seconds, stall = timed(widget, widget.run)
        rows += [
            ("24 MP run", seconds),
            ("Longest stall, adding the layers included", stall),
            ("Longest that the worker would outlast Cancel", np.diff(reports).max()),
        ]
    print_table([arguments.widget, "Seconds"], [(name, f"{value:.2f}") for name, value in rows])
    viewer.close()


if __name__ == "__main__":
    main()
