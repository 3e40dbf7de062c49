"""Layers that lie over the source, such as masks and hints, read on the source's pixels."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes
from numpy.typing import NDArray
from PIL import Image as Picture
from PIL import ImageDraw

from napari_intrinsic.errors import InputError
from napari_intrinsic.gui.layers.placement import Placement
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.stacks.axes import Index
from napari_intrinsic.stacks.tiling import WHOLE, Tiling, Window, tiles

_ELLIPSE_VERTICES = 360


class Overlay(ABC):
    """What a worker thread needs of a layer that accompanies the source."""

    def __init__(self, layer: Layer, source: Selection, level: int = 0) -> None:
        self.name: str = layer.name
        self.layer_id = layer.unique_id
        self.source = source
        self.mapping = source.placement.mapping_to(Placement.of(layer, level))
        # Along axes that the source lacks, a stroke counts wherever it was drawn.
        self.extra_axes = max(layer.ndim - source.placement.ndim, 0)

    @abstractmethod
    def _sample(self, position: Index, rows: NDArray, columns: NDArray, borrow: bool) -> NDArray:
        """Return the layer's values on some rows and columns of the source's plane."""

    def sample(
        self, position: Index = (), window: Window = WHOLE.own, *, borrow: bool = False
    ) -> NDArray:
        """Return the layer's values on the plane of the source at a stack position.

        With `borrow`, a plane with nothing drawn on it takes the nearest one that has.
        """
        rows, columns = (
            np.arange(n)[part] for n, part in zip(self.source.plane_shape, window, strict=True)
        )
        return self._sample(position, rows, columns, borrow)

    def mask(self, position: Index = ()) -> NDArray[np.bool_]:
        """Return where anything is drawn, on this plane or else on the nearest."""
        return self.sample(position, borrow=True) != 0

    def shows(self, position: Index, *, borrow: bool = False) -> bool:
        """Say whether anything is drawn on a plane, without holding a large one whole."""
        parts = tiles(self.source.plane_shape, *Tiling())
        return any(self.sample(position, part.own, borrow=borrow).any() for part in parts)


class _OnSource:
    """An overlay as an array of the source's shape, which is sampled as it is read."""

    def __init__(self, overlay: Overlay, *, borrow: bool) -> None:
        self._overlay, self._borrow, source = overlay, borrow, overlay.source
        first = (0,) * len(source.stack_shape)
        if borrow and not overlay.shows(first, borrow=True):
            raise InputError(f"The mask is empty: nothing of {overlay.name!r} lies on the image.")
        corner = overlay.sample(first, np.s_[:1, :1])
        self.shape = source.stack_shape + source.plane_shape + corner.shape[2:]
        self.dtype = corner.dtype

    def __getitem__(self, key: tuple[Any, ...]) -> NDArray:
        at = len(self._overlay.source.stack_shape)
        return self._overlay.sample(key[:at], key[at : at + 2], borrow=self._borrow)


class RasterOverlay(Overlay):
    """A Labels or Image layer. Each source pixel takes the value shown on top of it."""

    def __init__(self, layer: Image | Labels, source: Selection) -> None:
        level = min(source.level, len(layer.level_shapes) - 1)
        super().__init__(layer, source, level)
        self.array = layer.data[level] if layer.multiscale else layer.data
        self.shape = tuple(self.array.shape[: layer.ndim])
        self.steps = self.mapping[:-1, list(source.axes[-2:])].round(9)
        self.stack_axes = [
            axis for axis in range(self.extra_axes, layer.ndim) if not self.steps[axis].any()
        ]
        self._blank: dict[Index, bool] = {}
        self._refuse_another_images_layer()

    def _refuse_another_images_layer(self) -> None:
        """Fail on a layer that starts on the source's own grid, but is too small for it."""
        for axis, steps in enumerate(self.steps):
            for step, source_axis in zip(steps, self.source.axes[-2:], strict=True):
                taken = self.source.region[source_axis]
                assert isinstance(taken, slice)
                same_grid = step == 1 and np.isclose(self.mapping[axis, -1], taken.start)
                if same_grid and self.shape[axis] < taken.stop:
                    raise InputError(
                        f"The layer {self.name!r} has the shape {self.shape}, which does not "
                        f"cover {self.source.name!r} with planes of {self.source.plane_shape}. "
                        "Choose a layer that was made for this image."
                    )

    def _sample(self, position: Index, rows: NDArray, columns: NDArray, borrow: bool) -> NDArray:
        """Return the layer's values; 0 where the layer does not reach."""
        pixel = np.zeros(self.source.placement.ndim + 1)
        pixel[[*self.source.axes[:-2], -1]] = (*position, 1)
        origin = (self.mapping @ pixel)[:-1]
        if borrow and self.stack_axes:
            if position not in self._blank:
                self._blank[position] = not self.shows(position)
            if self._blank[position] and len(self._drawn_planes):
                distances = np.abs(self._drawn_planes - origin[self.stack_axes]).sum(axis=1)
                origin[self.stack_axes] = self._drawn_planes[distances.argmin()]
        return self._read(origin, np.ix_(rows, columns))

    @cached_property
    def _drawn_planes(self) -> NDArray:
        index: list[Any] = [slice(None)] * len(self.shape)
        drawn = []
        for position in np.ndindex(*(self.shape[axis] for axis in self.stack_axes)):
            for axis, place in zip(self.stack_axes, position, strict=True):
                index[axis] = place
            if np.asarray(self.array[tuple(index)]).any():
                drawn.append(position)
        return np.array(drawn)

    def _read(self, origin: NDArray, grid: tuple[NDArray, ...]) -> NDArray:
        """Read the box round a grid of pixels that starts at `origin`, and pick from that."""
        box, picks = [slice(None)] * self.extra_axes, []
        inside = np.ones([line.size for line in grid], bool)
        for axis in range(self.extra_axes, len(self.shape)):
            # Leaving out zero steps keeps the indices of an unrotated layer one-dimensional.
            moves = (step * line for step, line in zip(self.steps[axis], grid, strict=True) if step)
            index = np.floor(sum(moves, origin[axis] + 0.5)).astype(np.intp)
            clipped = np.clip(index, 0, self.shape[axis] - 1)
            inside &= index == clipped
            box.append(slice(int(clipped.min()), int(clipped.max()) + 1))
            picks.append(clipped - clipped.min())
        block = np.asarray(self.array[tuple(box)])
        if self.extra_axes:
            block = block.max(axis=tuple(range(self.extra_axes)))
        values = np.zeros(inside.shape + block.shape[len(picks) :], block.dtype)
        values[:] = block[tuple(picks)]
        values[~inside] = 0
        return values


