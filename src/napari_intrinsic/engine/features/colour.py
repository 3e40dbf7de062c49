"""Features for surfaces: the differences in brightness and colour between neighbours.

Differences are the same under any gain, and one that touches an invalid pixel is simply zero,
so nothing has to be painted into a mask.
"""

import numpy as np

from napari_intrinsic.parallel import in_bands

FEATURES = "colour.steps"
"""How a model names `differences`."""

VALUES = (0, 1)
"""The differences in log brightness along x and y, from which the experts take the albedo's."""

DIFFERENCES = (2, 3, 4, 5, 6, 7)
"""The same and those of two chroma planes, compressed so that edges do not drown slopes."""

LEVELS = (8, 9, 10, 11)
"""Brightness, the two chroma planes, and a mark that tells invalid, grey and colour apart."""

CHROMA = (*DIFFERENCES[2:], *LEVELS[1:3])
"""The channels that are zero for a grey plane."""

COUNT = 12

_DIFFERENCE_SCALES = (30.0, 40.0, 60.0)  # Differences are compressed from the inverse of these.
_CHROMA_FLOOR = 0.15  # Of the brightness. Keeps a nearly empty channel from dominating.
_FAINT_COLOUR = 0.01  # A mean scaled difference of chroma below this is rounding, not colour.
_LINES = 100  # Rows on which the colour is judged.


def brightness(observed: np.ndarray) -> np.ndarray:
    """Return the logarithm of the mean colour, given that of each colour."""
    return observed[0] if len(observed) == 1 else np.log(np.exp(observed).mean(axis=0))


def differences(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the `VALUES`, `DIFFERENCES` and `LEVELS` of a grey or colour log image."""
    features = np.empty((COUNT, *valid.shape), np.float32)
    write_differences(observed, valid, colourfulness(observed, valid), features)
    return features


def colourfulness(observed: np.ndarray, valid: np.ndarray) -> float:
    """Say how surely a plane has colour, from 0 to 1."""
    if len(observed) == 1:
        return 0.0
    lines = np.arange(0, len(valid), max(len(valid) // _LINES, 3))
    pairs = np.minimum(lines[:, None] + [0, 1], len(valid) - 1).ravel()
    features = np.empty((COUNT, len(pairs), valid.shape[1]), np.float32)
    write_differences(observed[:, pairs], valid[pairs], 0, features)
    chroma = np.abs(features[DIFFERENCES[2] : DIFFERENCES[-1] + 1, ::2]).mean() / (
        valid[lines].mean() or 1
    )
    return min(1.0, float(chroma) / _FAINT_COLOUR)


def write_differences(
    observed: np.ndarray, valid: np.ndarray, colourful: float, out: np.ndarray
) -> None:
    """Write `differences` into the first channels of `out`, for a plane or a tile of one."""

    def band(rows: slice) -> None:
        # A difference down needs one more row.
        below, features = slice(rows.start, rows.stop + 1), out[:COUNT, rows]
        planes, inside, height = _opponents(observed[:, below]), valid[below], features.shape[1]
        across, down = (inside[:, 1:] & inside[:, :-1])[:height], inside[1:] & inside[:-1]
        for index, plane in enumerate(planes):
            pair = features[DIFFERENCES[2 * index] :][:2]
            pair[0, :, -1] = pair[1, -1] = 0
            np.multiply(np.diff(plane[:height]), across, out=pair[0, :, :-1])
            np.multiply(np.diff(plane, axis=0), down, out=pair[1, : len(down)])
            if index == 0:
                features[: len(VALUES)] = pair
            np.arcsinh(np.multiply(pair, _DIFFERENCE_SCALES[index], out=pair), out=pair)
            np.multiply(plane[:height], valid[rows], out=features[LEVELS[index]])
        if len(planes) == 1:
            features[list(CHROMA)] = 0
        features[LEVELS[3]] = np.where(valid[rows], np.float32(colourful), np.float32(-1))

    in_bands(band, valid.shape)


def _opponents(observed: np.ndarray) -> list[np.ndarray]:
    """Return log brightness and, given colour, orange against blue and green against purple."""
    if len(observed) == 1:
        return [observed[0]]
    linear = np.exp(observed)
    grey = linear.mean(axis=0)
    linear += _CHROMA_FLOOR * grey
    red, green, blue = np.log(linear, out=linear)
    return [np.log(grey), red - blue, green - 0.5 * (red + blue)]
