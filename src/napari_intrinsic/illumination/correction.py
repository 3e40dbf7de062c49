"""Estimate the uneven light of one image or of a stack, and divide it out."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.image import ImageFile
from napari_intrinsic.illumination import flat, pooling
from napari_intrinsic.illumination.field import Field
from napari_intrinsic.illumination.offset import block_levels, chosen_frames, fit_offset
from napari_intrinsic.illumination.thumbnail import sampling
from napari_intrinsic.models import ModelLike, resolve
from napari_intrinsic.parallel import cluster
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks.arrays import ArrayLike, FloatArray, Sink
from napari_intrinsic.stacks.axes import COLOUR, MOST_CHANNELS, UNSET, Axes, ChannelAxis, StackAxes
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import WHOLE, Tiling


@dataclass(frozen=True, eq=False)
class Corrected:
    """Evenly lit images, and the light that was divided out.

    Attributes
    ----------
    corrected : array of float32
        In the images' units and axes, without alpha.
    field : array of float32
        As from `estimate_illumination`.
    pool_axes : tuple of int
        The stack axes along which planes share a field.
    dark_left : float or None
        The camera's offset beyond `dark`, if the frames determine it and the result is not lazy.
    description : str
        A sentence on which planes share a field.
    """

    corrected: FloatArray
    field: FloatArray
    pool_axes: tuple[int, ...]
    dark_left: float | None
    description: str


def estimate_illumination(
    images: ArrayLike,
    *,
    pool_axes: StackAxes = "auto",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    dark: ArrayLike = 0,
    model: ModelLike = "illumination",
    out: Sink | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> FloatArray:
    """Estimate the field of light of a microscope, a scanner or a lamp over a page.

    Experts predict the derivatives of the log field in each frame, and how far to trust
    them. Frames are pooled by those weights in one pass, and one solve gives the field.

    Parameters
    ----------
    images : array_like
        One plane or a stack, of any real dtype. The last two axes that are not
        `channel_axis` are the plane. Pixels that are NaN, infinite, not above `dark` or
        clipped have no say.
    pool_axes : "auto", int, str or tuple of them
        The stack axes along which planes share a field: their names, or their numbers without
        the colour axis. Every other stack axis keeps its own fields, and with ``()`` each plane
        has its own. "auto" pools all but the channels. Without `axes`, any axis of up to eight
        planes may be those: it is not pooled, and a warning says so.
    axes : str or sequence of str, optional
        A name for each axis, such as ``"TZCYX"`` or ``("time", "y", "x")``. Y and X are then the
        plane wherever they lie, and S is RGB(A) colour.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. Fluorescence channels are a stack axis instead.
    mask : array_like, optional
        Non-zero on the pixels to use: one plane, or one for each plane of the stack.
    dark : float or array_like
        The camera's offset or dark frame, in the image's units. See `estimate_dark`.
    model : str, path or Model
        The shipped model, or another for illumination.
    out : callable, optional
        ``out(name, shape, axes)`` gives the array to fill with each result, such as a Zarr
        array, or None for a new one. The work is then done at once, even for a dask image.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the call.

    Returns
    -------
    array of float32
        The field, without a unit, a colour axis or the pooled axes. Its mean over the valid
        pixels is 1. For a dask array it is lazy, and a plane may be larger than memory.

    Examples
    --------
    >>> from skimage import data
    >>> estimate_illumination(data.page()).shape
    (191, 384)
    """
    stack = Stack.of(images, axes=axes, channel_axis=channel_axis, mask=mask, dark=dark)
    with job(workers=workers, progress=progress):
        return _estimated(stack, pool_axes, model, out, {"field"})["field"]


def correct_illumination(
    images: ArrayLike,
    *,
    field: ArrayLike | ImageFile | None = None,
    pool_axes: StackAxes = "auto",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    dark: ArrayLike = 0,
    model: ModelLike = "illumination",
    out: Sink | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> FloatArray:
    """Correct uneven light: return ``(images - dark) / field``, with no denoising.

    By default the frames of a stack share one field, so nothing flickers, and bleaching or
    any other change in brightness survives.

    Parameters
    ----------
    images : array_like
        One plane or a stack, of any real dtype.
    field : array_like, optional
        One plane, or the shape that `estimate_illumination` gives; for a colour image, with
        or without its colours. By default it is estimated. With a mean between 0.1 and 10 it
        is used as it is. Any other is a flat field as the camera recorded it, which loses
        `dark` and is scaled to mean 1. Where it is not positive, pixels are not divided.
        What `read_image` returns will do too, and is matched by the names of its axes.
    pool_axes, axes, channel_axis, mask, dark, model, out, workers, progress : optional
        As for `estimate_illumination`. Masked pixels are corrected like the rest.

    Returns
    -------
    array of float32
        In the images' units and axes, without alpha. For a dask array it is lazy.

    See Also
    --------
    separate_illumination : The same, together with the field.

    Examples
    --------
    >>> from skimage import data
    >>> correct_illumination(data.page()).dtype
    dtype('float32')
    """
    stack = Stack.of(images, axes=axes, channel_axis=channel_axis, mask=mask, dark=dark)
    with job(workers=workers, progress=progress):
        if field is None:
            return _estimated(stack, pool_axes, model, out, {"corrected"})["corrected"]
        given = flat.matched(field, stack.layout, stack.layout.chosen_axes(pool_axes, "pool_axes"))
        driver = _driver(stack.adding(flat=given), {"corrected": COLOUR}, out)
        with span(0, 0.1):
            scales = flat.survey_flat(stack, given, lazy=driver.lazy)
        with span(0.1, 1):
            return driver.map(_divide_by_flat, scales=scales)["corrected"]


def separate_illumination(
    images: ArrayLike,
    *,
    pool_axes: StackAxes = "auto",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    dark: ArrayLike = 0,
    model: ModelLike = "illumination",
    out: Sink | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Corrected:
    """Estimate the uneven light and divide it out, and return both the images and the field.

    Parameters
    ----------
    images : array_like
        One plane or a stack, of any real dtype.
    pool_axes, axes, channel_axis, mask, dark, model, out, workers, progress : optional
        As for `estimate_illumination`.

    Returns
    -------
    Corrected
        With ``corrected`` and ``field``, and the dark level that the frames suggest.

    Examples
    --------
    >>> from napari_intrinsic.samples import uneven_cells
    >>> result = separate_illumination(uneven_cells(), axes="TYX", dark=100)
    >>> result.field.shape, result.description
    ((384, 512), 'One field, pooled over T.')
    """
    stack = Stack.of(images, axes=axes, channel_axis=channel_axis, mask=mask, dark=dark)
    with job(workers=workers, progress=progress):
        found = _estimated(stack, pool_axes, model, out, {"corrected", "field", "dark_left"})
    offered = found["dark_left"] if isinstance(dark, int | float) and not dark else None
    description = pooling.describe(stack.layout, found["pool_axes"], offered)
    return Corrected(**found, description=description)


def estimate_dark(
    images: ArrayLike,
    *,
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
) -> float:
    """Estimate the camera's offset from frames that share a field but differ in brightness.

    Parameters
    ----------
    images : array_like
        Five or more frames of one channel, in which the background shows. Bleaching or a
        change of exposure is enough. At most 40 are read, even of a dask array.
    axes, channel_axis, mask : optional
        As for `estimate_illumination`.

    Returns
    -------
    float
        A value for `dark`, in the images' units.

    Raises
    ------
    ValueError
        If the frames do not fix the offset to 2% of the dimmest one's level.

    Examples
    --------
    >>> from napari_intrinsic.samples import uneven_cells
    >>> round(estimate_dark(uneven_cells()), -1)
    100.0
    """
    stack = Stack.of(images, axes=axes, channel_axis=channel_axis, mask=mask)
    sampled = WHOLE._replace(outer=sampling(stack.layout.plane_shape))
    pieces = (stack.piece(index, sampled) for index in chosen_frames(stack.indices()))
    levels = [block_levels(*piece.pixels()) for piece in pieces]
    if (offset := fit_offset(levels)) is None:
        raise InputError(
            "These images do not determine the camera's offset. That takes five or more unevenly "
            "lit frames whose backgrounds differ in brightness. Record a frame with no light."
        )
    return offset


def _driver(stack: Stack, outputs: dict, out: Sink | None) -> Driver:
    return Driver(stack, outputs, bytes_per_pixel=pooling.BYTES_PER_PIXEL, tiling=Tiling(), out=out)


def _estimated(
    stack: Stack, pool_axes: StackAxes, model: ModelLike, out: Sink | None, wanted: set[str]
) -> dict[str, Any]:
    """Return some of the attributes of `Corrected`."""
    pooled, model = pooling.pooled_axes(stack.layout, pool_axes), resolve(model, "illumination")
    enlarging = pooling.field_driver(stack, pooled, out) if "field" in wanted else None
    driver = _driver(stack, {"corrected": COLOUR} if "corrected" in wanted else {}, out)
    with span(0, 0.7):
        fields = pooling.survey_fields(driver, pooled, model, offset="dark_left" in wanted)
    left = None if driver.lazy else pooling.suggested_dark(fields)
    found: dict[str, Any] = {"pool_axes": pooled, "dark_left": left}
    # A few fields that many planes share are enlarged only once.
    few = pooled and fields.array.size <= MOST_CHANNELS
    divide = partial(
        _divide, {} if few and not (driver.tiling or driver.lazy or cluster.get()) else None
    )
    with span(0.7, 0.8):
        found |= enlarging.map(pooling.enlarged, field=fields) if enlarging else {}
    with span(0.8, 1):
        return found | (driver.map(divide, field=fields) if driver.outputs else {})


def _divide(enlarged: dict[Field, np.ndarray] | None, piece: Piece) -> dict[str, np.ndarray]:
    enlarged, field = {} if enlarged is None else enlarged, piece.blocks["field"]
    if field not in enlarged:
        enlarged[field] = pooling.enlarged(piece)["field"]
    return {"corrected": piece.values(enlarged[field][np.newaxis])}


def _divide_by_flat(piece: Piece) -> dict[str, np.ndarray]:
    return {"corrected": piece.values(flat.divisor(piece, len(piece.blocks["image"][:3])))}
