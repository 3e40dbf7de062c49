"""Run a function on every plane of an image."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from napari_intrinsic.planes.layout import (
    RECORD,
    UNSET,
    ChannelAxis,
    Output,
    Tiling,
    plane_selector,
)
from napari_intrinsic.planes.memory import memory_limit, require_memory
from napari_intrinsic.planes.stack import Stack, prepare
from napari_intrinsic.progress import report, span


def map_planes(
    function: Callable[..., Sequence[Any]],
    image: Any,
    outputs: Sequence[Output],
    *,
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    dark: Any = 0,
    companions: Mapping[str, Any] | None = None,
    bytes_per_pixel: int = 100,
    tiling: Tiling | None = None,
) -> tuple[Any, ...]:
    """Call ``function(plane, valid, **companions)`` on each plane, and gather its outputs.

    Parameters
    ----------
    function : callable
        Gets a float32 ``(C, H, W)`` plane of image minus dark, which it may overwrite, and the
        bool ``(H, W)`` valid pixels, of which there may be none. Invalid pixels may be NaN.
        It returns one value for each of `outputs`, and reports progress from 0 to 1. For a
        cluster it must be picklable, as a `functools.partial` of a module's function is.
    image, channel_axis, mask, dark, companions
        As for `Stack.of`. Each companion reaches `function` by name as ``(H, W)``, to be read only.
    outputs : sequence of Output
        `GREY`, `COLOUR`, `RECORD` or ``Output.maps(count)``.
    bytes_per_pixel : int, optional
        The memory that `function` needs. A plane that cannot fit is refused.
    tiling : Tiling, optional
        Lets a huge plane of a dask image run in tiles. It does not go with `companions`.

    Returns
    -------
    tuple
        One float32 array, or records, for each of `outputs`. For a dask image all are dask
        arrays, records too, and they share one computation for each plane.
    """
    stack = Stack.of(image, channel_axis=channel_axis, mask=mask, dark=dark, companions=companions)
    layout = stack.layout
    height, width = layout.plane_shape
    working = height * width * bytes_per_pixel
    if (
        tiling
        and stack.lazy
        and (height * width > tiling.from_pixels or working > memory_limit() / 2)
    ):
        from napari_intrinsic.planes.tiles import map_tiles

        return map_tiles(function, stack, outputs, tiling)
    mend = "Pass it as a dask array, which runs in tiles." if tiling else "Crop or downscale it."
    require_memory(working, f"A plane of {height} × {width} pixels", mend)
    if stack.lazy:
        from napari_intrinsic.planes.lazy import map_lazily

        return map_lazily(function, stack, outputs)
    if layout.stack_shape:
        require_memory(
            working + sum(4 * math.prod(layout.shape(output)) for output in outputs),
            f"The result for a stack of shape {layout.stack_shape + layout.plane_shape}",
            "Pass a dask array, which is processed plane by plane.",
        )
        return _map_stack(function, stack, outputs)
    return tuple(
        value if output == RECORD else np.ascontiguousarray(layout.block(output, value))
        for output, value in zip(outputs, _call(function, stack, ()), strict=True)
    )


def _call(
    function: Callable[..., Sequence[Any]], stack: Stack, index: tuple[int, ...]
) -> Sequence[Any]:
    plane, valid, companions = prepare(stack.layout, stack.blocks(index))
    return function(plane, valid, **companions)


def _map_stack(
    function: Callable[..., Sequence[Any]], stack: Stack, outputs: Sequence[Output]
) -> tuple[np.ndarray, ...]:
    layout, indices = stack.layout, stack.indices()
    results = tuple(
        np.empty(layout.shape(output), dtype=object if output == RECORD else np.float32)
        for output in outputs
    )
    for done, index in enumerate(indices):
        with span(done / len(indices), (done + 1) / len(indices)):
            report(0.0)
            values = _call(function, stack, index)
        for result, output, value in zip(results, outputs, values, strict=True):
            if output == RECORD:
                result[index] = value
            else:
                selector = plane_selector(index, result.shape, layout.extra_axis(output))
                result[selector] = layout.block(output, value)
    return results
