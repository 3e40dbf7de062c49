"""Work through a selection plane by plane, so that a lazy stack is never read whole."""

import math
import shutil
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_intrinsic.errors import FileError
from napari_intrinsic.gui.layers.overlays import options_on_plane
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.parallel import in_order
from napari_intrinsic.stacks import require_memory
from napari_intrinsic.stacks.memory import memory_limit

_MEMORY_SHARE = 0.25
_LEAST_BYTES_PER_PIXEL = 32


def by_plane(
    source: Selection, compute: Callable[..., Mapping[str, Any]], **options: Any
) -> dict[str, Any]:
    """Call ``compute(plane, position, **options)`` on each plane, and stack its results by name.

    Overlays among the options arrive as that plane's arrays. Results that are not arrays
    are gathered in object arrays; those of a lone plane are returned as they are.

    The work is done now and not lazily, for napari would compute a lazy layer on the GUI
    thread, where it could not be cancelled.
    """
    require_memory(
        math.prod(source.plane_shape) * _LEAST_BYTES_PER_PIXEL,
        f"A plane of the shape {source.plane_shape}",
        "Choose a coarser resolution, or a region.",
    )
    positions = list(np.ndindex(source.stack_shape))
    calls = (
        partial(compute, np.asanyarray(source.data[at]), at, **options_on_plane(options, at))
        for at in positions
    )
    computed = in_order(calls, len(positions), math.prod(source.plane_shape))
    stacks: dict[str, Any] = {}
    for position, results in zip(positions, computed, strict=True):
        if not source.stack_shape:
            return dict(results)
        stacks = stacks or _room_for(results, source.stack_shape)
        for name, value in results.items():
            stacks[name][position] = value
    return stacks


def _room_for(results: Mapping[str, Any], stack_shape: tuple[int, ...]) -> dict[str, NDArray]:
    """Allocate stacks of such results: in temporary files, if they would crowd the memory."""
    arrays = {name: value for name, value in results.items() if isinstance(value, np.ndarray)}
    size = math.prod(stack_shape) * sum(array.nbytes for array in arrays.values())
    spill = size > _MEMORY_SHARE * memory_limit()
    # Writing to a mapped file on a full disk would kill the process.
    if spill and size > shutil.disk_usage(folder := tempfile.gettempdir()).free:
        raise FileError(
            f"The results need {size / 1e9:,.1f} GB, which neither the memory nor {folder} can "
            "spare. Process fewer planes, or use the napari-intrinsic command."
        )
    allocate = _on_disk if spill else np.empty
    return {name: np.empty(stack_shape, object) for name in results} | {
        name: allocate(stack_shape + array.shape, array.dtype) for name, array in arrays.items()
    }


def _on_disk(shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
