"""Lights from their reflections in a mirror sphere."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import read_mask
from napari_intrinsic.progress import tracked
from napari_intrinsic.stereo.lights import CAMERA
from napari_intrinsic.stereo.photographs import Photographs

_LEAST_RADIUS = 5
_LEAST_ROUNDNESS = 0.93
# Nearer the rim, a reflection is of something behind the sphere.
_USABLE_RADIUS = 0.9
_LARGEST_HIGHLIGHT = 0.1


@dataclass(frozen=True)
class Circle:
    """The outline of a sphere, in pixels."""

    row: float
    column: float
    radius: float

    @classmethod
    def of(cls, sphere: Any, shape: tuple[int, int]) -> Self:
        """Take ``(row, column, radius)``, or a mask of the sphere, in an image of some shape."""
        given = read_mask(sphere) if isinstance(sphere, str | os.PathLike) else np.asarray(sphere)
        if given.dtype.kind not in "biuf" or given.shape not in ((3,), shape):
            raise InputError(
                f"sphere must be (row, column, radius) or a mask of the shape {shape}, but is "
                f"{given.dtype} of the shape {given.shape}."
            )
        circle = cls(*given.tolist()) if given.ndim == 1 else cls._around(given != 0)
        inside = 0 <= circle.row < shape[0] and 0 <= circle.column < shape[1]
        if not (inside and _LEAST_RADIUS <= circle.radius < max(shape)):
            raise InputError(
                f"The sphere must lie in the image of {shape} and have a radius of at least "
                f"{_LEAST_RADIUS} pixels, but it is {circle}."
            )
        return circle

    @classmethod
    def _around(cls, mask: np.ndarray) -> Self:
        rows, columns = np.nonzero(mask)
        if not rows.size:
            raise InputError("The sphere is not marked. Draw a circle or a mask over it.")
        circle = cls(rows.mean(), columns.mean(), math.sqrt(rows.size / math.pi))
        distances = np.hypot(rows - circle.row, columns - circle.column)
        if np.mean(distances <= circle.radius + 0.5) < _LEAST_ROUNDNESS:
            raise InputError(
                "The sphere's mask is not one whole disc. Mark a single sphere, out to its edge."
            )
        return circle

    def covers(self, shape: tuple[int, int]) -> np.ndarray:
        """Return the mask of the disc."""
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        return (columns - self.column) ** 2 <= self.radius**2 - (rows - self.row) ** 2


def reflected_lights(photographs: Photographs, circle: Circle) -> np.ndarray:
    """Return a unit light for each photograph, from the highlight on the sphere."""
    top, left = (max(0, int(centre - circle.radius)) for centre in (circle.row, circle.column))
    side = int(2 * circle.radius) + 2
    local = Circle(circle.row - top, circle.column - left, _USABLE_RADIUS * circle.radius)
    # The mask is the object's, and may well leave the sphere out.
    photographs = replace(photographs, mask=np.broadcast_to(True, photographs.mask.shape))
    lights = []
    for lamp in tracked(range(len(photographs))):
        grey = photographs.plane(lamp, slice(top, top + side), slice(left, left + side)).mean(
            axis=0
        )
        if (spot := _highlight(grey, local.covers(grey.shape) & np.isfinite(grey))) is None:
            raise InputError(
                f"The sphere shows no highlight in image {lamp + 1} of {len(photographs)}. "
                "Check that it is marked in the right place, or leave that image out."
            )
        x, y = (spot[1] - local.column) / circle.radius, (local.row - spot[0]) / circle.radius
        normal = np.array([x, y, math.sqrt(1 - x * x - y * y)])
        lights.append(2 * normal[2] * normal - CAMERA)
    return np.array(lights)


def _highlight(grey: np.ndarray, disc: np.ndarray) -> tuple[float, float] | None:
    """Return the centre of the bright patch that holds the most light."""
    if not disc.any():
        return None
    # The blur keeps a hot pixel from outshining the lamp.
    above = np.where(disc, grey - np.median(grey[disc]), 0)
    above = ndimage.gaussian_filter(np.minimum(above, ndimage.rank_filter(above, -2, 3)), 0.7)
    if above.max() <= 5 * np.median(np.abs(above[disc])):
        return None
    excess = np.maximum(above - above.max() / 2, 0) * disc
    labels, _ = ndimage.label(excess)
    patch = labels == np.bincount(labels.ravel(), excess.ravel()).argmax()
    if patch.sum() > _LARGEST_HIGHLIGHT * disc.sum():
        return None
    return ndimage.center_of_mass(excess * patch)
