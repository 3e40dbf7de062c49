"""Time every task through the API, the command and the widget, beside its fastest peer.

    python benchmarks/tasks.py [--tasks decompose ...] [--sides 256 1024 4096]

Each figure comes from a process of its own, so its peak memory includes Python, the libraries
and the input. The command's time includes starting and the files. The others are warm.
The widgets run on a viewer without a window. All rows take about a quarter of an hour.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import best_time, print_table, run_measured

import napari_intrinsic as ni

WIDGETS = {
    "decompose": "decompose.DecomposeWidget",
    "denoise": "denoise.DenoiseWidget",
    "correct": "correct_illumination.CorrectIlluminationWidget",
    "stereo": "photometric_stereo.PhotometricStereoWidget",
    "train": "train.TrainWidget",
}
FRAMES = {256: 32, 1024: 8, 4096: 2}
TRAINING_STEPS = 20


def through_api(task: str, folder: Path) -> Callable[[], object]:
    """Return the public call."""
    if task == "train":
        pairs = partial(ni.pairs_from_folders, folder / "images", folder / "truth")
        return lambda: ni.train(pairs(), start="noise", steps=TRAINING_STEPS)
    image = ni.read_image(folder / "image.tif")
    if task == "stereo":
        call = partial(ni.photometric_stereo, lights=folder / "lights.txt")
    else:
        call = ni.correct_illumination if task == "correct" else getattr(ni, task)
    named = {} if task == "stereo" else {"axes": image.axes}
    return partial(call, image.data, channel_axis=image.channel_axis, **named)


def through_widget(task: str, folder: Path) -> Callable[[], object]:
    """Return a call that presses Run, and waits for the layers."""
    from pkgutil import resolve_name

    from napari.components import ViewerModel
    from qtpy.QtWidgets import QApplication

    application, viewer = QApplication(["benchmark", "-platform", "offscreen"]), ViewerModel()
    widget = resolve_name(f"napari_intrinsic.gui.widgets.{WIDGETS[task]}")(viewer)
    if task == "train":
        widget.goal.value, widget.pairs.origin.value = "clean", "folders"
        widget.pairs.image_folder.value = folder / "images"
        widget.pairs.truth_folder.value = folder / "truth"
        widget.steps.value, widget.file.value = str(TRAINING_STEPS), folder
    else:
        image = ni.read_image(folder / "image.tif")
        viewer.add_image(
            image.data, rgb=image.geometry.colour, axis_labels=tuple(image.axes.removesuffix("S"))
        )
    if task == "stereo":
        widget.origin.value, widget.light_file.value = "file", folder / "lights.txt"

    def run() -> None:
        widget.run()
        while widget.runner.busy:
            time.sleep(0.002)
            application.processEvents()
        if not widget.status.value.startswith(("Done", "The held-out error")):
            sys.exit(widget.status.value)

    return run


def through_peer(task: str, folder: Path) -> Callable[[], object]:
    """Return the peer's call."""
    from task_cases import PEERS

    image = ni.read_image(folder / "image.tif")
    planes = image.data if image.stack_shape and task != "stereo" else [image.data]
    return lambda: [PEERS[task](plane) for plane in planes]


def measure(way: str, task: str, folder: Path) -> None:
    """Print a call's best time. One that is slow runs only once, after a small one."""
    prepare = {"api": through_api, "widget": through_widget, "peer": through_peer}[way]
    call = prepare(task, folder)
    (through_peer if way == "peer" else through_api)(task, folder / "small")()
    first = best_time(call, 1, warm_up=False)
    print(first if first > 4 else best_time(call, 3 if first < 1 else 1, warm_up=False))


def command_for(task: str, folder: Path) -> list[object]:
    """Return the arguments of the command."""
    if task == "train":
        options = ["--start", "noise", "--steps", TRAINING_STEPS, "-o", folder / "model.npz"]
        return [task, folder / "images", folder / "truth", *options]
    lights = ["--lights", folder / "lights.txt"] if task == "stereo" else []
    return [task, folder / "image.tif", "-o", folder / "out", *lights]


def row(task: str, side: int, kind: str) -> list[str]:
    """Measure one input in every way."""
    frames = {"train": 3, "stereo": 12}.get(task, FRAMES.get(side, 4) if kind == "stack" else 1)
    with TemporaryDirectory() as name:
        folder, python = Path(name), [sys.executable, __file__, "--child"]
        # In a child too, since a process starts with its parent's peak memory.
        subprocess.run([*python, "write", task, name, str(side), kind, str(frames)], check=True)
        found = {}
        for way in ("api", "widget") + ("peer",) * (task != "train"):
            _, peak, output = run_measured([*python, way, task, name])
            found[way] = float(output.split()[-1]), peak
        command = [sys.executable, "-m", "napari_intrinsic.cli", *command_for(task, folder)]
        found["command"] = run_measured(command)[:2]
    cells = [
        f"{found[way][0]:.3g} s, {found[way][1] / 1e6:.0f} MB" if way in found else ""
        for way in ("api", "command", "widget", "peer")
    ]
    ratio = f"{found['peer'][0] / found['api'][0]:.2g}" if "peer" in found else ""
    planes = f"{frames} × " if frames > 1 else ""
    return [task, f"{planes}{side}² {'RGB' if kind == 'rgb' else 'grey'}", *cells, ratio]


def child(way: str, task: str, folder: str, *description: str) -> None:
    """Do one part of a row."""
    if way != "write":
        measure(way, task, Path(folder))
        sys.stdout.flush()
        os._exit(0)  # Qt may take long to clear up.
    from task_cases import write_input

    side, kind, frames = description
    Path(folder, "small").mkdir()
    write_input(Path(folder), task, int(side), kind == "rgb", int(frames))
    write_input(Path(folder, "small"), task, 128, kind == "rgb", min(int(frames), 3))


def main() -> None:
    """Print a table for each task."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=WIDGETS, default=list(WIDGETS))
    parser.add_argument("--sides", nargs="+", type=int, default=list(FRAMES))
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(*options.child)
        return
    for task in options.tasks:
        kinds = ("grey", "rgb") + ("stack",) * (task not in ("stereo", "train"))
        print_table(
            ["Task", "Input", "API", "Command", "Widget", "Peer", "Peer / API"],
            [row(task, side, kind) for side in options.sides for kind in kinds],
        )


if __name__ == "__main__":
    main()
