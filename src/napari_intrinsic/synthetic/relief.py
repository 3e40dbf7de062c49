"""Random height fields: sheets, solids and the fine relief on them.

Heights are in pixels and grow towards the camera. A solid also has an outline.
"""

import numpy as np

from napari_intrinsic.synthetic import patterns
from napari_intrinsic.synthetic.patterns import Rng, Shape, axes, blurred, log_uniform, noise

Solid = tuple[np.ndarray, np.ndarray]
"""A height field, and the mask of the pixels that the solid covers."""


def sheet(rng: Rng, shape: Shape) -> np.ndarray:
    """Return the height of crumpled paper, draped cloth, hilly ground or a flat surface."""
    make = (_crumpled, _draped, _hilly, _flat)[rng.choice(4, p=[0.45, 0.17, 0.13, 0.25])]
    return make(rng, shape) + axes(rng, shape)[0] * rng.uniform(0, 0.4)


def solid(rng: Rng, shape: Shape) -> Solid:
    """Return an object that about fills `shape`."""
    make = (_figurine, _pebble, _vessel, _box, _scrap)
    return make[rng.choice(5, p=[0.36, 0.16, 0.16, 0.14, 0.18])](rng, shape)


def detail(rng: Rng, shape: Shape) -> np.ndarray:
    """Return fine relief: grain, fur, warts, engraving, or nothing."""
    kind = rng.choice(5, p=[0.3, 0.25, 0.15, 0.1, 0.2])
    size = log_uniform(rng, 2.5, 16)
    depth = size * log_uniform(rng, 0.015, 0.25)
    if kind == 0:
        return np.zeros(shape, np.float32)
    if kind == 1:
        relief = patterns.fractal(rng, shape, size, 0.4)
    elif kind == 2:
        relief = blurred(patterns.fibres(rng, shape, size), 0.8)
    elif kind == 3:
        relief = 2 * np.abs(noise(rng, shape, 1.5 * size))
    else:
        stencil = (patterns.strokes, patterns.patches, patterns.blotches)[rng.integers(3)]
        return blurred(stencil(rng, shape), rng.uniform(1, 3.5)) * rng.normal(0, 4)
    if rng.random() < 0.5:
        relief *= patterns.step(noise(rng, shape, 100), 0.7)
    return depth * relief


def _facets(rng: Rng, shape: Shape, size: float) -> np.ndarray:
    """Interpolate random heights linearly over a skewed grid of triangles."""
    u, v = axes(rng, shape)
    u, v = (u + v * rng.uniform(-0.8, 0.8)) / size, v / (size * rng.uniform(0.7, 1.6))
    corners = rng.laplace(0, 0.7, 64 * 64).astype(np.float32)
    row, column = np.floor(u), np.floor(v)
    cell = (64 * row + column).astype(np.intp)
    u, v = u - row, v - column
    first, last = corners.take(cell, mode="wrap"), corners.take(cell + 65, mode="wrap")
    middle = corners.take(cell + np.where(u > v, 64, 1), mode="wrap")
    return size * (first + np.maximum(u, v) * (middle - first) + np.minimum(u, v) * (last - middle))


def _crumpled(rng: Rng, shape: Shape) -> np.ndarray:
    size = log_uniform(rng, 50, 220)
    slope = log_uniform(rng, 0.08, 0.35)
    height = blurred(_facets(rng, shape, size), log_uniform(rng, 0.7, 8)) * slope
    height += _facets(rng, shape, size / 2.5) * slope * rng.uniform(0, 0.4)
    height += noise(rng, shape, size) * size * rng.uniform(0, 0.15)
    for _ in range(rng.integers(2, 14)):
        along, across = axes(rng, shape)
        length = log_uniform(rng, 15, 200)
        reach = length * log_uniform(rng, 0.08, 0.6)
        across += along * along * (rng.normal(0, 0.1) / length)
        tent = np.exp(-np.abs(across) / reach - np.square(along / length))
        height += tent * reach * rng.normal(0, 0.5)
    return blurred(height, rng.uniform(0.5, 1.3))


def _draped(rng: Rng, shape: Shape) -> np.ndarray:
    across = axes(rng, shape)[0]
    height = np.zeros(shape, np.float32)
    for _ in range(3):
        period = log_uniform(rng, 8, 50)
        wave = np.sin(across / period + noise(rng, shape, 8 * period) * rng.uniform(0.5, 2))
        if rng.random() < 0.5:
            wave = np.sqrt(wave * wave + 0.01)
        height += wave * noise(rng, shape, 150) * period * rng.uniform(0.1, 0.6)
    return height


