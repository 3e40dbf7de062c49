"""Read the single planes that options name: masks and dark frames."""

import math
from pathlib import Path

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import read_image, read_mask


def mask_plane(path: Path | None) -> np.ndarray | None:
    """Read the mask that applies to every plane, if there is one."""
    if path is None:
        return None
    mask = read_mask(path)
    if mask.ndim > 2:
        raise InputError(f"The mask {path} must be one plane, but its shape is {mask.shape}.")
    if not mask.any():
        raise InputError(f"The mask {path} is empty. It must be white on the pixels to use.")
    return mask


def dark_level(text: str) -> float | np.ndarray:
    """Read a dark level, given as a number or as the file of a dark frame."""
    if Path(text).exists():
        frame = read_image(text)
        if frame.stack_shape:
            raise InputError(f"The dark frame {text} is a stack. Average it to one plane first.")
        return np.ma.getdata(frame.data[..., :3] if frame.geometry.colour else frame.data)
    try:
        level = float(text)
    except ValueError:
        level = math.nan
    if not math.isfinite(level):
        raise InputError(f"--dark {text} is neither a number, such as 100.5, nor a file.")
    return level
