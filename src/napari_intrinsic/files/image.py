"""An image from a file, with what the file says about its axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self


class Step(NamedTuple):
    """The distance between samples along an axis. `unit` is a symbol such as µm, or empty."""

    size: float
    unit: str = ""


@dataclass(frozen=True)
class Geometry:
    """What the axes of an image mean.

    Attributes
    ----------
    axes : str
        A letter for each axis: T time, Z depth, C fluorescence channel, Q unknown. It ends in
        ``YX``, or in ``YXS`` for colour.
    spacing : mapping of str to Step
        The pixel size or time step of each axis that has one.
    origin : mapping of str to float
        The position of the first sample, in the units of `spacing`.
    channel_names : tuple of str
        The names along C, if the file has them.
    """

    axes: str
    spacing: Mapping[str, Step] = field(default_factory=dict)
    origin: Mapping[str, float] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()

    @property
    def stack_axes(self) -> str:
        """The axes before the plane."""
        return self.axes.removesuffix("S")[:-2]

    @property
    def colour(self) -> bool:
        """Whether the last axis is RGB(A)."""
        return self.axes.endswith("S")

    def with_axes(self, axes: str) -> Self:
        """Return the geometry of a result that has these of the axes."""
        return type(self)(
            axes,
            {axis: step for axis, step in self.spacing.items() if axis in axes},
            {axis: start for axis, start in self.origin.items() if axis in axes},
            self.channel_names if "C" in axes else (),
        )

    def with_colour(self, colour: bool) -> Self:
        """Return the same geometry, with or without a colour axis."""
        return replace(self, axes=self.axes.removesuffix("S") + "S" * colour)


@dataclass(frozen=True)
class ImageFile:
    """One image of a file.

    Attributes
    ----------
    data : array
        The picture that a viewer shows, at the file's bit depth. Colour is the last axis, as
        RGB or RGBA. Grey with alpha is a masked array, masked where wholly transparent.
    geometry : Geometry
        The axes, pixel size and channel names.
    notes : tuple of str
        Sentences on whatever was left out.
    provenance : dict or None
        How this package made the file, if it did.
    parts : frozenset of Path
        The files that hold the image, where there are several.
    """

    data: Any
    geometry: Geometry
    notes: tuple[str, ...] = ()
    provenance: dict[str, Any] | None = None
    parts: frozenset[Path] = frozenset()

    @property
    def axes(self) -> str:
        """A letter for each axis of `data`, as in `Geometry`."""
        return self.geometry.axes

    @property
    def channel_axis(self) -> int | None:
        """The ``channel_axis`` to pass along with `data`."""
        return -1 if self.geometry.colour else None

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """The lengths of the axes before the plane."""
        return tuple(self.data.shape[: len(self.geometry.stack_axes)])

    @property
    def plane_shape(self) -> tuple[int, ...]:
        """Height and width."""
        return tuple(self.data.shape[len(self.geometry.stack_axes) :][:2])
