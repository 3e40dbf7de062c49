"""The loss on which surface models are trained: their scores, and the ghosts that they leave."""

from dataclasses import dataclass

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.metrics import WINDOW, window_sums
from napari_intrinsic.training.closed_loop import Example

_WHOLE = 0.15  # The weight of the whole-image score, beside LMSE's 1.
_GHOSTS = 4.0
_FAINT = (
    0.01  # A wrong difference in log shading counts by its square below this, then by its size.
)
_SOLVED = 1e-3  # Scores far below this need no more effort.


@dataclass(frozen=True, kw_only=True)
class SurfaceExample(Example):
    """An example whose `truth` is the logarithm of the linear shading.

    Attributes
    ----------
    albedo : (H, W) ndarray
        The logarithm of the linear grey albedo. With noise, flare or a tone curve, it is
        not quite the image less the shading.
    scored : (H, W) ndarray of bool
        Where the truth is known.
    gamma : float
        The observed image to this power is about linear.
    """

    albedo: np.ndarray
    scored: np.ndarray
    gamma: float = 1.0


def surface_loss(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score a log shading, and return the score's gradient for it.

    The loss is the root of LMSE and the whole-image score, so that easy examples are
    not drowned by hopeless ones. Both scores overlook faint outlines and all that happens
    in shadows, so the wrong differences between neighbours are added.
    """
    grey = brightness(example.observed)
    if isinstance(example, SurfaceExample):
        albedo, scored, gamma = example.albedo, example.scored & example.valid, example.gamma
    else:
        albedo, scored, gamma = grey - example.truth, example.valid, 1.0
    if not scored.any():
        return 0.0, np.zeros_like(estimate)
    shading = gamma * estimate
    first, d_first = _layer_score(shading, example.truth, scored)
    second, d_second = _layer_score(gamma * grey - shading, albedo, scored)
    root = float(np.sqrt((first + second) / 2 + _SOLVED))
    ghosts, d_ghosts = _wrong_differences(shading - example.truth, scored)
    gradient = (d_first - d_second) / (4 * root) + _GHOSTS * d_ghosts
    return root + _GHOSTS * ghosts, (gamma * gradient).astype(estimate.dtype)


def _layer_score(
    estimate: np.ndarray, truth: np.ndarray, scored: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return both scores of a log layer in one, and their gradient."""
    estimate, truth = _linear(estimate, scored), _linear(truth, scored)
    products = truth * truth, truth * estimate, estimate * estimate
    truths, mixed, estimates = (product.sum() for product in products)
    scale = mixed / estimates
    score = _WHOLE * (1 - scale * mixed / truths)
    gradient = (2 * _WHOLE * scale / truths) * (scale * products[2] - products[1])
    truths, mixed, estimates = (window_sums(product) for product in products)
    if total := truths.sum():
        scales = mixed / (estimates + 1e-30)
        score += 1 - (scales * mixed).sum() / total
        weighted = _spread(scales**2, scored.shape) * products[2]
        gradient += (2 / total) * (weighted - _spread(scales, scored.shape) * products[1])
    return float(score), gradient


def _linear(layer: np.ndarray, scored: np.ndarray) -> np.ndarray:
    shifted = np.subtract(layer, layer[scored].max(), dtype=float)
    return np.exp(shifted, out=np.zeros(layer.shape), where=scored)


def _spread(windows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Give each pixel the sum of the windows that cover it."""
    padded = np.pad(windows, 1)
    cells = padded[:-1, :-1] + padded[1:, :-1] + padded[:-1, 1:] + padded[1:, 1:]
    covered = cells.repeat(WINDOW // 2, axis=0).repeat(WINDOW // 2, axis=1)
    return np.pad(covered, [(0, size % (WINDOW // 2)) for size in shape])


def _wrong_differences(error: np.ndarray, scored: np.ndarray) -> tuple[float, np.ndarray]:
    total, gradient = 0.0, np.zeros_like(error)
    for derivative in GRADIENT:
        difference = np.where(derivative.support(scored), derivative.respond(error), 0)
        size = np.sqrt(difference * difference + _FAINT**2)
        total += float((size - _FAINT).sum())
        derivative.spread(difference / size, gradient)
    count = 2 * int(scored.sum())
    return total / count, gradient / count
