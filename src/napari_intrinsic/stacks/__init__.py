"""Turn users' arrays into float32 planes, and lay results back in the users' axes.

This is the one place that knows about axes, dtypes, masks, alpha and dask. Below it, a
plane is float32 ``(C, H, W)`` with one or three colours, and ``valid`` is bool ``(H, W)``.
"""

from napari_intrinsic.stacks.layout import (
    COLOUR,
    GREY,
    RECORD,
    UNSET,
    ChannelAxis,
    Layout,
    Output,
    Tiling,
)
from napari_intrinsic.stacks.mapping import map_planes
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.stacks.stack import Stack, is_lazy

__all__ = [
    "COLOUR",
    "GREY",
    "RECORD",
    "UNSET",
    "ChannelAxis",
    "Layout",
    "Output",
    "Stack",
    "Tiling",
    "is_lazy",
    "map_planes",
    "require_memory",
]
