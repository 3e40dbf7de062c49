"""Rebuild the two shipped denoising cascades, after ``noise_level.py``, in this order.

python recipes/noise.py DATA SCENES noise START
python recipes/noise.py DATA SCENES polish START
python recipes/noise.py DATA SCENES noise-colour START

START is the folder ``models/data`` of commit 548ff4b, whose cascades are trained on. They learn
from scenes as `denoise` itself would prepare them. The polish of the grey one evens out the pull of
its examples, and guards only the light of objects that stand alone.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from clean_images import CleanImages, drawing
from noise_level import RECORDERS, read_scenes
from saving import follow
from scipy import ndimage

from napari_intrinsic.engine.bands import WHITE, band_conditions
from napari_intrinsic.engine.experts import TABLES, window
from napari_intrinsic.models import Model, load_model
from napari_intrinsic.models.shipped import FOLDER, shipped_model
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.estimate import Law, assemble, evaluate
from napari_intrinsic.noise.observation import observations
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import cooled
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.patterns import Rng, log_uniform
from napari_intrinsic.training.closed_loop import (
    Example,
    Step,
    fit,
    squared_error,
    zero_mean_filters,
)
from napari_intrinsic.training.fresh import fresh_stage

CROP = 96
VALID = np.ones((CROP, CROP), bool)
EVEN = np.array([np.ones((CROP, CROP)), np.zeros((CROP, CROP))], np.float32)
STEPS = {"noise": 36_000, "polish": 9_000, "noise-colour": 6_000}
SCENE_FILES = {
    "polish": [*range(14), *range(57, 70)],
    "noise": [*range(16, 50), 57],
    "noise-colour": [*range(24), *range(48, len(RECORDERS))],
}
LIGHT = 25.0  # The weight of a change in the light around objects, beside the squared error's.
APERTURE = 13
PULL = 2.5  # A photograph's gradient is about so many times shorter than another scene's.


class Photograph(Example):
    """An example of a photograph under white noise."""


class Specimen(Example):
    """An example in which the light of objects will be measured."""


@dataclass(frozen=True)
class Colour(Example):
    """An example of the brightness and the chroma, whose `sigmas` weigh their errors."""

    sigmas: np.ndarray | None = None


class Measured(NamedTuple):
    """A noisy picture (C, n, n) without its hot pixels, its truth, and its profile."""

    noisy: np.ndarray
    clean: np.ndarray
    profile: NoiseProfile
    kind: type[Example]


def measured_scenes(folder: Path, rng: Rng, name: str, estimator: Model) -> list[Measured]:
    """Give most scenes the estimator's profile, errors and all, and some their true one."""
    found, scenes, colour = [], read_scenes(folder, SCENE_FILES[name]), name == "noise-colour"
    scenes = (one for one in scenes if one.detector != "hot")  # Else it erases stars.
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
                kind = Example if scene.joint or scene.detector == "gaussian" else Specimen
                found.append(Measured(cooled(scene.noisy, profile), scene.clean, profile, kind))
    return found


def cropped(scenes: list[Measured], rng: Rng) -> Measured:
    """Crop and flip a scene."""
    scene = scenes[rng.integers(len(scenes))]
    top, left = rng.integers(scene.noisy.shape[-1] - CROP + 1, size=2)
    down, across = rng.choice([-1, 1], 2)
    noisy, clean = (
        planes[:, top : top + CROP, left : left + CROP][:, ::down, ::across] for planes in scene[:2]
    )
    return scene._replace(noisy=noisy, clean=clean)


def scene_example(scene: Measured) -> Example:
    """Return the example for the first colour that has noise, or for the brightness."""
    at, seen = next(iter(observations(scene.noisy, scene.profile).items()))
    truth = (to_opponent(scene.clean) if scene.profile.joint else scene.clean)[at : at + 1]
    return scene.kind(seen.observed, seen.scaled(truth), VALID, seen.conditions)


def white_example(truth: np.ndarray, rng: Rng, kind: type[Example] = Example) -> Example:
    """Add unit white noise to planes."""
    truth = (truth - truth.mean(axis=(1, 2), keepdims=True)).astype(np.float32)
    noisy = truth + rng.standard_normal(truth.shape, np.float32)
    return kind(np.concatenate([noisy, EVEN]), truth, VALID, band_conditions(WHITE))


