"""Rebuild the shipped model that estimates the noise.

python recipes/noise_level.py DATA SCENES

The folder SCENES receives the simulated scenes, about 27 GB. ``noise.py`` and ``stripes.py`` then
use those.
"""

import argparse
import pickle
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from clean_images import SOURCES, CleanImages
from detectors import (
    ambiguous_exposures,
    exposures,
    grainy_exposures,
    hard_exposures,
    processed_exposures,
)
from numpy.lib.stride_tricks import sliding_window_view
from risk import cost, risks, tempered
from threadpoolctl import threadpool_limits

from napari_intrinsic.engine.bands import SHARES, band_map
from napari_intrinsic.engine.experts import window
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise.clipping import Limits, find_limits
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.estimate import FLOOR, OUTPUTS, sample_evidence
from napari_intrinsic.noise.evidence import BINS, Evidence, blocks_of
from napari_intrinsic.noise.patches import LARGE, SMALL, cosine_power
from napari_intrinsic.noise.sample import Sample, draw
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic.patterns import Rng, log_uniform
from napari_intrinsic.training.closed_loop import Example, fit
from napari_intrinsic.training.fresh import fresh_stage

ENSEMBLE = 3  # Their median is used, since one alone now and then takes a texture for noise.
HIDDEN = 24
SCENES_A_FILE, FILES = 1000, 48  # Of ordinary scenes. The later files are harder, and count more.
RECORDERS = [exposures] * FILES + [hard_exposures] * 9 + [processed_exposures] * 4
RECORDERS += [ambiguous_exposures] * 8
FIRST_ROUND = len(RECORDERS)
RECORDERS += [grainy_exposures] * 4
RISK = 1.0  # The weight of what an error costs, beside that of its size.


class Scene(NamedTuple):
    """A noisy picture (C, n, n) and its truth, with the evidence and true outputs of each plane."""

    noisy: np.ndarray
    clean: np.ndarray
    detector: str
    evidence: list[Evidence]
    outputs: list[np.ndarray]
    joint: bool
    limits: Limits
    risks: list[np.ndarray]


