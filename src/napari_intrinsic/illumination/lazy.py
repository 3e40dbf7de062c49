"""The dask graphs that estimate fields and divide by them, for planes of any size."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.graph_manipulation import bind

from napari_intrinsic.illumination.axes import Index
from napari_intrinsic.illumination.field import Evidence
from napari_intrinsic.illumination.thumbnail import subsampled
from napari_intrinsic.models import Model
from napari_intrinsic.stacks import RECORD, Stack
from napari_intrinsic.stacks.lazy import map_lazily

_LARGEST_WHOLE = 2**25  # In pixels. The field of a larger plane comes in the image's chunks.


def lazy_fields(stack: Stack, axes: Index, model: Model) -> da.Array:
    """Return the fields. Planes are weighed in parallel, and their evidence summed in a tree."""
    frames = math.prod(stack.layout.stack_shape[axis] for axis in axes)
    (evidence,) = map_lazily(
        partial(_weigh, model=model, frames=frames), subsampled(stack), [RECORD]
    )
    if axes:
        meta = np.empty((0,) * (evidence.ndim - len(axes)), object)
        evidence = da.reduction(evidence, _pooled, _pooled, axes, dtype=object, meta=meta)
    fields = evidence.map_blocks(partial(_solved, model), meta=evidence)
    shape, order = stack.layout.plane_shape, tuple(range(fields.ndim + 2))
    chunks = list(stack.sources["image"].array.chunks)
    if stack.layout.channel_axis is not None:
        del chunks[stack.layout.channel_axis]
    rows, columns = (
        da.arange(size, chunks=(own if _huge(stack) else size,))
        for size, own in zip(shape, chunks[-2:], strict=True)
    )
    return da.blockwise(
        partial(_tile, shape),
        order,
        *(fields, order[:-2], rows, order[-2:-1], columns, order[-1:]),
        align_arrays=False,
        meta=np.empty((0,) * len(order), np.float32),
    )


def lazy_corrected(stack: Stack, field: Any) -> da.Array:
    """Return ``(image - dark) / field``, for a field in the image's axes."""
    image, colour = stack.sources["image"].array, stack.layout.channel_axis
    planes = math.prod(field.shape) // math.prod(stack.layout.plane_shape)
    if isinstance(field, da.Array) and (_huge(stack) or planes < len(stack.indices())):
        image = afresh(image, after=field[..., :1, :1])
    if colour is not None:
        image = image[(slice(None),) * colour + (slice(3),)]
    return da.core.elemwise(_divided, image, stack.sources["dark"].array, field, dtype=np.float32)


def afresh(array: da.Array, *, after: Any) -> da.Array:
    """Return a copy of an array whose chunks are computed anew, once `after` is known.

    Otherwise dask would keep every chunk from the first pass until the second could start.
    """
    return bind(array, after, assume_layers=False)


def _huge(stack: Stack) -> bool:
    return math.prod(stack.layout.plane_shape) > _LARGEST_WHOLE


def _weigh(plane: np.ndarray, valid: np.ndarray, **options: Any) -> list[Evidence]:
    return Evidence.of([(plane, valid)], **options)


def _pooled(block: np.ndarray, axis: Index, keepdims: bool) -> np.ndarray:
    pooled = block.sum(axis, keepdims=True)
    return pooled if keepdims else pooled.squeeze(axis)


def _solved(model: Model, block: np.ndarray) -> np.ndarray:
    return np.full(block.shape, block.item().solve(model), object)


def _tile(shape: Index, block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    parts = (slice(line[0], line[-1] + 1) for line in (rows, columns))
    return block.item().enlarged(shape, *parts)[(np.newaxis,) * block.ndim]


def _divided(image: np.ndarray, dark: np.ndarray, field: np.ndarray) -> np.ndarray:
    return (np.ma.getdata(image) - dark).astype(np.float32, copy=False) / field
