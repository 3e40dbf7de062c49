"""Rebuild the two shipped denoising cascades, after ``noise_level.py``, in this order.

python recipes/noise.py DATA SCENES noise START
python recipes/noise.py DATA SCENES noise-chroma START
python recipes/noise.py DATA SCENES polish START

START is the folder ``models/data`` of version 0.1.0. Its cascades for even Gaussian noise are
given a map of the noise, and then learn from scenes as `denoise` itself would prepare them.
The polish of the grey one leaves out hot pixels and adds stars, which it would else confuse.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from clean_images import SOURCES, CleanImages, drawing
from noise_level import FILES, FIRST, read_scenes
from scipy import ndimage

from napari_intrinsic.engine.bands import WHITE, band_conditions
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.models import Model, load_model
from napari_intrinsic.models.shipped import FOLDER, shipped_model
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.estimate import Law, assemble, evaluate
from napari_intrinsic.noise.observation import observations
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import cooled
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.patterns import Rng, log_uniform
from napari_intrinsic.training.closed_loop import Example, Step, fit, squared_error

CROP = 96
VALID = np.ones((CROP, CROP), bool)
EVEN = np.array([np.ones((CROP, CROP)), np.zeros((CROP, CROP))], np.float32)
STEPS = {"noise": 24_000, "noise-chroma": 3_000, "polish": 3_600}
SCENE_FILES = {"noise": range(30), "noise-chroma": range(FILES), "polish": range(30, 42)}
LIGHT = 8.0  # The weight of a bias in the light of objects, beside that of the squared error.


class Measured(NamedTuple):
    """A noisy picture (C, n, n) without its hot pixels, its truth, and its profile."""

    noisy: np.ndarray
    clean: np.ndarray
    profile: NoiseProfile


def measured_scenes(folder: Path, rng: Rng, name: str) -> list[Measured]:
    """Give most scenes the estimator's profile, errors and all, and some their true one."""
    estimator = load_model(folder / FIRST)
    found, scenes, colour = [], read_scenes(folder, SCENE_FILES[name]), name == "noise-chroma"
    scenes = (one for one in scenes if name != "polish" or one.detector != "hot")
    scenes = (one for one in scenes if one.noisy.shape[-1] >= CROP and (one.joint or not colour))
    while batch := list(islice(scenes, 256)):
        features = [evidence.features for scene in batch for evidence in scene.evidence]
        estimates = iter(evaluate(estimator, features))
        for scene in batch:
            outputs = [next(estimates) for _ in scene.evidence]
            laws = list(
                map(Law.of, scene.evidence, outputs if rng.random() < 0.85 else scene.outputs)
            )
            pixels = scene.noisy[:, ::8, ::8].reshape(len(scene.noisy), -1).T
            if (profile := assemble(laws, scene.joint, scene.limits, pixels)).sigma:
                found.append(Measured(cooled(scene.noisy, profile), scene.clean, profile))
    return found


def scene_examples(scenes: list[Measured], rng: Rng) -> list[Example]:
    """Crop a scene, and return an example for each colour, or for its brightness and chroma."""
    noisy, clean, profile = scenes[rng.integers(len(scenes))]
    top, left = rng.integers(noisy.shape[-1] - CROP + 1, size=2)
    noisy, clean = (
        planes[:, top : top + CROP, left : left + CROP][:, ::down, ::across]
        for down, across in [rng.choice([-1, 1], 2)]
        for planes in (noisy, clean)
    )
    truths = np.split(to_opponent(clean), [1]) if profile.joint else clean[:, np.newaxis]
    return [
        Example(seen.observed, seen.scaled(truths[at]), VALID, seen.conditions)
        for at, seen in observations(noisy, profile).items()
    ]


def white_example(truth: np.ndarray, rng: Rng) -> Example:
    """Add unit white noise to planes."""
    truth = (truth - truth.mean(axis=(1, 2), keepdims=True)).astype(np.float32)
    noisy = truth + rng.standard_normal(truth.shape, np.float32)
    return Example(np.concatenate([noisy, EVEN]), truth, VALID, band_conditions(WHITE))


def tall_edges(images: CleanImages, rng: Rng) -> np.ndarray:
    """Draw a scene, in units of σ, whose edges are up to tens of thousands of σ tall."""
    if (kind := rng.random()) < 0.35:
        cuts = np.cumsum(rng.random((2, CROP)) < log_uniform(rng, 0.015, 0.1), axis=1)
        scene = rng.random((CROP + 1, CROP + 1))[np.ix_(*cuts)]
    else:
        scene = (drawing if kind < 0.6 else images.scene)(rng, CROP)
    return scene / (np.ptp(scene) or 1) * log_uniform(rng, 50, 3e4)


def grey_example(images: CleanImages, scenes: list[Measured], rng: Rng) -> Example:
    """Draw a simulated scene, or tall edges or a photograph under a known σ."""
    if (kind := rng.random()) < 0.52:
        return scene_examples(scenes, rng)[0]
    if kind < 0.58:
        return white_example(tall_edges(images, rng)[np.newaxis], rng)
    return white_example(images.photograph(rng, CROP)[np.newaxis] / log_uniform(rng, 12, 55), rng)


