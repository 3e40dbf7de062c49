"""Results as layers: how they look, and where they lie."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.layers import Layer
from numpy.typing import NDArray

from napari_intrinsic.gui.layers.selection import Selection

METADATA_KEY = "napari_intrinsic"

_CONTRAST_SAMPLES = 200_000
_TAIL_PERCENT = 0.2
# A larger plane does not fit in a texture, so its layer is multiscale.
_LONGEST_SIDE, _MOST_PIXELS = 2**14, 2**27
_COARSEST_SIDE = 2048


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """One layer to be.

    Attributes
    ----------
    role
        Ends the layer's name, as in "shading".
    look
        Arguments of the layer, such as `stretched` and `diverging` give.
    axes
        The source layer's axis for each axis of `data`, colour aside. By default, those of
        the selection.
    layer_type
        Data of a layer that is not an image are in the pixel coordinates of `axes`.
    """

    role: str
    data: Any
    look: Mapping[str, Any]
    rgb: bool = False
    visible: bool = True
    axes: tuple[int, ...] | None = None
    layer_type: str = "image"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What an action returns.

    Attributes
    ----------
    model
        The model that was used, whose hash the layers record.
    findings
        Plain values for the metadata of each layer, such as the noise estimate.
    summary
        A sentence for the widget's status line.
    extra
        Anything else that the action's own widget wants.
    """

    outputs: list[LayerSpec]
    model: Any = None
    findings: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    extra: Any = None


def stretched(data: Any, *, black: float = np.inf) -> dict[str, Any]:
    """Return contrast limits that span all but outliers, and start at `black` or below."""
    low, high = np.percentile(_finite_sample(data), [_TAIL_PERCENT, 100 - _TAIL_PERCENT])
    low = min(low, black)
    if np.float32(high) <= np.float32(low):
        low, high = (0, 1) if high == 0 else sorted((0, 2 * high))
    return {"contrast_limits": (float(low), float(high))}


def diverging(data: NDArray) -> dict[str, Any]:
    """Return a colormap and contrast limits that put zero in the middle."""
    reach = stretched(np.abs(_finite_sample(data)), black=0)["contrast_limits"][1]
    return {"contrast_limits": (-reach, reach), "colormap": "coolwarm"}


def _finite_sample(data: NDArray) -> NDArray:
    # A regular stride could fall in step with the colours or the rows.
    if data.size > _CONTRAST_SAMPLES:
        picks = np.sort(np.random.default_rng(0).integers(data.size, size=_CONTRAST_SAMPLES))
        data = data[np.unravel_index(picks, data.shape)]
    finite = data[np.isfinite(data)]
    return finite if finite.size else np.zeros(1)


def as_layer(output: LayerSpec, source: Selection, name: str, metadata: dict[str, Any]) -> Layer:
    """Make the layer for an output, lying on its source."""
    axes = source.axes if output.axes is None else output.axes
    placement, dropped = source.placement, 0
    # napari aligns layers by their last axes, so only leading ones can go.
    while dropped < min(axes) and placement.can_drop_first_axis():
        placement, dropped = placement.without_first_axis(), dropped + 1
    keywords = {"name": name, "visible": output.visible, "metadata": metadata, **output.look}
    data = output.data
    if output.layer_type == "image":
        data = _in_layer_axes(data, axes, source, dropped)
        plane = [axis - dropped for axis in source.axes[-2:]]
        large = (
            max(sides := [data.shape[axis] for axis in plane]) > _LONGEST_SIDE
            or math.prod(sides) > _MOST_PIXELS
        )
        data = _pyramid(data, plane) if large else data
        keywords |= {"rgb": output.rgb, "multiscale": large}
    return Layer.create(data, placement.keywords() | keywords, output.layer_type)


def _pyramid(data: NDArray, plane: list[int]) -> list[NDArray]:
    """Return levels that are subsampled views, and so cost no memory."""
    levels, half = [data], tuple(np.s_[:: 1 + (axis in plane)] for axis in range(data.ndim))
    while max(levels[-1].shape[axis] for axis in plane) > _COARSEST_SIDE:
        levels.append(levels[-1][half])
    return levels


def _in_layer_axes(
    data: NDArray, axes: tuple[int, ...], source: Selection, dropped: int
) -> NDArray:
    """Put the axes in the layer's order, and repeat the data along those pooled away."""
    data = data.transpose(*np.argsort(axes), *range(len(axes), data.ndim))
    missing = [axis for axis in range(dropped, source.placement.ndim) if axis not in axes]
    data = np.expand_dims(data, [axis - dropped for axis in missing])
    shape = list(data.shape)
    for axis in set(missing) & set(source.axes):
        shape[axis - dropped] = source.data.shape[source.axes.index(axis)]
    return data if tuple(shape) == data.shape else np.broadcast_to(data, shape)
