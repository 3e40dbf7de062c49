"""The pixels of a TIFF series, decoded a page at a time."""

import math
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import samples
from napari_intrinsic.stacks import tiling
from napari_intrinsic.stacks.memory import require_memory

_COLOURS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC)


class Appearance:
    """How the samples of a page become grey or RGB, with alpha if there is one."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        page = series.keyframe
        self._photometric, self._bits = page.photometric, page.bitspersample
        stored = series.shape[series.axes.index("S")] if "S" in series.axes else 1
        colours = _COLOURS.get(page.photometric)
        if colours is None or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _DECODED_TO_RGB
        ):
            space = getattr(page.photometric, "name", page.photometric)
            raise InputError(f"its colour space, {space}, is not supported. Save it as RGB or grey")
        self._colours = min(colours, stored)
        extras = enumerate(page.extrasamples[: stored - self._colours], self._colours)
        self._alpha = [place for place, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED][:1]
        self.bands = colours == 1 and stored > 1 + len(self._alpha)
        """Whether the samples are channels, as in a multi-band image."""
        self.notes = []
        if not self.bands and (count := stored - self._colours - len(self._alpha)):
            self.notes.append(f"{count} of its {stored} samples, beyond RGB and alpha, left out.")
        if page.is_shaped and colours == 3 and series.axes.endswith("SYX"):
            self.notes.append(
                f"Its {stored} planes are marked as colour. If they are grey, save them with "
                "tifffile's photometric='minisblack'."
            )
        self._palette = None
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            self._palette = samples.palette_colours(page.colormap)
            if (page.is_imagej or page.is_ome) and samples.is_lookup_table(self._palette):
                self._palette = None
                self.notes.append("Its intensities are used, without their display colours.")

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        """Convert ``(..., H, W, samples)``."""
        stored = stored.astype(np.uint8) if stored.dtype == bool else stored
        if self.bands:
            stored = np.moveaxis(stored, -1, -3)[..., np.newaxis]
        shown = stored[..., : self._colours]
        if self._photometric == PHOTOMETRIC.MINISWHITE:
            shown = samples.inverted(shown, self._bits)
        elif self._colours == 4:
            shown = samples.cmyk_to_rgb(shown, self._bits)
        elif self._palette is not None:
            shown = self._palette[shown[..., 0]]
        if self._alpha and not self.bands:
            return np.concatenate([shown, stored[..., self._alpha]], axis=-1)
        return shown


class Pages:
    """An array on disk. It reads a plane or a window of one, or with ``...`` everything."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        self._series, self._appearance = series, Appearance(series)
        self._last: tuple[tuple[int, ...], np.ndarray] | None = None
        self.notes = tuple(self._appearance.notes)
        self.orientation = int(series.keyframe.tags.valueof("Orientation", 1))
        self._paged = _paged_axes(series)
        axes, shape = series.axes[self._paged :], series.shape[self._paged :]
        # One pixel shows what the conversion does to the dtype and the axes.
        pixel = [1 if axis in "YX" else size for axis, size in zip(axes, shape, strict=True)]
        converted = self._convert(np.zeros(pixel, series.dtype))
        stack = "".join(axis for axis in series.axes if axis not in "YXS")
        stack += ("Q" if "C" in stack else "C") * self._appearance.bands
        plane = [shape[axes.index(axis)] for axis in "YX"]
        plane = plane[::-1] if samples.swaps_axes(self.orientation) else plane
        within = len(stack) - self._paged
        colour = converted.shape[within + 2 :]
        self.axes = f"{stack}YX" + "S" * len(colour)
        self.shape = (*series.shape[: self._paged], *converted.shape[:within], *plane, *colour)
        self.dtype = converted.dtype
        self._masked = np.ma.isMaskedArray(converted)
        paged = math.prod(shape) == series.keyframe.size and series.transform is None
        self._in_windows = paged and math.prod(plane) > tiling.LARGEST_WHOLE

    def __getitem__(self, index: Any) -> np.ndarray:
        if index is not Ellipsis:
            position, rest = index[: self._paged], list(index[self._paged :])
            at = self.axes.index("Y") - self._paged
            if self._in_windows and len(rest) > at:
                window, rest[at : at + 2] = rest[at : at + 2], [slice(None)] * 2
                return self._convert(self._decode_window(position, window))[tuple(rest)]
            return self._page(position)[tuple(rest)]
        if not self._paged:
            return self._page(())
        whole = (np.ma if self._masked else np).empty(self.shape, self.dtype)
        for position in np.ndindex(self.shape[: self._paged]):
            whole[position] = self._page(position)
        return whole

    def _page(self, position: tuple[int, ...]) -> np.ndarray:
        if self._last is None or self._last[0] != position:
            self._last = None
            self._last = position, self._convert(self._decode(position))
        return self._last[1]

    def _decode(self, position: tuple[int, ...]) -> np.ndarray:
        series, tiff = self._series, self._series.parent
        assert tiff is not None
        shape = series.shape[self._paged :]
        size = math.prod(shape)
        require_memory(3 * size * series.dtype.itemsize, f"A page of shape {shape}", "Crop it.")
        if not position:
            return series.asarray()
        number = self._number(position)
        if series.is_truncated and series.dataoffset is not None:
            # ImageJ describes only the first page of a file over 4 GB.
            tiff.filehandle.seek(series.dataoffset + number * size * series.dtype.itemsize)
            page = tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, size)
        else:
            with _opened(series[number]):
                page = tiff.asarray(key=number, series=series)
        return page.reshape(shape)

    def _number(self, position: tuple[int, ...]) -> int:
        return int(np.ravel_multi_index((0, *position), (1, *self._series.shape[: self._paged])))

    def _decode_window(self, position: tuple[int, ...], window: list[slice]) -> np.ndarray:
        """Read only the strips or tiles that an upright window needs."""
        series, number = self._series, self._number(position)
        axes, shape = series.axes[self._paged :], series.shape[self._paged :]
        sizes = [shape[axes.index(axis)] for axis in "YX"]
        lines = dict(zip("YX", samples.stored_window(window, sizes, self.orientation), strict=True))
        page: Any = series[0 if series.is_truncated else number]
        with _opened(page):
            if page.keyframe.is_final and page.is_contiguous:
                start = page.dataoffsets[0] + series.is_truncated * number * page.keyframe.nbytes
                dtype = page.parent.byteorder + series.dtype.char
                mapped = page.parent.filehandle.memmap_array(dtype, shape, start)
                return np.array(mapped[tuple(lines.get(axis, slice(None)) for axis in axes)])
            import zarr  # It is slow to import.

            with page.aszarr() as store:
                key = tuple(lines.get(axis, slice(None)) for axis in page.keyframe.axes)
                block = np.asarray(zarr.open_array(store, mode="r")[key])
        sizes = [len(range(n)[lines.get(a, slice(None))]) for a, n in zip(axes, shape, strict=True)]
        return block.reshape(sizes)

    def _convert(self, stored: np.ndarray) -> np.ndarray:
        axes = self._series.axes[self._paged :]
        if "S" not in axes:
            stored, axes = stored[..., np.newaxis], f"{axes}S"
        stored = np.moveaxis(stored, [axes.index(axis) for axis in "YXS"], [-3, -2, -1])
        return samples.picture(samples.upright(self._appearance(stored), self.orientation))


def _opened(page: Any) -> AbstractContextManager[object]:
    """Hold a page's file open. Of a set of files, tifffile keeps only the first open."""
    handle = page.parent.filehandle
    if not handle.closed:
        return nullcontext()
    handle.open()
    return closing(handle)


def _paged_axes(series: tifffile.TiffPageSeries) -> int:
    """Count the leading axes that run over pages. With 0 the series is read whole."""
    if "Y" not in series.axes or "X" not in series.axes:
        raise InputError(f"it holds no plane, only the axes {series.axes}")
    first = min(series.axes.index(axis) for axis in "YXS" if axis in series.axes)
    fits = [n for n in range(first + 1) if math.prod(series.shape[n:]) == series.keyframe.size]
    return fits[-1] if fits and series.transform is None else 0
