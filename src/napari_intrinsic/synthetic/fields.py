"""Uneven light as instruments and lamps make it. Each function returns a log field."""

import numpy as np
from PIL import Image, ImageDraw

from napari_intrinsic.synthetic.patterns import Rng, Shape, blurred, log_uniform, resized, step

_SHADOW_SIDE = 128


def _coordinates(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return y as a column and x as a row, each from -1 to 1."""
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in shape)
    return y[:, None], x


def vignette(shape: Shape, strength: float, centre: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Return a lens's cos⁴ fall-off. A strength of 0.207 halves the corners."""
    y, x = _coordinates(shape)
    return -2 * np.log1p(strength * ((y - centre[0]) ** 2 + (x - centre[1]) ** 2))


def tilt(rng: Rng, shape: Shape, deviation: float) -> np.ndarray:
    """Return a plane whose two slopes are normal."""
    y, x = _coordinates(shape)
    return rng.normal(0, deviation) * y + rng.normal(0, deviation) * x


def mottle(rng: Rng, shape: Shape, grid: int) -> np.ndarray:
    """Return a square grid of normal numbers, enlarged bicubically."""
    return resized(rng.normal(size=(grid, grid)), shape)


def microscope_field(rng: Rng, shape: Shape) -> np.ndarray:
    """Return an off-centre vignette with a tilt and broad blotches."""
    field = vignette(shape, rng.uniform(0.05, 0.6), (rng.normal(0, 0.3), rng.normal(0, 0.3)))
    return field + tilt(rng, shape, 0.15) + mottle(rng, shape, 4) * rng.uniform(0, 0.12)


def beam(rng: Rng, shape: Shape) -> np.ndarray:
    """Return an elliptical spot, from a cone through a Gaussian to a flat top."""
    y, x = _coordinates(shape)
    y, x = y - rng.normal(0, 0.3), x - rng.normal(0, 0.3)
    squared = (y * np.exp(rng.normal(0, 0.3))) ** 2 + (x + y * rng.normal(0, 0.2)) ** 2
    fall = (squared / squared.max()) ** float(rng.choice([0.75, 1, 1, 1, 1.5, 2, 3]))
    depth = log_uniform(rng, 0.3, 2.5)
    return -depth * fall if rng.random() < 0.5 else np.log1p(np.expm1(-depth) * fall)


def field_stop(rng: Rng, shape: Shape) -> np.ndarray:
    """Return the steep, soft edge of an aperture or a well that cuts into the frame."""
    y, x = _coordinates(shape)
    radius, angle = log_uniform(rng, 1.0, 8), rng.uniform(0, 2 * np.pi)
    away = max(radius - rng.uniform(0.3, 1.3), 0)
    inside = radius - np.hypot(y - away * np.sin(angle), x - away * np.cos(angle))
    floor, width = log_uniform(rng, 0.02, 0.6), log_uniform(rng, 0.08, 0.5)
    light = step(inside, width) if rng.random() < 0.5 else 0.5 + 0.5 * np.tanh(1.5 * inside / width)
    return np.log(floor + (1 - floor) * light)


def cast_shadow(rng: Rng, shape: Shape) -> np.ndarray:
    """Return the shadow of something like a hand, a phone or leaves, with its penumbra."""
    sheet = Image.new("F", (_SHADOW_SIDE, _SHADOW_SIDE))
    pen = ImageDraw.Draw(sheet)
    centre = _SHADOW_SIDE * (0.5 + 0.5j + rng.uniform(0.2, 0.7) * np.exp(2j * np.pi * rng.random()))
    size, corners = _SHADOW_SIDE * rng.uniform(0.15, 0.7), rng.choice([3, 4, 4, 7, 20])
    turns = np.exp(2j * np.pi * (np.arange(corners) / corners + rng.random()))
    outline = centre + size * turns * rng.uniform(0.85, 1.15, corners)
    pen.polygon(outline.view(float).tolist(), 1.0)
    inwards = np.angle(_SHADOW_SIDE * (0.5 + 0.5j) - centre)
    for _ in range(rng.integers(7) * rng.integers(2)):
        reach = size + _SHADOW_SIDE * rng.uniform(0.1, 0.5)
        finger = np.array([centre, centre + reach * np.exp(1j * rng.normal(inwards, 0.6))])
        pen.line(finger.view(float).tolist(), 1.0, int(rng.integers(5, 18)))
    sharp = blurred(np.asarray(sheet), log_uniform(rng, 0.6, 5))
    spread = step(tilt(rng, sharp.shape, 1), 1)  # The penumbra widens away from the object.
    cover = resized(sharp + spread * (blurred(sharp, 6 * rng.random() ** 2) - sharp), shape)
    depth = rng.uniform(0.12, 0.7) * np.exp(tilt(rng, shape, 0.15))
    return np.log1p(-(cover * depth).clip(0, 0.85))


def random_field(rng: Rng, shape: Shape, *, shadows: float = 0.1, stops: float = 0.1) -> np.ndarray:
    """Return any of these, weak or strong, or an even field.

    `shadows` and `stops` are the chances of a cast shadow and of a field stop on top.
    """
    kind = rng.random()
    if kind < 0.1:
        field = np.zeros(shape)
    elif kind < 0.62:
        field = microscope_field(rng, shape) * rng.uniform(0.7, 1.25)
    elif kind < 0.78:
        field = microscope_field(rng, shape) * log_uniform(rng, 0.08, 0.7)
    elif kind < 0.84:
        field = vignette(shape, log_uniform(rng, 0.05, 1))
    elif kind < 0.93:
        field = beam(rng, shape) + tilt(rng, shape, 0.1)
    else:
        field = tilt(rng, shape, 0.3) + mottle(rng, shape, 3) * rng.uniform(0, 0.25)
    if kind >= 0.1 and rng.random() < 0.2:
        grid = int(rng.integers(5, 11))
        field = field + mottle(rng, shape, grid) * rng.uniform(0, 0.5 / grid)
    extra = rng.random()
    if extra < shadows + stops:
        make = cast_shadow if extra < shadows else field_stop
        field = field * rng.random() ** 2 + make(rng, shape)
        if rng.random() < 0.2:
            field += make(rng, shape) * rng.random()
    return field.astype(np.float32)
