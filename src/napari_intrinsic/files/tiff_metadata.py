"""Pixel size, channel names and provenance in the three dialects of TIFF."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import tifffile

from napari_intrinsic.files.image import Geometry, Step
from napari_intrinsic.files.units import IMAGEJ_NAMES, ZARR_NAMES, spacing_from
from napari_intrinsic.provenance import SOFTWARE

RESOLUTION_UNITS: dict[str, int] = {"in": tifffile.RESUNIT.INCH, "cm": tifffile.RESUNIT.CENTIMETER}
_OME_STEPS = {
    "X": "PhysicalSizeX",
    "Y": "PhysicalSizeY",
    "Z": "PhysicalSizeZ",
    "T": "TimeIncrement",
}


def ome_images(tiff: tifffile.TiffFile) -> list[ElementTree.Element]:
    """Return the Image elements of the file's OME-XML, if it has any."""
    if not tiff.ome_metadata:
        return []
    return ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image[{*}Pixels]")


def declared_planes(tiff: tifffile.TiffFile, images: list[ElementTree.Element]) -> int:
    """Return the number of planes that OME or ImageJ metadata promises."""
    imagej = tiff.imagej_metadata or {}
    return max(
        sum(math.prod(int(_pixels(one).get(f"Size{a}", 1)) for a in "ZCT") for one in images),
        math.prod(imagej.get(name, 1) for name in ("frames", "slices", "channels")),
        imagej.get("images", 1),
    )


def read_geometry(
    tiff: tifffile.TiffFile, page: tifffile.TiffPage, ome: ElementTree.Element | None, axes: str
) -> Geometry:
    """Gather what the tags, ImageJ and OME say of a series. The later ones win."""
    unit = {code: unit for unit, code in RESOLUTION_UNITS.items()}.get(page.resolutionunit)
    across, down = (_inverse(page.tags.valueof(tag)) for tag in ("XResolution", "YResolution"))
    spacing = spacing_from(X=(across, unit), Y=(down, unit)) if unit else {}
    names: tuple[str, ...] = ()
    if imagej := tiff.imagej_metadata:
        unit = _unescaped(imagej.get("unit", unit))
        spacing = spacing_from(
            X=(across, unit),
            Y=(down, _unescaped(imagej.get("yunit")) or unit),
            # ImageJ leaves out a spacing of 1.
            Z=(imagej.get("spacing", 1), _unescaped(imagej.get("zunit")) or unit),
            T=(imagej.get("finterval"), _unescaped(imagej.get("tunit")) or "s"),
        )
    if (own := _own_json(tiff)) is not None:
        spacing = spacing_from(**own["spacing"])
    if ome is not None:
        pixels = _pixels(ome)
        declared = {
            axis: (pixels.get(name), pixels.get(f"{name}Unit", "s" if axis == "T" else "µm"))
            for axis, name in _OME_STEPS.items()
        }
        spacing = spacing_from(**declared) or spacing
        names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    spacing = {axis: step for axis, step in spacing.items() if axis in axes}
    return Geometry(axes, spacing, channel_names=names if "C" in axes and any(names) else ())


def read_provenance(
    tiff: tifffile.TiffFile, ome: ElementTree.Element | None
) -> dict[str, Any] | None:
    """Return the record that `describe` stored."""
    text = "" if ome is None else ome.findtext("{*}Description", "")
    if text.startswith('{"software": "napari-intrinsic"'):
        return json.loads(text)
    return (_own_json(tiff) or {}).get("provenance")


def _own_json(tiff: tifffile.TiffFile) -> dict[str, Any] | None:
    described = tiff.shaped_metadata
    return described[0] if described and tiff.pages.first.software == SOFTWARE else None


def describe(shape: tuple[int, ...], geometry: Geometry, provenance: Mapping | None) -> bytes:
    """Return OME-XML for a float32 image, or tifffile's JSON where OME has no such axes."""
    stack = geometry.stack_axes
    if len(set(stack) & set("TZC")) < len(stack):
        spacing = dict(geometry.spacing)
        fields = {"shape": shape, "axes": geometry.axes, "spacing": spacing}
        return json.dumps({**fields, "provenance": provenance}).encode()
    metadata: dict[str, Any] = {"Description": json.dumps(provenance)} if provenance else {}
    for axis, (size, unit) in geometry.spacing.items():
        if unit in ZARR_NAMES:
            metadata |= {_OME_STEPS[axis]: size, f"{_OME_STEPS[axis]}Unit": unit}
    if "C" in stack and len(geometry.channel_names) == shape[stack.index("C")]:
        metadata["Channel"] = {"Name": list(geometry.channel_names)}
    height, width, *colours = shape[len(stack) :]
    stored = (math.prod(shape[: len(stack)]), 1, 1, height, width, math.prod(colours))
    xml = tifffile.OmeXml(Creator=SOFTWARE)
    xml.addimage("float32", shape, stored, axes=geometry.axes, **metadata)
    return xml.tostring(declaration=True).encode("ascii", "xmlcharrefreplace")


def describe_for_imagej(shape: tuple[int, ...], geometry: Geometry) -> str | None:
    """Return ImageJ's description of a hyperstack, or None for colour, which it cannot open.

    It is stored second, as Micro-Manager does, since Fiji's own opener ignores OME-XML.
    """
    if geometry.colour:
        return None
    stack = [pair for pair in zip(geometry.stack_axes, shape, strict=False) if pair[1] > 1]
    axes, sizes = "".join(axis for axis, _ in stack), dict(stack)
    fields: dict[str, Any] = {"order": "zct"} if axes in ("CZ", "TCZ") else {}
    if not fields and axes != "".join(axis for axis in "TZC" if axis in axes):
        sizes = {"Z": math.prod(shape[:-2])}  # ImageJ knows no other order: a flat stack.
    for axis, size_name, unit_name in (
        ("X", None, "unit"),
        ("Y", None, "yunit"),
        ("Z", "spacing", "zunit"),
        ("T", "finterval", "tunit"),
    ):
        if step := geometry.spacing.get(axis):
            fields[unit_name] = _imagej_unit(step)
            fields |= {size_name: step.size} if size_name else {}
    hyperstack = (*(sizes.get(axis, 1) for axis in "TZC"), *shape[-2:])
    text = tifffile.imagej_description(hyperstack, "TZCYX", rgb=False, **fields)
    # Given a count, ImageJ reads the pixels in one go, and ignores the order.
    return re.sub(r"\nimages=\d+", "", text) if "order" in fields else text


def _pixels(image: ElementTree.Element) -> ElementTree.Element:
    return image.findall("{*}Pixels")[0]


def _inverse(rational: tuple[int, int] | None) -> float | None:
    return rational[1] / rational[0] if rational and rational[0] else None


def _unescaped(unit: object) -> str | None:
    """Undo ImageJ's escapes of letters beyond ASCII."""
    if unit is None:
        return None
    return str(unit).encode("ascii", "backslashreplace").decode("unicode_escape", "replace")


def _imagej_unit(step: Step) -> str:
    name = IMAGEJ_NAMES.get(step.unit, step.unit)
    return "".join(letter if " " <= letter <= "~" else f"\\u{ord(letter):04X}" for letter in name)
