"""A user's image with its mask and dark level, read one piece at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.stacks.arrays import ArrayLike, is_lazy, real_array
from napari_intrinsic.stacks.axes import COLOUR, GREY, UNSET, Axes, ChannelAxis, Index, Layout, Role
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.tiling import WHOLE, Tile


@dataclass(frozen=True, eq=False)
class Piece:
    """A plane, or a tile of one with its halo, as it was read.

    Attributes
    ----------
    index : tuple of int
        The plane's place in the stack.
    tile : Tile
        Where the piece lies in its plane.
    plane_shape : tuple of int
        That of the whole plane.
    blocks : mapping
        Each source's ``(samples, H, W)``, to be read only, and the findings of surveys.
    neighbours : mapping
        What was prepared of the same tile of the planes nearby, by their offset from `index`.
    """

    index: Index
    tile: Tile
    plane_shape: Index
    blocks: Mapping[str, Any]
    neighbours: Mapping[Index, Any] = field(default_factory=dict)

    def grey(self, name: str) -> Any:
        """Return a companion as ``(H, W)``, or None if it was not given."""
        return self.blocks[name][0] if name in self.blocks else None

    def values(self, divisor: np.ndarray | None = None) -> np.ndarray:
        """Return the image less its dark level, and perhaps divided, as a new float32 array."""
        stored = np.ma.getdata(self.blocks["image"])[:3]
        # A quotient is a result, and in the image's own order it needs no further copy.
        plane = np.empty_like(stored, np.float32, "C" if divisor is None else "K", subok=False)
        dark = np.broadcast_to(np.asarray(self.blocks["dark"], np.float32), plane.shape)

        def convert(rows: slice) -> None:
            for colour, out in enumerate(plane[:, rows]):
                with np.errstate(over="raise", invalid="ignore"):
                    np.subtract(stored[colour, rows], dark[colour, rows], out=out)
                if divisor is not None:
                    out /= divisor[colour % len(divisor), rows]

        try:
            in_bands(convert, plane.shape)
        except FloatingPointError:
            message = "The image has values beyond 3e38, float32's limit. Scale it."
            raise InputError(message) from None
        return plane

    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `values`, and which pixels are valid.

        Invalid pixels keep their values, NaN included. A pixel is valid if all its colours are
        finite and it is neither masked nor wholly transparent. There may be none.
        """
        samples, plane = self.blocks["image"], self.values()
        valid = np.empty(plane.shape[1:], bool)
        in_bands(lambda rows: np.isfinite(plane[:, rows]).all(axis=0, out=valid[rows]), valid.shape)
        if np.ma.is_masked(samples):
            valid &= ~np.ma.getmaskarray(samples).any(axis=0)
        if len(samples) == 4:
            valid &= np.ma.getdata(samples)[3] > 0
        if "mask" in self.blocks:
            valid &= self.grey("mask") != 0
        return plane, valid


