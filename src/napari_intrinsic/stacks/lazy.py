"""The dask graph of a function of planes: one task a plane, which all outputs share."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks.layout import RECORD, Layout, Output, plane_selector
from napari_intrinsic.stacks.stack import Source, Stack, is_lazy, prepare
from napari_intrinsic.stacks.threads import shared_threads


@dataclass(frozen=True)
class _Blocks:
    """All outputs of one plane. It knows its size, so that caches and workers can weigh it."""

    blocks: tuple[np.ndarray, ...]

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)

    def __sizeof__(self) -> int:
        return self.nbytes


@dataclass(frozen=True)
class _PlaneTask:
    function: Callable[..., Sequence[Any]]
    layout: Layout
    outputs: tuple[Output, ...]
    names: tuple[str, ...]
    workers: int


def map_lazily(
    function: Callable[..., Sequence[Any]], stack: Stack, outputs: Sequence[Output]
) -> tuple[da.Array, ...]:
    """Return a dask array for each output, with one plane in each chunk.

    The graph is written out because dask would fuse a blockwise layer into each output.
    napari computes each layer alone, and its cache could then not share the work.
    """
    name = f"planes-{uuid.uuid4().hex}"
    sources = [_by_plane(source) for source in stack.sources.values()]
    task = _PlaneTask(function, stack.layout, tuple(outputs), tuple(stack.sources), worker_count())
    # Under a key of its own the model travels to a cluster once, not once a plane.
    layer: dict[Any, Any] = {f"task-{name}": task}
    for index in stack.indices():
        keys = [_key(s.array.name, index, s.array.shape, s.channel_axis) for s in sources]
        layer[(name, *index, 0)] = (_run, f"task-{name}", *keys)
    graph = HighLevelGraph.from_collections(name, layer, [source.array for source in sources])
    return tuple(_output(graph, name, stack, place, output) for place, output in enumerate(outputs))


def _run(task: _PlaneTask, *blocks: np.ndarray) -> _Blocks:
    with shared_threads(task.workers) as threads, job(workers=threads):
        named = dict(zip(task.names, map(np.asanyarray, blocks), strict=True))
        plane, valid, companions = prepare(task.layout, named)
        values = task.function(plane, valid, **companions)
    pairs = zip(task.outputs, values, strict=True)
    return _Blocks(tuple(task.layout.block(output, value) for output, value in pairs))


def _pick(place: int, result: _Blocks) -> np.ndarray:
    return result.blocks[place]


def _plane_chunks(shape: tuple[int, ...], extra_axis: int | None) -> tuple[int, ...]:
    first_plane = plane_selector((0,) * len(shape), shape, extra_axis)
    return tuple(part.stop for part in first_plane)


def _key(
    name: str, index: tuple[int, ...], shape: tuple[int, ...], extra_axis: int | None
) -> tuple[Any, ...]:
    return (name, *(part.start for part in plane_selector(index, shape, extra_axis)))


def _by_plane(source: Source) -> Source:
    array, chunks = source.array, _plane_chunks(source.array.shape, source.channel_axis)
    # name=False spares hashing every pixel.
    array = array.rechunk(chunks) if is_lazy(array) else da.from_array(array, chunks, name=False)
    return Source(array, source.channel_axis)


def _output(graph: HighLevelGraph, shared: str, stack: Stack, place: int, output: Output) -> Any:
    name = f"output{place}-{shared}"
    shape, axis = stack.layout.shape(output), stack.layout.extra_axis(output)
    pick, record = partial(_pick, place), output == RECORD
    layer: dict[Any, Any] = {
        (name, *index) if record else _key(name, index, shape, axis): (pick, (shared, *index, 0))
        for index in stack.indices()
    }
    graph = HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: {shared}})
    meta = np.empty((0,) * len(shape), dtype=object if record else np.float32)
    chunks = (1,) * len(shape) if record else _plane_chunks(shape, axis)
    return da.Array(graph, name, chunks, meta=meta, shape=shape)
