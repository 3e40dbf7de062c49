"""Rebuild the shipped model that finds stripes, after ``noise_level.py``.

python recipes/stripes.py SCENES
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from noise_level import read_scenes
from saving import follow
from scipy import ndimage

from napari_intrinsic.engine.experts import window
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise.stripes import RUN, column_evidence, in_runs
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.patterns import Rng, log_uniform
from napari_intrinsic.training.closed_loop import Example, fit, squared_error
from napari_intrinsic.training.fresh import fresh_stage

WIDTH, PROFILES, FEATURES, HIDDEN = 80, 8, 12, 8


def column_stripes(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """Draw stripes of about unit height: dense or few, thin or wide, whole, broken or fading."""
    height, width = shape
    rows, total = np.arange(height)[:, np.newaxis], np.zeros(shape)
    for layer in range(rng.choice([1, 1, 2])):
        heights = rng.normal(size=width) * (rng.random(width) < rng.choice([1, 1, 1, 0.3, 0.05]))
        shortest, soft = rng.uniform(0.1, 0.5), rng.choice([0.01, 0.01, 3, 20])
        lengths = height * rng.uniform(shortest, 1, width)
        starts = rng.uniform(0, height, width) - lengths * rng.choice([0, 0.5])
        lengths = height if rng.random() < 0.3 else lengths  # Curtains run on to the bottom.
        broken = rng.random(width) < rng.choice([0, 0.5, 0.5, 1])
        along = (np.tanh((rows - starts) / soft) - np.tanh((rows - starts - lengths) / soft)) / 2
        stripes = heights * np.where(broken, along, 1)
        if rng.random() < 0.25:
            swell = ndimage.gaussian_filter1d(rng.normal(size=shape), rng.uniform(10, 40), axis=0)
            stripes *= 1 + rng.uniform(0.1, 0.7) * swell / swell.std()
        if rng.random() < 0.35:
            width_of_one = log_uniform(rng, 0.5, 3)
            stripes = ndimage.gaussian_filter1d(stripes, width_of_one, axis=1) * np.sqrt(
                3 * width_of_one
            )
        total += stripes * (rng.uniform(0.2, 1) if layer else 1)
    if rng.random() < 0.18:  # A few amplifiers take turns to read the columns.
        offsets = rng.normal(size=rng.choice([2, 2, 2, 2, 3, 4, 8, 16]))
        total *= log_uniform(rng, 0.05, 1)
        total += np.resize((offsets - offsets.mean()) / offsets.std(), width)
    return total


def ruled(clean: np.ndarray) -> bool:
    """Say whether a scene is itself mostly stripes, as a grating or a Bayer mosaic is."""
    return any(
        np.diff(view.mean(axis=0)).std() > 0.5 * np.diff(view).std() for view in (clean, clean.T)
    )


def example(scenes: list[tuple[np.ndarray, float]], rng: Rng) -> Example:
    """Add stripes, or none, to a strip of a noisy scene."""
    plane, sigma = scenes[rng.integers(len(scenes))]
    plane = np.rot90(plane, rng.integers(4))[:, rng.integers(len(plane) - WIDTH + 1) :][:, :WIDTH]
    stripes = (
        column_stripes(rng, plane.shape) * sigma * log_uniform(rng, 0.3, 6) * (rng.random() < 0.72)
    )
    if rng.random() < 0.2:  # They dim the light, and do not add to it.
        light = ndimage.gaussian_filter(plane, 2) - plane.min()
        stripes *= light / (light.mean() or 1)
    if rng.random() < 0.15:
        plane = plane + column_stripes(rng, plane.shape[::-1]).T * sigma * log_uniform(rng, 0.5, 3)
    features, unit = column_evidence(
        (plane + stripes).astype(np.float32), np.ones(plane.shape, bool)
    )
    truth = in_runs(stripes)[np.newaxis] / (RUN * unit or 1)
    return Example(features, truth, np.ones(truth.shape[1:], bool), [sigma / (unit or 1)])


def log_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score by the error beside that which denoising will leave."""
    error, gradient = squared_error(estimate, example)
    floor = 0.05 * example.conditions[0] ** 2 + 1e-3
    return float(np.log(error / floor + 1)), gradient / (error + floor)


def untrained(rng: Rng) -> Model:
    """Make a cascade whose stages look ever farther along the columns."""
    stripes, hidden, stages = FEATURES, range(FEATURES + 1, FEATURES + 1 + HIDDEN), []
    for index, reach in enumerate([1, 1, 2, 5, 11, 2]):
        taps = [(c, 0, dx) for c in (0, 3, 4, 5, 6, 7) for dx in range(-2, 3)] + [
            (1, 0, 0),
            (2, 0, 0),
        ]
        taps += [(0, dy, dx) for dy in (-1, 1) for dx in (-1, 0, 1)]
        context = window(range(PROFILES, FEATURES)).tolist()
        if index:
            taps += [(stripes, dy * reach, 0) for dy in (-3, -2, -1, 1, 2, 3)]
            taps += [(stripes, 0, dx) for dx in (-8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8)]
            cross = [
                (0, 0),
                (-2 * reach, 0),
                (2 * reach, 0),
                (0, -2 * reach - 1),
                (0, 2 * reach + 1),
            ]
            context += [(channel, *offset) for channel in hidden for offset in cross]
        sizes = {"filters": 32, "experts": 32, "gates": 4}
        stages.append(
            fresh_stage(
                rng,
                taps=np.array(taps),
                context=np.array(context),
                targets=window([stripes]),
                hidden=hidden,
                **sizes,
            )
        )
    return Model(
        task="stripes",
        target="clean",
        features="table.unchanged",
        stages=tuple(stages),
        values=(stripes,),
    )


def main() -> None:
    """Train on the first files of scenes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="the folder that noise_level.py filled")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    scenes = [
        (one.noisy[0].copy(), float(max((one.noisy - one.clean).std(), 0.03 * one.clean.std())))
        for one in read_scenes(options.scenes, range(8))
        if one.noisy.shape[-1] >= 176 and one.detector != "hot" and not ruled(one.clean[0])
    ]
    model = untrained(np.random.default_rng(options.seed))
    with job(workers=options.workers):
        steps = fit(
            model, partial(example, scenes), steps=options.steps, loss=log_error, seed=options.seed
        )
        follow(steps, options.output / "stripes.npz", options.seed, every=500)


if __name__ == "__main__":
    main()