@dataclass(frozen=True)
class Stack:
    """A checked image and the arrays that go with it. Making one reads none of its pixels.

    Attributes
    ----------
    chunks : tuple of int or None
        The height and width of the image's chunks, if it is a dask array.
    """

    layout: Layout
    sources: Mapping[str, Planes]
    chunks: Index | None = None

    @classmethod
    def of(
        cls,
        image: ArrayLike,
        *,
        axes: Axes = None,
        channel_axis: ChannelAxis = UNSET,
        mask: ArrayLike | None = None,
        dark: ArrayLike = 0,
        **companions: ArrayLike | None,
    ) -> Self:
        """Check the arguments that all tasks share. Companions are shaped as a mask may be."""
        array = real_array(image, "The image")
        layout = Layout.of(array.shape, channel_axis, axes)
        sources = {"image": Planes(array, layout.roles), "dark": _dark(dark, layout)}
        for name, companion in {"mask": mask, **companions}.items():
            if companion is not None:
                sources[name] = _companion(real_array(companion, name), name, layout)
        if mask is not None and isinstance(a := sources["mask"].array, np.ndarray) and not a.any():
            raise InputError("The mask is empty. It must be non-zero on the pixels to use.")
        if not is_lazy(array):
            return cls(layout, sources)
        return cls(layout, sources, tuple(array.chunksize[layout.roles.index(r)] for r in "YX"))

    def adding(self, **sources: Planes | None) -> Self:
        """Return the stack with further sources, or findings. Those that are None are left out."""
        given = {name: planes for name, planes in sources.items() if planes is not None}
        return replace(self, sources={**self.sources, **given})

    def only(self, **sources: Planes) -> Self:
        """Return a stack of other sources, with length 1 along the axes where none varies."""
        shape = tuple(
            max(planes.length(axis) for planes in sources.values())
            for axis in range(len(self.layout.stack_shape))
        )
        lazy = any(is_lazy(planes.array) for planes in sources.values())
        layout = replace(self.layout, stack_shape=shape)
        return type(self)(layout, sources, self.chunks if lazy else None)

    def thinned(self, pixels: int) -> Self:
        """Keep every so many planes along the longest axes, for at most about so many pixels."""
        lines = [range(size) for size in self.layout.stack_shape]
        while math.prod(map(len, lines)) > max(pixels / math.prod(self.layout.plane_shape), 1):
            axis = int(np.argmax(list(map(len, lines))))
            lines[axis] = lines[axis][::2]
        steps: dict[Role, slice] = {
            axis: slice(None, None, line.step) for axis, line in enumerate(lines)
        }
        sources = {
            name: Planes(
                own.array[tuple(steps.get(role, slice(None)) for role in own.roles)], own.roles
            )
            if steps.keys() & own.roles
            else own
            for name, own in self.sources.items()
        }
        return replace(
            self, layout=replace(self.layout, stack_shape=tuple(map(len, lines))), sources=sources
        )

    def indices(self) -> list[Index]:
        """List the stack index of each plane. A lone plane has the index ``()``."""
        return list(np.ndindex(self.layout.stack_shape))

    def piece(self, index: Index = (), tile: Tile = WHOLE) -> Piece:
        """Read a plane, or a tile of it."""
        blocks = {name: planes.read(index, tile.outer) for name, planes in self.sources.items()}
        return Piece(index, tile, self.layout.plane_shape, blocks)

    def thumbnail(self, side: int) -> np.ndarray:
        """Return the middle plane as ``(H, W, C)``, subsampled to under twice `side`."""
        middle = tuple(size // 2 for size in self.layout.stack_shape)
        lines = slice(0, None, max(1, max(self.layout.plane_shape) // side))
        plane = self.piece(middle, WHOLE._replace(outer=(lines, lines))).values()
        return np.moveaxis(plane, 0, -1)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self.piece(index).pixels() for index in self.indices())


def broadcasts(shape: Index, whole: Index) -> bool:
    """Say whether an array of one shape can stand for one of another, by NumPy's rule."""
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, wanted) for size, wanted in pairs)


def _companion(array: Any, name: str, layout: Layout) -> Planes:
    shape, whole = tuple(array.shape), layout.shape(GREY)
    if shape == layout.plane_shape:
        return Planes(array, ("Y", "X"))
    if broadcasts(shape, whole):
        planes = Planes(array, layout.roles_of(GREY)[len(whole) - len(shape) :])
        if tuple(map(planes.length, "YX")) == layout.plane_shape:
            return planes
    wanted = " or ".join(map(str, dict.fromkeys([layout.plane_shape, whole])))
    raise InputError(f"{name} has the shape {shape}, but the image needs {wanted}.")


def _dark(dark: ArrayLike, layout: Layout) -> Planes:
    array = real_array(dark, "dark")
    shape, whole = tuple(array.shape), layout.shape(COLOUR)
    if len(shape) <= 1 and not np.isfinite(array[...]).all():
        raise InputError(f"dark must be finite, not {array}.")
    if "S" in layout.roles and shape == (layout.colours,):
        return Planes(array, ("S",))
    if shape in (layout.plane_shape, layout.shape(GREY)):
        return _companion(array, "dark", layout)
    if not broadcasts(shape, whole):
        raise InputError(
            f"dark has the shape {shape}, but the image has the shape {whole}. "
            f"Pass a number, or a frame of {layout.plane_shape}."
        )
    return Planes(array, layout.roles[len(whole) - len(shape) :])
