"""Scenes and detectors for ``noise.py``. No model was trained on these pictures."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data, io, transform

Rng = np.random.Generator
Recording = tuple[np.ndarray, np.ndarray]


@cache
def unseen_scenes(folder: Path) -> list[np.ndarray]:
    """Return grey scenes from about 0 to 1, halved so that they have little noise of their own."""
    pictures = [
        io.imread(path) for path in sorted((folder / "noise/validation/fmd/clean").iterdir())
    ]
    names = "astronaut brick coins grass immunohistochemistry page cell"
    pictures += [getattr(data, name)() for name in names.split()]
    scenes = []
    for picture in pictures:
        scene = transform.pyramid_reduce(np.atleast_3d(picture)[:512, :512].mean(axis=-1))
        scenes.append((scene - scene.min()) / np.ptp(scene))
    return scenes


def _additive(rng: Rng, scene: np.ndarray, sigma: float, blur: float = 0) -> Recording:
    noise = ndimage.gaussian_filter(rng.standard_normal(scene.shape), blur)
    return scene + noise * (sigma / noise.std()), scene


def _counted(rng: Rng, scene: np.ndarray, peak: float) -> Recording:
    return rng.poisson(peak * scene).astype(float), peak * scene


def _multiplied(rng: Rng, scene: np.ndarray) -> Recording:
    return rng.gamma(3 * rng.poisson(4 * scene) + 1e-9, 1 / 3) + rng.normal(
        0, 0.1, scene.shape
    ), 4 * scene


def _spiked(rng: Rng, scene: np.ndarray) -> Recording:
    counts, rate = _counted(rng, scene, 60)
    return counts + rng.uniform(100, 2000, scene.shape) * (rng.random(scene.shape) < 0.01), rate


def _zoomed(rng: Rng, scene: np.ndarray) -> Recording:
    noisy, truth = (ndimage.zoom(one, 2) for one in _counted(rng, scene, 25))
    return noisy, truth


def _speckled(rng: Rng, scene: np.ndarray) -> Recording:
    return scene * rng.gamma(4, 0.25, scene.shape), scene


DETECTORS: dict[str, Callable[[Rng, np.ndarray], Recording]] = {
    "Gaussian, σ of 3% of the range": partial(_additive, sigma=0.03),
    "Gaussian, 30%": partial(_additive, sigma=0.3),
    "Correlated Gaussian, 6%": partial(_additive, sigma=0.06, blur=0.7),
    **{f"Poisson, peak {n:g}": partial(_counted, peak=n) for n in (0.1, 1, 10, 1000)},
    "Photomultiplier, peak 4": _multiplied,
    "Poisson with 1% hot pixels": _spiked,
    "Poisson, enlarged twice": _zoomed,
    "Speckle of 4 looks": _speckled,
}
