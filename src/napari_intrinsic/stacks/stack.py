"""A user's image with its mask and dark level, read one plane at a time."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.stacks.layout import COLOUR, GREY, UNSET, ChannelAxis, Layout, plane_selector


def is_lazy(array: object) -> bool:
    """Say whether this is a dask array, without importing dask."""
    module = sys.modules.get("dask.array")
    return isinstance(array, getattr(module, "Array", ()))


@dataclass(frozen=True)
class Source:
    """An array that has a plane for each stack index, perhaps by broadcasting."""

    array: Any
    channel_axis: int | None = None

    def block(self, index: tuple[int, ...]) -> np.ndarray:
        """Read the plane at a stack index, keeping every axis."""
        return np.asanyarray(self.array[plane_selector(index, self.array.shape, self.channel_axis)])


@dataclass(frozen=True)
class Stack:
    """A checked image. Making one reads none of the image's pixels.

    ``stack.read(index)`` gives ``(plane, valid)``, and iterating gives those of every plane.
    """

    layout: Layout
    sources: Mapping[str, Source]

    @classmethod
    def of(
        cls,
        image: Any,
        *,
        channel_axis: ChannelAxis = UNSET,
        mask: Any = None,
        dark: Any = 0,
        companions: Mapping[str, Any] | None = None,
    ) -> Self:
        """Check an image and the arrays that go with it.

        Parameters
        ----------
        image : array_like
            Real numbers. Arrays on disk (zarr, HDF5, memory maps) and dask arrays stay there.
        channel_axis : int or None, optional
            The axis of RGB(A) colour.
        mask : array_like, optional
            Non-zero where pixels count. One plane, or one for each plane of the stack.
        dark : float or array_like, optional
            Subtracted from each plane: a number, one for each colour, or a frame.
        companions : mapping, optional
            Further arrays, shaped as a mask may be. Those that are None are dropped.
        """
        image = _real_array(image, "The image")
        layout = Layout.of(image.shape, channel_axis)
        sources = {"image": Source(image, layout.channel_axis), "dark": _dark(dark, layout)}
        for name, array in {"mask": mask, **(companions or {})}.items():
            if array is not None:
                sources[name] = _companion(array, name, layout)
        if mask is not None and isinstance(mask := sources["mask"].array, np.ndarray):
            _require_pixels(mask)
        return cls(layout, sources)

    @property
    def lazy(self) -> bool:
        """Whether the image is a dask array."""
        return is_lazy(self.sources["image"].array)

    def indices(self) -> list[tuple[int, ...]]:
        """List the stack index of each plane. A lone plane has the index ``()``."""
        return list(np.ndindex(self.layout.stack_shape))

    def blocks(self, index: tuple[int, ...]) -> dict[str, np.ndarray]:
        """Read each source's part of one plane, for `prepare`."""
        return {name: source.block(index) for name, source in self.sources.items()}

    def read(self, index: tuple[int, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Return the plane at a stack index and its valid pixels, as `prepare` describes."""
        plane, valid, _ = prepare(self.layout, self.blocks(index))
        return plane, valid

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return map(self.read, self.indices())


def prepare(
    layout: Layout, blocks: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Make a plane, its valid pixels and its companions from what `Stack.blocks` read.

    The plane is a new, contiguous float32 ``(C, H, W)`` array of image minus dark. Invalid
    pixels keep their values, NaN included. A pixel is valid if all its colours are finite
    and it is neither masked nor wholly transparent. A plane may have no valid pixel.
    """
    others = dict(blocks)
    samples = colours_first(others.pop("image"), layout.channel_axis)
    dark = colours_first(others.pop("dark"), layout.channel_axis)
    plane = np.empty((layout.colours, *layout.plane_shape), dtype=np.float32)
    valid, stored = np.empty(layout.plane_shape, bool), np.ma.getdata(samples)
    darks = np.broadcast_to(dark, plane.shape)

    def convert(rows: slice) -> None:
        with np.errstate(over="raise", invalid="ignore"):
            for colour, level, out in zip(
                stored[:, rows], darks[:, rows], plane[:, rows], strict=False
            ):
                np.subtract(colour, level, out=out)
        np.isfinite(plane[:, rows]).all(axis=0, out=valid[rows])

    try:
        in_bands(convert, layout.plane_shape)
    except FloatingPointError:
        raise InputError("The image has values beyond 3e38, float32's limit. Scale it.") from None
    if np.ma.is_masked(samples):
        valid &= ~np.ma.getmaskarray(samples).any(axis=0)
    if len(samples) == 4:
        valid &= stored[3] > 0
    companions = {name: np.reshape(block, layout.plane_shape) for name, block in others.items()}
    if "mask" in companions:
        valid &= companions.pop("mask") != 0
    return plane, valid, companions


def colours_first(block: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """View one plane, which has every axis of its image, as (C, H, W)."""
    block = block[np.newaxis] if channel_axis is None else np.moveaxis(block, channel_axis, 0)
    return block.reshape(len(block), *block.shape[-2:])


def _real_array(array: Any, subject: str) -> Any:
    indexable = isinstance(getattr(array, "dtype", None), np.dtype) and np.ndim(array) > 0
    if not indexable or isinstance(array, Sequence | np.matrix):
        array = np.asarray(array)
    if array.dtype.kind not in "biuf":
        advice = {
            "c": "Take its magnitude or its real part first.",
            "U": "If this is a file name, read the file first.",
        }.get(array.dtype.kind, "Pass an array of integers or floats.")
        raise InputTypeError(
            f"{subject} must hold real numbers, but its dtype is {array.dtype}. {advice}"
        )
    if np.isnan(array.shape).any():
        raise InputError(f"{subject} has chunks of unknown size. Call its compute_chunk_sizes().")
    return array


def _require_pixels(mask: np.ndarray) -> None:
    if not mask.any():
        raise InputError("The mask is empty. It must be non-zero on the pixels to use.")


def _broadcasts(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, wanted) for size, wanted in pairs)


def _companion(array: Any, name: str, layout: Layout) -> Source:
    array = _real_array(array, name)
    whole = layout.shape(GREY)
    if array.shape[-2:] != layout.plane_shape or not _broadcasts(array.shape, whole):
        wanted = " or ".join(map(str, dict.fromkeys([layout.plane_shape, whole])))
        raise InputError(f"{name} has the shape {array.shape}, but the image needs {wanted}.")
    return Source(array)


def _dark(dark: Any, layout: Layout) -> Source:
    """Give the dark level all the image's axes, with length 1 where it does not vary."""
    dark = _real_array(dark, "dark")
    given, whole, axis = dark.shape, layout.shape(COLOUR), layout.channel_axis
    dark = dark if is_lazy(dark) else np.asarray(dark)
    if dark.ndim <= 1 and not np.isfinite(dark).all():
        raise InputError(f"dark must be finite, not {dark}.")
    grey_axes = len(layout.stack_shape) + 2
    if axis is not None and given == (layout.colours,):
        dark = np.moveaxis(dark.reshape(-1, *[1] * grey_axes), 0, axis)
    elif axis is not None and given in (layout.plane_shape, layout.shape(GREY)):
        dark = np.moveaxis(dark[(np.newaxis,) * (len(whole) - dark.ndim)], 0, axis)
    elif not _broadcasts(given, whole):
        raise InputError(
            f"dark has the shape {given}, but the image has the shape {whole}. "
            f"Pass a number, or a frame of {layout.plane_shape}."
        )
    dark = dark[(np.newaxis,) * (len(whole) - dark.ndim)]
    return Source(dark.astype(np.float32, copy=False), axis)
