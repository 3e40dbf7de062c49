"""Small surfaces with known shapes, for the tests of photometric stereo."""

import numpy as np

from napari_intrinsic.synthetic.stereo import Relief

SHAPE = (60, 80)
ROWS, COLUMNS = np.indices(SHAPE)
EVERYWHERE = np.ones(SHAPE, bool)


def bump(albedo=0.7):
    """A hill 8 pixels high at row 22 and column 52, on a plain."""
    height = 8 * np.exp(-((ROWS - 22) ** 2 + (COLUMNS - 52) ** 2) / (2 * 9**2))
    return Relief(height, albedo * np.ones(SHAPE), EVERYWHERE)


def hills(colour=False):
    """A rippled dome, painted in squares."""
    dome = -((ROWS - 30) ** 2 + (COLUMNS - 40) ** 2) / 180
    height = dome + 3 * np.sin(COLUMNS / 6 + 1) * np.cos(ROWS / 7)
    squares = (ROWS // 13 + COLUMNS // 11) % 3
    paints = np.array([[0.8, 0.5, 0.2], [0.2, 0.4, 0.3], [0.6, 0.7, 0.9]])
    return Relief(height, paints[squares] if colour else paints[squares, 0], EVERYWHERE)


def angles(first, second):
    """Return the angles between vectors, in degrees."""
    sine = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sine, np.sum(np.multiply(first, second), axis=-1)))


def with_mirror_sphere(images, lights, row=14.3, column=15.6, radius=12.0):
    """Paint a dark sphere with a highlight for each light into grey images."""
    images = images.copy()
    disc = np.hypot(ROWS - row, COLUMNS - column) <= radius
    for image, light in zip(images, lights, strict=True):
        halfway = light / np.linalg.norm(light) + [0, 0, 1]
        x, y, _ = radius * halfway / np.linalg.norm(halfway)
        spot = np.exp(-((ROWS - row + y) ** 2 + (COLUMNS - column - x) ** 2) / 3)
        image[disc] = (0.03 + spot)[disc]
    return images, disc
