"""Sample images that need no download: CC0 photographs bundled with scikit-image."""

import numpy as np
from numpy.typing import NDArray
from skimage import data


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
    rng = np.random.default_rng(0)
    gain, read_noise = 2.0, 6.0
    photons = rng.poisson(data.camera() / gain)
    recorded = gain * photons + rng.normal(0, read_noise, photons.shape)
    return np.clip(recorded.round(), 0, 255).astype(np.uint8)
