"""Integrate a field of differences."""

import numpy as np
from numpy.typing import ArrayLike

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.progress import Progress, job
from napari_intrinsic.solver.reconstruct import TOLERANCE, reconstruct


def integrate(
    dx: ArrayLike,
    dy: ArrayLike,
    weights: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    mask: ArrayLike | None = None,
    norm: str = "l2",
    tolerance: float = TOLERANCE,
    workers: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Find the image whose differences best fit the given ones.

    Parameters
    ----------
    dx : (H, W - 1) array_like
        Differences along rows, as from ``np.diff(image, axis=1)``.
    dy : (H - 1, W) array_like
        Differences along columns, as from ``np.diff(image, axis=0)``.
    weights : pair of array_like, optional
        How far to trust each difference: numbers or arrays in the shapes of `dx` and `dy`.
        Only ratios matter. Weight 0 ignores a difference, which may then be NaN.
    mask : (H, W) array_like, optional
        Non-zero on the pixels to solve for. The others are filled in smoothly, and
        separate islands are made to meet across the gaps.
    norm : {"l2", "l1"}
        "l1" is slower, and ignores scattered wrong differences rather than smearing them.
    tolerance : float
        The bound on the RMS error, as a share of the solution's RMS.
    workers : int, optional
        The number of threads. All cores by default.
    progress : callable, optional
        Called with the finished share, from 0 to 1. It cancels by raising.

    Returns
    -------
    (H, W) ndarray
        The image, with mean 0 within the mask. It is float32 unless the differences need
        float64.

    Examples
    --------
    >>> integrate([[1.0], [1.0]], [[2.0, 2.0]]).round(3)
    array([[-1.5, -0.5],
           [ 0.5,  1.5]])
    """
    dx, dy = _real("dx", dx), _real("dy", dy)
    if dx.ndim != 2 or dy.shape != (dx.shape[0] - 1, dx.shape[1] + 1):
        raise InputError(
            f"dx must have shape (H, W - 1) and dy (H - 1, W), not {dx.shape} and {dy.shape}. "
            "They are np.diff(image, axis=1) and np.diff(image, axis=0)."
        )
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
    shape = (dx.shape[0], dy.shape[1])
    valid = None if mask is None else _real("mask", mask) != 0
    if valid is not None and valid.shape != shape:
        raise InputError(f"The mask has shape {valid.shape}, but the image has shape {shape}.")
    if valid is not None and not valid.any():
        raise InputError("The mask is empty. Mark at least one pixel, or leave the mask out.")
    with job(workers=workers, progress=progress):
        wx, wy = _weight_pair(weights, dx, dy)
        values, trust = _maps(dx, dy, shape), _maps(wx, wy, shape)
        image = reconstruct(GRADIENT, values, trust, valid, norm=norm, tolerance=tolerance)
        if valid is not None:
            image -= image.mean(where=valid, dtype=float)
        return image


def _real(name: str, array: ArrayLike) -> np.ndarray:
    array = np.asarray(array)
    if array.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _weight_pair(
    weights: tuple[ArrayLike, ArrayLike] | None, dx: np.ndarray, dy: np.ndarray
) -> list[np.ndarray]:
    if weights is None:
        weights = (np.float32(1), np.float32(1))
    if not isinstance(weights, tuple | list) or len(weights) != 2:
        raise InputTypeError("weights must be a pair (wx, wy), in the shapes of dx and dy.")
    pair = [_real("weights", weight) for weight in weights]
    for weight, differences in zip(pair, (dx, dy), strict=True):
        if weight.shape not in ((), differences.shape):
            raise InputError(
                f"The weights have shapes {pair[0].shape} and {pair[1].shape}, but must have "
                f"those of dx and dy, {dx.shape} and {dy.shape}."
            )
    return pair


def _maps(across: np.ndarray, down: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    maps = np.zeros((2, *shape), np.result_type(across, down, np.float32))
    maps[0, :, :-1], maps[1, :-1] = across, down
    return maps