class ShapesOverlay(Overlay):
    """A Shapes layer. Each shape is a label of its own; lines have their drawn width."""

    def __init__(self, layer: Shapes, source: Selection) -> None:
        super().__init__(layer, source)
        inverse = Placement.of(layer).mapping_to(source.placement)
        plane = list(source.axes[-2:])
        zoom = np.sqrt(np.linalg.norm(inverse[plane, :-1], axis=1).prod())
        self.stack_axes = [
            axis
            for axis in range(max(source.placement.ndim - layer.ndim, 0), source.placement.ndim)
            if axis not in plane
        ]
        self.shapes = [
            (kind, vertices @ inverse[:-1, :-1].T + inverse[:-1, -1], width * zoom)
            for kind, vertices, width in zip(
                layer.shape_type, layer.data, layer.edge_width, strict=True
            )
        ]

    def _sample(self, position: Index, rows: NDArray, columns: NDArray, borrow: bool) -> NDArray:
        """Return the shapes on one plane as labels from 1 up."""
        pixel = np.zeros(self.source.placement.ndim)
        pixel[list(self.source.axes[:-2])] = position
        distances = [
            np.abs(vertices.mean(axis=0).round() - pixel)[self.stack_axes].sum()
            for _, vertices, _ in self.shapes
        ]
        wanted = min(distances, default=0) if borrow else 0
        picture = Picture.new("I", (len(columns), len(rows)))
        pen = ImageDraw.Draw(picture)
        for label, (kind, vertices, width) in enumerate(self.shapes, start=1):
            if distances[label - 1] != wanted:
                continue
            outline = vertices[:, self.source.axes[-2:]]
            outline = _ellipse_within(outline) if kind == "ellipse" else outline
            points = (outline[:, ::-1].round() - [columns[0], rows[0]]).ravel().tolist()
            if kind in ("line", "path"):
                pen.line(points, fill=label, width=max(round(width), 1), joint="curve")
            else:
                pen.polygon(points, fill=label)
        return np.asarray(picture)


def _ellipse_within(corners: NDArray) -> NDArray:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    half_axes = (corners[[1, 3]] - corners[0]) / 2
    return corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ half_axes


class PointsOverlay(Overlay):
    """A Points layer. Each point marks its nearest pixel, on every plane."""

    def __init__(self, layer: Points, source: Selection) -> None:
        super().__init__(layer, source)
        inverse = Placement.of(layer).mapping_to(source.placement)[list(source.axes[-2:])]
        self.pixels = np.rint(layer.data @ inverse[:, :-1].T + inverse[:, -1]).astype(np.intp)

    def _sample(self, position: Index, rows: NDArray, columns: NDArray, borrow: bool) -> NDArray:
        """Return 1 at the points, and 0 elsewhere."""
        marks, pixels = (
            np.zeros((len(rows), len(columns)), np.uint8),
            self.pixels - [rows[0], columns[0]],
        )
        marks[tuple(pixels[((pixels >= 0) & (pixels < marks.shape)).all(axis=1)].T)] = 1
        return marks


def laid_over(source: Selection, option: Any) -> Any:
    """Return an overlay for an option that is a layer, and any other option as it is."""
    if isinstance(option, Shapes):
        return ShapesOverlay(option, source)
    if isinstance(option, Points):
        return PointsOverlay(option, source)
    if isinstance(option, Image | Labels):
        return RasterOverlay(option, source)
    return option


def on_source(**options: Any) -> dict[str, Any]:
    """Return the options with each overlay turned into an array of the source's shape."""
    return options | {
        name: _OnSource(option, borrow=name == "mask")
        for name, option in options.items()
        if isinstance(option, Overlay)
    }
