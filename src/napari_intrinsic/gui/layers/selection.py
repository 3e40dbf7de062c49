"""The part of an image layer that a run works on."""

import math
import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from napari.components import Dims
from napari.layers import Image

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.gui.layers.placement import Placement, unit_factors
from napari_intrinsic.gui.layers.storage import LayerSink

Region = tuple[int | slice, ...]
"""One index or slice for each axis of a layer; an RGB layer's colour is no axis."""

_CHUNK_SIDE = 2048


@dataclass(frozen=True, eq=False)
class Selection:
    """All that a worker thread needs of a layer, taken without reading a pixel.

    Attributes
    ----------
    path
        The file that napari read the layer from, if any.
    data
        A NumPy or dask array: stack axes, then the plane, then colour if `rgb`.
    axes
        The layer's axis for each axis of `data`, colour aside.
    placement
        Where the selection lies. It has all the layer's axes, in the layer's order.
    look
        The layer's colormap, contrast limits and gamma.
    whole
        For one plane of a stack, the same rows and columns of all the planes.
    """

    name: str
    source_id: Hashable
    path: str | None
    data: Any
    rgb: bool
    axes: tuple[int, ...]
    region: Region
    level: int
    placement: Placement
    look: dict[str, Any]
    whole: "Selection | None" = None

    @property
    def channel_axis(self) -> int | None:
        """The colour axis of `data`."""
        return -1 if self.rgb else None

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The name of each axis of `data`. One that only has a number is called by that."""
        labels = (self.placement.axis_labels[axis] for axis in self.axes[:-2])
        return (*map(axis_name, labels), *"YX", *"S" * self.rgb)

    def arguments(self) -> dict[str, Any]:
        """Return the keywords that run a public function on `data`, into arrays for layers."""
        return {"axes": self.axis_names, "channel_axis": self.channel_axis, "out": LayerSink()}

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """The lengths of the axes before the plane."""
        return self.data.shape[: len(self.axes) - 2]

    @property
    def plane_shape(self) -> tuple[int, int]:
        """The height and width of a plane."""
        return self.data.shape[len(self.axes) - 2 : len(self.axes)]


def axis_name(*labels: str) -> str:
    """Return the first of an axis's labels that is a name, or else call it by its number."""
    numbers = [label.removeprefix("axis ") for label in labels]
    named = (label for label, n in zip(labels, numbers, strict=True) if not n.lstrip("-").isdigit())
    return next(named, f"axis {numbers[-1]}")


def select(
    layer: Image,
    *,
    region: Any = (),
    level: int = 0,
    plane_axes: Sequence[int] | None = None,
) -> Selection:
    """Select part of a layer. `process_layer` describes the arguments."""
    if not isinstance(layer, Image):
        raise InputTypeError(f"Choose an Image layer, not {type(layer).__name__}.")
    levels = len(layer.level_shapes)
    if not isinstance(level, numbers.Integral) or not 0 <= level < levels:
        raise InputError(f"level must be from 0 to {levels - 1} for this layer, not {level!r}.")
    array = layer.data[level] if layer.multiscale else layer.data
    region = _completed(region, array.shape[: layer.ndim])
    kept = [axis for axis, index in enumerate(region) if isinstance(index, slice)]
    plane = sorted(kept[-2:] if plane_axes is None else plane_axes)
    if len(plane) != 2 or len(set(plane) & set(kept)) != 2:
        raise InputError(
            f"A plane needs two of the axes that region keeps, {kept}, but has the axes {plane}."
        )
    axes = [axis for axis in kept if axis not in plane] + plane
    origin = [index.start if isinstance(index, slice) else index for index in region]
    step = [index.step or 1 if isinstance(index, slice) else 1 for index in region]
    whole = None
    if len(kept) == 2 < layer.ndim:
        everywhere = tuple(slice(None) if isinstance(index, int) else index for index in region)
        whole = select(layer, region=everywhere, level=level, plane_axes=plane)
    return Selection(
        whole=whole,
        name=layer.name,
        source_id=layer.unique_id,
        path=layer.source.path,
        data=taken(array, region, axes),
        rgb=layer.rgb,
        axes=tuple(axes),
        region=region,
        level=int(level),
        placement=Placement.of(layer, level).regridded(origin, step),
        look={
            "colormap": layer.colormap,
            "contrast_limits": tuple(layer.contrast_limits),
            "gamma": layer.gamma,
        },
    )


