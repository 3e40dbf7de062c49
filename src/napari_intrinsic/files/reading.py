"""Open an image file of any supported format."""

import math
import os
import threading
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
from napari_intrinsic.stacks.memory import require_memory

_MOST_PLANES = 10**7


class _OnDisk:
    """Pixels that are read when indexed, by any thread, with errors that name their file."""

    def __init__(self, array: Any, path: Path, lock: threading.Lock) -> None:
        self._array, self._path, self._lock = array, path, lock
        self.shape, self.dtype = tuple(array.shape), array.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        with self._lock, _naming(self._path):
            shape = np.broadcast_to(False, self.shape)[key].shape
            needed = math.prod(shape) * self.dtype.itemsize
            require_memory(needed, f"An image of shape {shape}", "Read a part of it.")
            return self._array[key]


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
    image's ``data`` reads what a tuple of stack positions, and then of slices, selects.
    """
    path = Path(path)
    with ExitStack() as files:
        with _naming(path):
            images = _open(path, files)
            if (planes := max(math.prod(image.stack_shape) for image in images)) > _MOST_PLANES:
                raise InputError(f"it declares {planes:,} planes; the limit is {_MOST_PLANES:,}")
        lock = threading.Lock()
        yield [replace(image, data=_OnDisk(image.data, path, lock)) for image in images]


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

    Examples
    --------
    >>> [image.axes for image in ni.read_images("plate.ome.zarr")]  # doctest: +SKIP
    """
    with open_images(path) as images:
        return [replace(image, data=image.data[...]) for image in images]


def read_image(path: str | os.PathLike[str]) -> ImageFile:
    """Read a file that holds one image or stack. See `read_images`.

    Parameters
    ----------
    path : path-like
        Of any format that `read_images` takes.

    Returns
    -------
    ImageFile
        With ``data``, ``axes``, ``channel_axis``, ``geometry`` and ``provenance``.

    Examples
    --------
    >>> file = ni.read_image("coin.png")  # doctest: +SKIP
    >>> layers = ni.decompose(file.data, channel_axis=file.channel_axis)  # doctest: +SKIP
    """
    with open_images(path) as images:
        return replace(only_image(images, path), data=images[0].data[...])


def only_image(images: list[ImageFile], path: str | os.PathLike[str]) -> ImageFile:
    """Return the image of a file that must hold just one."""
    if len(images) > 1:
        raise InputError(f"{path} holds {len(images)} series. Save the one to use by itself.")
    return images[0]


def read_mask(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a mask, which is True where the picture is neither black nor transparent.

    Parameters
    ----------
    path : path-like
        Of any format that `read_images` takes.

    Returns
    -------
    ndarray of bool
        In the picture's shape, without a colour axis.

    Examples
    --------
    >>> clean = ni.denoise(image, mask=ni.read_mask("tissue.png"))  # doctest: +SKIP
    """
    image = read_image(path)
    return marked(image.data, image.geometry.colour)


def marked(picture: np.ndarray, colour: bool) -> np.ndarray:
    """Say where a picture is neither black nor transparent."""
    lit = np.ma.filled(picture != 0, False)
    return np.asarray(lit[..., :3].any(axis=-1) & lit[..., 3:].all(axis=-1)) if colour else lit
