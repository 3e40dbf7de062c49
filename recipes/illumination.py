"""Rebuild the shipped illumination model.

python recipes/illumination.py DATA
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_intrinsic.engine.features.blocks import BLOCK
from napari_intrinsic.files import read_image
from napari_intrinsic.illumination.thumbnail import SIDE, thumbnail
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.progress import job
from napari_intrinsic.synthetic import fields, patterns, specimens
from napari_intrinsic.synthetic.patterns import Rng, blurred, log_uniform, resized
from napari_intrinsic.training.closed_loop import Example, Step, fit
from napari_intrinsic.training.illumination import (
    field_error,
    illumination_model,
    pooled_gradients,
)

SOURCES = {
    "data": [
        "2018 Data Science Bowl (Caicedo and others 2019)",
        "Berkeley Segmentation Dataset (Martin and others 2001; Arbeláez and others 2011)",
        "FMD (Zhang and others 2019)",
        "W2S (Zhou and others 2020)",
        "ambientCG",
        "drawn scenes",
    ],
    "terms": "Trained on research data sets that state no licence for other uses.",
}
SHAPE = (SIDE, SIDE)
GRID = SIDE // BLOCK
BOX = Image.Resampling.BOX


@dataclass(frozen=True)
class Kind:
    """A kind of scene: its share of the examples, and the chances of what befalls it.

    That is a cast shadow, a field stop, no background light, or a fainter field. `detail` is
    the side at which fields are drawn, which limits how hard a shadow can be.
    """

    share: float
    shadows: float = 0.01
    stops: float = 0.03
    black: float = 0.0
    faint: float = 0.0
    detail: int = 64
    real: bool = False


KINDS = {
    "nuclei": Kind(0.21, real=True),
    "micrograph": Kind(0.03, faint=0.3, real=True),
    "photograph": Kind(0.025, faint=0.3, real=True),
    "material": Kind(0.015, shadows=0.2, stops=0.1, real=True),
    "fluorescence": Kind(0.2, black=0.05, faint=0.55),
    "brightfield": Kind(0.08, shadows=0.06, stops=0.45),
    "section": Kind(0.12, black=0.03, faint=0.5),
    "grains": Kind(0.025, shadows=0.03, stops=0.1),
    "page": Kind(0.16, shadows=0.85, stops=0.02, faint=0.1, detail=128),
    "beads": Kind(0.095, black=0.6),
    "shapes": Kind(0.04, shadows=0.03),
}


def read_greys(paths: Iterator[Path]) -> list[np.ndarray]:
    """Read images as grey planes."""
    images = (read_image(path).data.astype(np.float32) for path in sorted(paths))
    return [np.atleast_3d(image)[..., :3].mean(axis=-1) for image in images]


def crop(rng: Rng, images: list[np.ndarray]) -> np.ndarray:
    """Cut most or all of an image to a thumbnail."""
    image = images[rng.integers(len(images))]
    share = min(1, rng.uniform(0.45, 1.3))
    height, width = (int(size * share * rng.uniform(0.9, 1)) for size in image.shape)
    top, left = rng.integers(np.subtract(image.shape, (height, width)) + 1)
    return resized(image[top : top + height, left : left + width], SHAPE, BOX)


def with_intruders(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Now and then add what is no light either: a large object, a bubble or a blurred speck."""
    chance = rng.random()
    if chance < 0.13:
        level = rng.choice([1, log_uniform(rng, 0.15, 1), *[log_uniform(rng, 1.3, 30)] * 2])
        return scene + specimens.region(rng, SIDE) * (level - scene)
    for _ in range(rng.integers(1, 4) if chance < 0.28 else 0):
        along, across = patterns.axes(rng, SHAPE)
        radius, softness = rng.uniform(5, 75), log_uniform(rng, 0.04, 1)
        depth = radius - np.hypot(along, across * rng.choice([1, rng.uniform(0.5, 1)]))
        scene = scene + patterns.step(depth, radius * softness) * log_uniform(rng, 0.04, 3)
    return scene


def draw_scenes(data: Path, count: int, seed: int) -> dict[str, np.ndarray]:
    """Make about `count` evenly lit thumbnails, by kind. Only training folders are read."""
    noise = data / "noise" / "train"
    real = {
        "nuclei": read_greys((data / "illumination/nuclei/train/images").iterdir()),
        "micrograph": read_greys(noise.glob("*/clean/*")),
        "photograph": read_greys((noise / "grey").iterdir()),
        "material": read_greys((data / "surface/materials").glob("*/albedo.jpg")),
    }
    rng = np.random.default_rng(seed)

    def scene(name: str) -> np.ndarray:
        if name in real:
            return crop(rng, real[name])
        if name == "page":
            return specimens.page(rng, SIDE, partial(crop, rng, real["photograph"]))
        return with_intruders(rng, getattr(specimens, name)(rng, SIDE))

    return {
        name: np.array([scene(name).clip(0, 6e4) for _ in range(int(count * kind.share))], "f2")
        for name, kind in KINDS.items()
    }


