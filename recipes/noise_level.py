"""Rebuild the shipped model that judges how much of a plane's fine detail is noise.

python recipes/noise_level.py DATA
"""

import argparse
import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from clean_images import SOURCES, CleanImages, log_uniform, spots_and_shapes
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_intrinsic.engine.experts import window
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise import spectrum
from napari_intrinsic.noise.bands import SHARES
from napari_intrinsic.noise.clipping import widen
from napari_intrinsic.noise.profile import outline_profile
from napari_intrinsic.noise.tiles import sample_tiles
from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.training.closed_loop import Example, fit
from napari_intrinsic.training.fresh import fresh_stage

Exposures = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""Makes (2, C, n, n), two noisy exposures, of a clean (C, n, n) image."""


def drawing(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw print, hatching or checks, on plain or graded paper."""
    picture = Image.new("L", (size, size), int(rng.integers(256)))
    pen, pitch = ImageDraw.Draw(picture), int(rng.integers(3, 30))
    font, kind = ImageFont.load_default(pitch + 6), rng.integers(3)
    for top in range(0, size, pitch + 8 if kind == 0 else pitch):
        ink = int(rng.integers(256))
        if kind == 0:
            pen.text((0, top), "".join(map(chr, rng.integers(33, 123, 80))), ink, font)
        elif kind == 1:
            pen.line(rng.integers(size, size=4).tolist(), ink, int(rng.integers(1, 4)))
        else:
            for left in range(top // pitch % 2 * pitch, size, 2 * pitch):
                pen.rectangle([left, top, left + pitch - 1, top + pitch - 1], ink)
    slope = np.tensordot(rng.uniform(0, 0.5, 2) / size, np.indices((size, size)), 1)
    return np.asarray(picture, np.float32) * (1 - slope * rng.integers(2))


def clean_image(
    images: CleanImages, rng: np.random.Generator, colour: bool
) -> tuple[np.ndarray, bool]:
    """Pick a photograph, a micrograph or a drawing as (C, n, n), and say if it is drawn."""
    size, kind = int(rng.choice([48, 96, 176, 176, 224, 224, 320])), rng.random()
    if colour or kind < 0.68:
        image = images.photograph(rng, size, colour)
    elif kind < 0.78:
        image = images.micrograph(rng, size)
    elif kind < 0.84:
        image = images.material(rng, size)
    else:
        image = spots_and_shapes(rng, size) if kind < 0.94 else drawing(rng, size)
        return (image.round() if rng.random() < 0.3 else image)[None], True
    size = min(image.shape[:2]) // 2 * 2
    image = np.moveaxis(np.atleast_3d(image[:size, :size]), -1, 0)
    if rng.random() < (0.7 if colour else 0.15):  # As soft as a camera's full resolution.
        image = ndimage.gaussian_filter(image, rng.uniform(0.5, 2.5), axes=(1, 2))
    return image, False


def additive(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Add white or correlated Gaussian noise, perhaps stored in eight bits."""
    shape = (2, *clean.shape)
    if rng.random() < 0.65:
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


def camera(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Add a sensor's noise after interpolation, and then a tone curve and JPEG."""
    linear, level = (clean / 255).clip(0, 1) ** 2.2, log_uniform(rng, 0.012, 0.1)
    bright, colour = (
        correlated_noise(rng, (2, count, *clean.shape[1:]), widest)[0]
        for count, widest in [(1, 1.2), (3, 3.5)]
    )
    noise = (bright + colour * rng.uniform(0.3, 1)) * level
    noisy = linear + noise * np.sqrt(linear + 0.002) * (1 - rng.uniform(0, 0.8) * linear)
    exposures, quality = [], int(rng.integers(88, 101))
    for exposure in np.moveaxis(255 * noisy.clip(0, 1) ** (1 / 2.2), 1, -1).round().astype("u1"):
        Image.fromarray(exposure).save(file := io.BytesIO(), "JPEG", quality=quality)
        exposures.append(np.moveaxis(np.asarray(Image.open(file)), -1, 0))
    return np.array(exposures)


def noiseless(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Add nothing."""
    return np.stack([clean, clean])


def measurements(images: CleanImages, rng: np.random.Generator) -> list[np.ndarray]:
    """Return a row for each plane of one scene: evidence, true shares, and the row's weight."""
    expose = rng.choice([additive, photons, camera, noiseless], p=[0.43, 0.2, 0.12, 0.25])
    clean, drawn = clean_image(images, rng, colour=expose is camera or rng.random() < 0.06)
    pair = expose(rng, clean).astype(np.float32)
    valid = np.ones(clean.shape[1:], bool)
    outline, tiles = outline_profile(pair[0], valid)
    both = sample_tiles(np.concatenate(pair), valid, spectrum.TILE)
    both = widen(both, outline.limits)
    if not len(tiles) or not len(both):
        return []
    first, second = (outline.stabilise(half, axis=1) for half in np.split(both, 2, axis=1))
    rows = []
    for index, stable in enumerate(outline.stabilise(tiles, axis=1).swapaxes(0, 1)):
        bound, evidence = spectrum.describe(stable)
        truth = spectrum.band_variances(first[:, index] - second[:, index]) / 2
        weight = 1.0
        if expose is noiseless and not drawn:
            # A photograph's own grain is noise too, so only a large estimate is a mistake.
            grain = (bound @ SHARES) * outline.curves[0].variance(clean[0, ::8, ::8]).mean()
            weight = float(np.clip(grain / 3**2, 0.1, 3))
        rows.append(np.r_[evidence, np.sqrt(truth / bound).clip(0, 1.5), weight])
    return rows


def untrained(rng: np.random.Generator, inputs: int) -> Model:
    """Make two stages, which read the evidence and add to the shares that follow it."""
    shares = range(inputs, inputs + len(SHARES))
    notes = range(shares.stop, shares.stop + 6)
    stages = [
        fresh_stage(
            rng,
            taps=window(range(seen)),
            context=window(range(seen)),
            targets=window(shares),
            notes=notes,
            filters=16,
            experts=32,
            gates=4,
        )
        for seen in (inputs, notes.stop)
    ]
    return Model(
        task="noise level",
        target="clean",
        features="table.unchanged",
        stages=tuple(stages),
        values=tuple(shares),
        info=SOURCES | {"data": [*SOURCES["data"], "materials from ambientCG and others"]},
    )


def train(table: np.ndarray, seed: int, steps: int = 3000) -> Model:
    """Fit the model to rows of `measurements`."""
    inputs = table.shape[1] - len(SHARES) - 1
    chances = table[:, -1] / table[:, -1].sum()

    def draw(rng: np.random.Generator) -> Example:
        rows = table[rng.choice(len(table), 512, p=chances)].T[:, None].astype(np.float32)
        jitter = 0.03 * rng.standard_normal(rows[:inputs].shape, np.float32)
        return Example(rows[:inputs] + jitter, rows[inputs:-1], np.ones((1, 512), bool))

    def huber(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
        error = estimate - example.truth
        length = np.sqrt(error**2 + 0.1**2)
        return float(length.mean()), error / length / error.size

    model = untrained(np.random.default_rng(seed), inputs)
    *_, last = fit(model, draw, steps=steps, batch=1, rate=0.02, loss=huber, seed=seed)
    return replace(last.model, info={**model.info, "steps": steps, "seed": seed})


def main() -> None:
    """Measure scenes with known noise, and fit the model to them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/train")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--scenes", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    images = CleanImages(options.data)
    table = [
        row
        for scene in range(options.scenes)
        for row in measurements(images, np.random.default_rng([options.seed, scene]))
    ]
    train(np.array(table), options.seed).save(options.output / "noise-level.npz")


if __name__ == "__main__":
    main()
