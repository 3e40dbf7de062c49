"""Open an image file of any supported format."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_intrinsic.errors import (
    FileError,
    InputError,
    MissingFileError,
    UserError,
)
from napari_intrinsic.files import pictures, tiff
from napari_intrinsic.files.finding import is_zarr
from napari_intrinsic.files.image import ImageFile
from napari_intrinsic.stacks import require_memory

_MOST_PLANES = 10**7


class _OnDisk:
    """Pixels that are read when indexed, with errors that name their file."""

    def __init__(self, array: Any, path: Path) -> None:
        self._array, self._path = array, path
        self.shape, self.dtype = tuple(array.shape), array.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        with _naming(self._path):
            shape = self.shape if index is Ellipsis else self.shape[len(index) :]
            needed = math.prod(shape) * self.dtype.itemsize
            require_memory(needed, f"An image of shape {shape}", "Read a part of it.")
            return self._array[index]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        system = type(error) if error.errno else FileError
        kind = MissingFileError if system is FileNotFoundError else system
        raise kind(f"Cannot read {path}: {_sentence(error.strerror or error)}") from error
    except MemoryError as error:
        raise FileError(f"Cannot read {path}: it is too big for the free memory.") from error
    # Given damaged bytes, the decoders raise errors of every kind.
    except Exception as error:
        ours = isinstance(error, UserError) or type(error) is ValueError
        cause = error if ours else f"it is damaged or cut short ({error})"
        raise FileError(f"Cannot read {path}: {_sentence(cause)}") from error


def _sentence(cause: object) -> str:
    return f"{str(cause).rstrip('.')}."


@contextmanager
def open_images(path: str | os.PathLike[str]) -> Iterator[list[ImageFile]]:
    """Open a file to read its images plane by plane.

    This is `read_images` for stacks that do not fit in memory. Within the ``with`` block, each
    image's ``data[index]`` reads the plane at a tuple of stack positions.
    """
    path = Path(path)
    with ExitStack() as files:
        with _naming(path):
            images = _open(path, files)
            if (planes := max(math.prod(image.stack_shape) for image in images)) > _MOST_PLANES:
                raise InputError(f"it declares {planes:,} planes; the limit is {_MOST_PLANES:,}")
        yield [replace(image, data=_OnDisk(image.data, path)) for image in images]


def _open(path: Path, files: ExitStack) -> list[ImageFile]:
    if is_zarr(path):
        from napari_intrinsic.files.ome_zarr import list_images  # zarr is slow to import.

        return list_images(path)
    with path.open("rb") as file:
        start = file.read(4)
    if start in tiff.SIGNATURES:
        return tiff.list_series(files.enter_context(tifffile.TiffFile(path)))
    for signature in pictures.DECODERS:
        if start.startswith(signature):
            return [pictures.read_picture(path, signature)]
    raise InputError(
        "it is not PNG, JPEG, BMP or TIFF. Save it as TIFF" if start else "it is empty"
    )


def read_images(path: str | os.PathLike[str]) -> list[ImageFile]:
    """Read every series of a file.

    Parameters
    ----------
    path : path-like
        PNG, JPEG, BMP, TIFF, OME-TIFF, an ImageJ hyperstack or OME-Zarr. The content decides,
        not the extension.

    Returns
    -------
    list of ImageFile
        Each picture as a viewer shows it: upright, grey or RGB(A), at its full bit depth.

    Raises
    ------
    OSError
        If the file is missing, damaged, of another format or too big for memory.
    """
    with open_images(path) as images:
        return [replace(image, data=image.data[...]) for image in images]


def read_image(path: str | os.PathLike[str]) -> ImageFile:
    """Read a file that holds one image or stack. See `read_images`.

    Examples
    --------
    >>> file = ni.read_image("coin.png")  # doctest: +SKIP
    >>> layers = ni.decompose(file.data, channel_axis=file.channel_axis)  # doctest: +SKIP
    """
    with open_images(path) as images:
        if len(images) > 1:
            raise InputError(f"{path} holds {len(images)} series. Save the one to use by itself.")
        return replace(images[0], data=images[0].data[...])


def read_mask(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a mask, which is True where the picture is neither black nor transparent."""
    image = read_image(path)
    marked = np.ma.filled(image.data != 0, False)
    if image.geometry.colour:
        return np.asarray(marked[..., :3].any(axis=-1) & marked[..., 3:].all(axis=-1))
    return marked
