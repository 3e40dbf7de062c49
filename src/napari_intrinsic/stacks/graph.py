"""The driver's passes as dask graphs: one task for each piece, which all outputs share.

They are written out because dask would fuse a blockwise layer into each output. napari computes
each layer alone, and its cache could then not share the work.
"""

import math
import operator
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.core import get, istask
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull

from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks import tiling
from napari_intrinsic.stacks.arrays import is_lazy
from napari_intrinsic.stacks.axes import RECORD, Index, Output, Role
from napari_intrinsic.stacks.neighbourhood import Neighbourhood
from napari_intrinsic.stacks.planes import Planes, laid_out
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.threads import shared_threads
from napari_intrinsic.stacks.tiling import Tile

_FAN_IN = 8  # Evidence is summed in a tree, so that little of it waits in memory.
_CHUNK_SIDE = 2048


class _Values(dict):
    """The outputs of one piece. It knows its size, so that caches and workers can weigh it."""

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in self.values())

    def __sizeof__(self) -> int:
        return self.nbytes


class _Grid:
    """Where the tiles lie among the chunks."""

    def __init__(self, tiles: Sequence[Tile], plane_shape: Index) -> None:
        self.tiles, self.sizes, self._numbers = tiles, {}, {}
        for axis, (role, size) in enumerate(zip("YX", plane_shape, strict=True)):
            starts = sorted({tile.own[axis].start for tile in tiles})
            self.sizes[role] = tuple(np.diff([*starts, size]).tolist())
            self._numbers[role] = {start: number for number, start in enumerate(starts)}
        self.halo = max(part.start for tile in tiles for part in tile.inner)

    def chunks(self, roles: Sequence[Role], shape: Index) -> tuple:
        """Return the chunks that give an array one for each piece."""
        return tuple(
            1 if size == 1 or isinstance(role, int) else self.sizes.get(role, -1)
            for role, size in zip(roles, shape, strict=True)
        )

    def key(self, name: str, roles: Sequence[Role], counts: Index, index: Index, tile: Tile) -> Any:
        """Return the key of a piece's chunk, in an array with so many chunks along each axis."""
        places: dict[Role, int] = dict(enumerate(index))
        for role, part in zip("YX", tile.own, strict=True):
            places[role] = self._numbers[role][part.start]
        numbers = zip(roles, counts, strict=True)
        return (name, *(places[role] if count > 1 else 0 for role, count in numbers))


def surveyed(
    stack: Stack,
    indices: Sequence[Index],
    tiles: Sequence[Tile],
    look: Callable,
    conclude: Callable | None,
    shape: Index,
) -> da.Array:
    """Return the findings of `Driver.survey`, as an object array of this shape."""
    name, grid = f"survey-{uuid.uuid4().hex}", _Grid(tiles, stack.layout.plane_shape)
    layer, inputs, keys = _tasks(name, stack, indices, grid, partial(_looked, look))
    groups = defaultdict(list)
    for (index, _), key in keys.items():
        groups[tuple(at * (size > 1) for at, size in zip(index, shape, strict=True))].append(key)
    for index, terms in groups.items():
        while len(terms) > _FAN_IN:
            layer[key := (f"sum-{name}", len(layer))] = (_total, terms[:_FAN_IN])
            terms = [*terms[_FAN_IN:], key]
        layer[(name, *index)] = (partial(_concluded, conclude, len(shape)), (_total, terms))
    graph = HighLevelGraph.from_collections(name, layer, inputs)
    return da.Array(graph, name, (1,) * len(shape), dtype=object, shape=shape)


def mapped(
    stack: Stack,
    tiles: Sequence[Tile],
    function: Callable[[Piece], Mapping[str, Any]],
    outputs: Mapping[str, Output],
    near: Neighbourhood | None,
) -> dict[str, da.Array]:
    """Return the outputs of `Driver.map`. A chunk is a plane or, if tiled, as in the image."""
    shared, layout = f"planes-{uuid.uuid4().hex}", stack.layout
    grid = _Grid(tiles, layout.plane_shape)
    layer, inputs, keys = _tasks(
        shared, stack, stack.indices(), grid, partial(_valued, function), near
    )
    graph = HighLevelGraph.from_collections(shared, layer, inputs)
    assert stack.chunks is not None
    sides = stack.chunks if math.prod(stack.chunks) <= tiling.LARGEST_WHOLE else [_CHUNK_SIDE] * 2
    arrays = {}
    for label, output in outputs.items():
        name, roles, shape = f"{label}-{shared}", layout.roles_of(output), layout.shape(output)
        chunks = da.core.normalize_chunks(grid.chunks(roles, shape), shape)
        pick, counts = partial(_pick, label, roles, output == RECORD), tuple(map(len, chunks))
        picks: dict[Any, Any] = {
            grid.key(name, roles, counts, index, tiles[number]): (pick, key)
            for (index, number), key in keys.items()
        }
        layers = HighLevelGraph(
            {**graph.layers, name: picks}, {**graph.dependencies, name: {shared}}
        )
        array = da.Array(layers, name, chunks, dtype=object if output == RECORD else np.float32)
        if len(tiles) > 1 and output != RECORD:  # Zarr needs regular chunks.
            array = array.rechunk(dict(zip(map(roles.index, "YX"), sides, strict=True)))
        arrays[label] = array
    return arrays


