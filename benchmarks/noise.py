"""Measure the denoiser's quality and speed, beside its peers.

python benchmarks/noise.py DATA [PART ...] [--peers]

The peers need the `benchmark` extra, and BM3D takes seconds for each image.
"""

import argparse
import tracemalloc
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from noise_cases import DETECTORS, unseen_scenes
from scipy import ndimage
from skimage import data as samples
from skimage import io, restoration
from timing import best_time, mosaic, noisy_mosaic, non_local_means_time, print_table

import napari_intrinsic as ni

Pair = tuple[np.ndarray, np.ndarray]
Denoiser = Callable[[np.ndarray], np.ndarray]


def read(folder: Path, every: int, names: str = "*") -> list[np.ndarray]:
    """Read every so many images of a folder."""
    return [io.imread(path).astype(np.float32) for path in sorted(folder.glob(names))[::every]]


def psnr(estimate: np.ndarray, clean: np.ndarray) -> float:
    """Score an estimate, clipped to 0-255, in decibels."""
    return float(10 * np.log10(255**2 / max(np.mean((estimate.clip(0, 255) - clean) ** 2), 1e-10)))


def score(method: Denoiser, pairs: Iterable[Pair]) -> float:
    """Return a method's mean PSNR over (noisy, clean) pairs."""
    return float(np.mean([psnr(method(noisy), clean) for noisy, clean in pairs]))


def with_noise(images: list[np.ndarray], sigma: float) -> list[Pair]:
    """Add seeded white noise, without clipping."""
    rng = np.random.default_rng(0)
    return [(image + sigma * rng.standard_normal(image.shape, "f4"), image) for image in images]


def non_local_means(image: np.ndarray, sigma: float) -> np.ndarray:
    """Run scikit-image's method, with the settings of its own example."""
    return restoration.denoise_nl_means(image, 5, 6, h=0.6 * sigma, sigma=sigma)


def opencv_means(image: np.ndarray, sigma: float) -> np.ndarray:
    """Run OpenCV's non-local means, which takes 8 bits, at about its best strength."""
    import cv2

    return cv2.fastNlMeansDenoising(np.rint(image).clip(0, 255).astype(np.uint8), h=0.88 * sigma)


def block_matching(image: np.ndarray, sigma: float) -> np.ndarray:
    """Run the bm3d package, on grey or colour."""
    import bm3d

    return 255 * (bm3d.bm3d_rgb if image.ndim == 3 else bm3d.bm3d)(image / 255, sigma / 255)


def grey(folder: Path, peers: bool, every: int) -> None:
    """BSD68, with σ known and blind. BM3D's figures are the published ones."""
    images, rows = read(folder / "bsd68", every), []
    for sigma, published in [(15, 31.07), (25, 28.57), (50, 25.62)]:
        pairs = with_noise(images, sigma)
        known, blind = (score(partial(ni.denoise, sigma=given), pairs) for given in (sigma, None))
        run = peers and sigma == 25
        means = [
            score(partial(method, sigma=sigma), pairs) if run else "-"
            for method in (non_local_means, opencv_means)
        ]
        rows.append((sigma, known, blind, published, *means))
    print_table(["σ", "Known σ", "Blind", "BM3D, published", "Non-local means", "OpenCV's"], rows)


def colour(folder: Path, peers: bool, every: int) -> None:
    """Every third image of colour BSD68, at σ = 25."""
    pairs = with_noise(read(folder / "cbsd68-third", every), 25)
    methods = {
        "Joint, known σ": partial(ni.denoise, sigma=25, channel_axis=-1),
        "Joint, blind": partial(ni.denoise, channel_axis=-1),
        "Channel by channel": lambda image: ni.denoise(image.T, sigma=25).T,
    } | ({"Colour BM3D": partial(block_matching, sigma=25)} if peers else {})
    print_table(list(methods), [[score(method, pairs) for method in methods.values()]])


def stabilised(
    method: Callable[..., np.ndarray], noisy: np.ndarray, clean: np.ndarray
) -> np.ndarray:
    """Run a peer after Anscombe's transform, with a line of variance fitted to the truth."""
    squares, variance = (noisy - clean).ravel() ** 2, np.ones(clean.size)
    for _ in range(3):
        gain, offset = np.polyfit(clean.ravel(), squares, 1, w=1 / variance)
        variance = np.maximum(gain * clean.ravel() + offset, 0.05 * squares.mean())
    stable = 2 / gain * np.sqrt(np.maximum(gain * noisy + 3 / 8 * gain**2 + offset, 0))
    scale = 255 / np.ptp(stable)
    level = method((stable - stable.min()) * scale, scale) / scale + stable.min()
    # The closed form of the unbiased inverse, from Mäkitalo and Foi (2013).
    photons = level**2 / 4 - 1 / 8 + np.sqrt(1.5) * (1 / (4 * level) + 5 / (8 * level**3))
    return gain * (photons - 11 / (8 * level**2)) - offset / gain


