"""Noise as instruments make it: white, smeared along a scan, or blotchy as from a camera."""

import numpy as np
from scipy import fft

from napari_intrinsic.engine.bands import SHARES, band_map


def correlated_noise(
    rng: np.random.Generator, shape: tuple[int, ...], widest: float = 1.5
) -> tuple[np.ndarray, np.ndarray]:
    """Draw squares (..., n, n) of unit-variance noise with a random spectrum.

    `widest` is the largest blur, in pixels. Returns the noise and
    its variance in each band of `engine.bands`.
    """
    size = shape[-1]
    down, across = np.indices((size, size)) * np.pi / size
    kind = rng.random()
    if kind < 0.3:  # A detector that lags behind the scan, or rings.
        lag = rng.uniform(-0.3, 0.7)
        power = 1 / (1 + lag**2 - 2 * lag * np.cos(across if rng.random() < 0.5 else down))
    else:  # Interpolation, a camera's own smoothing, and sharpening.
        radius = (down**2 + (across * np.exp(rng.normal(0, 0.1))) ** 2) * rng.uniform(
            0.25, widest
        ) ** 2
        power = np.exp(-radius) if kind < 0.65 else (1 + radius) ** -rng.uniform(1, 2.5)
        power = power * (1 + radius * rng.uniform(0, 3) * (rng.random() < 0.3))
        power = power / power.mean() + rng.uniform(0, 1.15) ** 4
    power /= power.mean()
    noise = fft.idctn(rng.standard_normal(shape) * np.sqrt(power), axes=(-2, -1), norm="ortho")
    spectrum = np.bincount(band_map(size).ravel(), power.ravel()) / (SHARES * size**2)
    return noise.astype(np.float32), spectrum
