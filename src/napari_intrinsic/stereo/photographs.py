"""A stack of photographs as linear values, read by plane or by band of rows."""

import math
import mmap
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import tracked
from napari_intrinsic.stacks.arrays import is_lazy
from napari_intrinsic.stacks.axes import ChannelAxis
from napari_intrinsic.stacks.planes import arranged
from napari_intrinsic.stacks.stack import Stack
from napari_intrinsic.synthetic.camera import decode_srgb

Gamma = float | str
"""The exponent that makes values linear, or ``"srgb"``."""

_BAND_VALUES = 2**23
# Noise does not repeat a maximum this often; clipping does.
_CLIPPED_PIXELS = 3


@dataclass(frozen=True, eq=False)
class Photographs:
    """One view under several lamps. Making it reads no pixel of the photographs.

    Attributes
    ----------
    data : (lamps, samples, H, W) array
        As the user gave it, in NumPy or dask. A fourth sample is alpha.
    mask : (1 or lamps, H, W) ndarray of bool
    dark : (1 or lamps, 1 or colours, 1 or H, 1 or W) ndarray
        Linear already.
    """

    data: Any
    mask: np.ndarray
    dark: np.ndarray
    gamma: Gamma
    has_colour_axis: bool

    @classmethod
    def of(
        cls,
        images: Any,
        channel_axis: ChannelAxis,
        mask: Any = None,
        dark: Any = 0,
        gamma: Gamma = 1,
    ) -> Self:
        """Check the arguments of `photometric_stereo` that describe the photographs."""
        if isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1:
            shapes = " and ".join(map(str, dict.fromkeys(np.shape(image) for image in images)))
            raise InputError(f"The images must have one shape, but have {shapes}.")
        mask, dark = (np.asarray(part) if is_lazy(part) else part for part in (mask, dark))
        stack = Stack.of(images, channel_axis=channel_axis, mask=mask, dark=dark)
        layout, data = stack.layout, stack.sources["image"].array
        if len(layout.stack_shape) != 1:
            raise InputError(
                "Photometric stereo needs one image for each light, at least three, stacked as "
                f"(lights, H, W) with perhaps a colour axis. These have the shape {data.shape}."
            )
        if not isinstance(data, np.ndarray) and not is_lazy(data):
            import dask.array as da

            data = da.from_array(data, name=False, meta=np.empty((0,) * data.ndim, data.dtype))
        if isinstance(gamma, str):
            gamma = gamma.lower()
        if gamma != "srgb" and not (isinstance(gamma, numbers.Real) and 0.1 <= float(gamma) <= 10):
            raise InputError(f"gamma must be 'srgb' or a number from 0.1 to 10, not {gamma!r}.")
        region = np.True_ if mask is None else np.asarray(stack.sources["mask"].array) != 0
        region = np.broadcast_to(
            region, np.broadcast_shapes(region.shape, (1, *layout.plane_shape))
        )
        level, order = stack.sources["dark"], (0, *"SYX")
        dark = arranged(np.asarray(level.array[...], np.float32), level.roles, order)
        dark = _decoded(dark, gamma, _white(data.dtype))
        return cls(arranged(data, layout.roles, order), region, dark, gamma, "S" in layout.roles)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def colours(self) -> int:
        """1 or 3."""
        return min(self.data.shape[1], 3)

    @property
    def plane_shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.data.shape[2:]

    @cached_property
    def region(self) -> np.ndarray:
        """The pixels that count in any photograph."""
        return np.asarray(self.mask.any(axis=0))

    def plane(
        self, lamp: int, rows: slice = slice(None), columns: slice = slice(None)
    ) -> np.ndarray:
        """Return a photograph as float32 (colours, H, W), with NaN where it is masked."""
        dark = np.broadcast_to(self.dark, (len(self), self.colours, *self.plane_shape))
        values = self._linear(
            self.data[lamp, :, rows, columns][None], dark[lamp, :, rows, columns]
        )[0]
        values[:, ~self.mask[lamp % len(self.mask), rows, columns]] = np.nan
        return values

    def bands(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield flat indices of pixels in the region, and their (lamps, colours, pixels) values."""
        height, width = self.plane_shape
        reach = max(1, _BAND_VALUES // (len(self) * self.colours * width))
        for top in tracked(range(0, height, reach)):
            rows = slice(top, top + reach)
            if not (pixels := np.flatnonzero(self.region[rows])).size:
                continue
            dark = self.dark[..., 0]
            if self.dark.shape[2:] != (1, 1):
                frames = np.broadcast_to(self.dark, (*self.dark.shape[:2], height, width))
                dark = _picked(frames[:, :, rows], pixels)
            values = self._linear(_picked(self.data[:, :, rows], pixels), dark)
            if len(self.mask) > 1:
                np.copyto(values, np.nan, where=~_picked(self.mask[:, None, rows], pixels))
            yield pixels + top * width, values

    def ceilings(self) -> np.ndarray:
        """Return the linear value at which each photograph is clipped, or infinity."""
        found = np.full(len(self), np.inf, np.float32)
        for lamp in tracked(range(len(self))):
            samples = np.ma.getdata(self.data[lamp, :3])
            if not self.region.all():
                samples = np.compress(
                    self.region.ravel(), samples.reshape(len(samples), -1), axis=1
                )
            top = np.fmax.reduce(samples, axis=None)
            if np.count_nonzero(samples == top) >= _CLIPPED_PIXELS:
                found[lamp] = self._linear(top.reshape(1, 1, 1), np.float32(0)).item()
            self._release()
        return found - np.quantile(self.dark, 0.999).astype(np.float32)

    def _release(self) -> None:
        """Give back the pages of a mapped file, or the whole stack would end up in memory."""
        # Pages of a copy-on-write map may hold the only copy of the user's changes.
        if getattr(self.data, "mode", None) in ("r", "r+", "w+") and hasattr(mmap, "MADV_DONTNEED"):
            owner = self.data
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if isinstance(owner, mmap.mmap):
                owner.madvise(mmap.MADV_DONTNEED)

    def _linear(self, samples: Any, dark: np.ndarray | np.float32) -> np.ndarray:
        samples = np.asanyarray(samples)
        stored = np.ma.getdata(samples)[:, :3]
        if self.gamma != 1 and stored.dtype.kind == "u" and stored.itemsize <= 2:
            values = _tone_curve(self.gamma, _white(stored.dtype)).take(stored)
        else:
            values = _decoded(stored, self.gamma, _white(stored.dtype))
        if dark.any():
            values -= dark
        if samples.shape[1] == 4:
            np.copyto(values, np.nan, where=np.ma.getdata(samples)[:, 3:] <= 0)
        if np.ma.is_masked(samples):
            values[np.ma.getmaskarray(samples)[:, :3]] = np.nan
        self._release()
        return values


def _picked(band: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    if band.shape[1] > 1 and not band.flags.c_contiguous:
        # Colour by colour, since NumPy would step along the interleaved samples, three at a time.
        band = (np.ma if np.ma.isMaskedArray(band) else np).stack(list(band.swapaxes(0, 1)), axis=1)
    flat = band.reshape(*band.shape[:2], -1)
    return flat if len(pixels) == flat.shape[2] else flat.take(pixels, axis=2)


def _white(dtype: np.dtype) -> int:
    """Return the value that a tone curve leaves as it is."""
    return 256**dtype.itemsize - 1 if dtype.kind == "u" and dtype.itemsize <= 2 else 1


@lru_cache(maxsize=4)
def _tone_curve(gamma: Gamma, white: int) -> np.ndarray:
    return _decoded(np.arange(white + 1), gamma, white)


def _decoded(stored: np.ndarray, gamma: Gamma, white: int) -> np.ndarray:
    values = stored.astype(np.float32, order="C")
    if gamma == 1:
        return values
    values /= white
    if gamma != "srgb":
        return np.float32(white) * np.sign(values) * np.abs(values) ** np.float32(gamma)
    if (top := values.max(where=values < math.inf, initial=0)) > 1.5:
        raise InputError(
            f"sRGB values must be uint8, uint16, or run from 0 to 1, but these reach {top:g}. "
            "Divide them by the value of white, or pass gamma=2.2."
        )
    return np.float32(white) * decode_srgb(values)
