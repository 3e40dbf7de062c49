"""The illumination model against its peers, on the validation folders.

python benchmarks/illumination.py single DATA
python benchmarks/illumination.py stacks DATA --basic PYTHON
python benchmarks/illumination.py harm DATA
python benchmarks/illumination.py speed
python benchmarks/illumination.py memory

The peer N4 needs SimpleITK. PYTHON is the interpreter of an environment with BaSiCPy.
"""

import argparse
import io
import time
import tracemalloc
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import tifffile
from illumination_cases import (
    PEERS,
    basic,
    field_error,
    lit_nuclei,
    lit_stacks,
    n4_corrected,
    read_greys,
    single_images,
)
from skimage import filters
from timing import best_time, mosaic, print_table

import napari_intrinsic as ni
from napari_intrinsic.cli import main as command
from napari_intrinsic.synthetic import fields, specimens

FRAME = (2160, 2560)


def single(options: argparse.Namespace) -> None:
    """Print the field error from single images, for each kind and over the kinds."""
    methods = {"Ours": ni.estimate_illumination, **PEERS}
    errors = {
        kind: [
            np.mean([field_error(method(image), truth) for image, truth in cases])
            for method in methods.values()
        ]
        for kind, cases in single_images(options.data).items()
    }
    errors["mean"] = np.mean(list(errors.values()), axis=0).tolist()
    rows = [(kind, *row, row[0] / min(row[1:])) for kind, row in errors.items()]
    print_table(["Kind", *methods, "Ours / best peer"], rows)


def stacks(options: argparse.Namespace) -> None:
    """Print the error and time from several frames, beside BaSiCPy's."""
    groups = {
        (name, count): list(lit_stacks(options.data, count, repeats, stained=name == "all"))
        for name in ("fluorescence", "all")
        for count, repeats in ((5, 4), (10, 3), (20, 2), (100, 1))
    }
    theirs = iter(basic(options.basic, [s for cases in groups.values() for s, _ in cases]))
    rows = []
    for (name, count), cases in groups.items():
        ni.estimate_illumination(cases[0][0][:2], axes="TYX")
        scores = []
        for frames, truth in cases:
            began = time.perf_counter()
            ours = ni.estimate_illumination(frames, axes="TYX")
            seconds, (peer, peer_seconds) = time.perf_counter() - began, next(theirs)
            scores.append(
                [field_error(ours, truth), field_error(peer, truth), seconds, peer_seconds]
            )
        means = np.mean(scores, axis=0)
        rows.append((name, count, *means, means[3] / means[2]))
    print_table(["Nuclei", "Frames", "Ours", "BaSiCPy", "Ours (s)", "BaSiCPy (s)", "Faster"], rows)


def harm(options: argparse.Namespace) -> None:
    """Print what becomes of evenly lit scenes, of equal cells, and of a global threshold."""
    rng, rows = np.random.default_rng(123), []
    y, x = np.indices((256, 256))
    for make in specimens.SPECIMENS:
        spreads = []
        for _ in range(12):
            scene = make(rng, 256)
            bright = np.where(np.hypot(y - 110, x - 140) < 70, 2 * np.percentile(scene, 99), scene)
            variants = np.array([scene, bright, np.where(x < 128, 1, scene)])
            variants = rng.poisson(1000 * variants.clip(0))
            spreads.append(ni.estimate_illumination(variants, pool_axes=()).std(axis=(1, 2)))
        rows.append((make.__name__, *100 * np.median(spreads, axis=0), 100 * np.max(spreads)))
    print_table(
        ["Even light: median spread (%)", "Plain", "Bright disc", "Half empty", "Worst"], rows
    )
    print_table(
        ["Background", "Worst corner / centre", "Double cell / centre"],
        [(background, *equal_cells(rng, background)) for background in (0, 20, 200)],
    )
    print_table(["Dice: even", "Uneven", "Corrected", "Recovered"], [dice_scores(options.data)])


