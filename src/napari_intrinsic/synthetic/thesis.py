"""The two kinds of synthetic scene in the thesis. A scene is (shading, albedo).

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, sections 3.1.2 and 4.3.5.
"""

import numpy as np
from skimage.draw import polygon2mask
from skimage.transform import downscale_local_mean

from napari_intrinsic.errors import InputError

_SUPERSAMPLING = 4
_LAMP = np.array([0.6, -0.2, 0.77])  # Along columns, along rows and towards the camera.
_AMBIENT = 0.15
_BAR_CONTRAST = np.log(2)
_BAR_SLANT = np.radians(27)


def ellipsoids(rng: np.random.Generator, size: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Render matte ellipsoids that are lit from the right and painted with polygons."""
    points = _grid(size, 2)
    height = np.zeros(points.shape[:2])
    normals = np.tile([0.0, 0.0, 1.0], (*height.shape, 1))
    for _ in range(rng.integers(6, 16)):
        radii = rng.uniform(0.15, 0.6, 2)
        to_ball = _rotation(rng.uniform(0, np.pi)) / radii
        on_ball = (points - rng.uniform(-1, 1, 2)) @ to_ball
        rise = np.sqrt(np.maximum(1 - np.sum(on_ball**2, axis=-1), 0))
        depth = rng.uniform(0.4, 1) * radii.min()
        # Sunk a little into the ground, an ellipsoid has no vertical rim.
        in_front = (surface := depth * (rise - 0.3)) > height
        height[in_front] = surface[in_front]
        normals[in_front] = np.dstack([on_ball @ to_ball.T, rise / depth])[in_front]
    facing = normals @ _LAMP / np.linalg.norm(normals, axis=-1)
    shading = (_AMBIENT + np.maximum(facing, 0)) * _falloff(points)

    albedo = np.full(height.shape, rng.uniform(0.5, 1))
    for _ in range(rng.integers(4, 10)):
        corners = rng.integers(3, 7)
        angles = 2 * np.pi * (np.arange(corners) + rng.uniform(0, 0.6, corners)) / corners
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.08, 0.3, 2)
        outline = outline @ _rotation(rng.uniform(0, 2 * np.pi)) + rng.uniform(0, 1, 2)
        albedo[polygon2mask(albedo.shape, outline * len(albedo))] = rng.uniform(0.25, 1)
    return downscale_local_mean(shading, 2), downscale_local_mean(albedo, 2)


def square_and_bars(angle: float, size: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """Render a square of albedo, crossed by two bars of shading, turned by `angle` radians.

    Both have the same contrast, so an edge alone could be either. Only the corners tell
    them apart, and the junctions, where the bars always slant the same way.
    """
    points = _grid(size, _SUPERSAMPLING) @ _rotation(angle)
    square = np.abs(points).max(axis=-1) < 0.65
    across = (points @ _rotation(_BAR_SLANT))[..., 0]
    bars = np.abs(np.abs(across) - 0.2) < 0.1
    shading, albedo = (
        np.exp(_BAR_CONTRAST * (downscale_local_mean(1.0 * shape, _SUPERSAMPLING) - 1))
        for shape in (bars, square)
    )
    return shading * _falloff(_grid(size, 1)), albedo


def render_set(
    scene: str, count: int, size: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Render `count` scenes of "ellipsoids" or of "bars"."""
    if scene == "ellipsoids":
        return [ellipsoids(rng, size) for _ in range(count)]
    if scene == "bars":
        # Evenly spread, so that no direction of edge is mostly one layer's.
        angles = np.pi * (np.arange(count) / count + rng.random())
        return [square_and_bars(angle, size) for angle in angles]
    raise InputError(f"There is no scene {scene!r}. Choose 'ellipsoids' or 'bars'.")


def _grid(size: int, supersampling: int) -> np.ndarray:
    """Return the (x, y) of each sample, from -1 to 1."""
    axis = np.linspace(-1, 1, size * supersampling)
    return np.stack(np.meshgrid(axis, axis), axis=-1)


def _falloff(points: np.ndarray) -> np.ndarray:
    """Dim the light a little across the scene: a flat maximum would pass for clipping."""
    return 1 + 0.002 * points @ _LAMP[:2]


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
