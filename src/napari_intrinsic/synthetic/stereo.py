"""Stacks of one surface under many lamps, with the true normals, albedo and height.

Directions follow `photometric_stereo`: x to the right, y up the picture, z to the camera.
"""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_intrinsic.synthetic import patterns, relief
from napari_intrinsic.synthetic.light import horizon
from napari_intrinsic.synthetic.paint import paint

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True, eq=False)
class Relief:
    """A surface to photograph.

    Attributes
    ----------
    height : (H, W) ndarray
        In pixels, towards the camera.
    albedo : (H, W) or (H, W, 3) ndarray
    mask : (H, W) ndarray of bool
        Where the object is.
    """

    height: np.ndarray
    albedo: np.ndarray
    mask: np.ndarray

    @property
    def normals(self) -> np.ndarray:
        """Unit vectors, as (H, W, 3)."""
        down, right = np.gradient(self.height)
        normals = np.stack([-right, down, np.ones_like(down)], axis=-1)
        return normals / np.linalg.norm(normals, axis=-1, keepdims=True)

    def photograph(
        self, lights: np.ndarray, *, gloss: float = 0, shininess: float = 60, shadows: bool = True
    ) -> np.ndarray:
        """Return a linear image for each light, with Blinn's highlights and cast shadows."""
        normals, images = self.normals, []
        for light in lights:
            strength = np.linalg.norm(light)
            x, y, z = direction = light / strength
            lit = strength * self.mask * (normals @ direction > 0)
            if shadows:
                lit = lit * patterns.step(
                    math.asin(z) - horizon(self.height, math.atan2(-y, x)), 0.03
                )
            halfway = np.array([x, y, z + 1]) / math.sqrt(2 + 2 * z)
            coat = gloss * np.maximum(normals @ halfway, 0) ** shininess
            images.append((lit.T * (self.albedo.T * (normals @ direction).T + coat.T)).T)
        return np.array(images, np.float32)


def dome(count: int, lowest: float = 30, highest: float = 80) -> np.ndarray:
    """Spread lights evenly between two elevations, in degrees."""
    up = np.linspace(math.sin(math.radians(lowest)), math.sin(math.radians(highest)), count)
    turn = _GOLDEN_ANGLE * np.arange(count)
    return np.column_stack(
        [np.sqrt(1 - up**2) * np.cos(turn), np.sqrt(1 - up**2) * np.sin(turn), up]
    )


def ring(count: int, elevation: float = 45) -> np.ndarray:
    """Place lights evenly round the camera at one elevation, in degrees."""
    turn, up = np.linspace(0, 2 * math.pi, count, endpoint=False), math.radians(elevation)
    return np.column_stack(
        [math.cos(up) * np.cos(turn), math.cos(up) * np.sin(turn), np.full(count, math.sin(up))]
    )


def random_relief(seed: int, size: int = 128) -> Relief:
    """Return a painted solid for an even seed, and a painted sheet for an odd one."""
    rng, shape = np.random.default_rng(seed), (size, size)
    if seed % 2:
        height = rng.uniform(0.04, 0.16) * size * patterns.noise(rng, shape, size / 3)
        mask = np.ones(shape, bool)
    else:
        height, mask = relief.solid(rng, shape)
    height = patterns.blurred(np.asarray(height + relief.detail(rng, shape), np.float32), 1)
    return Relief(height, np.moveaxis(paint(rng, shape), 0, -1), mask)


def medal(size: int = 384) -> Relief:
    """Return a bronze medal with a flower, a legend and patches of patina, on slate."""
    rng, shape = np.random.default_rng(3), (size, size)
    y, x = np.mgrid[1 : -1 : size * 1j, -1 : 1 : size * 1j].astype(np.float32)
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    disc = patterns.step(0.9 - radius, 0.06)
    rim = np.exp(-(((radius - 0.84) / 0.035) ** 2))
    beads = np.exp(-(((radius - 0.53) / 0.018) ** 2)) * np.cos(24 * angle) ** 2
    petals = np.sin(np.pi * np.clip(radius / (0.22 + 0.24 * np.abs(np.cos(4 * angle))), 0, 1)) ** 2
    boss = np.exp(-((radius / 0.09) ** 4))
    design = 0.025 * rim + 0.012 * beads + 0.035 * petals + 0.06 * boss + 0.012 * _legend(size)
    height = size / 2 * disc * (0.04 + 0.08 * (0.81 - radius**2) + design)
    height = patterns.blurred(height + 0.15 * patterns.fractal(rng, shape, size / 30), 0.8)
    patina = patterns.step(patterns.fractal(rng, shape, size / 4, 0.6) - 0.5, 0.3)[..., None]
    bronze = (1 - patina) * [0.62, 0.38, 0.16] + patina * [0.16, 0.36, 0.28]
    albedo = np.where((radius < 0.93)[..., None], bronze, [0.13, 0.14, 0.16])
    return Relief(height, albedo, np.ones(shape, bool))


def _legend(size: int, text: str = "PER LUMEN FORMA * PER UMBRAM VERITAS * ") -> np.ndarray:
    sheet, font = Image.new("L", (size, size)), ImageFont.load_default(size / 11)
    for place, letter in enumerate(text):
        single = Image.new("L", (size, size))
        ImageDraw.Draw(single).text((size / 2, 0.165 * size), letter, 255, font, "mm")
        sheet.paste(255, mask=single.rotate(-360 * place / len(text), Image.Resampling.BICUBIC))
    return patterns.blurred(np.asarray(sheet, np.float32) / 255, size / 400)
