"""Write float32 results, whole or plane by plane."""

import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_intrinsic.errors import FileError, InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.files.image import Geometry
from napari_intrinsic.files.tiff import TiffWriter


class PlaneWriter(Protocol):
    """A file that is being filled."""

    def write(self, index: tuple[int, ...], plane: np.ndarray) -> None:
        """Write the plane at a stack index."""


@contextmanager
def plane_writer(
    path: Path,
    shape: tuple[int, ...],
    geometry: Geometry,
    *,
    provenance: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Iterator[PlaneWriter]:
    """Write a float32 image plane by plane: OME-Zarr if `path` ends in .zarr, else TIFF."""
    with atomic_path(path, overwrite=overwrite) as partial:
        if path.suffix.lower() == ".zarr":
            from napari_intrinsic.files.ome_zarr import ZarrWriter  # zarr is slow to import.

            yield (writer := ZarrWriter(partial, shape, geometry, provenance))
            writer.describe_channels()
        else:
            needed, free = 4 * math.prod(shape), shutil.disk_usage(path.parent).free
            if needed > free:
                raise FileError(
                    f"{path} needs {needed / 1e6:,.1f} MB, but its disk has only "
                    f"{free / 1e6:,.1f} MB free."
                )
            yield TiffWriter(partial, shape, geometry, provenance)


def write_image(
    path: str | os.PathLike[str],
    data: Any,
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
        A plane or a stack, with any RGB colour last. A dask array is computed plane by plane.
    geometry : Geometry, optional
        That of the source, from `read_image`. If `data` has one axis fewer, as shading does,
        it is the colour axis. By default a last axis of length 3 is colour.
    provenance : mapping, optional
        A record to keep in the file. `read_image` gives it back.
    overwrite : bool, optional
        Whether an existing file may be replaced.
    """
    path, shape = Path(path), np.shape(data)
    if path.suffix.lower() not in (".tif", ".tiff", ".zarr"):
        raise InputError(f"{path} must end in .tif or .zarr, the formats that hold float32.")
    if geometry is None:
        geometry = Geometry(("YXS" if shape[2:][-1:] == (3,) else "YX").rjust(len(shape), "Q"))
    geometry = geometry.with_colour(geometry.colour and len(shape) == len(geometry.axes))
    if len(shape) != len(geometry.axes) or 0 in shape or (geometry.colour and shape[-1] != 3):
        raise InputError(f"An array of shape {shape} cannot be saved with axes {geometry.axes}.")
    with plane_writer(path, shape, geometry, provenance=provenance, overwrite=overwrite) as writer:
        for index in np.ndindex(shape[: len(geometry.stack_axes)]):
            writer.write(index, np.asarray(data[index]))
