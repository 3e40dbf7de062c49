"""Features for surfaces: the steps in brightness and colour between neighbours.

Steps are the same under any gain, and one that touches an invalid pixel is simply zero,
so nothing has to be painted into a mask.
"""

import numpy as np

from napari_intrinsic.progress import allow_cancel

FEATURES = "colour.steps"
"""How a model names `steps`."""

VALUES = (0, 1)
"""The steps in log brightness along x and y, from which the experts take the albedo's."""

STEPS = (2, 3, 4, 5, 6, 7)
"""The same steps and those of two chroma planes, compressed so that edges do not drown slopes."""

LEVELS = (8, 9, 10, 11)
"""Brightness, the two chroma planes, and a mark that tells invalid, grey and colour apart."""

COUNT = 12

_STEP_SCALES = (30.0, 40.0, 60.0)  # Steps are compressed from the inverse of these.
_CHROMA_FLOOR = 0.15  # Of the brightness. Keeps a nearly empty channel from dominating.
_FAINT_COLOUR = 0.01  # A mean scaled step of chroma below this is rounding, not colour.


def brightness(observed: np.ndarray) -> np.ndarray:
    """Return the logarithm of the mean colour, given that of each colour."""
    return observed[0] if len(observed) == 1 else np.log(np.exp(observed).mean(axis=0))


def steps(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the `VALUES`, `STEPS` and `LEVELS` of a grey or colour log image."""
    features = np.zeros((COUNT, *valid.shape), np.float32)
    planes, mark = features[LEVELS[0] : LEVELS[3]], features[LEVELS[3]]
    _opponents(observed, planes)
    across, down = valid[:, 1:] & valid[:, :-1], valid[1:] & valid[:-1]
    for index, plane in enumerate(planes[: len(observed)]):
        allow_cancel()
        pair = features[STEPS[2 * index] :][:2]
        np.subtract(plane[:, 1:], plane[:, :-1], out=pair[0, :, :-1], where=across)
        np.subtract(plane[1:], plane[:-1], out=pair[1, :-1], where=down)
        allow_cancel()
        if index == 0:
            features[: len(VALUES)] = pair
        np.arcsinh(np.multiply(pair, _STEP_SCALES[index], out=pair), out=pair)
        plane *= valid
    allow_cancel()
    colour = np.abs(features[STEPS[2] : STEPS[-1] + 1, ::3]).mean() / (valid.mean() or 1)
    mark[:] = np.where(valid, np.float32(min(1, colour / _FAINT_COLOUR)), np.float32(-1))
    return features


def _opponents(observed: np.ndarray, out: np.ndarray) -> None:
    """Write log brightness, orange against blue, and green against purple."""
    if len(observed) == 1:
        out[0] = observed[0]
        return
    linear = np.empty_like(observed)
    for colour, plane in zip(observed, linear, strict=True):
        allow_cancel()
        np.exp(colour, out=plane)
    allow_cancel()
    grey = linear.mean(axis=0)
    np.log(grey, out=out[0])
    allow_cancel()
    linear += _CHROMA_FLOOR * grey
    allow_cancel()
    red, green, blue = np.log(linear, out=linear)
    allow_cancel()
    np.subtract(red, blue, out=out[1])
    np.subtract(green, 0.5 * (red + blue), out=out[2])
