"""What a wrong estimate of the noise would cost, as a Wiener filter shows it.

To take a texture for noise ruins a picture, where to miss noise on a texture loses little. On a
smooth scene it is the other way round. With this loss the estimator errs on the safe side.
"""

import numpy as np
from scipy import fft, ndimage
from scipy.special import log_softmax, softmax

from napari_intrinsic.engine.bands import SHARES, band_map
from napari_intrinsic.noise.estimate import FLOOR
from napari_intrinsic.noise.evidence import BINS, Evidence
from napari_intrinsic.noise.patches import LARGE

ERRORS = np.array([-5, -3, -1.8, -1, -0.5, 0, 0.5, 1, 1.8, 3, 4.5, 6.5, 9], np.float32)
"""Of the log variance, at which the cost is tabulated."""

_PATCHES = 128


def risks(
    evidence: Evidence, outputs: np.ndarray, clean: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Tabulate the rise of the squared error, as a share of it, by (band, `BINS`, `ERRORS`).

    It is measured on large clean patches at these levels. `outputs` are the true ones.
    """
    some = np.s_[:: 1 + len(clean) // _PATCHES]
    bins, band = np.abs(levels[some, None] - evidence.levels).argmin(axis=1), band_map(LARGE)
    units = np.sqrt(evidence.references[bins], dtype="f4")[:, None, None]
    signal = np.square(fft.dctn(clean[some], axes=(1, 2), norm="ortho") / units)
    signal[:, 0, 0] = 0
    signal = ndimage.uniform_filter(signal, 3, axes=(1, 2)).clip(1e-9)
    variances = np.square(np.maximum(np.exp(outputs[0] + ERRORS[:, None] / 2) - FLOOR, 0))
    assumed = variances[:, bins, None, None] * np.exp(outputs[2:, 0])[band]
    [noise] = assumed[ERRORS == 0]
    removed = np.minimum(assumed / (signal + noise), 1)
    errors = (removed**2 * signal + (1 - removed) ** 2 * noise).reshape(len(ERRORS), len(bins), -1)
    weights = (bins == np.arange(BINS)[:, None]) * np.square(units.ravel(), dtype=float)
    table = weights @ (errors @ np.eye(len(SHARES), dtype="f4")[band.ravel()])
    least = table[ERRORS == 0]
    total = least.sum() + 0.02 * weights.sum() * LARGE**2
    return ((table - least).clip(0) / total).T.astype(np.float16).clip(0, 1e4)


def tempered(table: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Lower the cost of missing noise, so that the σ which users read is not too high.

    Only correlated noise needs the push, since its coarse part hides in the scene.
    """
    correlated = np.sqrt(np.square(outputs[2:, 0]) @ SHARES) > 0.3
    steepness = table[..., ERRORS == -0.5].sum(dtype=float)
    factor = (0.8 if correlated else 0.1) / max(steepness, 1)
    return np.where(ERRORS < 0, factor * table, table).astype(np.float16)


def cost(
    estimates: np.ndarray, truths: np.ndarray, tables: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log of the factor by which the error rises, and its gradient.

    The estimates are (members, outputs, planes, `BINS`), and the tables
    (band, planes, `BINS`, `ERRORS`).
    """
    bands = estimates[:, 2:] + np.log(SHARES, dtype="f4")[:, None, None]
    shares = softmax(bands, axis=1)
    total = (bands - log_softmax(bands, axis=1))[:, :1]
    errors = 2 * (estimates[:, :1] - truths[:1]) + estimates[:, 2:] - total - truths[2:]
    within = errors.clip(ERRORS[0], ERRORS[-1])
    piece = np.searchsorted(ERRORS[1:-1], within)
    low, high = (
        np.take_along_axis(tables[np.newaxis], at[..., None], -1)[..., 0].astype("f4")
        for at in (piece, piece + 1)
    )
    slopes = (high - low) / np.diff(ERRORS)[piece]
    rises = low + slopes * (within - ERRORS[piece])
    factor = 1 + rises.sum(axis=(1, 3), keepdims=True)
    slopes *= (within == errors) / factor
    overall = slopes.sum(axis=1, keepdims=True)
    gradient = np.concatenate([2 * overall, 0 * overall, slopes - overall * shares], axis=1)
    return np.log(factor), gradient
