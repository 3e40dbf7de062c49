"""Run a function on every plane of an image."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.parallel import in_bands, in_order
from napari_intrinsic.stacks.layout import (
    RECORD,
    UNSET,
    ChannelAxis,
    Layout,
    Output,
    Tiling,
    plane_selector,
)
from napari_intrinsic.stacks.memory import memory_limit, require_memory
from napari_intrinsic.stacks.stack import Stack, colours_first, prepare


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
        from napari_intrinsic.stacks.tiles import map_tiles

        return map_tiles(function, stack, outputs, tiling)
    advice = "Pass it as a dask array, which runs in tiles." if tiling else "Crop or downscale it."
    require_memory(working, f"A plane of {height} × {width} pixels", advice)
    if stack.lazy:
        from napari_intrinsic.stacks.lazy import map_lazily

        return map_lazily(function, stack, outputs)
    if layout.stack_shape:
        require_memory(
            working + sum(4 * math.prod(layout.shape(output)) for output in outputs),
            f"The result for a stack of shape {layout.stack_shape + layout.plane_shape}",
            "Pass a dask array, which is processed plane by plane.",
        )
        return _map_stack(function, stack, outputs)
    values = _call(function, layout, stack.blocks(()))
    return tuple(_laid_out(layout, *pair) for pair in zip(outputs, values, strict=True))


def _call(
    function: Callable[..., Sequence[Any]], layout: Layout, blocks: Mapping[str, np.ndarray]
) -> Sequence[Any]:
    plane, valid, companions = prepare(layout, blocks)
    return function(plane, valid, **companions)


def _laid_out(layout: Layout, output: Output, value: Any) -> Any:
    """Give the output of a lone plane the image's axes, in C order."""
    if output == RECORD:
        return value
    if (block := layout.block(output, value)).flags.c_contiguous:
        return block
    result = np.empty(block.shape, np.float32)
    _place(layout, output, block, result)
    return result


def _place(layout: Layout, output: Output, block: np.ndarray, out: np.ndarray) -> None:
    """Copy a plane's block, colour by colour: NumPy is slow along a last axis of three."""
    sources, targets = (colours_first(part, layout.extra_axis(output)) for part in (block, out))

    def band(rows: slice) -> None:
        for source, target in zip(sources, targets, strict=True):
            target[rows] = source[rows]

    in_bands(band, layout.plane_shape)


def _map_stack(
    function: Callable[..., Sequence[Any]], stack: Stack, outputs: Sequence[Output]
) -> tuple[np.ndarray, ...]:
    layout, indices = stack.layout, stack.indices()
    results = tuple(
        np.empty(layout.shape(output), dtype=object if output == RECORD else np.float32)
        for output in outputs
    )

    def fill(index: tuple[int, ...], blocks: Mapping[str, np.ndarray]) -> None:
        values = _call(function, layout, blocks)
        for result, output, value in zip(results, outputs, values, strict=True):
            if output == RECORD:
                result[index] = value
            else:
                selector = plane_selector(index, result.shape, layout.extra_axis(output))
                _place(layout, output, layout.block(output, value), result[selector])

    calls = (partial(fill, index, stack.blocks(index)) for index in indices)
    list(in_order(calls, len(indices), math.prod(layout.plane_shape)))
    return results
