"""Rebuild the shipped stack cascade, after the three parts of ``noise.py``.

python recipes/noise_stack.py DATA EXAMPLES

The folder EXAMPLES is first filled with simulated stacks, as `denoise` itself would prepare them.
The shipped cascade had 30,000 steps at a rate of 0.008 from this recipe. It started from 65,000
steps on plainer scenes, with no `gate`.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from clean_stacks import SIDE, CleanStacks, moving
from detectors import counter, gaussian, speckle
from saving import follow
from scipy import ndimage
from threadpoolctl import threadpool_limits

from napari_intrinsic.engine.bands import WHITE
from napari_intrinsic.engine.pyramid import shrink
from napari_intrinsic.models import load_model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.estimate import measure_noise
from napari_intrinsic.noise.neighbours import RUNS, Neighbours, gate, padded, stack_observations
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import remove_noise
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.synthetic.patterns import Rng, log_uniform
from napari_intrinsic.training.closed_loop import Example, fit, squared_error
from napari_intrinsic.training.denoisers import stack_denoiser

PER_FILE = 250
MEANS = np.s_[1 : len(RUNS) + 2]  # Stored less the estimate.
LIGHT = 3.0  # The weight of the light in active spots and cells, beside the squared error.
VALID = np.ones((SIDE, SIDE), bool)


class Stored(NamedTuple):
    """An example in little space: the estimate, all else that is observed, and the error."""

    estimate: np.ndarray
    rest: np.ndarray
    error: np.ndarray
    active: np.ndarray
    conditions: list[float]


@dataclass(frozen=True, kw_only=True)
class Measured(Example):
    """An example with `active` pixels, whose rise in light will be measured."""

    active: np.ndarray


def offsets(rng: Rng) -> np.ndarray:
    """Draw the planes around one: all that are in reach, or fewer at an end or in a short stack."""
    kind, reach = rng.random(), RUNS[-1]
    length = 2 * reach + 1 if kind < 0.55 else rng.integers(2, 5 if kind < 0.66 else 25)
    times = np.arange(length) - (reach if kind < 0.3 else rng.integers(length))
    return times[np.abs(times) <= reach]


def scanner(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Count few photons with a photomultiplier that lags along the line, and saturates."""
    shots = counter(rng, scene, log_uniform(rng, 0.3, 30))
    widths = rng.uniform(0, 0.6) * rng.integers(2), rng.uniform(0.4, 1.2)
    return ndimage.gaussian_filter(shots, widths, axes=(2, 3))


def exposed(rng: Rng, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, NoiseProfile, float]:
    """Record (planes, C, n, n). Return that, its mean, its profile and its planes' correlation."""
    colours, kind, correlation = truth.shape[1], rng.random(), 0.0
    if kind < 0.5 or colours > 1:
        sigma = log_uniform(rng, 0.04, 0.5) if rng.random() < 0.8 else log_uniform(rng, 0.002, 1.5)
        noise, bands = rng.standard_normal(truth.shape, np.float32), WHITE
        if rng.random() < 0.15:
            noise, bands = correlated_noise(rng, truth.shape, 1.3)
            sigma /= 2
        if rng.random() < 0.16:  # Interpolated along the stack, or reconstructed from projections.
            width = rng.uniform(0.4, 1.5)
            noise = ndimage.gaussian_filter1d(noise, width, axis=0, mode="constant")
            noise /= noise.std(axis=(1, 2, 3), keepdims=True)
            correlation = float(np.mean(noise[1:] * noise[:-1]) * rng.uniform(0.85, 1.05))
        elif rng.random() < 0.15:  # What is left of a fixed pattern.
            noise += rng.standard_normal(truth.shape[1:], np.float32) * rng.uniform(0.05, 0.3)
        curve = NoiseCurve((0.3,), ((sigma * rng.lognormal(0, 0.04)) ** 2,))
        profile = NoiseProfile(sigma, (curve,) * colours, (tuple(bands),) * colours, colours > 1)
        return truth + np.float32(sigma) * noise, truth, profile, min(correlation, 0.9)
    detector = (counter, scanner, gaussian, speckle)[rng.choice(4, p=[0.72, 0.14, 0.09, 0.05])]
    if detector is counter and rng.random() < 0.6:
        detector = partial(counter, peak=log_uniform(rng, 0.5, 60))
    noisy, other, mean = detector(rng, truth[:, 0])[:, :, np.newaxis]
    some = np.concatenate([noisy, other])[np.linspace(0, 2 * len(noisy) - 1, 4).astype(int)]
    profile = measure_noise(np.concatenate(some, axis=1), np.ones((4 * SIDE, SIDE), bool))
    return noisy, mean, profile, 0.0


