"""The dask graph of a local function on planes that are too big to hold: one task a tile."""

import math
import threading
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks.layout import RECORD, Layout, Output, Tiling, plane_selector
from napari_intrinsic.stacks.stack import Source, Stack, prepare
from napari_intrinsic.stacks.threads import shared_threads

_SAMPLES_A_SIDE = 4

# Every tile waits for the survey, so idle threads would meanwhile load the whole plane.
_surveying = threading.Lock()


def map_tiles(
    function: Callable[..., Sequence[Any]], stack: Stack, outputs: Sequence[Output], tiling: Tiling
) -> tuple[da.Array, ...]:
    """Return a dask array for each output, with one tile in each chunk."""
    layout = stack.layout
    planes = [_map_plane(function, stack, index, outputs, tiling) for index in stack.indices()]
    results = []
    for output, parts in zip(outputs, zip(*planes, strict=True), strict=True):
        whole = da.stack(parts).reshape(layout.stack_shape + parts[0].shape)
        if output != RECORD:
            axis = layout.extra_axis(output)
            whole = whole[..., 0, :, :] if axis is None else da.moveaxis(whole, -3, axis)
        results.append(whole)
    return tuple(results)


def _map_plane(
    function: Callable[..., Sequence[Any]],
    stack: Stack,
    index: tuple[int, ...],
    outputs: Sequence[Output],
    tiling: Tiling,
) -> list[da.Array]:
    halo = math.ceil(tiling.halo / tiling.align) * tiling.align
    side = math.ceil(max(tiling.side, halo) / tiling.align) * tiling.align
    arrays = [_tiled(source, index, side) for source in stack.sources.values()]
    survey = dask.delayed(partial(_survey, tiling.survey, worker_count()), pure=False)
    surveyed = survey(_mosaic(_packed(stack, arrays), side // _SAMPLES_A_SIDE))
    record = da.from_delayed(surveyed, (), meta=np.empty((), object))
    counts = [_channels(output, stack.layout) for output in outputs]
    # Tiles wait in memory for their neighbours, so they stay in their own dtype until then.
    tiles = _packed(stack, [_with_halo(array, halo) for array in arrays])
    done = da.map_blocks(
        partial(_run, function, tuple(outputs), worker_count()),
        tiles,
        record,
        name=f"tiles-{uuid.uuid4().hex}",
        chunks=((sum(counts),), *tiles.chunks[1:]),
        meta=np.empty((0, 0, 0), np.float32),
    )
    done = da.overlap.trim_internal(done, _depth(done, halo), boundary="none")
    done = done.rechunk((-1, side, side))  # Zarr needs the wide last tiles split.
    stops = np.cumsum(counts)
    return [
        record if output == RECORD else done[stop - count : stop]
        for output, count, stop in zip(outputs, counts, stops, strict=True)
    ]


def _channels(output: Output, layout: Layout) -> int:
    return {"record": 0, "colour": layout.colours}.get(output.kind, output.count)


def _packed(stack: Stack, arrays: Sequence[da.Array]) -> da.Array:
    """Prepare each tile of the sources, with its valid pixels as one more channel."""
    return da.map_blocks(
        partial(_pack, tuple(stack.sources), stack.layout.colours),
        *arrays,
        chunks=((stack.layout.colours + 1,), *arrays[0].chunks[1:]),
        meta=np.empty((0, 0, 0), np.float32),
    )


def _tiled(source: Source, index: tuple[int, ...], side: int) -> da.Array:
    """Return a source's plane as ``(C, H, W)``, in tiles."""
    array, axis = source.array, source.channel_axis
    array = array if isinstance(array, da.Array) else da.from_array(array, side, name=False)
    array = array[plane_selector(index, array.shape, axis)]
    array = array[np.newaxis] if axis is None else da.moveaxis(array, axis, 0)
    array = array[(slice(None), *[0] * (array.ndim - 3))]
    # The last tile takes the remainder, so that none is narrower than the halo.
    counts = [(size, max(size // side - 1, 0)) for size in array.shape[1:]]
    return array.rechunk((-1, *((side,) * n + (size - n * side,) for size, n in counts)))


def _depth(array: da.Array, halo: int) -> dict[int, int]:
    return {axis: halo * (array.numblocks[axis] > 1) for axis in (1, 2)}


def _with_halo(array: da.Array, halo: int) -> da.Array:
    array = array.map_blocks(_not_during_survey, meta=array)
    return da.overlap.overlap(array, _depth(array, halo), boundary="none")


def _not_during_survey(tile: np.ndarray) -> np.ndarray:
    with _surveying:
        return tile


def _pack(names: tuple[str, ...], colours: int, *blocks: np.ndarray) -> np.ndarray:
    layout = Layout((), blocks[0].shape[1:], colours, 0)
    plane, valid, _ = prepare(layout, dict(zip(names, blocks, strict=True)))
    return np.concatenate([plane, valid[np.newaxis]])


def _mosaic(packed: da.Array, side: int) -> da.Array:
    """Join evenly spread samples of a plane. An invalid line keeps each from the next."""

    def spread(size: int) -> list[slice]:
        count = max(1, min(_SAMPLES_A_SIDE, size // side))
        starts = (max(0, (2 * n + 1) * size // (2 * count) - side // 2) for n in range(count))
        return [slice(start, start + side) for start in starts]

    def sample(rows: slice, columns: slice) -> da.Array:
        return packed[:, rows, columns].rechunk(-1).map_blocks(_fenced, meta=packed)

    rows, columns = map(spread, packed.shape[1:])
    return da.block([[sample(row, column) for column in columns] for row in rows])


def _fenced(sample: np.ndarray) -> np.ndarray:
    sample = sample.copy()
    sample[-1, -1, :] = sample[-1, :, -1] = 0
    return sample


def _survey(survey: Callable[..., Any], workers: int, mosaic: np.ndarray) -> np.ndarray:
    holder = np.empty((), object)
    with _surveying, shared_threads(workers) as threads, job(workers=threads):
        holder[()] = survey(mosaic[:-1].copy(), mosaic[-1] > 0)
    return holder


def _run(
    function: Callable[..., Sequence[Any]],
    outputs: Sequence[Output],
    workers: int,
    tile: np.ndarray,
    surveyed: np.ndarray,
) -> np.ndarray:
    with shared_threads(workers) as threads, job(workers=threads):
        values = function(tile[:-1].copy(), tile[-1] > 0, surveyed=surveyed[()])
    images = [value for output, value in zip(outputs, values, strict=True) if output != RECORD]
    return np.concatenate([np.reshape(v, (-1, *tile.shape[1:])) for v in images], dtype=np.float32)
