"""What the classic methods look at."""

import numpy as np
from scipy import fft

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.features.colour import brightness

# The blur's standard deviation, as a share of the image's longer side.
_BLUR = 0.05


def edges(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give, for dx and then dy, the grey difference, its size and the size of its chromatic part.

    A seventh channel is 1 if the plane has no colour at all.
    """
    channels, grey = [], brightness(observed)
    for derivative in GRADIENT:
        differences = np.stack([derivative.respond(colour) for colour in observed])
        difference, chromatic = derivative.respond(grey), differences - differences.mean(axis=0)
        channels += [difference, np.abs(difference), np.linalg.norm(chromatic, axis=0)]
    colourless = np.ptp(observed, axis=0).max(initial=0, where=valid) == 0
    return np.stack([*channels, np.full(valid.shape, colourless)], dtype=np.float32)


def low_pass(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give the grey image, blurred widely over its valid pixels."""
    planes = np.stack([brightness(observed) * valid, valid], dtype=np.float64)
    spectra = fft.dctn(planes, axes=(1, 2))
    rows, columns = (
        np.exp(-0.5 * (np.pi * _BLUR * max(valid.shape) * np.arange(size) / size) ** 2)
        for size in valid.shape
    )
    total, support = fft.idctn(spectra * np.outer(rows, columns), axes=(1, 2))
    return (total / np.maximum(support, 1e-9))[None].astype(np.float32)
