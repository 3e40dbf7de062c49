"""Read and write the planes of any array, wherever its axes lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel
from napari_intrinsic.stacks import tiling
from napari_intrinsic.stacks.axes import Index, Role
from napari_intrinsic.stacks.tiling import WHOLE, Window

_SAMPLES_A_SIDE = 2048  # About the side of what is read at once for a strided window.


@dataclass(frozen=True)
class Planes:
    """An array with the role of each axis. Axes that it lacks, or of length 1, broadcast.

    An object array holds a record for each plane.
    """

    array: Any
    roles: tuple[Role, ...]

    def length(self, role: Role) -> int:
        """Return the length along an axis of the image."""
        return self.array.shape[self.roles.index(role)] if role in self.roles else 1

    def key(self, index: Index, window: Window = WHOLE.own) -> tuple[int | slice, ...]:
        """Return the subscript for a window of the plane at a stack index."""
        places: dict[Role, int | slice] = {"Y": window[0], "X": window[1], "S": slice(None)}
        places |= enumerate(index)
        return tuple(
            places[role] if size > 1 else slice(None) if isinstance(role, str) else 0
            for role, size in zip(self.roles, self.array.shape, strict=True)
        )

    def read(self, index: Index = (), window: Window = WHOLE.own) -> Any:
        """Return a record, or a window of a plane as ``(samples, H, W)`` in its own dtype."""
        if "Y" not in self.roles or isinstance(self.array, np.ndarray):
            return self._read(index, window)
        lines = [range(self.length(role))[part] for role, part in zip("YX", window, strict=True)]
        if all(line.step == 1 for line in lines):
            return self._read(index, window)
        # Pixels on disk are subsampled after reading, and a large plane part by part.
        large = self.length("Y") * self.length("X") > tiling.LARGEST_WHOLE
        down, across = (
            _runs(line or range(1), math.ceil(_SAMPLES_A_SIDE / line.step) if large else len(line))
            for line in lines
        )

        def part(rows: slice, columns: slice) -> np.ndarray:
            allow_cancel()
            return self._read(index, (rows, columns))[:, :: lines[0].step, :: lines[1].step].copy()

        parts = [[part(rows, columns) for columns in across] for rows in down]
        join = np.ma.concatenate if np.ma.isMaskedArray(parts[0][0]) else np.concatenate
        return join([join(row, axis=2) for row in parts], axis=1)

    def _read(self, index: Index, window: Window) -> Any:
        block = self.array[self.key(index, window)]
        if self.array.dtype == object:
            return block
        return arranged(np.asanyarray(block), self._within_plane, "SYX")

    def write(self, index: Index, window: Window, value: Any) -> None:
        """Store a record, or a window of a plane that is given as ``(samples, H, W)``."""
        key = self.key(index, window)
        if self.array.dtype == object:
            self.array[key] = value
        elif isinstance(self.array, np.ndarray):
            _copy(value, arranged(self.array[key], self._within_plane, "SYX"))
        else:
            self.array[key] = laid_out(value, self._within_plane)

    @property
    def _within_plane(self) -> list[Role]:
        return [role for role in self.roles if isinstance(role, str)]


def arranged(array: Any, roles: Sequence[Role], wanted: Sequence[Role]) -> Any:
    """View an array with its axes in another order. Those added or removed have length 1."""
    roles, wanted = tuple(roles), tuple(wanted)
    added = [role for role in wanted if role not in roles]
    kept = [role for role in roles if role in wanted]
    array = array[(*[None] * len(added), *(slice(None) if role in kept else 0 for role in roles))]
    return array.transpose([(added + kept).index(role) for role in wanted])


def laid_out(value: np.ndarray, roles: Sequence[Role]) -> np.ndarray:
    """Give a plane ``(samples, H, W)`` other axes, in C order. It is copied only if need be."""
    view = arranged(value, "SYX", roles)
    if view.flags.c_contiguous:
        return view
    result = np.empty(view.shape, np.float32)
    _copy(value, arranged(result, roles, "SYX"))
    return result


def _copy(plane: np.ndarray, out: np.ndarray) -> None:
    """Copy colour by colour, since NumPy is slow along a last axis of three."""

    def band(rows: slice) -> None:
        for source, target in zip(plane, out, strict=True):
            target[rows] = source[rows]

    in_bands(band, plane.shape)


def _runs(line: range, length: int) -> list[slice]:
    """Cut strided rows or columns into runs, and return the extent of each."""
    runs = (line[first : first + (length or 1)] for first in range(0, len(line), length or 1))
    return [slice(run[0], run[-1] + 1) for run in runs]
