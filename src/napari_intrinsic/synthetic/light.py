"""Light a height field: lamps with cast shadows, the sky, bounced light and gloss."""

import math

import numpy as np

from napari_intrinsic.synthetic import patterns
from napari_intrinsic.synthetic.paint import tint
from napari_intrinsic.synthetic.patterns import Rng, blurred, log_uniform


def illuminate(
    rng: Rng, height: np.ndarray, normals: np.ndarray, albedo: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a lighting, from one hard lamp in a dark room to an overcast day.

    Parameters
    ----------
    rng : numpy.random.Generator
    height : (H, W) ndarray
    normals : (3, H, W) ndarray
        Unit vectors along columns, along rows and towards the camera.
    albedo : (3, H, W) ndarray
        Colours the bounced light.

    Returns
    -------
    light : (3, H, W) ndarray
        The light that arrives at each pixel.
    gloss : (H, W) ndarray
        What a glossy coat would mirror into the camera.
    """
    colourfulness = log_uniform(rng, 0.03, 0.35)
    direct, gloss = _lamp(rng, height, normals)
    if rng.random() < 0.25:
        direct *= _shadow_from_outside(rng, height)
    light = direct * tint(rng, colourfulness / 2)
    if rng.random() < 0.35:
        light += (
            _lamp(rng, height, normals)[0] * log_uniform(rng, 0.04, 0.8) * tint(rng, colourfulness)
        )
    openness = _openness(height)
    side = np.tensordot(rng.normal(0, 0.25, 2).astype(np.float32), normals[:2], 1)
    sky = openness * np.maximum(0.7 + 0.3 * normals[2] + side, 0.2)
    reach = log_uniform(rng, 6, 30)
    bounce = blurred(albedo * light, reach).clip(0) * (1.05 - openness) * rng.uniform(0.15, 0.8)
    light += bounce + sky * log_uniform(rng, 0.015, 0.8) * tint(rng, colourfulness)
    falloff = np.exp(patterns.noise(rng, height.shape, 300) * rng.uniform(0, 0.3))
    return light * falloff, gloss * falloff


def horizon(height: np.ndarray, azimuth: float, growth: float = 1.12) -> np.ndarray:
    """Return the elevation of the skyline from each pixel, looking along `azimuth`.

    The distance between the points that are tried grows by the factor `growth`.
    """
    rows, columns = height.shape
    reach = max(rows, columns) // 2
    padded = np.pad(height, reach + 1, mode="edge")
    tangent = np.zeros_like(height)
    distance = 2.0
    while distance < reach:
        top, down = divmod(reach + 1 + distance * math.sin(azimuth), 1)
        left, right = divmod(reach + 1 + distance * math.cos(azimuth), 1)
        seen = padded[int(top) : int(top) + rows + 1, int(left) : int(left) + columns + 1]
        seen = seen[:-1] + down * (seen[1:] - seen[:-1])
        seen = seen[:, :-1] + right * (seen[:, 1:] - seen[:, :-1])
        np.maximum(tangent, (seen - height) / distance, out=tangent)
        distance = max(distance * growth, distance + 1.5)
    return np.arctan(tangent)


def _lamp(rng: Rng, height: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    azimuth, elevation = rng.uniform(0, 2 * math.pi), math.radians(rng.uniform(20, 72))
    radius = log_uniform(rng, 0.02, 0.35)
    level = math.cos(elevation)
    towards = np.array(
        [level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)], np.float32
    )
    facing = np.tensordot(towards, normals, 1)
    # A lamp with a size sets gradually behind the terminator.
    facing = np.maximum(facing, 0) + np.maximum(radius - np.abs(facing), 0) ** 2 / (4 * radius)
    skyline = horizon(height, azimuth, 1.07)
    lit = blurred(patterns.step(elevation - skyline, radius + 0.02), 0.7)
    # Penumbrae are wide far from what casts them, where the surface itself faces the lamp.
    wide = blurred(lit, 1 + 30 * radius).clip(0, 1)
    lit += (wide - lit) * patterns.step(patterns.noise(rng, height.shape, 90) + 0.5, 1.5)
    halfway = towards + np.array([0, 0, 1], np.float32)
    mirrored = np.tensordot(halfway / np.linalg.norm(halfway), normals, 1)
    gloss = np.exp(np.maximum((mirrored - 1) * log_uniform(rng, 10, 300), -20))
    # Rough surfaces look flatter than Lambert's law says.
    return lit * facing ** rng.uniform(0.8, 1.15), lit * gloss


def _openness(height: np.ndarray) -> np.ndarray:
    """Return the share of the sky that each pixel sees."""
    coarse = patterns.resized(height, (height.shape[0] // 2, height.shape[1] // 2)) / 2
    azimuths = np.arange(6) * (math.pi / 3) + 0.3
    hidden = sum(np.sin(horizon(coarse, azimuth, 1.6)) ** 2 for azimuth in azimuths.tolist())
    return patterns.resized(blurred(1 - np.asarray(hidden) / 6.5, 0.7), height.shape).clip(0.05, 1)


def _shadow_from_outside(rng: Rng, height: np.ndarray) -> np.ndarray:
    """Return the light that gets past leaves, bars or a hand outside the picture."""
    if rng.random() < 0.5:
        blocked = patterns.patches(rng, height.shape, log_uniform(rng, 60, 180))
    else:
        field = patterns.fractal(rng, height.shape, log_uniform(rng, 50, 250), 0.35)
        blocked = patterns.step(field - 0.3, 0.03)
    return 1 - blurred(blocked, log_uniform(rng, 3, 20)).clip(0, 1)
