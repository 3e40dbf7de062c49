"""Scenes under known light, for the tests of illumination."""

import numpy as np

from napari_intrinsic.synthetic.fields import vignette

SHAPE = (150, 190)


def light(shape=SHAPE, centre=(0.2, -0.3), strength=0.4):
    field = np.exp(vignette(shape, strength, centre))
    return field / field.mean()


def cells(seed=0, shape=SHAPE):
    """Evenly lit, noisy discs of several brightnesses on a background of 200."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    scene = np.full(shape, 200.0)
    for row, column in rng.random((25, 2)) * shape:
        scene[np.hypot(y - row, x - column) < rng.uniform(4, 9)] = rng.uniform(600, 1200)
    return (scene + rng.normal(0, 4, shape)).astype(np.float32)


def frames(count, field=None):
    return np.array([cells(seed) for seed in range(count)]) * (light() if field is None else field)


def error(estimate, truth):
    return np.std(np.log(estimate / truth))
