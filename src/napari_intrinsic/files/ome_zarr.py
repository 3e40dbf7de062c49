"""Read OME-Zarr 0.1 to 0.5 and plain Zarr arrays, and write OME-Zarr 0.4."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.image import Geometry, ImageFile, Step
from napari_intrinsic.files.units import ZARR_NAMES, spacing_from
from napari_intrinsic.provenance import SOFTWARE

_RGB = ("FF0000", "00FF00", "0000FF")
_CHUNK = 1024


class _ColourLast:
    """An array whose red, green and blue channels are shown as a last axis."""

    def __init__(self, array: Any, axis: int) -> None:
        self._array, self._axis, self.dtype = array, axis, array.dtype
        self.shape = (*array.shape[:axis], *array.shape[axis + 1 :], 3)

    def __getitem__(self, index: Any) -> np.ndarray:
        if index is Ellipsis:
            return np.moveaxis(self._array[...], self._axis, -1)
        selector = (*index[: self._axis], slice(None), *index[self._axis : len(self.shape) - 1])
        return np.moveaxis(self._array[selector], 0, -1)


def list_images(path: Path) -> list[ImageFile]:
    """Describe each image of a store, at its finest level, without reading its pixels."""
    root = zarr.open(path, mode="r")
    images = [_plain(root)] if isinstance(root, zarr.Array) else list(_search(root))
    if not images:
        raise InputError("it holds no OME-Zarr image. Name the folder of one array inside it")
    return images


def _plain(array: Any) -> ImageFile:
    if array.ndim < 2:
        raise InputError(f"its shape, {array.shape}, holds no plane")
    plane = "YXS" if array.ndim > 2 and array.shape[-1] in (3, 4) else "YX"
    notes = ("It names no axes, so the last is taken as colour.",) * (plane == "YXS")
    return ImageFile(array, Geometry(plane.rjust(array.ndim, "Q")), notes)


def _search(group: Any) -> Iterator[ImageFile]:
    """Find the images of a group: itself, the series of a conversion, or the wells of a plate."""
    attributes = group.attrs.asdict()
    ome = attributes.get("ome", attributes)
    if "multiscales" in ome:
        yield _image(group, ome, attributes.get(SOFTWARE, {}))
    else:
        for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
            yield from _search(child)


def _image(group: Any, ome: Mapping[str, Any], own: Mapping[str, Any]) -> ImageFile:
    multiscale = ome["multiscales"][0]
    finest = multiscale["datasets"][0]
    array = group[finest["path"]]
    # Before version 0.4 the axes were bare names, or fixed.
    declared = multiscale.get("axes", "tczyx"[-array.ndim :])
    declared = [axis if isinstance(axis, dict) else {"name": axis} for axis in declared]
    axes = "".join(map(_letter, declared[:-2])) + "YX"
    if len(axes) != array.ndim or declared[-1].get("type", "space") != "space":
        raise InputError(f"its axes, {declared}, do not end in a plane of the shape {array.shape}")
    scale, origin = np.ones(array.ndim), np.zeros(array.ndim)
    for holder in (finest, multiscale):
        for transform in holder.get("coordinateTransformations", ()):
            factor = transform.get("scale", 1)
            scale, origin = scale * factor, origin * factor + transform.get("translation", 0)
    placed = [(place, axis) for place, axis in enumerate(axes) if axis in "TZYX"]
    spacing = spacing_from(
        **{axis: (scale[place], declared[place].get("unit")) for place, axis in placed}
    )
    start = {axis: float(origin[place]) for place, axis in placed if origin[place]}
    names = tuple(str(c.get("label", "")) for c in ome.get("omero", {}).get("channels", ()))
    if own.get("rgb"):
        array, axes = _ColourLast(array, axes.index("C")), axes.replace("C", "") + "S"
    named = "C" in axes and len(names) == array.shape[axes.index("C")] and any(names)
    geometry = Geometry(axes, spacing, start, names if named else ())
    return ImageFile(array, geometry, provenance=own.get("provenance"))


def _letter(axis: Mapping[str, str]) -> str:
    by_type = {"time": "T", "channel": "C", "space": "Z"}
    by_name = {"t": "T", "c": "C", "z": "Z"}
    return by_type.get(axis.get("type", "")) or by_name.get(axis["name"].lower(), "Q")


class ZarrWriter:
    """A float32 OME-Zarr that takes its planes, or windows of them, in any order.

    The format fixes the order of the axes as time, channel, depth, so the stack's axes may be
    reordered. Colour becomes three channels.
    """

    def __init__(
        self, path: Path, shape: tuple[int, ...], geometry: Geometry, provenance: Mapping | None
    ) -> None:
        self.shape, self.dtype, self._geometry = shape, np.dtype(np.float32), geometry
        known = geometry.axes.replace("S", "C")
        spare = iter(axis for axis in "ZTC" if axis not in known)
        self._axes = "".join(axis if axis in "TZCYX" else next(spare, "Q") for axis in known)
        if "Q" in self._axes or len(set(self._axes)) < len(shape):
            raise InputError(f"OME-Zarr cannot hold the axes {geometry.axes}. Write TIFF instead.")
        self._sizes = dict(zip(self._axes, shape, strict=True))
        self._stored = [axis for axis in "TCZYX" if axis in self._axes]
        own = {"rgb": self._geometry.colour, "provenance": provenance}
        attributes = {"multiscales": [self._multiscale()], SOFTWARE: own}
        self._group = group = zarr.create_group(path, zarr_format=2, attributes=attributes)
        self._ranges = np.zeros((self._sizes.get("C", 1), 2))
        self._array = group.create_array(
            "0",
            shape=tuple(self._sizes[axis] for axis in self._stored),
            chunks=tuple(min(self._sizes[a], _CHUNK) if a in "YX" else 1 for a in self._stored),
            dtype="float32",
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )

    def __setitem__(self, key: tuple[Any, ...], plane: np.ndarray) -> None:
        position = dict(zip(self._axes, key, strict=True))
        selector = tuple(position[axis] for axis in self._stored)
        planes = np.moveaxis(plane, -1, 0) if self._geometry.colour else plane[np.newaxis]
        self._array[selector] = planes if self._geometry.colour else plane
        for channel, values in enumerate(
            planes, 0 if self._geometry.colour else position.get("C", 0)
        ):
            finite, (low, high) = np.isfinite(values), self._ranges[channel]
            self._ranges[channel, 0] = values.min(initial=low, where=finite)
            self._ranges[channel, 1] = values.max(initial=high, where=finite)

    def finish(self, provenance: Mapping[str, Any] | None = None) -> None:
        """Record any names and colours with each channel's range, and perhaps a fuller record."""
        if provenance:
            self._group.attrs[SOFTWARE] = {"rgb": self._geometry.colour, "provenance": provenance}
        looks = [(name, "FFFFFF") for name in self._geometry.channel_names]
        if self._geometry.colour:
            looks = list(zip("RGB", _RGB, strict=True))
        windows = [{"min": a, "max": b, "start": a, "end": b} for a, b in self._ranges.tolist()]
        channels: list[Any] = [
            {"label": name, "color": colour, "window": window, "active": True}
            for (name, colour), window in zip(looks, windows, strict=False)
        ]
        if channels:
            self._group.attrs["omero"] = {"channels": channels}

    def _multiscale(self) -> dict[str, Any]:
        axes, scale = [], []
        for axis in self._stored:
            size, unit = self._geometry.spacing.get(axis, Step(1.0))
            entry = {"name": axis.lower(), "type": {"T": "time", "C": "channel"}.get(axis, "space")}
            axes.append(entry | ({"unit": ZARR_NAMES[unit]} if unit in ZARR_NAMES else {}))
            scale.append(size)
        origin = [self._geometry.origin.get(axis, 0.0) for axis in self._stored]
        transforms = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": origin},
        ]
        datasets = [{"path": "0", "coordinateTransformations": transforms}]
        return {"version": "0.4", "axes": axes, "datasets": datasets}
