"""Measure what the neighbouring planes add to denoising, and at what cost.

python benchmarks/stacks.py DATA [PART ...] [--peers]

The peer, BM4D, needs the `benchmark` extra, and takes seconds for each stack.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage import data as samples
from skimage import io
from timing import best_time, mosaic, print_table

import napari_intrinsic as ni
from napari_intrinsic.samples import firing_cells

SIGMA = 0.15
together = partial(ni.denoise, along=0)
alone = partial(ni.denoise, along=None)


def read(folder: Path) -> dict[str, np.ndarray]:
    """Read the stacks of a folder, by name."""
    return {path.stem: tifffile.imread(path).astype("f4") for path in sorted(folder.glob("*.tif"))}


def validation(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each stack, scaled so that its 0.1 and 99.9 percentiles are 0 and 1."""
    for name, stack in read(data / "stacks" / "validation").items():
        low, high = np.percentile(stack, [0.1, 99.9])
        yield name, ((stack - low) / (high - low)).clip(0).astype(np.float32)


def psnr(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Score for a peak of 1, in decibels."""
    return float(-10 * np.log10(np.mean(np.square(estimate - truth))))


def with_noise(truth: np.ndarray, sigma: float = SIGMA, seed: int = 0) -> np.ndarray:
    """Add seeded white noise."""
    return truth + sigma * np.random.default_rng(seed).standard_normal(truth.shape, np.float32)


def counted(truth: np.ndarray, photons: float, seed: int = 0) -> np.ndarray:
    """Count so many photons where the truth is 1."""
    return (np.random.default_rng(seed).poisson(photons * truth) / photons).astype(np.float32)


def bm4d(stack: np.ndarray) -> np.ndarray:
    """Run BM4D, told σ."""
    import bm4d as package

    return package.bm4d(stack, SIGMA)


def quality(data: Path, peers: bool) -> None:
    """Print the PSNR under white noise, and at 3 and 15 photons."""
    rows, header = [], ["stack", "alone", "with neighbours", *["BM4D"] * peers]
    for name, truth in validation(data):
        noisy = with_noise(truth)
        row = [psnr(method(noisy), truth) for method in [alone, ni.denoise, *[bm4d] * peers]]
        for photons, method in product((3, 15), (alone, ni.denoise)):
            row.append(psnr(method(counted(truth, photons)), truth))
        rows.append([name, *row])
    header += ["3 photons: alone", "with", "15 photons: alone", "with"]
    print_table(header, [*rows, ["mean", *np.mean([row[1:] for row in rows], axis=0)]])


def left_out_gain(method: Callable[[np.ndarray], np.ndarray], stack: np.ndarray) -> float:
    """Return how much nearer a method brings the even planes to the mean of the odd ones."""
    even, odd = stack[::2], stack[1::2]
    between, inner = (odd[:-1] + odd[1:]) / 2, np.s_[1 : len(odd)]
    before, after = (np.mean(np.square(one[inner] - between)) for one in (even, method(even)))
    return float(before - after)


def best_blur_gain(stack: np.ndarray) -> float:
    """Return the `left_out_gain` of the best 3-D Gaussian."""
    widths = product((0, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2, 3, 5), (0, 0.4, 0.5, 0.7, 1, 1.5, 2, 3))
    blurs = (partial(ndimage.gaussian_filter, sigma=(z, xy, xy)) for z, xy in widths)
    return max(left_out_gain(blur, stack) for blur in blurs)


def real(data: Path, peers: bool) -> None:
    """Print the gain on stacks with their own noise, as a share of the best 3-D blur's.

    The mean of two planes is itself a blur, which the truth need not resemble. So the truth is
    scored too, in a replica: the result, plus what was removed with a random sign for each plane.
    """
    rows = []
    for name, stack in read(data / "stacks" / "noisy").items():
        best, clean = best_blur_gain(stack), ni.denoise(stack)
        shares = [left_out_gain(method, stack) / best for method in (alone, together)]
        signs = np.random.default_rng(0).choice([-1, 1], (len(stack), 1, 1))
        replica = np.float32(clean + signs * (stack - clean))
        truth = left_out_gain(lambda _, clean=clean: clean[::2], replica) / best_blur_gain(replica)
        rows.append([name, *shares, truth, int((clean == stack).all(axis=(1, 2)).sum())])
    print_table(
        ["stack", "alone", "with neighbours", "a replica's truth", "planes untouched"], rows
    )


def spots(width: float) -> np.ndarray:
    """Draw 25 Gaussian spots of height 1, each in the middle of a square of 32 pixels."""
    line = np.exp(-0.5 * np.square((np.arange(160) % 32 - 16) / width), dtype=np.float32)
    return np.outer(line, line)


def light(planes: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return the light within the shapes less the background, as a share of their own."""
    inside, outside = shapes > 0.02, shapes < 1e-4
    excess = planes[:, inside].mean(axis=1) - planes[:, outside].mean(axis=1)
    return excess / shapes[inside].mean()


def measuring(data: Path, peers: bool) -> None:
    """Print what becomes of brief spots, dim ones, a calcium transient and unrelated pictures."""
    rows, times = [], np.arange(21, dtype=np.float32)[:, None, None]
    for width in (1, 1.5, 2):
        shapes = spots(width)
        brief = light(ni.denoise(with_noise(10 + 6 * shapes * (times == 10), 1)), shapes) / 6
        still = with_noise(10 + 1.5 * shapes + 0 * times, 1)
        kept = [light(method(still), shapes).mean() / 1.5 for method in (alone, ni.denoise)]
        rows.append([width, brief[10], max(brief[9], brief[11]), *kept])
    header = ["spot's σ (pixels)", "brief: kept", "leaked", "dim and still: alone", "with"]
    print_table(header, rows)

    rows, times = [], np.arange(40)
    trace = np.exp(-np.abs(times - 15) / 6) * (times >= 15)
    for radius, photons in product((3, 6), (2, 10)):
        cells = (spots(radius) > np.exp(-0.5)).astype(np.float32)
        truth = 0.5 + cells * (0.5 + trace[:, None, None])
        found = light(ni.denoise(counted(truth, photons)), cells) - 0.5
        onset = int(np.argmax(found > found.max() / 2)) - 15
        rows.append([radius, photons, found.max() - found[:10].mean(), onset, found[14]])
    print_table(["cell's radius", "photons at rest", "peak", "onset", "frame before"], rows)

    paths = sorted((data / "noise" / "validation" / "bsd68").iterdir())[::4]
    photographs = np.array([io.imread(path)[:256, :256] for path in paths], np.float32) / 255
    rows = []
    for sigma in (5, 15, 25, 50, np.linspace(0, 40, len(paths), dtype="f4")[:, None, None]):
        noisy = with_noise(photographs, sigma / 255)
        scores = [psnr(method(noisy), photographs) for method in (alone, ni.denoise)]
        rows.append([sigma if np.isscalar(sigma) else "0 to 40", *scores])
    print_table(["unrelated photographs: σ", "alone", "with neighbours"], rows)


def speed(data: Path, peers: bool) -> None:
    """Print the time on the validation stacks, and on a drifting mosaic in grey and in colour."""
    cases = {"validation": [with_noise(truth) for _, truth in validation(data)]}
    for side, count, colour in ((256, 100, False), (1024, 30, False), (512, 30, True)):
        wide = mosaic(side + count, colour=colour) / 255
        movie = np.array([wide[t // 3 :, t // 2 :][:side, :side] for t in range(count)])
        cases[" × ".join(map(str, movie.shape))] = [with_noise(movie, 0.1)]
    rows = []
    for name, stacks in cases.items():
        axis = -1 if stacks[0].ndim == 4 else None
        methods = [partial(method, channel_axis=axis) for method in (alone, ni.denoise)]
        times = [best_time(lambda m=m, s=stacks: list(map(m, s)), 2) for m in methods]
        peer = ""
        if peers and name == "validation":
            peer = best_time(lambda s=stacks: list(map(bm4d, s)), 1, warm_up=False) / times[1]
        rows.append([name, *times, times[1] / times[0], peer])
    print_table(["stacks", "alone (s)", "with neighbours", "ratio", "BM4D's time over ours"], rows)


def lattice(side: int) -> np.ndarray:
    """Draw a crystal's columns of atoms, of two kinds and with some missing, from 0 to 1."""
    rng, points = np.random.default_rng(1), np.zeros((side, side), np.float32)
    for first, brightness in ((0, 1), (3, 0.5)):
        sites = points[first::7, first::6]
        sites += brightness * (rng.random(sites.shape) < 0.97)
    atoms = ndimage.rotate(ndimage.gaussian_filter(points, 1.1), 17, reshape=False, mode="wrap")
    return atoms / atoms.max()


def training_cases(data: Path) -> dict[str, tuple[np.ndarray, Callable]]:
    """Return each case's truth, and what records it given a seed."""
    stacks, photograph = dict(validation(data)), samples.camera().astype(np.float32) / 255

    def white(sigma: float) -> Callable:
        return lambda truth, seed: with_noise(truth, sigma, seed)

    def photons(count: float) -> Callable:
        return lambda truth, seed: counted(truth, count, seed)

    def smeared(truth: np.ndarray, seed: int) -> np.ndarray:
        return truth + ndimage.gaussian_filter(with_noise(0 * truth, 0.2, seed), (0.5, 0.9))

    return {
        "photograph, σ = 0.02": (photograph, white(0.02)),
        "photograph, σ = 0.1": (photograph, white(0.1)),
        "photograph, σ = 0.5": (photograph, white(0.5)),
        "photograph, smeared noise": (photograph, smeared),
        "photograph, 1 photon": (photograph, photons(1)),
        "photograph, 100 photons": (photograph, photons(100)),
        "crystal, σ = 0.3": (lattice(768), white(0.3)),
        "crystal, 3 photons": (lattice(512), photons(3)),
        "em-z, σ = 0.15": (stacks["em-z"], white(0.15)),
        "fish-t, σ = 0.15": (stacks["fish-t"], white(0.15)),
        "brownian-t, σ = 0.15": (stacks["brownian-t"], white(0.15)),
        "migration-t, 3 photons": (stacks["migration-t"], photons(3)),
    }


def training(data: Path, peers: bool) -> None:
    """Print the gain over the shipped model on the images that were trained on, in decibels."""
    rows = []
    for name, (truth, record) in training_cases(data).items():
        noisy, row = record(truth, 0), [name]
        for second in (None, record(truth, 1)):
            began = time.perf_counter()
            model = ni.train([ni.Pair(noisy, second)], task="noise")
            seconds = time.perf_counter() - began
            after, before = (psnr(ni.denoise(noisy, model=m), truth) for m in (model, "noise"))
            row += [after - before, seconds]
        rows.append(row)
    print_table(["case", "no truth", "seconds", "two exposures", "seconds"], rows)


def picture(data: Path, peers: bool) -> None:
    """Redraw the manual's picture: a frame of the sample movie, alone and with its neighbours."""
    movie = firing_cells()
    frames = [movie[20], ni.denoise(movie[20]), ni.denoise(movie)[20]]
    row = np.hstack([np.pad(frame, 2, constant_values=9) for frame in frames])
    path = Path(__file__).parents[1] / "docs" / "images" / "stack.png"
    io.imsave(path, np.uint8(255 * ((row - 0.8) / 5.5).clip(0, 1)))


PARTS = {part.__name__: part for part in (quality, real, measuring, speed, training, picture)}


def main() -> None:
    """Run the chosen parts, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds stacks/validation")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        PARTS[name](options.data, options.peers)


if __name__ == "__main__":
    main()