def _tasks(
    name: str,
    stack: Stack,
    indices: Sequence[Index],
    grid: _Grid,
    function: Callable,
    near: Neighbourhood | None = None,
) -> tuple[dict, list, dict[tuple[Index, int], Any]]:
    """Return a layer with a task for each piece, the arrays that it reads, and the tasks' keys."""
    sources = {label: _chunked(planes, grid) for label, planes in stack.sources.items()}
    findings = [label for label, planes in sources.items() if planes.array.dtype == object]
    fewest = min((sources[label].array.size for label in findings), default=math.inf)
    # dask would keep every chunk from a survey until this pass could start. So they are read anew.
    stale = [n for n, p in sources.items() if n not in findings and p.array.npartitions > fewest]
    again: dict[tuple, set] = defaultdict(set)

    def chunks(index: Index, tile: Tile) -> list:
        keys = {
            label: grid.key(planes.array.name, planes.roles, planes.array.numblocks, index, tile)
            for label, planes in sources.items()
        }
        awaited = tuple(keys[label] for label in findings)
        again[awaited].update(keys[label] for label in stale)
        return [_renamed(key, name, awaited) if n in stale else key for n, key in keys.items()]

    roles = {label: planes.roles for label, planes in sources.items()}
    # Under a key of its own the model travels to a cluster once, not once a piece.
    call = partial(_call, roles, stack.layout.plane_shape, worker_count())
    layer: dict[Any, Any] = {f"job-{name}": partial(call, function)}
    keys = {}
    for index, (number, tile) in product(indices, enumerate(grid.tiles)):
        others, read = (
            near.around(index, stack.layout.stack_shape) if near else {},
            chunks(index, tile),
        )
        keys[index, number] = key = (f"piece-{name}", *index, number)
        prepared = [(f"near-{name}", *at, number) for at in others.values()]
        layer[key] = (partial(_apply, (index, tile, others)), f"job-{name}", read, prepared)
        if near:
            prepare = partial(call, near.prepare, (index, tile, {}))
            layer[(f"near-{name}", *index, number)] = (prepare, read, [])
    upstream = {key: task for label in stale for key, task in sources[label].array.dask.items()}
    for awaited, wanted in again.items():
        layer |= _afresh(upstream, wanted, name, awaited)
    return layer, [planes.array for planes in sources.values()], keys


def _renamed(key: Any, name: str, awaited: tuple) -> tuple[str, str]:
    return f"afresh-{name}", repr((key, [found[1:] for found in awaited]))


def _afresh(graph: Mapping, wanted: set, name: str, awaited: tuple) -> dict:
    """Return copies of the tasks behind some keys, which start once others are done.

    dask's own `bind` does this too, but breaks any graph that holds a rechunk.
    """
    tasks, needs = cull(graph, list(wanted))
    copied = {key for key, task in tasks.items() if istask(task) or set(needs[key]) - {key}}
    layer = {_renamed(key, name, awaited): key for key in wanted - copied}
    for key in copied:
        inputs = [_renamed(one, name, awaited) if one in copied else one for one in needs[key]]
        waits = [] if copied.intersection(needs[key]) else list(awaited)
        redo = partial(_redone, key, tasks[key], list(needs[key]))
        layer[_renamed(key, name, awaited)] = (redo, inputs, waits)
    return layer


def _redone(key: Any, task: Any, needs: list, inputs: list, _: list) -> Any:
    return get({key: task}, [key], dict(zip(needs, inputs, strict=True)))[0]


def _chunked(planes: Planes, grid: _Grid) -> Planes:
    """Return a source with one chunk for each piece, halo included."""
    array, roles = planes.array, planes.roles
    if not is_lazy(array):
        # name=False spares hashing every pixel.
        chunks = tuple(_CHUNK_SIDE if isinstance(role, str) else 1 for role in roles)
        array = da.from_array(array, chunks, name=False, asarray=False)
    if len(grid.tiles) == 1:
        window = dict(zip("YX", grid.tiles[0].outer, strict=True))
        lines = [window.get(str(r)) if planes.length(r) > 1 else None for r in roles]
        array = array[tuple(line or slice(None) for line in lines)]
        return Planes(array.rechunk(tuple(-1 if isinstance(r, str) else 1 for r in roles)), roles)
    array = array.rechunk(grid.chunks(roles, array.shape))
    cut = [a for a, role in enumerate(roles) if role in grid.sizes and array.numblocks[a] > 1]
    if cut and grid.halo:
        array = da.overlap.overlap(
            array, dict.fromkeys(cut, grid.halo), "none", allow_rechunk=False
        )
    return Planes(array, roles)


def _apply(place: tuple, call: Callable, chunks: list, prepared: list) -> Any:
    return call(place, chunks, prepared)


def _call(
    roles: Mapping,
    plane_shape: Index,
    workers: int,
    function: Callable,
    place: tuple,
    chunks: list,
    prepared: list,
) -> Any:
    index, tile, offsets = place
    blocks = {
        label: Planes(np.asanyarray(chunk), own).read()
        for (label, own), chunk in zip(roles.items(), chunks, strict=True)
    }
    near = dict(zip(offsets, prepared, strict=True))
    with shared_threads(workers) as threads, job(workers=threads):
        return function(Piece(index, tile, plane_shape, blocks, near))


def _looked(look: Callable, piece: Piece) -> Any:
    return look([piece])[0]


def _valued(function: Callable, piece: Piece) -> _Values:
    return _Values(function(piece))


def _total(terms: list) -> Any:
    return reduce(operator.add, terms)


def _concluded(conclude: Callable | None, ndim: int, total: Any) -> np.ndarray:
    holder = np.empty((1,) * ndim, object)
    holder[(0,) * ndim] = conclude(total) if conclude else total
    return holder


def _pick(label: str, roles: tuple[Role, ...], record: bool, values: _Values) -> np.ndarray:
    return _concluded(None, len(roles), values[label]) if record else laid_out(values[label], roles)
