"""Read the MIT intrinsic images (Grosse, Johnson, Adelson and Freeman, 2009)."""

import os
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np

from napari_intrinsic.errors import MissingFileError


@dataclass(frozen=True)
class MitObject:
    """One object. All images are linear float32 with full scale at 1, and colour last.

    Attributes
    ----------
    name : str
    image, albedo : (H, W, 3) ndarray
    shading : (H, W) ndarray
    mask : (H, W) ndarray of bool
    lights : tuple of (H, W, 3) ndarray
        The object under other lamps, with highlights, where the folder has those.
    """

    name: str
    image: np.ndarray
    shading: np.ndarray
    albedo: np.ndarray
    mask: np.ndarray
    lights: tuple[np.ndarray, ...] = ()


def read_objects(folder: str | os.PathLike[str]) -> list[MitObject]:
    """Read each subfolder that holds a ``diffuse.png``, in the order of their names."""
    places = sorted(path.parent for path in Path(folder).glob("*/diffuse.png"))
    if not places:
        raise MissingFileError(f"No subfolder of {folder} holds a diffuse.png.")
    return [
        MitObject(
            place.name,
            image=_read(place / "diffuse.png"),
            shading=_read(place / "shading.png"),
            albedo=_read(place / "reflectance.png"),
            mask=_read(place / "mask.png") > 0,
            lights=tuple(map(_read, sorted(place.glob("light*.png")))),
        )
        for place in places
    ]


def _read(path: Path) -> np.ndarray:
    pixels = imagecodecs.png_decode(path.read_bytes())
    return pixels.astype(np.float32) / np.iinfo(pixels.dtype).max
