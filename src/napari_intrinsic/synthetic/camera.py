"""What a camera does to a scene: flare, noise, clipping, a tone curve and JPEG."""

import io

import numpy as np
from PIL import Image

from napari_intrinsic.synthetic.paint import tint
from napari_intrinsic.synthetic.patterns import Rng, log_uniform


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Apply the sRGB tone curve to values from 0 to 1."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def decode_srgb(encoded: np.ndarray) -> np.ndarray:
    """Undo `encode_srgb`."""
    encoded = np.maximum(encoded, 0)
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def through_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """Save an image of shape (3, H, W), with white at 1, as an 8-bit JPEG and read it back."""
    pixels = np.round(np.moveaxis(image, 0, -1).clip(0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.moveaxis(np.asarray(Image.open(file), np.float32), -1, 0) / 255


def photograph(rng: Rng, light: np.ndarray, *, encoded: float = 0.5) -> tuple[np.ndarray, float]:
    """Record an image with a random camera.

    Parameters
    ----------
    rng : numpy.random.Generator
    light : (3, H, W) ndarray
        The linear image, with white at 1.
    encoded : float
        The chance of an 8-bit image with a tone curve. The others are linear.

    Returns
    -------
    image : (3, H, W) ndarray
    gamma : float
        The image to this power is about linear.
    """
    image = light * tint(rng, 0.12) * rng.uniform(0.45, 1.05)
    if rng.random() < 0.4:
        image += image.mean(axis=(1, 2), keepdims=True) * log_uniform(rng, 0.002, 0.02)
    if rng.random() < 0.5:
        spread = np.sqrt(image + 0.01) * log_uniform(rng, 0.001, 0.015)
        image += spread * rng.standard_normal(image.shape, np.float32)
    if rng.random() >= encoded:
        return image, 1.0
    if rng.random() < 0.75:
        image, gamma = encode_srgb(image), 2.2
    else:
        gamma = rng.uniform(1.4, 2.4)
        image = image.clip(0, 1) ** (1 / gamma)
    if rng.random() < 0.2:
        # A punchy tone curve crushes the darkest parts to black.
        image = np.maximum(image - rng.uniform(0, 0.08), 0)
    if rng.random() < 0.7:
        return through_jpeg(image, int(rng.integers(70, 98))), gamma
    return np.round(image * 255) / 255, gamma
