"""What the command adds to the API: time per small file, and memory on a long stack or a slide.

Run ``python benchmarks/command.py time``, ``memory`` or ``slide``.
Any options after ``memory`` go to ``decompose``. It needs 8 GB of temporary disk.
"""

import argparse
import io
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import zarr
from PIL import Image
from timing import best_time, noisy_mosaic, print_table, run_measured

import napari_intrinsic as ni
from napari_intrinsic.cli import main as command


def time_per_file(folder: Path, side: int, count: int) -> tuple[object, ...]:
    """Time a folder of PNGs through the command, and the same arrays through the API."""
    mosaic = np.clip(noisy_mosaic(), 0, 255).astype(np.uint8)
    corners = np.random.default_rng(0).integers(0, len(mosaic) - side, (count, 2))
    images = [mosaic[top : top + side, left : left + side] for top, left in corners]
    (source := folder / str(side)).mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(source / f"{number}.png")

    def through_command() -> None:
        try:
            with redirect_stdout(io.StringIO()):
                command(["decompose", str(source), "-o", f"{source}-{time.time_ns()}"])
        except SystemExit as stop:
            if stop.code:
                raise

    # Taking turns spreads any drift of the machine over both.
    calls = (lambda: [ni.decompose(image) for image in images], through_command)
    rounds = [[best_time(call, 1, warm_up=False) for call in calls] for _ in range(6)]
    api, whole = np.min(rounds, axis=0) / count
    return f"{side}²", 1000 * api, 1000 * whole, whole / api


def peak_memory(folder: Path, frames: int, choices: list[str]) -> float:
    """Return the command's peak resident memory, in MB, on 2160 × 2560 uint16 frames."""
    frame = np.clip(16 * noisy_mosaic((2160, 2560)), 0, None).astype(np.uint16)
    shape, source = (frames, *frame.shape), folder / "stack.tif"
    tifffile.imwrite(source, (frame for _ in range(frames)), shape=shape, dtype=frame.dtype)
    arguments = ["decompose", source, "-o", folder / "out", "--overwrite", *choices]
    return run_measured([sys.executable, "-m", "napari_intrinsic.cli", *arguments])[1] / 1e6


def slide_rows(folder: Path) -> list[tuple[object, ...]]:
    """Return the time and peak memory of each task on a Zarr plane of 100 megapixels."""
    slide = zarr.create_array(
        folder / "a.zarr", shape=(10_000,) * 2, chunks=(1024,) * 2, dtype="u2"
    )
    band = np.tile(np.clip(16 * noisy_mosaic(), 0, None).astype(np.uint16), (1, 10))[:, :10_000]
    for top in range(0, 10_000, len(band)):
        slide[top : top + len(band)] = band[: 10_000 - top]
    rows = []
    for task in (["denoise"], ["correct"], ["decompose", "--model", "illumination"]):
        arguments = [*task, folder / "a.zarr", "-o", folder / "out"]
        seconds, peak, _ = run_measured([sys.executable, "-m", "napari_intrinsic.cli", *arguments])
        rows.append((" ".join(task), seconds, peak / 1e6))
    return rows


def main() -> None:
    """Print the table that the arguments ask for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "memory", "slide"])
    options, choices = parser.parse_known_args()
    with TemporaryDirectory() as name:
        if options.what == "time":
            rows = [time_per_file(Path(name), *size) for size in ((64, 40), (128, 20), (256, 10))]
            print_table(["File", "API, ms", "Command, ms", "Ratio"], rows)
        elif options.what == "slide":
            print_table(["Command", "Seconds", "Peak, MB"], slide_rows(Path(name)))
        else:
            peak_memory(Path(name), 1, choices)  # Compiling would add to the first peak.
            short, long = (peak_memory(Path(name), n, choices) for n in (10, 100))
            print_table(["10 frames, MB", "100 frames, MB", "Ratio"], [(short, long, long / short)])


if __name__ == "__main__":
    main()
