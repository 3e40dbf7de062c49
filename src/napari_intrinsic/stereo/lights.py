"""Check lights, and describe them to the kernel.

A light is a vector from the surface to the lamp, whose length is the lamp's strength.
"""

from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError

LEAST_SPREAD = 0.025
"""The least `out_of_plane`. Errors in the images grow by about its inverse."""

CAMERA = np.array([0.0, 0.0, 1.0])

MIRROR = np.array([-1, -1, 1], np.float32)
"""Multiplying normals and lights by this turns bumps into dents, and leaves the images."""


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero vectors stay zero."""
    return vectors / np.maximum(length(vectors), 1e-30)[..., None]


def length(vectors: np.ndarray) -> np.ndarray:
    """Return the length along the last axis."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def out_of_plane(lights: np.ndarray) -> float:
    """Return how far the directions spread out of their best plane, from 0 to 1."""
    spreads = np.linalg.svd(unit(lights), compute_uv=False)
    return float(spreads[2] / spreads[0])


def require_three(count: int) -> None:
    """Refuse too few images to fix a normal."""
    if count < 3:
        raise InputError(f"Photometric stereo needs at least three lights, but there are {count}.")


def checked_lights(lights: Any, count: int) -> np.ndarray:
    """Return the lights of `count` images as (count, 3), or say why they cannot fix a normal."""
    try:
        vectors = np.array(lights, dtype=float)
    except (TypeError, ValueError):
        raise InputTypeError(
            "lights must be rows of x, y and z, or the path of a light file."
        ) from None
    if vectors.ndim != 2 or vectors.shape[1] != 3:
        raise InputError(
            f"lights needs a row of x, y and z for each image, but has the shape {vectors.shape}."
        )
    if len(vectors) != count:
        raise InputError(
            f"There are {len(vectors)} lights for {count} images. The counts must match."
        )
    require_three(count)
    if (bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1) | ~vectors.any(axis=1))).size:
        raise InputError(
            f"Light {bad[0] + 1} of {count} has no direction: it is {vectors[bad[0]]}."
        )
    if (spread := out_of_plane(vectors)) < LEAST_SPREAD:
        raise InputError(
            "The lights are coplanar, or nearly so, and cannot fix a normal: they spread out of "
            f"their plane by {spread:.1%}, and {LEAST_SPREAD:.1%} is needed. "
            "Add a lamp well to one side."
        )
    if np.median(vectors[:, 2]) <= 0:
        raise InputError(
            "Most lights lie behind the surface. A light points from the surface to the lamp, "
            "and z points at the camera, so z must be positive."
        )
    return vectors


def checked_strengths(strengths: Any, count: int, colours: int) -> np.ndarray:
    """Return the strength of each lamp in each colour."""
    given = np.ones(count) if strengths is None else np.asarray(strengths, dtype=float)
    if given.shape not in ((count,), (count, 1), (count, 3)):
        raise InputError(
            f"strengths needs a number or an RGB row for each of the {count} images, but has the "
            f"shape {given.shape}."
        )
    if not (np.isfinite(given) & (given > 0)).all():
        raise InputError("Every one of the strengths must be a positive number.")
    given = given.reshape(count, -1)
    return np.broadcast_to(
        given if colours == 3 else given.mean(1, keepdims=True), (count, colours)
    )