def microscopy(folder: Path, peers: bool, every: int) -> None:
    """Real pairs from FMD, blind. The peers get noise parameters fitted from the truth."""
    names = sorted(path.stem for path in (folder / "fmd" / "noisy").iterdir())
    methods = {"BM3D": block_matching, "Non-local means": non_local_means} if peers else {}
    scores = [
        [psnr(noisy, clean), psnr(ni.denoise(noisy), clean)]
        + [psnr(stabilised(method, noisy, clean), clean) for method in methods.values()]
        for noisy, clean in zip(
            read(folder / "fmd/noisy", 1), read(folder / "fmd/clean", 1), strict=True
        )
    ]
    rows = zip([*names, "Mean"], [*scores, np.mean(scores, axis=0)], strict=True)
    print_table(["FMD", "Noisy", "Blind", *methods], [[name, *row] for name, row in rows])


def cameras(folder: Path, peers: bool, every: int) -> None:
    """Real pairs from PolyU and SIDD, blind."""
    sets = {
        "PolyU": [read(folder / "polyu" / side, every) for side in ("noisy", "clean")],
        "SIDD": [read(folder / "sidd", every, f"*_{side}.png") for side in ("noisy", "clean")],
    }
    methods = np.asarray, partial(ni.denoise, channel_axis=-1)
    rows = [
        [name, *(score(m, zip(*sides, strict=True)) for m in methods)]
        for name, sides in sets.items()
    ]
    print_table(["Cameras", "Noisy", "Blind"], rows)


def detectors(folder: Path, peers: bool, every: int) -> None:
    """Blind denoising of unseen scenes, beside a blur that is tuned with the truth."""
    rng, rows = np.random.default_rng(0), []
    for name, record in DETECTORS.items():
        ratios = []
        for scene in unseen_scenes(folder.parents[1])[::every]:
            noisy, truth = record(rng, scene)
            widths = (0, *np.geomspace(0.4, 6, 9))
            errors = [np.std(ndimage.gaussian_filter(noisy, width) - truth) for width in widths]
            ours = np.sqrt(np.mean((ni.denoise(noisy) - truth) ** 2))
            ratios.append((ours / errors[0], ours / min(errors)))
        rows.append((name, *np.median(ratios, axis=0), *np.max(ratios, axis=0)))
    print_table(
        ["Error over that of", "The input", "The blur", "Worst: input", "Worst: blur"], rows
    )


def stripes(folder: Path, peers: bool, every: int) -> None:
    """Column stripes of twice the noise, half of them partial, against column medians."""
    rng, rows = np.random.default_rng(0), []
    sets = {
        "BSD68": read(folder / "bsd68", 4 * every),
        "FMD": read(folder / "fmd" / "clean", every),
    }
    for name, images in sets.items():
        scores = []
        for noisy, clean in with_noise(images, 10):
            height, width = clean.shape
            ends, lines = (
                np.sort(rng.integers(height, size=(2, width)), axis=0),
                np.arange(height)[:, None],
            )
            reached = (rng.random(width) < 0.5) | ((lines >= ends[0]) & (lines < ends[1]))
            striped = noisy + 20 * rng.standard_normal(width) * reached
            medians = np.median(striped, axis=0)
            levelled = (
                striped - medians + ndimage.gaussian_filter1d(medians, w) for w in (2, 4, 8, 16, 32)
            )
            scores.append(
                [
                    psnr(ni.denoise(striped, stripes="columns"), clean),
                    max(psnr(ni.denoise(one), clean) for one in levelled),
                    psnr(ni.denoise(noisy), clean),
                    psnr(ni.denoise(noisy, stripes="columns"), clean),
                ]
            )
        rows.append((name, *np.mean(scores, axis=0)))
    print_table(
        ["σ = 10", "Striped", "Column medians first", "No stripes", "None, but asked"], rows
    )