def _completed(region: Any, shape: tuple[int, ...]) -> Region:
    """Return the region with an entry for each axis and no negative or missing bound."""
    given = list(region) if isinstance(region, tuple) else [region]
    if not any(index is ... for index in given):
        given.append(...)
    gap = next(place for place, index in enumerate(given) if index is ...)
    given[gap : gap + 1] = [slice(None)] * (len(shape) + 1 - len(given))
    misfit = f"region {region!r} does not fit a layer of shape {shape}"
    if len(given) != len(shape):
        raise InputError(f"{misfit}: it has too many axes.")
    completed: list[int | slice] = []
    for index, length in zip(given, shape, strict=True):
        if isinstance(index, numbers.Integral) and -length <= int(index) < length:
            completed.append(int(index) % length)
        elif isinstance(index, slice) and (line := range(length)[index]) and line.step > 0:
            completed.append(slice(line.start, line.stop, index.step))
        else:
            raise InputError(f"{misfit}: use indices inside it, and rising, non-empty slices.")
    return tuple(completed)


def taken(array: Any, region: Region, axes: Sequence[int]) -> Any:
    """Return a region of an array without reading it, with these axes first and any colour last."""
    if not isinstance(array, np.ndarray | da.Array):
        # A Zarr array or the like would be read as soon as it was sliced.
        whole = (*axes[-2:], len(region))
        chunks = tuple(_CHUNK_SIDE if axis in whole else 1 for axis in range(len(array.shape)))
        meta = np.empty((0,) * len(chunks), array.dtype)
        array = da.from_array(array, chunks=chunks, name=False, meta=meta)
    kept, array = sorted(axes), array[region]
    return array.transpose([*map(kept.index, axes), *range(len(kept), array.ndim)])


def displayed_axes(layer: Image, dims: Dims) -> tuple[int, ...]:
    """Return the two axes of the layer that span the plane on screen."""
    offset = dims.ndim - layer.ndim
    return tuple(sorted([axis - offset for axis in dims.order if axis >= offset][-2:]))


def slider_index(layer: Image, dims: Dims, level: int) -> np.ndarray:
    """Return the pixel of a level that the sliders point at."""
    point = np.array(dims.point[-layer.ndim :], float)
    # Newer viewers take the smallest of their layers' units, which world_to_data does not know.
    point *= unit_factors(getattr(dims, "units", None) or layer.units, layer.units)
    position = (np.asarray(layer.world_to_data(point)) + 0.5) / layer.downsample_factors[level]
    return np.clip(np.floor(position), 0, layer.level_shapes[level] - 1).astype(int)


def plane_on_screen(layer: Image, dims: Dims, level: int = 0) -> Region:
    """Return the region of the plane that the sliders show."""
    index = slider_index(layer, dims, level)
    shown = displayed_axes(layer, dims)
    return tuple(slice(None) if axis in shown else int(index[axis]) for axis in range(layer.ndim))


def region_on_screen(layer: Image, dims: Dims, level: int, longest: int) -> Region:
    """Return the region in view, cut down to its middle if a side exceeds `longest`."""
    region = list(plane_on_screen(layer, dims, level))
    zoom = layer.downsample_factors[layer.data_level] / layer.downsample_factors[level]
    for axis in displayed_axes(layer, dims):
        # A view in 3D has no corners on the plane.
        whole = (0, layer.level_shapes[layer.data_level][axis] - 1)
        first, last = layer.corner_pixels[:, axis] if dims.ndisplay == 2 else whole
        length = layer.level_shapes[level][axis]
        if first == last and length > 1:
            raise InputError("The image is out of view. Move it into view to preview it.")
        start = math.floor(first * zoom[axis])
        stop = min(math.ceil((last + 1) * zoom[axis]), int(length))
        start += max(stop - start - longest, 0) // 2
        region[axis] = slice(start, min(stop, start + longest))
    return tuple(region)
