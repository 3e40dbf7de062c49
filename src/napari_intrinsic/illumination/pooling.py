"""The single pass over a stack that estimates its fields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from napari_intrinsic.illumination.axes import Index, without
from napari_intrinsic.illumination.field import Evidence, Field, Sampled, view_count
from napari_intrinsic.illumination.offset import block_levels, chosen_frames, fit_offset
from napari_intrinsic.illumination.thumbnail import SIDE
from napari_intrinsic.models import Model
from napari_intrinsic.parallel import in_order
from napari_intrinsic.progress import allow_cancel

_VIEWS_AT_ONCE = 4  # One alone takes less time in the kernels than in calling them.
_PIXELS_AT_ONCE = 2**21

Reader = Callable[[Index], Sampled]
"""Gives the sampled pixels of the plane at a stack index, and which of them are valid."""


@dataclass(frozen=True, eq=False)
class Fields:
    """The fields of a stack. Indexed like an array of them, it enlarges one at a time.

    Attributes
    ----------
    fields : dict
        The field at each index of the stack axes that were not pooled.
    axes : tuple of int
        The pooled axes.
    shape : tuple of int
        The other stack axes, and the plane.
    offset : float or None
        What is left of the camera's offset, if the frames determine it.
    """

    fields: dict[Index, Field]
    axes: Index
    shape: Index
    offset: float | None

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.fields[index].enlarged(self.shape[-2:])

    def of_plane(self, index: Index) -> Field:
        """Return the field of the plane at an index of the whole stack."""
        return self.fields[without(self.axes, index)]

    def array(self) -> np.ndarray:
        """Enlarge them all."""
        if len(self.shape) == 2:
            return self[()]
        array = np.empty(self.shape, np.float32)
        for index in self.fields:
            array[index] = self[index]
        return array

    def describe(self, names: Sequence[str], dark: Any, over: str = "") -> str:
        """Say which axes, by their `names`, were pooled, and offer the offset if none was given."""
        kept = names if over else without(self.axes, names)
        over = over or " and ".join(names[axis] for axis in self.axes)
        each = f" for each {' and '.join(kept)}" if kept else ""
        text = f"One field{each}, pooled over {over}."
        if self.offset and not np.any(dark):
            text += f" The frames suggest a dark level of {self.offset:.4g}."
        return text


@dataclass
class _Group:
    """The planes so far that share one field."""

    levels: list[np.ndarray]
    count: int = 0


class Pool:
    """Gathers the evidence for the fields of a stack, reading each plane once.

    Parameters
    ----------
    model : Model
    shape : tuple of int
        That of the stack, ``(*stack, H, W)``.
    axes : tuple of int
        The stack axes to pool.
    stacks : int
        About how many such stacks will be added.
    offset : bool
        Whether to look for the camera's offset too.
    """

    def __init__(
        self, model: Model, shape: Index, axes: Index, stacks: int = 1, *, offset: bool = True
    ) -> None:
        self.shape = without(axes, shape)
        self._model, self._first = model, (shape, axes)
        self._frames = stacks * math.prod(shape[axis] for axis in axes)
        self._chosen = set(chosen_frames(range(self._frames)) if offset else ())
        self._groups: dict[Index, _Group] = {}
        self._evidence: dict[Index, Evidence] = {}

    @property
    def complete(self) -> bool:
        """Whether every field has seen a plane."""
        return len(self._evidence) == math.prod(self.shape[:-2])

    def add(self, read: Reader, *other: Index) -> None:
        """Read a stack. Give its shape and pooled axes if they may differ from the first's."""
        shape, axes = other or self._first
        indices = list(np.ndindex(shape[:-2]))
        most = min(_VIEWS_AT_ONCE // view_count(self._frames), -(-len(indices) // 2))
        size = max(min(most, _PIXELS_AT_ONCE // math.prod(shape[-2:])), 1)
        groups = [indices[first : first + size] for first in range(0, len(indices), size)]

        def weighing(group: list[Index]) -> Callable[[], list[Evidence]]:
            planes = [self._counted(without(axes, index), read(index)) for index in group]
            return partial(Evidence.of, planes, model=self._model, frames=self._frames)

        found = in_order(map(weighing, groups), len(groups), SIDE**2)
        for index, new in zip(indices, chain.from_iterable(found), strict=True):
            before = self._evidence.get(key := without(axes, index))
            self._evidence[key] = new if before is None else before + new

    def _counted(self, key: Index, plane: Sampled) -> Sampled:
        """Count a plane into its group, and keep its levels if the offset is to be fitted."""
        group = self._groups.setdefault(key, _Group([]))
        if group.count in self._chosen:
            group.levels.append(block_levels(*plane))
        group.count += 1
        return plane

    def fields(self) -> Fields:
        """Solve for each field."""
        fields, offsets = {}, []
        for key, evidence in self._evidence.items():
            allow_cancel()
            fields[key] = evidence.solve(self._model)
            offsets.append(fit_offset(self._groups[key].levels))
        found = [offset for offset in offsets if offset is not None]
        offset = float(np.median(found)) if found else None
        return Fields(fields, self._first[1], self.shape, offset)
