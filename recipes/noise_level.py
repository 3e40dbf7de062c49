"""Rebuild the shipped model that estimates how much of a plane's fine detail is noise.

python recipes/noise_level.py DATA
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from camera_noise import photograph, soften
from clean_images import SOURCES, CleanImages, spots_and_shapes
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_intrinsic.engine.bands import SHARES
from napari_intrinsic.engine.experts import window
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise import spectrum
from napari_intrinsic.noise.clipping import widen
from napari_intrinsic.noise.patches import Census, draw_patches
from napari_intrinsic.noise.profile import NoiseProfile, outline_profile
from napari_intrinsic.noise.sample import Sample
from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.synthetic.patterns import log_uniform
from napari_intrinsic.training.closed_loop import Example, fit
from napari_intrinsic.training.fresh import fresh_stage

ENSEMBLE = 5  # Their median is used, since one alone now and then takes a texture for noise.


def drawing(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw print, hatching, checks or stripes, on plain or graded paper."""
    picture = Image.new("L", (size, size), int(rng.integers(256)))
    pen, pitch = ImageDraw.Draw(picture), int(rng.integers(3, 30))
    font, kind = ImageFont.load_default(pitch + 6), rng.integers(4)
    for top in range(0, size, pitch + 8 if kind == 0 else pitch):
        ink = int(rng.integers(256))
        if kind == 0:
            pen.text((0, top), "".join(map(chr, rng.integers(33, 123, 80))), ink, font)
        elif kind == 1:
            pen.line(rng.integers(size, size=4).tolist(), ink, int(rng.integers(1, 4)))
        elif kind == 2:
            for left in range(top // pitch % 2 * pitch, size, 2 * pitch):
                pen.rectangle([left, top, left + pitch - 1, top + pitch - 1], ink)
    if kind == 3:
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        across = np.tensordot([np.cos(angle), np.sin(angle)], np.indices((size, size)), 1)
        wave = np.tanh(log_uniform(rng, 0.5, 50) * np.sin(np.pi * (across + 0.5) / pitch))
        picture = Image.fromarray(np.float32(128 + rng.uniform(10, 120) * wave))
    slope = np.tensordot(rng.uniform(0, 0.5, 2) / size, np.indices((size, size)), 1)
    return np.asarray(picture, np.float32) * (1 - slope * rng.integers(2))


def clean_image(
    images: CleanImages, rng: np.random.Generator, colour: bool, softness: float
) -> tuple[np.ndarray, bool]:
    """Pick a photograph, a micrograph or a drawing as (C, n, n), and say if it is drawn."""
    size, kind = int(rng.choice([48, 96, 128, 176, 176, 224, 320])), rng.random()
    if colour or kind < 0.62:
        image = images.photograph(rng, size, colour)
    elif kind < 0.76:
        image = images.micrograph(rng, size)
    elif kind < 0.85:
        image = images.material(rng, size)
    else:
        image = spots_and_shapes(rng, size) if kind < 0.92 else drawing(rng, size)
        return (image.round() if rng.random() < 0.3 else image)[None], True
    size = min(image.shape[:2]) // 2 * 2
    image = np.moveaxis(np.atleast_3d(image[:size, :size]), -1, 0)
    return soften(rng, image) if rng.random() < softness else image, False


def additive(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Add white or correlated Gaussian noise, perhaps stored in eight bits."""
    shape = (2, *clean.shape)
    if rng.random() < 0.55:
        noisy = clean + log_uniform(rng, 2, 60) * rng.standard_normal(shape, np.float32)
    else:
        noisy = clean + log_uniform(rng, 2, 25) * correlated_noise(rng, shape, 1.2)[0]
    return noisy.clip(0, 255).round() if rng.random() < 0.3 else noisy


def photons(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Count photons, through a detector with its own noise, gain spread and blur."""
    mean = (clean - clean.min() * rng.random()).clip(0) * log_uniform(rng, 0.02, 8)
    counts = rng.poisson(mean, (2, *clean.shape)).astype(np.float32)
    spread = rng.uniform(0, 0.6) * rng.integers(2) * counts + rng.choice([0, 0.1, 1, 5])
    noise = counts + np.sqrt(spread) * rng.standard_normal(counts.shape, np.float32) - mean
    if rng.random() < 0.3:
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.3, 0.9), axes=(2, 3))
    return mean + noise


