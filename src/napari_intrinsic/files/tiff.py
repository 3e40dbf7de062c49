"""Read and write TIFF, OME-TIFF and ImageJ hyperstacks."""

import math
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import samples, tiff_metadata
from napari_intrinsic.files.image import Geometry, ImageFile
from napari_intrinsic.files.tiff_pages import Pages

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_CUT_SHORT = "it is cut short. Copy or save it again"
_IMAGE_DESCRIPTION = 270
# Blank pages compress best, and Zstandard shrinks those by about 30,000.
_MOST_COMPRESSION = 200_000


def list_series(tiff: tifffile.TiffFile) -> list[ImageFile]:
    """Describe each series of an open file, at its finest level, without reading its pixels."""
    ome = tiff_metadata.ome_images(tiff)
    planes = tiff_metadata.declared_planes(tiff, ome) if tiff.pages else 0
    if planes > tiff.filehandle.size:
        raise InputError(f"it declares {planes} planes, but has only {tiff.filehandle.size} bytes")
    _require_all_pages(tiff)
    _require_description(tiff)
    found = tiff.series
    if tiff.is_imagej and not ome and sum(s.size // s.keyframe.size for s in found) < planes:
        raise InputError(_CUT_SHORT)
    # A thumbnail or a transparency mask is not an image of its own.
    found = [s for s in found if not (s.keyframe.is_reduced or s.keyframe.is_mask)] or found
    described = ome if len(ome) == len(found) and found[0].kind == "ome" else [None] * len(found)
    return [_image(tiff, series, image) for series, image in zip(found, described, strict=True)]


def _image(
    tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, ome: ElementTree.Element | None
) -> ImageFile:
    _require_all_pixels(series)
    pages = Pages(series)
    geometry = tiff_metadata.read_geometry(tiff, series.keyframe, ome, pages.axes)
    parts = (Path(page.parent.filehandle.path) for page in series if page is not None)
    return ImageFile(
        pages,
        samples.upright_geometry(geometry, pages.orientation),
        pages.notes,
        tiff_metadata.read_provenance(tiff, ome),
        frozenset(parts if series.is_multifile else ()),
    )


def _require_all_pages(tiff: tifffile.TiffFile) -> None:
    """Refuse a broken chain of pages, of which tifffile would give the start."""
    if not tiff.pages:
        raise InputError(_CUT_SHORT)
    if tiff.is_scanimage or tiff.is_ndpi or (end := tiff.pages.next_page_offset) is None:
        return
    tiff.filehandle.seek(end)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    if len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0]:
        raise InputError(_CUT_SHORT)


def _require_description(tiff: tifffile.TiffFile) -> None:
    """Refuse a file cut within its closing OME-XML, which tifffile would read without axes."""
    page, layout = tiff.pages.first, tiff.tiff
    if _IMAGE_DESCRIPTION in page.tags:
        return
    tiff.filehandle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, tiff.filehandle.read(layout.tagnosize))
    entries = np.frombuffer(tiff.filehandle.read(count * layout.tagsize), f"{tiff.byteorder}u2")
    if _IMAGE_DESCRIPTION in entries[:: layout.tagsize // 2]:
        raise InputError(_CUT_SHORT)


def _require_all_pixels(series: tifffile.TiffPageSeries) -> None:
    """Refuse missing planes, strips and tiles, which tifffile would fill with zeros."""
    first, size = series.keyframe, series.keyframe.parent.filehandle.size
    if first.nbytes > _MOST_COMPRESSION * size:
        raise InputError(f"it declares pages of shape {first.shape}, but has only {size} bytes")
    if series.dataoffset is not None and not series.is_multifile:
        if series.dataoffset + series.nbytes > size:
            raise InputError(_CUT_SHORT)
        return
    if missing := sum(page is None for page in series):
        raise InputError(
            f"{missing} of its {len(series)} planes are missing. If it is one of a set of files, "
            "keep them together under their first names"
        )
    segments = math.prod(first.chunked)
    for page in filter(None, series):
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if len(page.dataoffsets) < segments or max(ends) > page.parent.filehandle.size:
            raise InputError(_CUT_SHORT)


class TiffWriter:
    """A float32 TIFF that takes its planes, or windows of them, in any order.

    Plain writes fill it. A memory map would hold the whole stack in memory, and would
    crash the process on a full disk.
    """

    def __init__(
        self, path: Path, shape: tuple[int, ...], geometry: Geometry, provenance: Mapping | None
    ) -> None:
        self._path, self._stack_shape = path, shape[: len(geometry.stack_axes)]
        self.shape, self.dtype, self._geometry = shape, np.dtype(np.float32), geometry
        pages, page = math.prod(self._stack_shape), shape[len(self._stack_shape) :]
        description = tiff_metadata.describe(shape, geometry, provenance)
        # The resolution tags, which ImageJ reads, are ratios of 32-bit numbers.
        spacing = {axis: step for axis, step in geometry.spacing.items() if 1e-8 < step.size < 1e8}
        geometry = replace(geometry, spacing=spacing)
        imagej = tiff_metadata.describe_for_imagej(shape, geometry)
        # ImageJ heeds a stated order only if the pages do not touch.
        runs = pages if imagej and "order=" in imagej else 1
        heading = {
            "description": description,
            "extratags": [("ImageDescription", "s", 0, imagej, True)] if imagej else [],
        }
        big = 4 * math.prod(shape) + 1024 * pages > 2**32 - 2**25
        self._offsets: list[int] = []
        with tifffile.TiffWriter(path, bigtiff=big, byteorder="<", ome=False) as tiff:
            for run in range(runs):
                start = _reserve(tiff, (pages // runs, *page), geometry, {} if run else heading)
                self._offsets += [start + 4 * math.prod(page) * n for n in range(pages // runs)]

    def __setitem__(self, key: tuple[Any, ...], plane: np.ndarray) -> None:
        stack = len(self._stack_shape)
        number = int(np.ravel_multi_index(key[:stack], self._stack_shape)) if stack else 0
        (height, width, *colours), plane = self.shape[stack:], np.ascontiguousarray(plane, "<f4")
        top, left = key[stack].indices(height)[0], key[stack + 1].indices(width)[0]
        with self._path.open("r+b") as file:
            for row, values in enumerate([plane] if plane.shape[1] == width else plane, top):
                file.seek(self._offsets[number] + 4 * math.prod(colours) * (row * width + left))
                file.write(values.data)

    def finish(self, provenance: Mapping[str, Any] | None = None) -> None:
        """Replace the record, if a fuller one is given."""
        if provenance:
            description = tiff_metadata.describe(self.shape, self._geometry, provenance)
            tifffile.tiffcomment(self._path, description)


def _reserve(
    tiff: tifffile.TiffWriter, shape: tuple[int, ...], geometry: Geometry, tags: dict[str, Any]
) -> int:
    """Write the tags of a run of pages, and return the offset of their pixels."""
    across, down = geometry.spacing.get("X"), geometry.spacing.get("Y")
    across, down = across or down, down or across
    placed = tiff.write(
        shape=shape,
        dtype="<f4",
        photometric="rgb" if geometry.colour else "minisblack",
        planarconfig="contig" if geometry.colour else None,
        resolution=(1 / across.size, 1 / down.size) if across and down else None,
        resolutionunit=tiff_metadata.RESOLUTION_UNITS.get(across.unit if across else "", 1),
        software=tiff_metadata.SOFTWARE,
        metadata=None,
        returnoffset=True,
        **tags,
    )
    assert placed is not None  # Uncompressed pixels are contiguous.
    return placed[0]
