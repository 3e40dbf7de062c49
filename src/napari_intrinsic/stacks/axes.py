"""What the axes of an image are, and which of them run over related planes."""

import enum
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

from napari_intrinsic.errors import InputError, InputTypeError


class _Unset(enum.Enum):
    UNSET = enum.auto()

    def __repr__(self) -> str:
        return "<grey>"


UNSET = _Unset.UNSET
"""The default of ``channel_axis``: grey, unless the shape looks like a forgotten RGB image."""

ChannelAxis: TypeAlias = int | _Unset | None
Axes: TypeAlias = str | Sequence[str] | None
"""A name for each axis: letters such as ``"TCYX"``, or words."""
StackAxes: TypeAlias = int | str | Iterable[int | str] | None
"""Some stack axes: ``"auto"``, their numbers or their names."""
Index: TypeAlias = tuple[int, ...]
Role: TypeAlias = int | str
"""The number of a stack axis, ``"Y"`` or ``"X"``, or ``"S"`` for the samples of a pixel."""

MOST_CHANNELS = 8
"""A longer axis is not taken for channels, unless it is named so."""

_NAMES = {
    "T": "t time frame frames",
    "Z": "z depth slice slices",
    "P": "p position tile well m r",
    "C": "c ch channel channels wavelength lambda e",
    "Y": "y",
    "X": "x",
    "S": "s rgb rgba",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def letter_of(name: str) -> str:
    """Return T, Z, P (position), C, Y, X or S (colour) for an axis's name, and Q if unknown."""
    return _LETTERS.get(name.strip().lower(), "Q")


def without(axes: Index, entries: Sequence) -> tuple:
    """Drop some axes from a shape, an index or a list of names."""
    return tuple(entry for axis, entry in enumerate(entries) if axis not in axes)


@dataclass(frozen=True)
class Output:
    """What a function of one plane returns under one name.

    Attributes
    ----------
    kind : {"grey", "colour", "maps", "record"}
        ``(H, W)``; ``(C, H, W)``; ``(count, H, W)``, whose first axis goes after the stack's; or
        any small object, of which a stack gives an object array.
    dropped : tuple of int
        Stack axes of length 1 that the result does not have.
    """

    kind: Literal["grey", "colour", "maps", "record"]
    count: int = 1
    dropped: Index = ()


GREY, COLOUR, RECORD = Output("grey"), Output("colour"), Output("record")


@dataclass(frozen=True)
class Layout:
    """The axes of an image.

    Attributes
    ----------
    roles : tuple
        That of each axis.
    stack_shape, names : tuple
        The length and name of each axis that is neither the plane's nor the colour's.
    plane_shape : tuple of int
        Height and width.
    colours : int
        1 or 3. Alpha is not a colour.
    """

    roles: tuple[Role, ...]
    stack_shape: Index
    names: tuple[str, ...]
    plane_shape: Index
    colours: int

    @classmethod
    def of(cls, shape: Index, channel_axis: ChannelAxis = UNSET, axes: Axes = None) -> Self:
        """Give each axis its role, or say why that cannot be done."""
        if 0 in shape:
            raise InputError(f"The image is empty: its shape is {shape}.")
        names, colour = _names_and_colour(shape, channel_axis, axes)
        grey = [axis for axis in range(len(shape)) if axis != colour]
        if len(grey) < 2:
            beside = "" if colour is None else " beside its colour axis"
            raise InputError(f"An image needs two axes{beside}, but its shape is {shape}.")
        named = {letter_of(names[axis]): axis for axis in grey}
        plane = sorted([named["Y"], named["X"]]) if {"Y", "X"} <= set(named) else grey[-2:]
        stack = [axis for axis in grey if axis not in plane]
        roles: dict[int, Role] = {axis: number for number, axis in enumerate(stack)}
        roles |= zip(plane, "YX", strict=True)
        return cls(
            tuple(roles.get(axis, "S") for axis in range(len(shape))),
            tuple(shape[axis] for axis in stack),
            tuple(names[axis] for axis in stack),
            tuple(shape[axis] for axis in plane),
            1 if colour is None else min(shape[colour], 3),
        )

    @property
    def channel_axis(self) -> int | None:
        """The colour axis of the image, counted from the front."""
        return self.roles.index("S") if "S" in self.roles else None

    def of_a_plane(self) -> Self:
        """Return the layout without its stack axes."""
        roles = tuple(role for role in self.roles if isinstance(role, str))
        return replace(self, roles=roles, stack_shape=(), names=())

    def roles_of(self, output: Output) -> tuple[Role, ...]:
        """Return the role of each axis of an output."""
        stack = range(len(self.stack_shape))
        roles: Iterable[Role] = {
            "colour": self.roles,
            "grey": [role for role in self.roles if role != "S"],
            "maps": (*stack, *"SYX"),
            "record": stack,
        }[output.kind]
        return tuple(role for role in roles if role not in output.dropped)

    def shape(self, output: Output) -> Index:
        """Return the shape of an output for the whole image."""
        samples = self.colours if output.kind == "colour" else output.count
        sizes = dict(zip("SYX", (samples, *self.plane_shape), strict=True))
        return tuple(
            sizes[role] if isinstance(role, str) else self.stack_shape[role]
            for role in self.roles_of(output)
        )

    def axes_of(self, output: Output) -> tuple[str, ...]:
        """Return the name of each axis of an output."""
        return tuple(r if isinstance(r, str) else self.names[r] for r in self.roles_of(output))

    def called(self, axis: int) -> str:
        """Return what a message calls a stack axis."""
        name = self.names[axis]
        return name if name not in ("Q", "I") and any(map(str.isalpha, name)) else f"axis {axis}"

    @property
    def doubtful_axes(self) -> Index:
        """The stack axes that may be channels or not: unnamed and short, with none named C."""
        letters = list(map(letter_of, self.names))
        return tuple(
            axis
            for axis, size in enumerate(self.stack_shape)
            if letters[axis] == "Q" and 1 < size <= MOST_CHANNELS and "C" not in letters
        )

    def chosen_axes(self, given: StackAxes, option: str) -> Index:
        """Return the stack axes that an option names, in order.

        ``"auto"`` is the one rule for related planes: every axis but those that are named as
        channels, or are doubtful.
        """
        everything = range(len(self.stack_shape))
        if isinstance(given, str) and given == "auto":
            channels = [axis for axis in everything if letter_of(self.names[axis]) == "C"]
            return without((*channels, *self.doubtful_axes), everything)
        if isinstance(given, str) and (given in self.names or letter_of(given) != "Q"):
            given = (given,)
        entries = () if given is None else tuple(given) if isinstance(given, Iterable) else (given,)
        if not self.stack_shape and entries == (0,):
            return ()
        found = [self._axes_called(entry, option) for entry in entries]
        if not all(found):
            raise InputError(
                f"{option}={given!r} must be among the axes before the plane, which have the shape "
                f"{self.stack_shape} and the names {self.names}. Pass () for none."
            )
        return tuple(sorted(set().union(*found)))

    def neighbour_axes(self, along: StackAxes) -> Index:
        """Return the `chosen_axes` that have neighbours. Positions are none, unless named."""
        chosen = [axis for axis in self.chosen_axes(along, "along") if self.stack_shape[axis] > 1]
        given = not isinstance(along, str) or along != "auto"
        return tuple(axis for axis in chosen if given or letter_of(self.names[axis]) != "P")

    def _axes_called(self, entry: object, option: str) -> set[int]:
        if isinstance(entry, str):
            return {
                axis
                for axis, name in enumerate(self.names)
                if name.lower() == entry.lower() or letter_of(name) == letter_of(entry) != "Q"
            }
        if isinstance(entry, bool) or not isinstance(entry, numbers.Integral):
            raise InputTypeError(f"{option} must be 'auto', or axes' numbers or names: {entry!r}.")
        count = len(self.stack_shape)
        return {int(entry) + (count + 2) * (int(entry) < 0)} & set(range(count))


def _names_and_colour(
    shape: Index, channel_axis: ChannelAxis, axes: Axes
) -> tuple[list[str], int | None]:
    if axes is None:
        return ["Q"] * len(shape), _colour_axis(shape, channel_axis)
    if not isinstance(axes, Sequence) or not all(isinstance(name, str) for name in axes):
        raise InputTypeError(f"axes must be letters such as 'TCYX', or names, not {axes!r}.")
    names = list(axes)
    colour = _colour_axis(shape, None if channel_axis is UNSET else channel_axis)
    if colour is not None and len(names) == len(shape) - 1:
        names.insert(colour, "S")
    if len(names) != len(shape):
        raise InputError(f"The axes {axes!r} do not fit an image of the shape {shape}.")
    for axis, name in enumerate(names):
        if letter_of(name) == "S" and channel_axis is UNSET:
            colour = _colour_axis(shape, axis)
    return names, colour


def _colour_axis(shape: Index, channel_axis: ChannelAxis) -> int | None:
    if channel_axis is UNSET and len(shape) >= 3 and shape[-1] in (3, 4):
        raise InputError(
            f"An image of shape {shape} looks like colour. Pass channel_axis=-1 if it is, "
            f"or channel_axis=None for a stack of planes that are {shape[-1]} pixels wide."
        )
    if channel_axis is UNSET or channel_axis is None:
        return None
    if isinstance(channel_axis, bool) or not isinstance(channel_axis, numbers.Integral):
        raise InputTypeError(f"channel_axis must be a whole number or None, not {channel_axis!r}.")
    if not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"channel_axis={channel_axis} is not an axis of the shape {shape}.")
    if shape[channel_axis] not in (1, 3, 4):
        raise InputError(
            f"channel_axis={channel_axis} must hold RGB or RGBA, but in the shape {shape} it has "
            f"{shape[channel_axis]} entries. For grey images and fluorescence channels pass "
            "channel_axis=None, with the plane as the last two axes."
        )
    return int(channel_axis) % len(shape)
