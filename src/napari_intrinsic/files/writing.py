"""Write float32 results, whole or piece by piece."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.files.image import Geometry
from napari_intrinsic.files.tiff import TiffWriter
from napari_intrinsic.stacks.arrays import ArrayLike
from napari_intrinsic.stacks.axes import COLOUR
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.memory import require_disk
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import Tiling


def open_writer(
    path: Path, hidden: Path, shape: tuple[int, ...], geometry: Geometry, provenance: Mapping | None
) -> Any:
    """Start the file that will be `path`, as an array to fill and then to ``finish``."""
    if path.suffix.lower() == ".zarr":
        from napari_intrinsic.files.ome_zarr import ZarrWriter  # zarr is slow to import.

        return ZarrWriter(hidden, shape, geometry, provenance)
    require_disk(4 * math.prod(shape), path.parent, str(path), "Make room, or write elsewhere.")
    return TiffWriter(hidden, shape, geometry, provenance)


def copy_into(writer: Any, data: ArrayLike, geometry: Geometry) -> None:
    """Fill a writer from an array, and finish it."""

    def stored(piece: Piece) -> dict[str, np.ndarray]:
        return {"image": np.ma.getdata(piece.blocks["image"])}

    stack = Stack.of(data, channel_axis=-1 if geometry.colour else None)
    driver = Driver(
        stack, {"image": COLOUR}, bytes_per_pixel=24, tiling=Tiling(), out=lambda *_: writer
    )
    driver.map(stored)
    writer.finish()


def write_image(
    path: str | os.PathLike[str],
    data: ArrayLike,
    *,
    geometry: Geometry | None = None,
    provenance: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Save a result as float32, so that Fiji and napari open it with its axes and pixel size.

    Parameters
    ----------
    path : path-like
        Ends in ``.tif``, ``.tiff`` or, for OME-Zarr, ``.zarr``.
    data : array
        A plane or a stack, with any RGB colour last. A dask array is computed piece by piece.
    geometry : Geometry, optional
        That of the source, from `read_image`. If `data` has one axis fewer, as shading does,
        it is the colour axis. By default a last axis of length 3 is colour.
    provenance : mapping, optional
        A record to keep in the file. `read_image` gives it back.
    overwrite : bool, optional
        Whether an existing file may be replaced. A folder is replaced only if it holds nothing
        but a result of this package.

    Returns
    -------
    None
        The file is whole once it is visible.

    Raises
    ------
    OSError
        If the file is in the way or being written by another run, or the disk has no room.

    Examples
    --------
    >>> ni.write_image("albedo.tif", layers.albedo, geometry=file.geometry)  # doctest: +SKIP
    """
    path, shape = Path(path), np.shape(data)
    if path.suffix.lower() not in (".tif", ".tiff", ".zarr"):
        raise InputError(f"{path} must end in .tif or .zarr, the formats that hold float32.")
    if geometry is None:
        geometry = Geometry(("YXS" if shape[2:][-1:] == (3,) else "YX").rjust(len(shape), "Q"))
    geometry = geometry.with_colour(geometry.colour and len(shape) == len(geometry.axes))
    if len(shape) != len(geometry.axes) or 0 in shape or (geometry.colour and shape[-1] != 3):
        raise InputError(f"An array of shape {shape} cannot be saved with axes {geometry.axes}.")
    with atomic_path(path, overwrite=overwrite) as hidden:
        copy_into(open_writer(path, hidden, shape, geometry, provenance), data, geometry)