def polishing_example(images: CleanImages, scenes: list[Measured], rng: Rng) -> Example:
    """Draw a `grey_example`, or stars of about a pixel on a scene."""
    if rng.random() > 0.12:
        return grey_example(images, scenes, rng)
    points = (rng.random(VALID.shape) < log_uniform(rng, 5e-4, 0.01)) * rng.lognormal(
        0, 1, VALID.shape
    )
    stars = ndimage.gaussian_filter(points, rng.uniform(0.3, 0.7)) * log_uniform(rng, 10, 3000)
    return white_example(
        (stars + images.scene(rng, CROP) * log_uniform(rng, 1, 30))[np.newaxis], rng
    )


def chroma_example(images: CleanImages, scenes: list[Measured], grey: Model, rng: Rng) -> Example:
    """Draw a colour crop, and clean its brightness with the `grey` model."""
    if (kind := rng.random()) < 0.6:
        bright, chroma = scene_examples(scenes, rng)
    else:
        clean = images.photograph(rng, CROP, colour=True)[..., rng.permutation(3)].T
        if kind < 0.65:
            clean = 20 * np.array([tall_edges(images, rng) for _ in range(3)])
        if kind > 0.93:  # Stains whose channels have little in common.
            clean = np.array(
                [images.scene(rng, CROP) * log_uniform(rng, 10, 250) for _ in range(3)]
            )
        truth = to_opponent(clean) / log_uniform(rng, 6, 55)
        bright, chroma = white_example(truth[:1], rng), white_example(truth[1:], rng)
    guide, _ = grey.predict(bright.observed, VALID, bright.conditions)
    return replace(
        chroma, observed=np.concatenate([chroma.observed[:2], guide, chroma.observed[2:]])
    )


def log_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score linear values like PSNR, so that easy and hard crops count nearly alike."""
    error, gradient = squared_error(estimate, example)
    if not np.array_equal(example.observed[-2:], EVEN):
        # Least squares alone lets small objects lose or gain a few per cent of their light.
        detail = example.truth[0] - ndimage.uniform_filter(example.truth[0], 15)
        near = ndimage.maximum_filter(detail > example.observed[-2], 13) / np.float32(CROP**2)
        bias = float(np.sum(near * (estimate[0] - example.truth[0])))
        error += LIGHT * bias**2 / (share := float(near.sum()) + 0.02)
        gradient[0] += 2 * LIGHT * bias / share * near
    floor = 0.05 * float(np.square(example.observed[-2]).mean())
    return float(np.log(error / floor + 1)), gradient / (error + floor)


def with_noise_map(model: Model, features: str) -> Model:
    """Make room for the two maps after the features. In even Gaussian noise little changes."""
    first = min(model.conditions)

    def moved(table: np.ndarray) -> np.ndarray:
        return table + np.outer(table[:, 0] >= first, [2, 0, 0])

    def adapted(stage: Mixture) -> Mixture:
        return replace(
            stage,
            taps=moved(stage.taps),
            context=np.concatenate([moved(stage.context), window([first + 1])]),
            targets=moved(stage.targets),
            gate=np.insert(stage.gate, -1, 0, axis=1),
            noise=first,
            linear=int(np.isin(stage.targets[:, 0], model.values).sum()),
        )

    stages, conditions = tuple(map(adapted, model.stages)), [c + 2 for c in model.conditions]
    return replace(model, features=features, stages=stages, conditions=conditions, noise_map=True)


def deepened(model: Model) -> Model:
    """Add two cheap stages that look twice as far, since few photons need wide averages."""
    *before, last = [at for at, stage in enumerate(model.stages) if stage.level == 2]
    quiet = replace(model.stages[last], readout=0.05 * model.stages[last].readout)
    stages = (*model.stages[: before[0] + 1], replace(quiet, level=3), quiet, *model.stages[last:])
    return replace(model, stages=stages)


def training(options: argparse.Namespace) -> Iterator[Step]:
    """Train one of the two models."""
    images, name = CleanImages(options.data), options.name
    scenes = measured_scenes(options.scenes, np.random.default_rng(options.seed), name)
    if name == "polish":
        model, draw = shipped_model("noise"), partial(polishing_example, images, scenes)
    elif name == "noise-chroma":
        model = with_noise_map(
            load_model(options.start / f"{name}.npz"), "unshuffle.chroma_and_noise"
        )
        draw = partial(chroma_example, images, scenes, shipped_model("noise"))
    else:
        model = with_noise_map(
            load_model(options.start / f"{name}.npz"), "unshuffle.grey_and_noise"
        )
        model, draw = deepened(model), partial(grey_example, images, scenes)
    rate = 0.004 if name == "polish" else 0.015
    run = partial(fit, loss=log_error, rate=rate, seed=options.seed, checkpoint=options.checkpoint)
    return run(model, draw, steps=options.steps or STEPS[options.name], batch=6)


def main() -> None:
    """Train, writing the model as it stands every 200 steps."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/train")
    parser.add_argument("scenes", type=Path, help="the folder that noise_level.py filled")
    parser.add_argument("name", choices=STEPS)
    parser.add_argument("start", type=Path, help="the folder with the models to start from")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    losses, file = [], "noise.npz" if options.name == "polish" else f"{options.name}.npz"
    with job(workers=options.workers):
        for step in training(options):
            losses.append(step.loss)
            if step.index % 200 == 0:
                print(step.index, f"{np.mean(losses[-200:]):.4f}", flush=True)
                info = SOURCES | {"steps": step.index, "seed": options.seed}
                replace(step.model, info=info).save(options.output / file)


if __name__ == "__main__":
    main()
