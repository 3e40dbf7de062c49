"""The one place that knows about axes, dtypes, masks, alpha, tiles and dask.

A `Stack` is a checked image with named axes, and a `Driver` runs functions on its planes. To
them a plane is float32 ``(C, H, W)`` with one or three colours, and ``valid`` is bool ``(H, W)``.
"""

from napari_intrinsic.stacks.arrays import Array, ArrayLike, FloatArray, Sink, in_memory, is_lazy
from napari_intrinsic.stacks.axes import (
    COLOUR,
    GREY,
    RECORD,
    UNSET,
    Axes,
    ChannelAxis,
    Index,
    Layout,
    Output,
)
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import Tiling

__all__ = [
    "COLOUR",
    "GREY",
    "RECORD",
    "UNSET",
    "Array",
    "ArrayLike",
    "Axes",
    "ChannelAxis",
    "Driver",
    "FloatArray",
    "Index",
    "Layout",
    "Output",
    "Piece",
    "Planes",
    "Sink",
    "Stack",
    "Tiling",
    "in_memory",
    "is_lazy",
    "require_memory",
]
