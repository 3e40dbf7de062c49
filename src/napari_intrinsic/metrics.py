"""Scores for a shading or albedo estimate, which is only known up to a factor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_intrinsic.errors import InputError

WINDOW = 20
"""Side of the windows of the local score, in pixels. They overlap by half."""


@dataclass(frozen=True)
class SurfaceScore:
    """Errors of a decomposition, each the mean of the shading's and the albedo's.

    Attributes
    ----------
    local : float
        LMSE: every window has its own scale.
    whole : float
        The same error with one scale for the whole image.
    """

    local: float
    whole: float


def window_sums(values: np.ndarray, window: int = WINDOW) -> np.ndarray:
    """Sum `values` over each full window, at a stride of half a window."""
    half = window // 2
    rows, columns = values.shape[0] // half, values.shape[1] // half
    cells = values[: rows * half, : columns * half].reshape(rows, half, columns, half)
    cells = cells.sum(axis=1).sum(axis=2)
    return cells[:-1, :-1] + cells[1:, :-1] + cells[:-1, 1:] + cells[1:, 1:]


def local_error(
    truth: ArrayLike, estimate: ArrayLike, *, mask: ArrayLike | None = None, window: int = WINDOW
) -> float:
    """Return the local mean squared error (LMSE) of one layer.

    Parameters
    ----------
    truth, estimate : (H, W) array_like
        The layer in linear units, not its logarithm.
    mask : (H, W) array_like of bool, optional
        The pixels that count.
    window : int
        Even side of the windows. In each, the estimate is scaled to fit the truth.

    Returns
    -------
    float
        The squared error of all windows over the truth's squares: 0 at best, 1 at worst.

    References
    ----------
    R. Grosse, M. Johnson, E. Adelson and W. Freeman, "Ground truth dataset and baseline
    evaluations for intrinsic image algorithms", ICCV 2009.
    """
    products = _products(truth, estimate, mask)
    if window < 2 or window % 2 or window > min(products[0].shape):
        raise InputError(
            f"window must be even and fit into the shape {products[0].shape}, not {window}."
        )
    return _unexplained(*(window_sums(product, window) for product in products))


def whole_error(truth: ArrayLike, estimate: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """Return the error of `local_error` with the whole image as the only window."""
    products = _products(truth, estimate, mask)
    return _unexplained(*(product.sum(keepdims=True) for product in products))


def score_surface(
    true_shading: ArrayLike,
    true_albedo: ArrayLike,
    shading: ArrayLike,
    albedo: ArrayLike,
    *,
    mask: ArrayLike | None = None,
) -> SurfaceScore:
    """Score a decomposition against the truth.

    Parameters
    ----------
    true_shading, shading : (H, W) array_like
    true_albedo, albedo : (H, W) or (H, W, 3) array_like
        Colour is scored by the mean of its channels.
    mask : (H, W) array_like of bool, optional
        The pixels that count.

    Returns
    -------
    SurfaceScore
    """
    layers = [(true_shading, shading), (_grey(true_albedo), _grey(albedo))]
    return SurfaceScore(
        local=sum(local_error(*layer, mask=mask) for layer in layers) / 2,
        whole=sum(whole_error(*layer, mask=mask) for layer in layers) / 2,
    )


def _grey(albedo: ArrayLike) -> np.ndarray:
    return np.atleast_3d(albedo).mean(axis=2, dtype=float)


def _products(
    truth: ArrayLike, estimate: ArrayLike, mask: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    truth, estimate = np.asarray(truth, float), np.asarray(estimate, float)
    inside = np.ones(truth.shape, bool) if mask is None else np.asarray(mask, bool)
    if truth.ndim != 2 or not truth.shape == estimate.shape == inside.shape:
        raise InputError(
            "The truth, the estimate and the mask must be planes of one shape, not "
            f"{truth.shape}, {estimate.shape} and {inside.shape}."
        )
    truth, estimate = np.where(inside, truth, 0), np.where(inside, estimate, 0)
    return truth * truth, truth * estimate, estimate * estimate


def _unexplained(truths: np.ndarray, mixed: np.ndarray, estimates: np.ndarray) -> float:
    if not truths.any():
        raise InputError("The truth is zero wherever it is scored. Check the mask.")
    explained = mixed**2 / np.where(estimates > 0, estimates, 1)
    return float(np.maximum(truths - explained, 0).sum() / truths.sum())