def true_outputs(
    evidence: Evidence, small: np.ndarray, large: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Measure the noise of a second exposure, in the very patches that gave the evidence."""
    noise = blocks_of(small, evidence.members).reshape(BINS, -1).astype(float)
    variances = np.square(noise).mean(axis=1)
    skewness = (noise * noise * noise).mean(axis=1) / (
        variances + 1e-6 * evidence.references
    ) ** 1.5
    local = np.interp(levels, evidence.levels, variances) + 0.01 * variances.mean() + 1e-30
    power = cosine_power(large / np.sqrt(local)[:, None, None]).mean(axis=0)[1:]
    band = band_map(LARGE).ravel()[1:]
    bands = np.bincount(band, power) / np.bincount(band) + 1e-30
    bands = np.log(np.maximum(bands / (bands @ SHARES), 0.01))
    amplitudes = np.log(np.sqrt(variances / evidence.references).clip(0, 50) + FLOOR)
    return np.array([amplitudes, np.arcsinh(skewness), *np.repeat(bands[:, None], BINS, 1)], "f4")


def simulate(images: CleanImages, rng: Rng, number: int) -> Scene | None:
    """Record a scene for a file, and measure it. There is none if it has too few patches."""
    (noisy, second, clean), detector = RECORDERS[number](images, rng)
    if detector in ("counter", "gaussian") and rng.random() < 0.1:
        spoilt = rng.random(noisy.shape) < log_uniform(rng, 3e-4, 0.025)
        height = (np.ptp(clean) + 8 * (second - clean).std()) * log_uniform(rng, 1, 30)
        noisy, detector = (
            noisy + spoilt * height * rng.uniform(0.15, 1, noisy.shape).astype("f4"),
            "hot",
        )
    drawn = draw(noisy, np.ones(noisy.shape[1:], bool))
    if len((sample := Sample.joined([drawn])).small) < 4 or not len(sample.large):
        return None
    evidence, joint = sample_evidence(sample)
    noise, seen, truth = (to_opponent(x) if joint else x for x in (second - clean, noisy, clean))

    def patches(plane: np.ndarray, size: int) -> np.ndarray:
        places = drawn[size == LARGE].places[:: 1 if size == SMALL else 3]
        return sliding_window_view(plane, (size, size))[np.divmod(places, len(plane))]

    outputs, tables = [], []
    for at, one in enumerate(evidence):
        levels = patches(seen[0 if joint else at], LARGE).mean(axis=(1, 2))
        outputs.append(
            true_outputs(one, patches(noise[at], SMALL), patches(noise[at], LARGE), levels)
        )
        tables.append(risks(one, outputs[-1], patches(truth[at], LARGE), levels))
    evidence = [one._replace(members=np.empty(0)) for one in evidence]
    return Scene(
        noisy.copy(),
        clean.copy(),
        detector,
        evidence,
        outputs,
        joint,
        find_limits(sample.small),
        tables,
    )


@cache
def _images(data: Path) -> CleanImages:
    return CleanImages(data)


def write_scenes(data: Path, folder: Path, seed: int, number: int) -> None:
    """Simulate one file of scenes, unless it is there."""
    if not (path := folder / f"{number:03}.pickle").exists():
        with job(workers=1), threadpool_limits(1):
            generators = (np.random.default_rng([seed, number, n]) for n in range(SCENES_A_FILE))
            scenes = [simulate(_images(data), rng, number) for rng in generators]
        path.write_bytes(pickle.dumps([tuple(scene) for scene in scenes if scene]))


def read_scenes(folder: Path, numbers: Iterable[int]) -> Iterator[Scene]:
    """Yield the scenes of some files."""
    for number in numbers:
        yield from map(Scene._make, pickle.loads((folder / f"{number:03}.pickle").read_bytes()))


def untrained(rng: Rng, inputs: int) -> Model:
    """Make members of four stages, which read the evidence and what they made of the other bins."""
    stages, values = [], []
    for member in range(ENSEMBLE):
        first = inputs + (OUTPUTS + HIDDEN) * member
        outputs, hidden = np.split(np.arange(first, first + OUTPUTS + HIDDEN), [OUTPUTS])
        values += outputs.tolist()
        own = window([*range(inputs), *outputs, *hidden])
        near = [
            (channel, 0, dx)
            for channel in (outputs[0], *hidden[:8])
            for dx in (-4, -2, -1, 1, 2, 4)
        ]
        ends = [(channel, 0, dx) for channel in hidden[8:14] for dx in (1 - BINS, BINS - 1)]
        for seen in [window(range(inputs))] + [np.concatenate([own, near, ends])] * 3:
            sizes = {"filters": 32, "experts": 64, "gates": 16}
            stages.append(
                fresh_stage(
                    rng, taps=seen, context=seen, targets=window(outputs), hidden=hidden, **sizes
                )
            )
    return Model(
        task="noise level",
        target="clean",
        features="table.unchanged",
        stages=tuple(stages),
        values=tuple(values),
        info=SOURCES,
    )


def train(scenes: Iterator[Scene], seed: int, steps: int, start: Model | None = None) -> Model:
    """Fit the ensemble by a robust loss, and by what its errors would cost."""
    planes = []
    for scene in scenes:
        # Chroma is asked about only once noise is found in the brightness.
        asked = 1 if scene.joint and scene.detector == "photograph" else None
        for evidence, outputs, table in zip(
            scene.evidence[:asked], scene.outputs, scene.risks, strict=False
        ):
            # Skewness and spectrum count only as far as there is noise.
            noisy = np.clip((np.exp(outputs[0]) - FLOOR) / 0.3, 0, 1)
            share = np.sqrt(evidence.counts) / np.sqrt(evidence.counts).mean()
            # To take a clean picture for noise is the worst mistake.
            level = np.full(BINS, 2.0 if scene.detector == "photograph" else 1.0)
            weights = share * np.array([level, 0.4 * noisy, *[0.02 + 0.06 * noisy] * len(SHARES)])
            table = tempered(table, outputs) if start else table
            planes.append((evidence.features, outputs, weights.astype("f4"), table))
    features, *labels = (np.stack(part, axis=1) for part in zip(*planes, strict=True))

    def sample(rng: Rng) -> Example:
        rows = rng.integers(len(planes), size=128)
        jitter = 0.02 * rng.standard_normal((len(features), len(rows), BINS), np.float32)
        return Example(features[:, rows] + jitter, rows, np.ones(jitter.shape[1:], bool))

    def loss(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
        truth, weight, tables = (part[:, example.truth] for part in labels)
        members = estimate.reshape(ENSEMBLE, *truth.shape)
        length = np.sqrt((members - truth) ** 2 + 0.05**2)
        rise, slope = cost(members, truth, tables)
        score = np.sum(weight * (length - 0.05)) + RISK * BINS * rise.sum()
        gradient = weight * (members - truth) / length + RISK * BINS * slope
        count = ENSEMBLE * example.valid.size
        return float(score / count), gradient.reshape(estimate.shape) / count

    losses, model = [], start or untrained(np.random.default_rng(seed), len(features))
    for step in fit(
        model, sample, steps=steps, batch=2, rate=0.005 if start else 0.01, loss=loss, seed=seed
    ):
        losses.append(step.loss)
        if step.index % 500 == 0:
            print(step.index, f"{np.mean(losses[-500:]):.4f}", flush=True)
    return replace(step.model, info={**model.info, "steps": steps, "seed": seed})


def main() -> None:
    """Simulate scenes with known noise, and fit the model to them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/train")
    parser.add_argument("scenes", type=Path, help="a folder for the simulated scenes")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, seed = options.scenes, options.seed
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_scenes, options.data, folder, seed), range(len(RECORDERS))))
    numbers = [*range(FIRST_ROUND), *range(FILES, FIRST_ROUND)]
    model = train(read_scenes(folder, numbers), seed, 12_000)
    numbers += [*range(FIRST_ROUND, len(RECORDERS))] * 3
    model = train(read_scenes(folder, numbers), seed, 2500, model)
    model.save(options.output / "noise-level.npz")


if __name__ == "__main__":
    main()