def _hilly(rng: Rng, shape: Shape) -> np.ndarray:
    size = log_uniform(rng, 25, 160)
    height = patterns.fractal(rng, shape, size, rng.uniform(0.15, 0.45))
    return (np.abs(height) if rng.random() < 0.5 else height) * size * rng.uniform(0.1, 0.4)


def _flat(rng: Rng, shape: Shape) -> np.ndarray:
    return noise(rng, shape, 200) * rng.uniform(0, 15)


def _frame(rng: Rng, shape: Shape, wobble: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return slightly warped coordinates from -1 to 1, and their unit in pixels."""
    radius = min(shape) / 2
    u, v = (
        axis / radius + noise(rng, shape, 0.7 * radius) * rng.uniform(0, wobble)
        for axis in axes(rng, shape, centred=True)
    )
    return u, v, radius


def _dome(square: np.ndarray) -> np.ndarray:
    # Going on downwards outside the outline keeps the slope steep at the rim.
    return np.sign(square) * np.sqrt(np.abs(square))


def _pebble(rng: Rng, shape: Shape) -> Solid:
    u, v, radius = _frame(rng, shape, 0.08)
    power = log_uniform(rng, 1.8, 3.5)
    square = 0.8 - np.abs(u) ** power - np.abs(v / rng.uniform(0.6, 1)) ** power
    return _dome(square) * radius * rng.uniform(0.5, 1), square > 0


def _figurine(rng: Rng, shape: Shape) -> Solid:
    """Melt ellipsoids of falling size together, like a body with its head and limbs."""
    u, v, radius = _frame(rng, shape, 0.06)
    height = np.full(shape, -1, np.float32)
    for part in range(rng.integers(4, 16)):
        size = rng.uniform(0.45, 0.75) / (1 + part) ** 0.5
        du, dv = (rng.uniform(-1, 1, 2) * (0.85 - size)).tolist()
        turn = complex(np.exp(2j * np.pi * rng.random()))
        along = (u - du) * turn.real + (v - dv) * turn.imag
        across = (v - dv) * turn.real - (u - du) * turn.imag
        square = size**2 - along**2 * rng.uniform(0.5, 1) - across**2 * log_uniform(rng, 1, 5)
        below = max(float(height.flat[np.argmax(square)]), 0)
        lump = np.where(square > 0, _dome(square) * 0.8 + below * rng.uniform(0.5, 1), -1)
        melt = log_uniform(rng, 0.02, 0.25)
        fillet = np.maximum(melt - np.abs(height - lump), 0) ** 2 / (4 * melt)
        height = np.maximum(height, lump) + fillet * (lump > 0)
    return blurred(np.maximum(height, 0) * radius, log_uniform(rng, 0.8, 3.5)), height > 0


def _vessel(rng: Rng, shape: Shape) -> Solid:
    """Turn a cup, vase or tube, and sometimes show its inside."""
    u, v, radius = _frame(rng, shape, 0.01)
    width = rng.uniform(0.15, 0.55) * (1 + v * rng.normal(0, 0.2))
    width *= 1 + np.sin(v * rng.uniform(2, 9)) * max(0, rng.normal(0, 0.15))
    square = width**2 - u**2
    front = _dome(square)
    tilt = rng.uniform(0, 0.5)
    above_lip = v + tilt * front > 0.6
    outline = (square > 0) & (v + tilt * front > -0.6) & (v - tilt * front < 0.6)
    top = -front if rng.random() < 0.6 else (0.6 - v) / (tilt + 0.1)
    return (np.where(above_lip, top, front) + 0.5) * radius, outline


def _box(rng: Rng, shape: Shape) -> Solid:
    u, v, radius = _frame(rng, shape, 0.005)
    normals = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    near, far = np.full(shape, np.inf, np.float32), np.full(shape, -np.inf, np.float32)
    for nu, nv, nz in normals.tolist():
        middle, half = -(nu * u + nv * v) / nz, rng.uniform(0.25, 0.65) / abs(nz)
        near, far = np.minimum(near, middle + half), np.maximum(far, middle - half)
    return blurred(np.maximum(near + 0.6, -0.5) * radius, log_uniform(rng, 0.6, 3.5)), near > far


def _scrap(rng: Rng, shape: Shape) -> Solid:
    u, v, radius = _frame(rng, shape, 0.07)
    outline = (np.abs(u) < rng.uniform(0.5, 0.8)) & (np.abs(v) < rng.uniform(0.5, 0.8))
    height = sheet(rng, shape)
    return height - height.mean() + 0.2 * radius, outline
