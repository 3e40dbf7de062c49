"""Noise as it comes out of a camera: interpolated, smoothed, tone-mapped and compressed."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.synthetic.patterns import log_uniform


def soften(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Blur (C, n, n) until it is as soft as a photograph at a camera's full resolution."""
    return ndimage.gaussian_filter(image, log_uniform(rng, 0.5, 2.5), axes=(1, 2))


def photograph(rng: np.random.Generator, clean: np.ndarray) -> np.ndarray:
    """Return two JPEG exposures of (3, n, n): one with sensor noise, and one without."""
    linear, level = (clean / 255).clip(0, 1) ** 2.2, log_uniform(rng, 0.012, 0.08)
    bright, colour = (
        correlated_noise(rng, (count, *clean.shape[1:]), widest)[0]
        for count, widest in [(1, 1.0), (3, 3.0)]
    )
    noise = (bright + colour * rng.uniform(0.3, 1.1)) * level
    noisy = linear + noise * np.sqrt(linear + 0.002) * (1 - rng.uniform(0, 0.8) * linear)
    pixels = 255 * np.stack([noisy, linear]).clip(0, 1) ** (1 / 2.2)
    quality = int(rng.integers(65, 86) if rng.random() < 0.6 else rng.integers(86, 101))
    exposures = []
    for exposure in np.moveaxis(pixels, 1, -1).round().astype(np.uint8):
        Image.fromarray(exposure).save(file := io.BytesIO(), "JPEG", quality=quality)
        exposures.append(np.moveaxis(np.asarray(Image.open(file)), -1, 0))
    return np.array(exposures, np.float32)
