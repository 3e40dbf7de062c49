"""How long the napari window stalls while a widget works, and how soon it answers.

It needs a display: ``xvfb-run -a python benchmarks/responsiveness.py``
"""

import argparse
import time
from collections.abc import Callable

import napari
import numpy as np
from qtpy.QtWidgets import QApplication
from timing import mosaic, print_table

CANCEL_AT_SHARES = (0.05, 0.3, 0.55, 0.8)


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


def cancel_delay(widget, after: float) -> float:
    """Return the seconds from Cancel, pressed `after` seconds into a run, to an idle worker."""
    deadline = time.perf_counter() + after
    widget.run()
    longest_stall(lambda: time.perf_counter() > deadline)
    begun = time.perf_counter()
    widget.cancel()
    widget.runner.join()
    return time.perf_counter() - begun


def main() -> None:
    """Measure one widget."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widget", default="Decompose")
    parser.add_argument("--only", choices=["preview", "stall"], help="Skip what follows this.")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    tile = np.clip(mosaic(1000, colour=True) + rng.normal(0, 8, (1000, 1000, 3)), 0, 255)
    photograph = np.tile(tile.astype(np.uint8), (4, 6, 1))

    viewer = napari.Viewer()
    layer = viewer.add_image(photograph[:512, :512])
    _, widget = viewer.window.add_plugin_dock_widget("napari-intrinsic", arguments.widget)
    timed(widget, widget.preview)
    rows = [("Warm 512² preview", timed(widget, widget.preview)[0])]
    if arguments.only != "preview":
        # Hidden, the window runs all that it would but OpenGL's drawing.
        widget.native.window().hide()
        viewer.layers.clear()
        layer = viewer.add_image(photograph)
        widget.image.value = layer
        seconds, stall = timed(widget, widget.run)
        rows += [("24 MP run", seconds), ("Longest stall, adding the layers included", stall)]
        if arguments.only is None:
            delays = [cancel_delay(widget, share * seconds) for share in CANCEL_AT_SHARES]
            rows.append(("Cancel until the worker rests, worst of four", max(delays)))
    print_table([arguments.widget, "Seconds"], [(name, f"{value:.2f}") for name, value in rows])
    viewer.close()


if __name__ == "__main__":
    main()