def tall_edges(images: CleanImages, rng: Rng) -> np.ndarray:
    """Draw a scene, in units of σ, whose edges are up to tens of thousands of σ tall."""
    if (kind := rng.random()) < 0.35:
        cuts = np.cumsum(rng.random((2, CROP)) < log_uniform(rng, 0.015, 0.1), axis=1)
        scene = rng.random((CROP + 1, CROP + 1))[np.ix_(*cuts)]
    else:
        scene = (drawing if kind < 0.6 else images.scene)(rng, CROP)
    return scene / (np.ptp(scene) or 1) * log_uniform(rng, 50, 3e4)


def stars(images: CleanImages, rng: Rng) -> np.ndarray:
    """Draw stars, in units of σ, on a scene. Many are of about a pixel, and look like hot ones."""
    points = rng.lognormal(0, 1, VALID.shape) * (
        rng.random(VALID.shape) < log_uniform(rng, 5e-4, 0.01)
    )
    width = rng.uniform(0.3, 0.7) if rng.random() < 0.65 else rng.uniform(0.7, 2)
    spots = ndimage.gaussian_filter(points, width) * log_uniform(rng, 20, 3000)
    return spots + images.scene(rng, CROP) * log_uniform(rng, 0.3, 30)


def grey_example(images: CleanImages, scenes: list[Measured], rng: Rng) -> Example:
    """Draw a simulated scene; or stars, tall edges or a photograph under a known σ."""
    if (kind := rng.random()) < 0.47:
        return scene_example(cropped(scenes, rng))
    if kind < 0.54:
        return white_example(stars(images, rng)[np.newaxis], rng, Specimen)
    if kind < 0.58:
        return white_example(tall_edges(images, rng)[np.newaxis], rng)
    picture = images.photograph(rng, CROP)[np.newaxis]
    return white_example(picture / log_uniform(rng, 12, 55), rng, Photograph)


def colour_example(images: CleanImages, scenes: list[Measured], grey: Model, rng: Rng) -> Example:
    """Draw a colour crop, and clean its brightness with the `grey` model."""
    if (kind := rng.random()) < 0.72:
        noisy, clean, profile, _ = cropped(scenes, rng)
    else:
        clean = images.photograph(rng, CROP, colour=True)[..., rng.permutation(3)].T
        if kind < 0.75:
            clean = 20 * np.array([tall_edges(images, rng) for _ in range(3)])
        if kind > 0.96:  # Stains whose channels have little in common.
            clean = np.array(
                [images.scene(rng, CROP) * log_uniform(rng, 10, 250) for _ in range(3)]
            )
        clean = ((clean - clean.mean()) / log_uniform(rng, 6, 55)).astype(np.float32)
        noisy = clean + rng.standard_normal(clean.shape, np.float32)
        profile = NoiseProfile(1, (NoiseCurve(),) * 3, (WHITE,) * 3, joint=True)
    brightness, chroma = observations(noisy, profile).values()
    guide, _ = grey.predict(brightness.observed, VALID, brightness.conditions)
    seen = chroma.guided(brightness, guide)
    return Colour(
        seen.observed, seen.scaled(to_opponent(clean)), VALID, seen.conditions, seen.sigmas
    )


def light_error(estimate: np.ndarray, example: Example, polish: bool) -> tuple[float, np.ndarray]:
    """Score the change of the light in apertures around objects.

    Least squares alone smears a part of a dim object's light over the background. Held to the
    truth's sums and not the input's, the model would inflate objects to make up for unseen ones.
    """
    truth, noisy, sigma = example.truth[0], example.observed[0], example.observed[-2]
    detail = ndimage.uniform_filter(truth, 3) - ndimage.uniform_filter(truth, 15) > 0.5 * sigma
    weight = ndimage.maximum_filter(detail, 3) * np.float32(LIGHT / CROP**2)
    if polish:
        # In a crowd the sums hold anyway, and under coarse noise they are not worth keeping.
        weight *= ndimage.uniform_filter(np.float32(detail), 33) < 0.13
        weight *= 2 * np.exp(-4 * max(example.conditions[-1], 0))
    error, gradient = 0.0, np.zeros_like(estimate)
    for side in (APERTURE, APERTURE + 6)[: 1 + polish]:
        summed = partial(ndimage.uniform_filter, size=side, mode="constant")
        change, own = summed(estimate[0] - noisy), weight * (side / APERTURE) ** 4 / (1 + polish)
        error += float(np.sum(own * change**2))
        gradient[0] += 2 * summed(own * change)
    return error, gradient