def light(folder: Path, peers: bool, every: int) -> None:
    """Measure the change, in per cent, of the light within six pixels of cells and of spots."""
    rng, rows = np.random.default_rng(0), []
    distance = np.hypot(*np.indices((1720, 1720)) % 43 - 21)
    shapes = {
        "Cells": (ndimage.gaussian_filter(1.0 * (distance < 8), 1), 8),
        "Spots": (np.exp(-0.5 * (distance / 1.3) ** 2), 3),
    }
    for (name, (shape, radius)), peak in product(shapes.items(), (3, 30, 300)):
        changes = []
        for background in (0, 0.1, 0.5):
            counts, near = rng.poisson(peak * (shape + background)), distance <= radius + 6
            changes.append(
                100 * (ni.denoise(counts) - counts)[near].sum() / (peak * shape[near].sum())
            )
        rows.append((f"{name} of {peak} photons", *changes))
    print_table(["Background", "Black", "A tenth", "A half"], rows)


def harm(folder: Path, peers: bool, every: int) -> None:
    """Measure what blind denoising does to clean pictures, dim regions and small spots."""
    names = [
        "astronaut",
        "brick",
        "camera",
        "chelsea",
        "coffee",
        "coins",
        "grass",
        "gravel",
        "text",
    ]
    sets = {
        "BSD68": read(folder / "bsd68", every),
        "Colour BSD68": read(folder / "cbsd68-third", every),
        "scikit-image's samples": [getattr(samples, name)() for name in names],
    }
    rows = []
    for name, images in sets.items():
        results = [ni.denoise(x, channel_axis=-1 if x.ndim == 3 else None) for x in images]
        scores = list(map(psnr, results, images))
        rows.append(
            (name, min(scores), np.median(scores), sum(x < 40 for x in scores), len(scores))
        )
    print_table(["Clean", "Worst dB", "Median dB", "Under 40 dB", "Images"], rows)
    rng, rows = np.random.default_rng(0), []
    for photons in (2, 5, 20):
        counts = rng.poisson(np.where(np.arange(512) < 256, photons, 100.0), (512, 512))
        moved = ni.denoise(counts)[:, :240].mean() / counts[:, :240].mean() - 1
        rows.append((f"Mean at {photons} photons", 100 * moved))
    distance = np.hypot(*np.indices((512, 512)) % 64 - 32)
    for width in (1.0, 1.5, 2.5):
        spots = 10 * np.exp(-0.5 * (distance / width) ** 2)
        found = ni.denoise(spots + rng.standard_normal(spots.shape))
        aperture = distance <= 3 * width
        moved = found[aperture].sum() / spots[aperture].sum() - 1
        rows.append((f"Sum of a spot, σ = {width} px, peak 10 × noise", 100 * moved))
    print_table(["Quantity", "Change, %"], rows)


def speed(folder: Path, peers: bool, every: int) -> None:
    """Time blind denoising at 1 MP. Run it on a quiet machine."""
    image, rng = noisy_mosaic(), np.random.default_rng(0)
    counts, rgb = rng.poisson(mosaic() / 4), with_noise([mosaic(colour=True)], 15)[0][0]
    times = {
        "Grey": best_time(lambda: ni.denoise(image)),
        "Grey, photon counts": best_time(lambda: ni.denoise(counts)),
        "Colour": best_time(lambda: ni.denoise(rgb, channel_axis=-1)),
        "Grey, with stripes": best_time(lambda: ni.denoise(image, stripes="columns")),
        "OpenCV's non-local means, grey": best_time(partial(opencv_means, image, 15 / 0.88)),
        "Non-local means, grey": non_local_means_time(),
    }
    if peers:
        times["BM3D, grey"] = best_time(lambda: block_matching(image, 15), 1, warm_up=False)
    rows = [(name, time, time / times["Grey"]) for name, time in times.items()]
    print_table(["1 MP", "Seconds", "Against grey"], rows)


def memory(folder: Path, peers: bool, every: int) -> None:
    """Measure time and memory beyond input and output, at 16 MP."""
    rows = []
    for name, axis in [("Grey", None), ("Colour", -1)]:
        image = with_noise([mosaic(4096, colour=bool(axis))], 15)[0][0]
        ni.denoise(image[:64, :64], channel_axis=axis)
        tracemalloc.start()
        seconds = best_time(partial(ni.denoise, image, channel_axis=axis), 1, warm_up=False)
        rows.append((name, seconds, (tracemalloc.get_traced_memory()[1] - image.nbytes) / 4096**2))
        tracemalloc.stop()
    print_table(["16 MP", "Seconds", "Bytes a pixel"], rows)


def main() -> None:
    """Run the parts that were asked for, or all."""
    parts = {
        f.__name__: f
        for f in (grey, colour, microscopy, cameras, detectors, stripes, light, harm, speed, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/validation")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--peers", action="store_true", help="run BM3D and non-local means too")
    parser.add_argument("--every", type=int, default=1, help="use only every so many images")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data / "noise" / "validation", options.peers, options.every)


if __name__ == "__main__":
    main()
