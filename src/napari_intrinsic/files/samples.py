"""Turn the samples that a file stores into the picture that a viewer shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_intrinsic.files.image import Geometry

# For each EXIF and TIFF orientation: swap the axes, then flip the rows, then flip the columns.
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def swaps_axes(orientation: int) -> bool:
    """Say whether the stored rows are the upright picture's columns."""
    return _ORIENTATIONS.get(orientation, (False,))[0]


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Turn ``(..., H, W, samples)`` as its orientation tag asks."""
    swap, rows, columns = _ORIENTATIONS.get(orientation, (False, False, False))
    samples = samples.swapaxes(-3, -2) if swap else samples
    return samples[..., :: -1 if rows else 1, :: -1 if columns else 1, :]


def stored_window(window: Sequence[slice], sizes: Sequence[int], orientation: int) -> list[slice]:
    """Return the stored rows and columns, of so many each, that an upright window shows."""
    swap, *flips = _ORIENTATIONS.get(orientation, (False, False, False))
    order, lines = -1 if swap else 1, []
    for part, size, flip in zip(window, sizes[::order], flips, strict=True):
        start, stop, _ = part.indices(size)
        lines.append(slice(size - stop, size - start) if flip else slice(start, stop))
    return lines[::order]


def upright_geometry(geometry: Geometry, orientation: int) -> Geometry:
    """Let the pixel size follow the picture when it is turned."""
    other = {"X": "Y", "Y": "X"} if swaps_axes(orientation) else {}
    spacing = {other.get(axis, axis): step for axis, step in geometry.spacing.items()}
    return replace(geometry, spacing=spacing)


def picture(samples: np.ndarray) -> np.ndarray:
    """Give grey, grey with alpha, RGB or RGBA samples the form of `ImageFile.data`."""
    if samples.shape[-1] == 2:
        return np.ma.masked_array(samples[..., 0], samples[..., 1] == 0)
    return samples[..., 0] if samples.shape[-1] == 1 else samples


def inverted(samples: np.ndarray, bits: int) -> np.ndarray:
    """Turn amounts of ink into brightness. Floats run from 0 to 1."""
    if samples.dtype.kind == "i":
        return ~samples
    return (1 if samples.dtype.kind == "f" else 2**bits - 1) - samples


def cmyk_to_rgb(inks: np.ndarray, bits: int) -> np.ndarray:
    """Multiply the light that each ink lets through, without a colour profile."""
    light = inverted(inks, bits)
    if inks.dtype.kind == "f":
        return light[..., :3] * light[..., 3:]
    return np.rint(light[..., :3] * (light[..., 3:] / (2**bits - 1))).astype(inks.dtype)


def palette_colours(colormap: np.ndarray) -> np.ndarray:
    """Return a TIFF palette as rows of RGB, in 8 bits if that is all it holds."""
    colours = colormap.T
    high, low = np.divmod(colours, 256)
    if not high.any():
        return low.astype(np.uint8)
    return high.astype(np.uint8) if ((low == 0) | (low == high)).all() else colours


def is_lookup_table(colours: np.ndarray) -> bool:
    """Say whether a palette is a smooth ramp for showing intensities, not indexed colours."""
    jumps = np.abs(np.diff(colours.astype(float), axis=0)).max(axis=1)
    return bool(jumps.mean() < 0.03 * colours.max())
