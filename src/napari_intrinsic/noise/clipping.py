"""Noise that is cut off at black or white, which makes it smaller and shifts its mean."""

import numpy as np
from scipy.special import ndtr

from napari_intrinsic.noise.curve import NoiseCurve, along

Limits = tuple[float | None, float | None]
"""The values at which a plane is clipped, below and above."""

_LEAST_SHARE = 5e-4
_PILE_UP = 5  # Times as many pixels as have the next value. Photon counts of zero have fewer.
_REACH = 4  # Standard deviations within which a limit matters.


def find_limits(patches: np.ndarray) -> Limits:
    """Find the extreme values at which the pixels of some patches pile up."""
    return _pile_at_minimum(patches), None if (top := _pile_at_minimum(-patches)) is None else -top


def _pile_at_minimum(values: np.ndarray) -> float | None:
    if not values.size:
        return None
    lowest = values.min()
    count = np.count_nonzero(values == lowest)
    if count < max(_LEAST_SHARE * values.size, 2 * _PILE_UP):
        return None
    following = np.where(values == lowest, np.inf, values).min()
    return float(lowest) if count > _PILE_UP * np.count_nonzero(values == following) else None


def overshoot(z: np.ndarray) -> np.ndarray:
    """Return the mean of max(z + n, 0) for standard normal n."""
    return z * ndtr(z) + np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


def declip(clean: np.ndarray, limits: Limits, curve: NoiseCurve) -> None:
    """Take out of a denoised channel, in place, the shift that clipping gave its mean."""
    for limit, inward in zip(limits, (1, -1), strict=True):
        if limit is not None:
            sigma = inward * float(np.sqrt(curve.variance(np.array(limit))))
            near = clean < limit + _REACH * sigma if inward > 0 else clean > limit + _REACH * sigma
            true = np.linspace(0, _REACH, 33)
            distance = along((clean[near] - limit) / sigma, overshoot(true), true)
            clean[near] = limit + sigma * np.maximum(distance, 0)
