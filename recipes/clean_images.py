"""Clean scenes for the noise recipes: photographs, micrographs, textures and drawings."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import draw, io

from napari_intrinsic.synthetic import specimens
from napari_intrinsic.synthetic.patterns import Rng, fractal, log_uniform

SOURCES = {
    "data": [
        "Berkeley Segmentation Dataset (Martin and others 2001; Arbeláez and others 2011)",
        "FMD (Zhang and others 2019)",
        "W2S (Zhou and others 2020)",
        "2018 Data Science Bowl (Caicedo and others 2019)",
        "micrographs and stacks from NEUBIAS, CellProfiler, the Allen Institute and others",
        "materials from ambientCG and others",
        "drawn scenes",
    ],
    "terms": "Trained on research data sets that state no licence for other uses.",
}

# The others of that folder are for validation.
MICROGRAPHS = "cells cometassay embryo-transmission microtubules nuclei-with-background nup pcna"
MICROGRAPHS += " saturated-plant tumor worms"


def _read(folder: Path) -> list[np.ndarray]:
    return [io.imread(path).astype(np.float32) for path in sorted(folder.iterdir())]


def resized(image: np.ndarray, scale: float) -> np.ndarray:
    """Resample (H, W) or (H, W, C) with Lanczos's filter."""
    size = [max(round(side * scale), 8) for side in image.shape[1::-1]]
    planes = np.moveaxis(np.atleast_3d(image).astype(np.float32), -1, 0)
    planes = [Image.fromarray(plane).resize(size, Image.Resampling.LANCZOS) for plane in planes]
    return np.dstack(planes) if image.ndim == 3 else np.array(planes[0])


def _grey(image: np.ndarray) -> np.ndarray:
    return (image[..., :3].mean(axis=-1) if image.ndim == 3 else image).astype(np.float32)