def log_error(estimate: np.ndarray, example: Example, polish: bool) -> tuple[float, np.ndarray]:
    """Score linear values like PSNR, so that easy and hard crops count nearly alike."""
    error, gradient = squared_error(estimate, example)
    if isinstance(example, Colour):
        gradient *= np.square(example.sigmas) / np.square(example.sigmas).mean()
        error = float(np.vdot(gradient, estimate - example.truth)) / 2
    if isinstance(example, Specimen):
        change, slope = light_error(estimate, example, polish)
        error, gradient = error + change, gradient + slope
    floor = 0.05 * float(np.square(example.observed[-2]).mean())
    pull = PULL if polish and isinstance(example, Photograph) else 1
    return pull * float(np.log(error / floor + 1)), pull * gradient / (error + floor)


def deepened(model: Model, *places: int) -> Model:
    """Put before some stages a copy that at first does little."""
    stages = list(model.stages)
    for at in sorted(places, reverse=True):
        stages.insert(at, replace(stages[at], readout=0.05 * stages[at].readout))
    return replace(model, stages=tuple(stages))


def with_brightness(chroma: Model, grey: Model, rng: Rng) -> Model:
    """Follow a cascade for the chroma with stages for the brightness, on the grey one's filters."""
    clean, noisy, noise = range(16, 20), range(20, 24), 24
    conditions, hidden = range(26, 39), range(39, 47)
    places = np.r_[:20, noise:32, hidden]
    stages = []
    for stage in chroma.stages:
        tables = {name: getattr(stage, name) for name in TABLES}
        moved = {name: np.c_[places[table[:, 0]], table[:, 1:]] for name, table in tables.items()}
        stages.append(replace(stage, noise=noise, **moved))
    for level in (2, 1, 0):
        filters = next(stage.filters for stage in grey.stages[::-1] if stage.level == level)
        stage = fresh_stage(
            rng,
            taps=np.concatenate([window([*clean, *noisy], 1), window(range(16))]),
            context=np.concatenate([window([noise + 1, *conditions]), window(hidden, 1)]),
            targets=window(clean, 1),
            hidden=hidden if level else (),
            filters=np.pad(filters, [(0, 0), (0, 16)]),
            experts=64,
            gates=8,
            level=level,
        )
        stages.append(replace(stage, readout=0.3 * stage.readout, noise=noise, linear=36))
    groups = (*chroma.offset_groups[:2], (*clean, *noisy))
    changes = {
        "values": (*clean, *chroma.values),
        "conditions": conditions,
        "offset_groups": groups,
    }
    return zero_mean_filters(replace(chroma, stages=stages, **changes))


def training(options: argparse.Namespace) -> Iterator[Step]:
    """Run one of the three parts."""
    images, name = CleanImages(options.data), options.name
    grey, rng = load_model(options.start / "noise.npz"), np.random.default_rng(options.seed)
    estimator = load_model((options.start if name == "noise" else FOLDER) / "noise-level.npz")
    scenes = measured_scenes(options.scenes, rng, name, estimator)
    if name == "noise-colour":
        model = with_brightness(load_model(options.start / "noise-chroma.npz"), grey, rng)
        draw = partial(colour_example, images, scenes, shipped_model("noise"))
    else:
        model = deepened(grey, 3, 6, 9) if name == "noise" else shipped_model("noise")
        draw = partial(grey_example, images, scenes)
    return fit(
        replace(model, stages=[replace(stage, narrow=True) for stage in model.stages]),
        draw,
        steps=options.steps or STEPS[name],
        batch=6,
        rate=0.008 if name == "polish" else 0.012,
        loss=partial(log_error, polish=name == "polish"),
        seed=options.seed + (name == "polish"),
        checkpoint=options.checkpoint,
    )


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
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    file = "noise.npz" if options.name == "polish" else f"{options.name}.npz"
    with job(workers=options.workers):
        follow(training(options), options.output / file, options.seed)


if __name__ == "__main__":
    main()
