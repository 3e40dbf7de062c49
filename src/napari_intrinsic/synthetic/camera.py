"""What a camera does to a scene: blur, flare, noise, clipping, a tone curve and JPEG."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_intrinsic.synthetic.paint import tint
from napari_intrinsic.synthetic.patterns import Rng, blurred, log_uniform
from napari_intrinsic.synthetic.scenes import Scene


@dataclass(frozen=True)
class Photograph:
    """A recorded image with its truth.

    Attributes
    ----------
    image : (3, H, W) ndarray
        As stored, with white at 1.
    shading : (H, W) ndarray
        The true shading in linear units, as sharp as the image.
    gamma : float
        The image to this power is about linear.
    """

    image: np.ndarray
    shading: np.ndarray
    gamma: float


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


def photograph(rng: Rng, scene: Scene, *, encoded: float = 0.5) -> Photograph:
    """Record a scene with a random camera.

    Parameters
    ----------
    rng : numpy.random.Generator
    scene : Scene
    encoded : float
        The chance of an 8-bit image with a tone curve. The others are linear.

    Returns
    -------
    Photograph
    """
    image, shading = scene.image * tint(rng, 0.12), scene.shading
    if rng.random() < 0.4:
        sigma = log_uniform(rng, 0.4, 1.3)
        image, shading = blurred(image, sigma), blurred(shading, sigma)
    white = float(np.quantile(image.max(axis=0)[scene.mask][::7], 0.99))
    image *= rng.uniform(0.55, 1.05) / white
    if rng.random() < 0.5:
        image += image.mean(axis=(1, 2), keepdims=True) * log_uniform(rng, 0.002, 0.02)
    if rng.random() < 0.6:
        spread = np.sqrt(image + 0.01) * log_uniform(rng, 0.001, 0.015)
        image += spread * rng.standard_normal(image.shape, np.float32)
    if rng.random() >= encoded:
        return Photograph(image, shading, 1.0)
    if rng.random() < 0.7:
        # Between the shadows and white, sRGB is nearer to a square root than to its nominal 2.2.
        image, gamma = encode_srgb(image), 2.05
    else:
        gamma = rng.uniform(1.4, 2.4)
        image = image.clip(0, 1) ** (1 / gamma)
    if rng.random() < 0.65:
        return Photograph(through_jpeg(image, int(rng.integers(70, 98))), shading, gamma)
    return Photograph(np.round(image * 255) / 255, shading, gamma)
