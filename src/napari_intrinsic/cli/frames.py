"""Open the files that options name: masks, dark frames and flat fields."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import ImageFile, open_images
from napari_intrinsic.files.reading import marked, only_image
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.stacks import tiling


class _Converted:
    """A plane on disk, of which each window is converted as it is read."""

    def __init__(self, image: ImageFile, convert: Callable[[Any], np.ndarray]) -> None:
        self._data, self._convert = image.data, convert
        corner = self[:1, :1]
        self.shape, self.dtype = image.plane_shape + corner.shape[2:], corner.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._convert(self._data[(slice(None),) * 2 if key is Ellipsis else key[:2]])


class Frames(ExitStack):
    """Reads such files. One that is too large to hold stays open until this is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.paths: dict[str, Path] = {}
        """The file that was given for each option."""

    def opened(self, path: Path) -> ImageFile:
        """Open a file with one image, and read none of it."""
        return only_image(self.enter_context(open_images(path)), path)

    def image(self, option: str, path: Path) -> ImageFile:
        """Return the image that an option names."""
        self.paths[option], image = path, self.opened(path)
        large = math.prod(image.plane_shape) > tiling.LARGEST_WHOLE
        return image if large else replace(image, data=image.data[...])

    def mask(self, path: Path | None, option: str = "mask") -> Any:
        """Return the mask that applies to every plane, if there is one."""
        if path is None:
            return None
        image = self.image(option, path)
        if image.stack_shape:
            raise InputError(
                f"The mask {path} must be one plane, not of the shape {image.data.shape}."
            )
        mask = _plane(image, lambda picture: marked(picture, image.geometry.colour))
        if not any(mask[tile.own].any() for tile in tiling.tiles(mask.shape, *tiling.Tiling())):
            raise InputError(f"The mask {path} is empty. It must be white on the pixels to use.")
        return mask

    def noise(self, option: str, level: Any) -> Any:
        """Return a noise level, or the profile in the file that is given for it."""
        if not isinstance(level, Path):
            return level
        self.paths[option] = level
        return NoiseProfile.load(level)

    def dark(self, text: str) -> Any:
        """Return a dark level, given as a number or as the file of a dark frame."""
        if Path(text).exists():
            image = self.image("dark", Path(text))
            if image.stack_shape:
                raise InputError(
                    f"The dark frame {text} is a stack. Average it to one plane first."
                )
            colours = np.s_[..., :3] if image.geometry.colour else ...
            return _plane(image, lambda picture: np.ma.getdata(picture[colours]))
        try:
            level = float(text)
        except ValueError:
            level = math.nan
        if not math.isfinite(level):
            raise InputError(f"--dark {text} is neither a number, such as 100.5, nor a file.")
        return level


def _plane(image: ImageFile, convert: Callable[[Any], np.ndarray]) -> Any:
    return convert(image.data) if isinstance(image.data, np.ndarray) else _Converted(image, convert)
