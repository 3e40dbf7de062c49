"""The kinds of array that go in and come out."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from napari_intrinsic.errors import InputError, InputTypeError


class Array(Protocol):
    """Pixels that are read by integers and slices: NumPy, dask, Zarr, HDF5, a file or a layer."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixels."""

    def __getitem__(self, key: Any, /) -> Any: ...


if TYPE_CHECKING:
    from dask.array import Array as DaskArray
else:
    DaskArray = Array  # dask is slow to import.

ArrayLike: TypeAlias = npt.ArrayLike | Array
FloatArray: TypeAlias = npt.NDArray[np.float32] | DaskArray
"""A result: lazy if the image was a dask array."""

Sink: TypeAlias = Callable[[str, tuple[int, ...], tuple[str, ...]], Array | None]
"""Given a result's name, shape and axes, returns the array to fill, or None for a new one."""


def in_memory(name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> None:
    """Be the sink that gives NumPy arrays, even for a dask image."""


def is_lazy(array: object) -> bool:
    """Say whether this is a dask array, without importing dask."""
    module = sys.modules.get("dask.array")
    return isinstance(array, getattr(module, "Array", ()))


def real_array(array: Any, subject: str) -> Any:
    """Return an array of real numbers, without reading one that is on disk."""
    indexable = isinstance(getattr(array, "dtype", None), np.dtype) and np.shape(array)
    if not indexable or isinstance(array, Sequence | np.matrix):
        try:
            array = np.asarray(array)
        except ValueError as error:
            raise InputError(f"{subject} is no array: {error}") from None
    if array.dtype.kind not in "biuf":
        advice = {
            "c": "Take its magnitude or its real part first.",
            "U": "If this is a file name, read the file first with read_image.",
        }.get(array.dtype.kind, "Pass an array of integers or floats.")
        raise InputTypeError(
            f"{subject} must hold real numbers, but its dtype is {array.dtype}. {advice}"
        )
    if np.isnan(array.shape).any():
        raise InputError(f"{subject} has chunks of unknown size. Call its compute_chunk_sizes().")
    return array
