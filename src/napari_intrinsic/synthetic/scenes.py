"""Render scenes whose shading and albedo are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_intrinsic.errors import InputError
from napari_intrinsic.synthetic import patterns, relief
from napari_intrinsic.synthetic.light import illuminate
from napari_intrinsic.synthetic.paint import paint, pigment, tint
from napari_intrinsic.synthetic.patterns import Rng, Shape, log_uniform

_SUPERSAMPLING = 1.5


@dataclass(frozen=True)
class Material:
    """A scanned surface: linear `albedo` (3, H, W) and `height` (H, W) in pixels."""

    albedo: np.ndarray
    height: np.ndarray


@dataclass(frozen=True)
class Scene:
    """A surface and the light on it, in linear units.

    Attributes
    ----------
    albedo : (3, H, W) ndarray
    light : (3, H, W) ndarray
        The light that arrives, which is coloured.
    gloss : (H, W) ndarray
        Highlights, which add to every channel.
    mask : (H, W) ndarray of bool
        The objects without their background, or all of a scene that has no objects.
    """

    albedo: np.ndarray
    light: np.ndarray
    gloss: np.ndarray
    mask: np.ndarray

    @property
    def image(self) -> np.ndarray:
        """What a perfect camera records, of shape (3, H, W)."""
        return self.albedo * self.light + self.gloss

    @property
    def shading(self) -> np.ndarray:
        """The grey shading, of shape (H, W). Highlights count as shading."""
        return self.light.mean(axis=0) + self.gloss / (self.albedo.mean(axis=0) + 0.1)


def render_scene(
    seed: int | Rng, shape: Shape = (256, 256), *, materials: Sequence[Material] = ()
) -> Scene:
    """Render a random scene: a sheet, one object or a heap of things, under random light.

    Parameters
    ----------
    seed : int or numpy.random.Generator
    shape : tuple of int
        Rows and columns, at least 32 of each.
    materials : sequence of Material, optional
        Scanned surfaces to use beside the drawn ones.

    Returns
    -------
    Scene

    Examples
    --------
    >>> render_scene(0, (64, 96)).image.shape
    (3, 64, 96)
    """
    if min(shape) < 32:
        raise InputError(f"A scene needs at least 32 rows and columns, not {shape}.")
    rng = np.random.default_rng(seed)
    fine = (round(shape[0] * _SUPERSAMPLING), round(shape[1] * _SUPERSAMPLING))
    layers, mask = _arrange(rng, fine, materials)
    height, normals, albedo, coat = layers[0], layers[1:4], layers[4:7], layers[7]
    light, gloss = illuminate(rng, height, normals, albedo)
    albedo, light, gloss, cover = (
        patterns.resized(layer, shape, Image.Resampling.HAMMING)
        for layer in (albedo, light, gloss * coat, mask)
    )
    return Scene(albedo, light, gloss, cover > 0.99)


def _arrange(
    rng: Rng, shape: Shape, materials: Sequence[Material]
) -> tuple[np.ndarray, np.ndarray]:
    """Lay solids on a sheet. Return the layers of `_finished`, and where the solids are."""
    layers = _finished(rng, relief.sheet(rng, shape), materials)
    floor = layers[0].copy()
    mask = np.zeros(shape, bool)
    count = rng.choice([0, 1, 3, 8], p=[0.3, 0.35, 0.2, 0.15])
    for _ in range(count):
        side = int(min(shape) * min(1, rng.uniform(0.85, 1.5) / count**0.4))
        top, left = (rng.integers(length - side + 1) for length in shape)
        box = np.s_[top : top + side, left : left + side]
        height, outline = relief.solid(rng, (side, side))
        lift = float(floor[box].mean()) + side * rng.uniform(0, 0.15)
        solid = _finished(rng, height + lift, materials)
        seen = outline & (solid[0] > layers[0][box])
        np.copyto(layers[:, *box], solid, where=seen)
        mask[box] |= seen
    return layers, mask if mask.mean() > 0.1 else np.ones(shape, bool)


def _finished(rng: Rng, height: np.ndarray, materials: Sequence[Material]) -> np.ndarray:
    """Give a form its surface: stack its height, normals, albedo and glossiness."""
    shape = height.shape
    kind = rng.random()
    if materials and kind < 0.14:
        albedo, bumps = _sample(rng, materials[int(rng.integers(len(materials)))], shape)
    elif kind > 0.95:
        joints = patterns.joints(rng, shape)
        albedo = paint(rng, shape)
        albedo += joints * rng.random() * (pigment(rng) - albedo)
        bumps = relief.detail(rng, shape) - patterns.blurred(joints, 1) * rng.uniform(1, 6)
    else:
        albedo, bumps = paint(rng, shape), relief.detail(rng, shape)
    height = height + bumps
    down, right = np.gradient(height)
    normals = np.stack([-right, -down, np.ones_like(height)]) / np.sqrt(1 + down**2 + right**2)
    coat = np.full(shape, log_uniform(rng, 0.02, 0.4) * (rng.random() < 0.25), np.float32)
    return np.concatenate([height[None], normals, albedo, coat[None]], dtype=np.float32)


def _sample(rng: Rng, material: Material, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Cut a piece of a material, at a random size and in a random colour."""
    rows, columns = material.height.shape
    zoom = max(log_uniform(rng, 0.7, 2.5), shape[0] / rows, shape[1] / columns)
    tall, wide = int(shape[0] / zoom), int(shape[1] / zoom)
    top, left = rng.integers(rows - tall + 1), rng.integers(columns - wide + 1)
    box = np.s_[top : top + tall, left : left + wide]
    albedo = patterns.resized(material.albedo[:, *box], shape) * tint(rng, 0.3)
    albedo *= rng.uniform(0.15, 0.5) / albedo.mean()
    bumps = patterns.resized(material.height[box], shape) * zoom * rng.uniform(0.5, 1.5)
    return albedo.clip(0.01, 0.95), bumps