class Examples:
    """Puts scenes under random fields, and records them as a camera would."""

    def __init__(self, scenes: dict[str, np.ndarray]) -> None:
        self.scenes = scenes
        self.noise = np.random.default_rng(0).standard_normal((3 * SIDE, 3 * SIDE), np.float32)

    def __call__(self, rng: Rng) -> Example:
        """Draw one frame or a few, of one kind or of several, under one field."""
        count = rng.choice([1, 2, 4, 8], p=[0.91, 0.045, 0.033, 0.012])
        names = rng.choice(list(KINDS), count, p=[kind.share for kind in KINDS.values()])
        names = names if rng.random() < 0.3 else names[:1].repeat(count)
        first = KINDS[names[0]]
        field = fields.random_field(
            rng, (first.detail,) * 2, shadows=first.shadows, stops=first.stops
        )
        field *= log_uniform(rng, 0.1, 0.6) if rng.random() < first.faint else 1
        light = np.exp(resized(field - field.max(), SHAPE))
        frames = [thumbnail(*self.frame(rng, name, light)) for name in names]
        observed, usable = zip(*frames, strict=True)
        return Example(
            np.concatenate(observed), resized(field, (GRID, GRID), BOX), np.array(usable)
        )

    def frame(self, rng: Rng, name: str, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Record a scene, with noise, a small offset, clipping, few levels or few pixels."""
        kind, scenes = KINDS[name], self.scenes[name]
        scene = np.rot90(scenes[rng.integers(len(scenes))], rng.integers(4))[:: rng.choice([-1, 1])]
        scene = scene.astype(np.float32, order="C")
        floor, peak = np.percentile(scene[::8, ::8], [15, 99]).tolist()
        floor = max(floor, peak / 200)
        if rng.random() < kind.black and peak > 1.5 and floor > 0.95:
            scene = (scene - 1).clip(0)  # No background at all.
        elif rng.random() < 0.25:
            scene = floor * (scene / floor) ** rng.uniform(0.5, 1.3)
        image = scene * light
        if rng.random() < (0.25 if kind.real else 0.75):
            top, left = rng.integers(2 * SIDE, size=2)
            variance = image * (rng.random() * floor) + floor**2 * log_uniform(rng, 0.02, 1)
            grain = self.noise[top : top + SIDE, left : left + SIDE]
            image += np.sqrt(variance) * grain * log_uniform(rng, 0.004, 0.25)
        if rng.random() < 0.2 and scene.min() > 0:
            image += floor * rng.uniform(-0.02, 0.1)
        if rng.random() < 0.25:
            unit = 1 if name == "nuclei" else peak / log_uniform(rng, 60, 1000)
            image = np.rint(image / unit)
        if rng.random() < 0.08:
            image = np.minimum(image, np.percentile(image[::8, ::8], rng.uniform(80, 100)))
        if rng.random() < 0.3:
            image = resized(image, rng.choice([64, 100, 128, 128, 128, 170], 1).tolist() * 2, BOX)
        valid = np.ones(image.shape, bool)
        if rng.random() < 0.04:
            valid = blurred(specimens.region(rng, len(image)), 0.5) < 0.5
        return image[np.newaxis], valid


def training(
    draw: Callable[[Rng], Example], steps: int, seed: int, checkpoint: Path | None
) -> Iterator[Step]:
    """Train a fresh cascade."""
    return fit(
        illumination_model(np.random.default_rng(seed)),
        draw,
        steps=steps,
        batch=8,
        rate=0.02,
        loss=field_error,
        differentiate=pooled_gradients,
        seed=seed,
        checkpoint=checkpoint,
    )


def main() -> None:
    """Train, writing the model as it stands every 500 steps."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds illumination and noise")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder for the model")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--scenes", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    draw = Examples(draw_scenes(options.data, options.scenes, options.seed))
    losses = []
    with job(workers=options.workers):
        for step in training(draw, options.steps, options.seed, options.checkpoint):
            losses.append(step.loss)
            if step.index % 500 == 0 or step.index == options.steps:
                print(step.index, f"{np.mean(losses[-500:]):.4f}", flush=True)
                info = SOURCES | {"steps": step.index, "seed": options.seed}
                replace(step.model, info=info).save(options.output / "illumination.npz")


if __name__ == "__main__":
    main()
