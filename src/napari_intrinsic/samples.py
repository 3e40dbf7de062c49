"""Sample images that need no download: CC0 photographs from scikit-image, and drawn scenes."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import data, draw

from napari_intrinsic.synthetic.fields import vignette
from napari_intrinsic.synthetic.stereo import dome, medal


def photograph() -> NDArray[np.uint8]:
    """Return a cup of coffee on a wooden table, as (400, 600, 3) RGB.

    The photograph is by Rachel Michetti, who released it as CC0.
    """
    return data.coffee()


def noisy_photograph() -> NDArray[np.uint8]:
    """Return a man with a camera, as a sensor would record him in dim light.

    The (512, 512) photograph is by Lav Varshney, who released it as CC0. Photon noise
    and read noise are simulated, with a fixed seed.
    """
    return _recorded(data.camera(), gain=2.0, read_noise=6.0)


def grainy_photograph() -> NDArray[np.uint8]:
    """Return `photograph` with a little simulated noise, so that it has all three layers."""
    return _recorded(photograph(), gain=0.3, read_noise=3.0)


def _recorded(image: NDArray[np.uint8], *, gain: float, read_noise: float) -> NDArray[np.uint8]:
    rng = np.random.default_rng(0)
    photons = rng.poisson(image / gain)
    recorded = gain * photons + rng.normal(0, read_noise, photons.shape)
    return np.clip(recorded.round(), 0, 255).astype(np.uint8)


def uneven_cells() -> NDArray[np.uint16]:
    """Return a simulated time lapse of 48 equally bright nuclei, as (8, 384, 512).

    The light falls to a fifth in one corner, the dye bleaches by 7% a frame, and the
    camera adds an offset of 100.
    """
    rng = np.random.default_rng(0)
    shape = (384, 512)
    light = np.exp(vignette(shape, 0.4, centre=(-0.2, -0.3)))
    centres = (np.indices((6, 8)).reshape(2, -1).T + rng.uniform(0.3, 0.7, (48, 2))) * 64
    outlines = np.column_stack([rng.uniform(9, 15, (48, 2)), rng.uniform(0, np.pi, 48)])
    frames = []
    for time in range(8):
        dye = np.full(shape, 500.0)
        centres += rng.normal(0, 1, centres.shape)
        for (row, column), (height, width, angle) in zip(centres, outlines, strict=True):
            dye[draw.ellipse(row, column, height, width, shape=shape, rotation=angle)] = 1400
        frames.append(100 + rng.poisson(ndimage.gaussian_filter(dye, 1) * light * 0.93**time))
    return np.array(frames, np.uint16)


def firing_cells() -> NDArray[np.uint16]:
    """Return a simulated calcium movie at about two photons a pixel, as (40, 192, 256).

    Ring-shaped cells fire and fade among still fibres, while the field drifts.
    """
    rng = np.random.default_rng(0)
    shape, frames = (212, 276), 40
    ridges = ndimage.gaussian_filter(rng.standard_normal(shape), 7)
    fibres = np.exp(-np.square(8 * ridges / ridges.std()))
    centres = (np.indices((5, 7)).reshape(2, -1).T + rng.uniform(0.2, 0.8, (35, 2))) * 40
    radii = np.hypot(*(np.indices(shape)[:, np.newaxis] - centres.T[..., None, None]))
    radii /= rng.uniform(7, 11, (35, 1, 1))
    cells = np.exp(-(radii**8)) - 0.7 * np.exp(-((1.8 * radii) ** 6))
    rest, calcium, movie = rng.uniform(0.6, 2, 35), np.zeros(35), []
    for time in range(frames):
        calcium = 0.85 * calcium + 4 * (rng.random(35) < 0.03)
        scene = 1.5 + fibres + np.tensordot(rest + calcium, cells, 1)
        movie.append(ndimage.shift(scene, (-0.2 * time, -0.35 * time), order=1)[:192, :256])
    return rng.poisson(movie).astype(np.uint16)


def lit_medal() -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Return a rendered bronze medal under 16 lamps, as linear (16, 384, 384, 3), and the lights.

    It has gloss, cast shadows and noise.
    """
    lights = dome(16)
    linear = (300 * medal().photograph(lights, gloss=0.2)).clip(0, 255)
    return _recorded(linear, gain=0.01, read_noise=0.5), lights
