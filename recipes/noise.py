"""Rebuild the two shipped denoising cascades. The second needs the first.

python recipes/noise.py DATA noise
python recipes/noise.py DATA noise-chroma
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from camera_noise import photograph, soften
from clean_images import SOURCES, CleanImages, spots_and_shapes

from napari_intrinsic.engine.bands import WHITE, band_conditions
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import FOLDER, shipped_model
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.removal import in_noise_units
from napari_intrinsic.noise.spectrum import TILE, band_variances
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.synthetic.patterns import log_uniform
from napari_intrinsic.training.closed_loop import Example, Step, fit, squared_error
from napari_intrinsic.training.denoisers import chroma_denoiser, grey_denoiser

CROP = 96
VALID = np.ones((CROP, CROP), bool)


def draw_noise(
    rng: np.random.Generator, white: bool, widest: float = 1.5, planes: int = 1
) -> tuple[np.ndarray, list[float]]:
    """Draw unit noise, and the conditions that a slightly wrong estimate of it would give."""
    if white:
        return rng.standard_normal((planes, CROP, CROP), np.float32), band_conditions(WHITE)
    noise, spectrum = correlated_noise(rng, (planes, CROP, CROP), widest)
    return noise, band_conditions(spectrum * np.exp(rng.normal(0, 0.1, len(spectrum))))


def draw_sigma(rng: np.random.Generator, white: bool) -> float:
    """Draw a noise level for an image from 0 to 255."""
    return log_uniform(rng, 12, 60) if white and rng.random() < 0.8 else log_uniform(rng, 2, 30)


def camera_examples(images: CleanImages, rng: np.random.Generator) -> tuple[Example, Example]:
    """Photograph a crop, and return its brightness and its chroma in units of their noise."""
    scene = np.moveaxis(images.photograph(rng, CROP + 16, colour=True), -1, 0)
    top, left = rng.integers(16, size=2) * (rng.random() < 0.25)  # Mostly on the JPEG's grid.
    pair = photograph(rng, soften(rng, scene))[..., top : top + CROP, left : left + CROP]
    noisy, truth = to_opponent(pair, axis=1)
    tiles = (noisy - truth).reshape(3, -1, TILE, CROP // TILE, TILE).swapaxes(2, 3)
    bands = np.array([band_variances(part.reshape(-1, TILE, TILE)) for part in tiles]) + 0.05
    bands *= np.exp(rng.normal(0, 0.35, (3, 1)) + rng.normal(0, 0.2, bands.shape))

    def example(part: slice) -> Example:
        sigmas, conditions = in_noise_units(bands[part])
        return Example(noisy[part] / sigmas, truth[part] / sigmas, VALID, conditions)

    return example(slice(1)), example(slice(1, 3))


def grey_example(images: CleanImages, rng: np.random.Generator) -> Example:
    """Add white, correlated, photon or camera noise to a crop, in units of the noise."""
    content, kind = rng.random(2)
    if content < 0.1:
        return camera_examples(images, rng)[0]
    if content < 0.87:
        clean, white, photons = images.photograph(rng, CROP), kind < 0.89, False
    else:
        clean = images.micrograph(rng, CROP) if content < 0.96 else spots_and_shapes(rng, CROP)
        white, photons = kind < 0.7, kind < 0.4
    noise, conditions = draw_noise(rng, white)
    if photons:  # As they look once their variance is stabilised.
        mean = clean[None].clip(0) * log_uniform(rng, 0.02, 2) + log_uniform(rng, 0.02, 2)
        observed = 2 * np.sqrt(rng.poisson(mean) + 3 / 8)
        truth = 2 * np.sqrt(mean + 1 / 8 + np.exp(-1.5 * mean) / 4)  # Near the mean of that.
    else:
        truth = clean[None] / draw_sigma(rng, white)
        observed = truth + noise
    return Example(observed.astype(np.float32), truth.astype(np.float32), VALID, conditions)


def chroma_example(images: CleanImages, grey: Model, rng: np.random.Generator) -> Example:
    """Add noise to a colour crop, and clean its brightness with the `grey` model."""
    if rng.random() < 0.3:
        bright, chroma = camera_examples(images, rng)
        guide, _ = grey.predict(bright.observed, VALID, bright.conditions)
        return replace(chroma, observed=np.concatenate([chroma.observed, guide]))
    clean = images.photograph(rng, CROP, colour=True)[..., rng.permutation(3)]
    if rng.random() < 0.08:  # Stains whose channels have little in common.
        clean = np.stack([images.micrograph(rng, CROP) for _ in range(3)], axis=-1)
    white = rng.random() < 0.8
    sigma = draw_sigma(rng, white) * (1 if white else 0.5)
    truth = to_opponent(np.moveaxis(clean, -1, 0)) / sigma
    bright = truth[:1] / (1 if white else log_uniform(rng, 0.8, 4))
    noise, conditions = draw_noise(rng, white)
    guide, _ = grey.predict(bright + noise, VALID, conditions)
    noise, conditions = draw_noise(rng, white, widest=4, planes=2)
    return Example(np.concatenate([truth[1:] + noise, guide]), truth[1:], VALID, conditions)


def log_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score like PSNR, so that easy and hard crops count nearly alike."""
    error, gradient = squared_error(estimate, example)
    return float(np.log(error + 0.1)), gradient / (error + 0.1)


def training(name: str, images: CleanImages, seed: int, checkpoint: Path | None) -> Iterator[Step]:
    """Train one of the two models."""
    rng = np.random.default_rng(seed)
    run = partial(fit, loss=log_error, rate=0.03, seed=seed, checkpoint=checkpoint)
    if name == "noise":
        model = grey_denoiser(rng, levels=(0, 1, 2, 2, 1, 1, 0, 0, 0, 0), hidden=14)
        return run(model, partial(grey_example, images), steps=26_000)
    model = chroma_denoiser(rng, levels=(0, 1, 2, 3, 2, 1, 0), hidden=8)
    return run(model, partial(chroma_example, images, shipped_model("noise")), steps=4_000)


def main() -> None:
    """Train, writing the model as it stands every 500 steps."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/train")
    parser.add_argument("name", choices=["noise", "noise-chroma"])
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    losses = []
    with job(workers=options.workers):
        images = CleanImages(options.data)
        for step in training(options.name, images, options.seed, options.checkpoint):
            losses.append(step.loss)
            if step.index % 500 == 0:
                print(step.index, f"{np.mean(losses[-500:]):.4f}", flush=True)
                info = SOURCES | {"steps": step.index, "seed": options.seed}
                replace(step.model, info=info).save(options.output / f"{options.name}.npz")


if __name__ == "__main__":
    main()