class CleanImages:
    """Random crops of the training folders under `data`. Photographs run from 0 to 255."""

    def __init__(self, data: Path) -> None:
        train = data / "noise" / "train"
        colour = _read(train / "colour")
        self.colour = colour + [resized(image, 0.7).clip(0, 255) for image in colour]
        self.grey = _read(train / "grey") + [image.mean(axis=-1) for image in self.colour]
        self.averaged = _read(train / "confocal" / "clean") * 3 + _read(
            train / "widefield" / "clean"
        )
        folder = data / "illumination"
        grainy = [
            tifffile.imread(folder / "micrographs" / f"{n}.tif") for n in MICROGRAPHS.split()
        ] * 5
        grainy += _read(folder / "nuclei" / "train" / "images")[::3]
        for path in sorted((data / "stacks" / "train").glob("*.tif")):
            stack = tifffile.imread(path).astype(np.float32)
            grainy += [part.mean(axis=0) for part in np.array_split(stack, min(len(stack), 8))]
        # Smoothing and reducing leave little of their own noise.
        self.reduced = [resized(ndimage.gaussian_filter(_grey(x), 0.8), 0.6) for x in grainy]
        self.materials = [
            _grey(io.imread(path))
            for path in sorted((data / "surface" / "materials").glob("*/*.jpg"))
        ]

    def photograph(self, rng: Rng, size: int, colour: bool = False) -> np.ndarray:
        """Crop a photograph."""
        return _crop(rng, _one(rng, self.colour if colour else self.grey), size)

    def micrograph(self, rng: Rng, size: int) -> np.ndarray:
        """Crop a micrograph, at any of several magnifications."""
        if rng.random() < 0.5:
            return _crop(rng, _one(rng, self.reduced), size)
        return _crop(rng, _one(rng, self.averaged), size, log_uniform(rng, 0.35, 0.8))

    def texture(self, rng: Rng, size: int) -> np.ndarray:
        """Crop a reduced material or photograph, the kind of picture that is most like noise."""
        images, scale = (
            self.materials if rng.random() < 0.35 else self.grey,
            log_uniform(rng, 0.3, 1),
        )
        crops = [_crop(rng, _one(rng, images), size, scale) for _ in range(5)]
        return max(
            crops, key=lambda crop: np.quantile(np.abs(np.diff(crop[::3])), 0.25) / (crop.std() + 1)
        )

    def scene(self, rng: Rng, size: int) -> np.ndarray:
        """Return any grey scene, from 0 to about 1. Microscopy has the larger share."""
        makers = [
            self.photograph,
            self.texture,
            self.micrograph,
            specimen,
            spots,
            fibres,
            blobs,
            pebbles,
            drawing,
        ]
        scene = makers[rng.choice(9, p=[0.12, 0.11, 0.28, 0.09, 0.09, 0.04, 0.09, 0.12, 0.06])](
            rng, size
        )
        if rng.random() < 0.3:
            scene = ndimage.gaussian_filter(scene, log_uniform(rng, 0.35, 1.5))
        low, high = np.percentile(scene[::2, ::2], [rng.choice([0, 0, 1, 1, 20]), 99.7])
        low = low if rng.random() < 0.7 else min(low, 0)
        scene = (scene - low).clip(0) / (max(high - low, 0.05 * np.ptp(scene)) or 1)
        if (kind := rng.random()) < 0.06:
            scene = (scene + rng.uniform(0, 0.3)) * fringes(rng, size)
        elif kind < 0.085:  # A Bayer mosaic, whose colours vary a little from place to place.
            tints = np.exp(rng.normal(0, 0.5, 3))[[0, 1, 1, 2]].reshape(2, 2)
            tints = np.tile(np.roll(tints, rng.integers(2), 0), (size // 2, size // 2))
            scene = scene * tints ** (1 + 0.4 * fractal(rng, scene.shape, 40, 0.4))
        return (scene + log_uniform(rng, 0.002, 0.3) * (rng.random() < 0.8)).astype(np.float32)


def _one(rng: Rng, images: list[np.ndarray]) -> np.ndarray:
    return images[rng.integers(len(images))]


def _crop(rng: Rng, image: np.ndarray, size: int, scale: float = 1) -> np.ndarray:
    """Cut out a square, turned at random. A picture that is too small is mirrored."""
    reach = round(size / scale) + 1
    top, left = (rng.integers(max(side - reach, 0) + 1) for side in image.shape[:2])
    crop = image[top : top + reach, left : left + reach]
    crop = crop if scale == 1 else resized(crop, scale)
    lacking = [(0, max(size - side, 0)) for side in crop.shape[:2]] + [(0, 0)] * (crop.ndim - 2)
    crop = np.pad(crop, lacking, mode="reflect")[:size, :size]
    return np.rot90(crop, rng.integers(4))[:: rng.choice([-1, 1])]


def specimen(rng: Rng, size: int) -> np.ndarray:
    """Draw cells, tissue, grains, beads or a page."""
    return _crop(rng, specimens.SPECIMENS[rng.choice([0, 0, 0, 1, 2, 3, 4, 5, 6])](rng, 192), size)


def spots(rng: Rng, size: int) -> np.ndarray:
    """Draw stars or molecules, from a few to a crowd, perhaps on a haze."""
    lit = rng.random((size, size)) < log_uniform(rng, 3e-4, 0.04)
    points = lit * np.exp(rng.normal(0, rng.uniform(0, 1.2), lit.shape))
    image = ndimage.gaussian_filter(points, log_uniform(rng, 0.65, 2.5))
    return image + blobs(rng, size) * image.max() * rng.uniform(0, 0.3) * rng.integers(2)


def fibres(rng: Rng, size: int) -> np.ndarray:
    """Draw curved filaments."""
    image = np.zeros((size, size))
    for _ in range(int(log_uniform(rng, 2, 60))):
        turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, rng.uniform(0, 0.06), 2 * size))
        path = (
            rng.uniform(0, size, 2) + np.cumsum(np.c_[np.cos(turns), np.sin(turns)], 0) / 3
        ).astype(int)
        np.add.at(
            image, tuple(path[((path >= 0) & (path < size)).all(axis=1)].T), rng.uniform(0.2, 1)
        )
    return ndimage.gaussian_filter(image, rng.uniform(0.7, 2))