def noiseless(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Add nothing."""
    return np.stack([clean, clean])


def measurements(images: CleanImages, rng: np.random.Generator, noisy: bool) -> list[np.ndarray]:
    """Return a row for each plane of one scene: evidence, true shares, and the row's weight."""
    expose = rng.choice([additive, photons, photograph, noiseless], p=[0.38, 0.2, 0.14, 0.28])
    expose = expose if noisy else noiseless
    camera = expose is photograph
    colour = camera or rng.random() < (0.25 if expose is noiseless else 0.1)
    clean, drawn = clean_image(images, rng, colour, softness=0.9 if camera else 0.12)
    pair = expose(rng, clean).astype(np.float32)
    if camera and rng.random() < 0.15:
        pair = pair.mean(axis=1, keepdims=True)
    outline, patches = outline_profile(Sample.of(pair[0], np.ones(clean.shape[1:], bool)))
    if not len(patches):
        return []
    bounds, evidence = spectrum.describe(outline.stabilise(patches, axis=1), outline.joint)
    truth = true_bands(outline, pair, patches.mean(axis=(1, 2, 3)).min()) / (1 if camera else 2)
    weight = 1.0
    if expose is noiseless and not drawn:
        # A photograph's own grain is noise too, so only a large estimate is a mistake,
        # and only where the fine detail is not white.
        grain = (bounds @ SHARES).mean() * outline.curves[0].variance(clean[0, ::8, ::8]).mean()
        weight = min(grain / 4**2, 4) * (grain > 2.5**2 and np.ptp(evidence[0, :4]) > 0.5)
    shares = np.log1p(np.sqrt(truth / bounds).clip(0, spectrum.LARGEST))
    return list(np.column_stack([evidence, shares, np.full(len(bounds), weight)]))


def true_bands(outline: NoiseProfile, pair: np.ndarray, darkest: float) -> np.ndarray:
    """Measure the difference of two exposures, in patches no darker than those surveyed."""
    planes, valid = np.concatenate(pair), np.ones(pair.shape[2:], bool)
    both = draw_patches(planes, valid, spectrum.PATCH, Census.of(planes, valid)).values
    both = widen(both, outline.limits)
    if not len(both := both[both.mean(axis=(1, 2, 3)) >= darkest]):
        return np.zeros((pair.shape[1], len(SHARES)))
    first, second = (outline.stabilise(half, axis=1) for half in np.split(both, 2, axis=1))
    return np.array([spectrum.band_variances(part) for part in (first - second).swapaxes(0, 1)])


def untrained(rng: np.random.Generator, inputs: int) -> Model:
    """Make members of two stages each, which read the evidence and add to their own shares."""
    stages, values = [], []
    for member in range(ENSEMBLE):
        first = inputs + 2 * len(SHARES) * member
        shares, hidden = np.arange(first, first + 2 * len(SHARES)).reshape(2, -1).tolist()
        values += shares
        for seen in (window(range(inputs)), window([*range(inputs), *shares, *hidden])):
            sizes = {"filters": 16, "experts": 32, "gates": 4}
            stages.append(
                fresh_stage(
                    rng, taps=seen, context=seen, targets=window(shares), hidden=hidden, **sizes
                )
            )
    return Model(
        task="noise level",
        target="clean",
        features="table.unchanged",
        stages=tuple(stages),
        values=tuple(values),
        info=SOURCES | {"data": [*SOURCES["data"], "materials from ambientCG and others"]},
    )


def train(table: np.ndarray, seed: int, steps: int = 4000) -> Model:
    """Fit the model to rows of `measurements`."""
    inputs = table.shape[1] - len(SHARES) - 1
    chances = table[:, -1] / table[:, -1].sum()

    def draw(rng: np.random.Generator) -> Example:
        rows = table[rng.choice(len(table), 512, p=chances)].T[:, None].astype(np.float32)
        jitter = 0.03 * rng.standard_normal(rows[:inputs].shape, np.float32)
        return Example(rows[:inputs] + jitter, rows[inputs:-1], np.ones((1, 512), bool))

    def huber(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
        error = estimate - np.tile(example.truth, (ENSEMBLE, 1, 1))
        length = np.sqrt(error**2 + 0.04**2)
        # Too low an estimate leaves noise in, which costs more than a little too much smoothing.
        cost = np.where(error < 0, 1.4, 1.0)
        return float(np.mean(cost * (length - 0.04))), cost * error / length / error.size

    model = untrained(np.random.default_rng(seed), inputs)
    *_, last = fit(model, draw, steps=steps, batch=1, rate=0.02, loss=huber, seed=seed)
    return replace(last.model, info={**model.info, "steps": steps, "seed": seed})


def main() -> None:
    """Measure scenes with known noise, and fit the model to them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/train")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--scenes", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    images = CleanImages(options.data)
    table = []
    for scene in range(options.scenes):
        # Few clean pictures are hard to judge, so the last quarter is all clean ones.
        noisy = scene < 0.75 * options.scenes
        table += measurements(images, np.random.default_rng([options.seed, scene]), noisy)
    train(np.array(table), options.seed).save(options.output / "noise-level.npz")


if __name__ == "__main__":
    main()