def examples(stacks: CleanStacks, rng: Rng) -> list[Stored]:
    """Simulate a stack, and prepare one plane of it: its grey, or its brightness and a chroma."""
    times, sparse = offsets(rng), False
    if rng.random() < 0.07:
        picture = np.moveaxis(stacks.images.photograph(rng, 144, colour=True), -1, 0) / 255
        truth = stacks.movie(rng, times, picture)
    else:
        truth, sparse = stacks.stack(rng, times)
        truth = truth[:, np.newaxis]
    places = [(int(time), 0) for time in times]
    own = places.index((0, 0))
    if rng.random() < 0.12:  # A second axis, along which the plane itself moves.
        steps = np.arange(-rng.integers(3), 3)
        wide = np.pad(truth[own], [(0, 0), (24, 24), (24, 24)], mode="reflect")
        truth = np.concatenate([truth, moving(rng, wide, steps, 0.2)[steps != 0].clip(0)])
        places += [(0, int(step)) for step in steps if step]
    noisy, mean, profile, correlation = exposed(rng, truth)
    if not profile.sigma:
        return []
    others = {at: padded(plane) for at, plane in zip(places, noisy, strict=True) if any(at)}
    clean = remove_noise(noisy[own], VALID, replace(profile, limits=(None, None)))
    errors = to_opponent(mean[own] - clean) if profile.joint else mean[own] - clean
    found = []
    for at, seen in stack_observations(
        noisy[own], clean, Neighbours(others, correlation), profile, 1
    ):
        error = (shrink(errors[[at]]) if at else errors[[at]]) / seen.sigmas
        active = np.zeros(error.shape, bool)
        if sparse:
            active = mean[own] - mean.min(axis=0) > 0.4 * seen.sigmas * seen.observed[-2]
        seen.observed[MEANS] -= seen.observed[0]
        rest = seen.observed[1:].astype(np.float16)
        found.append(
            Stored(
                seen.observed[:1].copy(), rest, error.astype(np.float16), active, seen.conditions
            )
        )
    return [
        one for one in found[:2] if np.isfinite(one.rest).all() and np.isfinite(one.error).all()
    ]


def fill(data: Path, folder: Path, number: int) -> None:
    """Write one file of examples, unless it is there."""
    if not (path := folder / f"{number}.pickle").exists():
        with job(workers=1), threadpool_limits(1):
            rngs = np.random.default_rng(number).spawn(PER_FILE)
            found = [tuple(one) for rng in rngs for one in examples(_stacks(data), rng)]
        path.write_bytes(pickle.dumps(found))


_stacks = cache(CleanStacks)


def drawn(stored: list[Stored], rng: Rng) -> Example:
    """Take an example, mirrored in any of its three axes and perhaps transposed."""
    one = stored[rng.integers(len(stored))]
    planes = np.concatenate([one.estimate, one.rest, one.estimate + one.error, one.active])
    planes[MEANS] += planes[0]
    down, across, onwards, turned = rng.choice([-1, 1], 4)
    planes[[len(RUNS) + 2, -5]] *= onwards
    planes, conditions = planes[:, ::down, ::across], list(one.conditions)
    if turned < 0:
        planes, conditions[:2] = planes.swapaxes(1, 2), conditions[1::-1]
    valid = np.ones(planes.shape[1:], bool)
    return Measured(planes[:-2], planes[-2:-1], valid, conditions, active=planes[-1])


def error_of(estimate: np.ndarray, example: Measured) -> tuple[float, np.ndarray]:
    """Add to the squared error that of the light in active spots and cells.

    Least squares alone would flatten the peaks of transients.
    """
    error, gradient = squared_error(estimate, example)
    if example.active.any():
        weights = example.active / (example.active.sum() + 0.03 * example.active.size)
        pooled = partial(ndimage.uniform_filter, size=5, mode="constant")
        light = pooled(example.active * (estimate - example.truth)[0])
        error += LIGHT * float(np.sum(weights * light**2))
        gradient[0] += 2 * LIGHT * example.active * pooled(weights * light)
    return error, gradient


def log_error(estimate: np.ndarray, example: Measured) -> tuple[float, np.ndarray]:
    """Score like the gain in PSNR over the plane alone, up to where the error no longer shows."""
    alone, share = example.observed[:1], gate(example.conditions)
    error, gradient = error_of(alone + share * (estimate - alone), example)
    before, _ = error_of(alone, example)
    floor = 0.01 * float(np.square(example.observed[-2]).mean())
    return float(np.log((error + floor) / (before + floor))), gradient * share / (error + floor)


def main() -> None:
    """Simulate, and then train, writing the model as it stands every 200 steps."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds stacks/train")
    parser.add_argument("examples", type=Path, help="a folder for about 300 kB an example")
    parser.add_argument("--files", type=int, default=60, help=f"of {PER_FILE} examples each")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--start", type=Path, help="a model to train on")
    parser.add_argument("--steps", type=int, default=95_000)
    parser.add_argument("--rate", type=float, default=0.012)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    options.examples.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.workers) as pool:
        list(pool.map(partial(fill, options.data, options.examples), range(options.files)))
    files = (options.examples / f"{number}.pickle" for number in range(options.files))
    stored = [Stored(*one) for path in files for one in pickle.loads(path.read_bytes())]
    model = load_model(options.start) if options.start else stack_denoiser(np.random.default_rng(0))
    settings = {name: getattr(options, name) for name in ("steps", "rate", "seed", "checkpoint")}
    with job(workers=options.workers):
        steps = fit(model, partial(drawn, stored), batch=6, loss=log_error, **settings)
        follow(steps, options.output / "noise-stack.npz", options.seed)


if __name__ == "__main__":
    main()