def blobs(rng: Rng, size: int) -> np.ndarray:
    """Draw flat ellipses on black, as cells or as the organs of a phantom."""
    image, radius, nested = (
        np.zeros((size, size)),
        log_uniform(rng, 3, size / 2),
        rng.random() < 0.4,
    )
    for _ in range(int(np.clip(log_uniform(rng, 0.02, 0.5) * size**2 / radius**2, 2, 150))):
        axes = radius * rng.uniform(0.5, 1.2, 2)
        inside = draw.ellipse(*rng.uniform(0, size, 2), *axes, image.shape, rng.uniform(0, 3))
        image[inside] = image[inside] * nested + rng.uniform(0.3, 1)
    return ndimage.gaussian_filter(image, rng.uniform(0, 2)) / (image.max() or 1)


def pebbles(rng: Rng, size: int) -> np.ndarray:
    """Draw dead leaves that cover and shade each other, like gravel, grass or dense tissue."""
    sheet, radius = Image.new("F", (2 * size, 2 * size)), log_uniform(rng, 2.2, 16)
    corners, slender = rng.integers(4, 9), rng.choice([1, 1, 1, 2, 3.5])
    pen, count = ImageDraw.Draw(sheet), min(int(3 * size**2 / radius**2), 7000)
    turns = np.exp(2j * np.pi * (np.arange(corners) + 0.6 * rng.random((count, corners))) / corners)
    outlines = turns.real * slender + 1j * turns.imag / slender * rng.uniform(0.5, 1, (count, 1))
    outlines *= radius * np.exp(
        rng.normal(0, rng.uniform(0.1, 0.5), (count, 1)) + 7j * rng.random((count, 1))
    )
    outlines += rng.uniform(0, 2 * size, (count, 2)).view(complex)
    shadows = outlines + radius * rng.uniform(0.1, 0.4) * np.exp(7j * rng.random())
    greys = rng.beta(*[rng.uniform(1.5, 10)] * 2, count) * np.linspace(rng.random(), 1, count)
    shaded, rim = rng.random() < 0.6, 0.1 if rng.random() < 0.3 else None
    for outline, shadow, grey in zip(
        outlines.view(float).tolist(), shadows.view(float).tolist(), greys.tolist(), strict=True
    ):
        if shaded:
            pen.polygon(shadow, 0.3 * grey)
        pen.polygon(outline, grey, rim)
    image = np.array(sheet.reduce(2))
    return image * np.exp(rng.uniform(0, 0.15) * fractal(rng, image.shape, radius + 2, 0.7))


def fringes(rng: Rng, size: int) -> np.ndarray:
    """Return the pattern of structured illumination, or of a lattice."""
    pattern = np.ones((size, size))
    for _ in range(rng.choice([1, 1, 2])):
        angle, period = rng.uniform(0, np.pi), log_uniform(rng, 2.5, 12)
        across = np.tensordot([np.cos(angle), np.sin(angle)], np.indices((size, size)), 1)
        pattern *= 1 + rng.uniform(0.2, 1) * np.sin(2 * np.pi * across / period)
    return pattern / 2


def drawing(rng: Rng, size: int) -> np.ndarray:
    """Draw print, hatching, checks or stripes, on plain or graded paper."""
    paper = int(rng.integers(256))
    picture = Image.new("L", (size, size), paper)
    pen, pitch = ImageDraw.Draw(picture), int(log_uniform(rng, 2, 30))
    font, kind = ImageFont.load_default(pitch + 6), rng.choice([0, 0, 0, 1, 2, 3])
    for top in range(0, size, pitch + 7 if kind == 0 else pitch):
        ink = int(rng.integers(256))
        if kind == 0:
            pen.text(
                (0, top), "".join(map(chr, rng.integers(32, 123, 70))), (paper + 128) % 256, font
            )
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