def equal_cells(rng: np.random.Generator, background: float) -> tuple[float, float]:
    """Correct a grid of cells under a vignette that halves the corners, and compare them."""
    y, x = np.indices((510, 510))
    labels = np.where(np.hypot(y % 102 - 51, x % 102 - 51) < 18, 1 + y // 102 * 5 + x // 102, 0)
    scene = np.where(labels > 0, 1000 * (1 + (labels == 9)), background)
    image = rng.poisson(scene * np.exp(fields.vignette(scene.shape, 0.207)))
    corrected = ni.correct_illumination(image + rng.normal(100, 2, scene.shape), dark=100)
    centre, double, *corners = (corrected[labels == cell].mean() for cell in (13, 9, 1, 5, 21, 25))
    return max(corners, key=lambda corner: abs(corner - centre)) / centre, double / centre


def dice_scores(data: Path) -> tuple[float, ...]:
    """Score Otsu's threshold on the nuclei: evenly lit, under a known field, and corrected."""
    masks = [labels > 0 for labels in read_greys(data / "illumination/nuclei/validation/labels")]
    scores = []
    for (image, light), mask in zip(lit_nuclei(data), masks * 3, strict=True):
        stained = image[mask].mean() < image[~mask].mean()
        planes = image / light, image, ni.correct_illumination(image)
        found = [(plane > filters.threshold_otsu(plane)) != stained for plane in planes]
        scores.append([2 * np.sum(each & mask) / (each.sum() + mask.sum()) for each in found])
    even, uneven, corrected = np.mean(scores, axis=0)
    return even, uneven, corrected, (corrected - uneven) / (even - uneven)


def camera_frame() -> np.ndarray:
    """Return an unevenly lit uint16 frame of a scientific camera's size."""
    return ((50 + mosaic(FRAME)) * 100 * np.exp(fields.vignette(FRAME, 0.3))).astype(np.uint16)


def speed(options: argparse.Namespace) -> None:
    """Print the time to correct one large frame, beside N4's."""
    frame = camera_frame()
    ours = best_time(lambda: ni.correct_illumination(frame))
    theirs = best_time(lambda: n4_corrected(frame), 1, warm_up=False)
    print_table(["Ours (s)", "N4, shrink 4 (s)", "Faster"], [(ours, theirs, theirs / ours)])


def memory(options: argparse.Namespace) -> None:
    """Print the most memory that arrays take while stacks stream. It needs 4 GB of disk."""
    frame, rows = camera_frame(), []
    ni.correct_illumination(frame)

    def through_dask(count: int, folder: Path) -> None:
        stack = da.ones((count, *FRAME), chunks=(1, *FRAME), dtype=np.uint16)
        ni.correct_illumination(stack.map_blocks(lambda ones: ones * frame)).max().compute()

    def through_command(count: int, folder: Path) -> None:
        frames = (frame for _ in range(count))
        tifffile.imwrite(folder / "a.tif", frames, shape=(count, *FRAME), dtype=np.uint16)
        with suppress(SystemExit), redirect_stdout(io.StringIO()):
            command(["correct", str(folder / "a.tif"), "-o", str(folder)])
        assert (folder / "a_corrected.tif").exists()

    for name, run in (("dask", through_dask), ("command", through_command)):
        peaks = []
        for count in (10, 100):
            with TemporaryDirectory() as folder:
                tracemalloc.start()
                run(count, Path(folder))
                peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
                tracemalloc.stop()
        rows.append((name, *peaks))
    print_table(["Through", "10 frames (MB)", "100 frames (MB)"], rows)


def main() -> None:
    """Run one part."""
    parts = {part.__name__: part for part in (single, stacks, harm, speed, memory)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds illumination")
    parser.add_argument("--basic", type=Path, metavar="PYTHON")
    options = parser.parse_args()
    if options.part in ("single", "stacks", "harm") and not options.data:
        parser.error("This part needs DATA.")
    if options.part == "stacks" and not options.basic:
        parser.error("This part needs --basic.")
    parts[options.part](options)


if __name__ == "__main__":
    main()
