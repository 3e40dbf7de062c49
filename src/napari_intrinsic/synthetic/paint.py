"""Random albedo: a ground colour under strokes, print, patches and textures."""

import numpy as np

from napari_intrinsic.synthetic import patterns
from napari_intrinsic.synthetic.patterns import Rng, Shape, log_uniform

_MARKS = (
    patterns.strokes,
    patterns.lettering,
    patterns.patches,
    patterns.stripes,
    patterns.blotches,
)
# Real colours vary most between orange and blue, and less between green and purple.
_COLOUR_AXES = np.array([[0.7, 0.0, -0.7], [-0.25, 0.5, -0.25]])


def tint(rng: Rng, strength: float) -> np.ndarray:
    """Draw a colour of shape (3, 1, 1) with mean 1, whose logarithm varies by `strength`."""
    colour = np.exp(rng.normal(0, strength, 2) @ _COLOUR_AXES)
    return (colour / colour.mean()).astype(np.float32)[:, None, None]


def pigment(rng: Rng) -> np.ndarray:
    """Draw an albedo of shape (3, 1, 1): neutral, muted or vivid, and light or dark."""
    colour = tint(rng, rng.choice([0.08, 0.5, 1.3], p=[0.2, 0.35, 0.45]))
    lightness = 0.04 + 0.86 * rng.random() ** 1.2
    return np.maximum(colour / colour.max() * lightness, 0.02)


def paint(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a linear albedo of shape (3, H, W)."""
    ground = tint(rng, 0.1) * rng.uniform(0.55, 0.8) if rng.random() < 0.4 else pigment(rng)
    albedo = ground * np.ones(shape, np.float32)
    if rng.random() < 0.25:
        # The blush of a fruit, or an airbrush: a slow change, mostly of colour.
        field = patterns.fractal(rng, shape, log_uniform(rng, 50, 250), rng.uniform(0.2, 0.6))
        other = ground * tint(rng, 0.8) * rng.uniform(0.4, 1)
        albedo += patterns.step(field, rng.uniform(0.5, 2)) * (other - albedo)
    favourite = rng.choice(5, p=[0.27, 0.2, 0.23, 0.13, 0.17])
    for _ in range(rng.choice(5, p=[0.17, 0.28, 0.25, 0.2, 0.1])):
        mark = _MARKS[favourite if rng.random() < 0.5 else rng.integers(5)]
        albedo = _marked(rng, albedo, mark(rng, shape))
    if rng.random() < 0.4:
        albedo *= _mottling(rng, shape)
    return np.clip(albedo, 0.01, 0.95)


def _marked(rng: Rng, albedo: np.ndarray, stencil: np.ndarray) -> np.ndarray:
    if rng.random() < 0.3:
        stencil = patterns.blurred(stencil, log_uniform(rng, 0.6, 2))
    if rng.random() < 0.3:
        flow = patterns.noise(rng, stencil.shape, log_uniform(rng, 3, 40))
        stencil = stencil * np.clip(0.9 + 0.12 * flow, 0, 1)
    colour = pigment(rng)
    if rng.random() < 0.35:
        # Ink filters what lies under it, where paint covers it.
        return albedo * (1 + stencil * (colour - 1))
    return albedo + stencil * (colour - albedo)


def _mottling(rng: Rng, shape: Shape) -> np.ndarray:
    size = log_uniform(rng, 1.5, 20)
    if rng.random() < 0.3:
        field = patterns.fibres(rng, shape, min(size, 8))
    else:
        field = patterns.fractal(rng, shape, size, rng.uniform(0.6, 1.1))
    # A pigment absorbs some channels more than others.
    return np.exp(field * tint(rng, 0.4) * log_uniform(rng, 0.015, 0.22))
