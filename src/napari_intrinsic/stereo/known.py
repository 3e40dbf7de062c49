"""Normals and albedo under known lights.

References
----------
R. J. Woodham, "Photometric method for determining surface orientation from multiple
images", Optical Engineering 19 (1980).
"""

from typing import NamedTuple

import numpy as np

from napari_intrinsic.kernels import stereo as kernel
from napari_intrinsic.stereo.lights import CAMERA, length, unit
from napari_intrinsic.stereo.photographs import Photographs

METHODS = {"robust": kernel.GLOSSY, "least-squares": kernel.PLAIN}


class Maps(NamedTuple):
    """What each pixel says by itself. Colour and direction are the last axis."""

    normals: np.ndarray
    albedo: np.ndarray
    residual: np.ndarray
    valid: np.ndarray


def lamp_table(lights: np.ndarray, tints: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """Return the kernel's row for each lamp. `tints` are its colours, with a mean of 1."""
    direction, strength = unit(lights), length(lights)
    gains = 1 / (strength[:, None] * tints)
    columns = [direction, unit(direction + CAMERA), strength, ceilings, gains]
    return np.column_stack(columns).astype(np.float32)


def fit_values(values: np.ndarray, lamps: np.ndarray, depth: int) -> np.ndarray:
    """Fit (lamps, colours, pixels) values, and return the kernel's rows."""
    out = np.empty((kernel.ALBEDO + values.shape[1], values.shape[2]), np.float32)
    kernel.fit_pixels(np.ascontiguousarray(values, np.float32), lamps, depth, out)
    return out


def fit_photographs(photographs: Photographs, lamps: np.ndarray, method: str) -> Maps:
    """Fit every pixel of the region. One that says nothing faces the camera, and is black."""
    shape, size = photographs.plane_shape, photographs.region.size
    normals = np.zeros((size, 3), np.float32)
    normals[:, 2] = 1
    albedo = np.zeros((size, photographs.colours), np.float32)
    residual, valid = np.zeros(size, np.float32), np.zeros(size, bool)
    for pixels, values in photographs.bands():
        rows = fit_values(values, lamps, METHODS[method])
        solved = np.isfinite(rows).all(axis=0) & (rows[kernel.ALBEDO :].sum(axis=0) > 0)
        if not solved.all():
            pixels, rows = pixels[solved], rows.compress(solved, axis=1)
        for axis in range(3):
            normals[:, axis][pixels] = rows[axis]
        for colour, row in enumerate(rows[kernel.ALBEDO :]):
            albedo[:, colour][pixels] = np.maximum(row, 0)
        residual[pixels], valid[pixels] = rows[kernel.RESIDUAL], True
    return Maps(
        normals.reshape(*shape, 3),
        albedo.reshape(*shape, -1) if photographs.has_colour_axis else albedo.reshape(shape),
        residual.reshape(shape),
        valid.reshape(shape),
    )
