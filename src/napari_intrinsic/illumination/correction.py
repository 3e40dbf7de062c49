"""Estimate the uneven light of one image or of a stack, and divide it out."""

import math
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.illumination.axes import Index, PoolAxes, checked_axes, without
from napari_intrinsic.illumination.flat import given_field, in_image_axes
from napari_intrinsic.illumination.offset import block_levels, chosen_frames, fit_offset
from napari_intrinsic.illumination.pooling import Pool
from napari_intrinsic.illumination.thumbnail import subsampled
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import Progress, job, span, tracked
from napari_intrinsic.stacks import COLOUR, GREY, UNSET, ChannelAxis, Stack, require_memory
from napari_intrinsic.stacks.layout import plane_selector
from napari_intrinsic.stacks.stack import Source, colours_first


def estimate_illumination(
    images: Any,
    *,
    pool_axes: PoolAxes = 0,
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    dark: Any = 0,
    model: ModelLike = "illumination",
    workers: int | None = None,
    progress: Progress | None = None,
) -> Any:
    """Estimate the field of light of a microscope, a scanner or a lamp over a page.

    Experts predict the derivatives of the log field in each frame, and how far to trust
    them. Frames are pooled by those weights in one pass, and one solve gives the field.

    Parameters
    ----------
    images : array_like
        One plane or a stack, of any real dtype. The last two axes that are not
        `channel_axis` are the plane. Pixels that are NaN, infinite, not above `dark` or
        clipped have no say.
    pool_axes : int or tuple of int
        The stack axes along which planes share a field, counted without the colour axis.
        Every other stack axis keeps its own, so (T, C, H, W) gives (C, H, W). With ``()``
        each plane has its own.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. Fluorescence channels are a stack axis instead.
    mask : array_like, optional
        Non-zero on the pixels to use: one plane, or one for each plane of the stack.
    dark : float or array_like
        The camera's offset or dark frame, in the image's units. See `estimate_dark`.
    model : str, path or Model
        The shipped model, or another for illumination.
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
    stack = Stack.of(images, channel_axis=channel_axis, mask=mask, dark=dark)
    axes = checked_axes(pool_axes, stack.layout.stack_shape)
    with job(workers=workers, progress=progress):
        return _estimated(stack, axes, resolve(model, "illumination"))


def correct_illumination(
    images: Any,
    *,
    field: Any = None,
    pool_axes: PoolAxes = 0,
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    dark: Any = 0,
    model: ModelLike = "illumination",
    workers: int | None = None,
    progress: Progress | None = None,
) -> Any:
    """Return ``(images - dark) / field``, with no denoising.

    By default the frames of a stack share one field, so nothing flickers, and bleaching or
    any other change in brightness survives.

    Parameters
    ----------
    images, pool_axes, channel_axis, mask, dark, model, workers, progress
        As for `estimate_illumination`. Masked pixels are corrected like the rest.
    field : array_like, optional
        One plane, or the shape that `estimate_illumination` gives; for a colour image, with
        or without its colours. By default it is estimated. With a mean between 0.1 and 10 it
        is used as it is. Any other is a flat field as the camera recorded it, which loses
        `dark` and is scaled to mean 1. Where it is not positive, pixels are not divided.

    Returns
    -------
    array of float32
        In the images' units and axes, without alpha. For a dask array it is lazy.

    Examples
    --------
    >>> from skimage import data
    >>> correct_illumination(data.page()).dtype
    dtype('float32')
    """
    stack = Stack.of(images, channel_axis=channel_axis, mask=mask, dark=dark)
    axes = checked_axes(pool_axes, stack.layout.stack_shape)
    if not stack.lazy:
        _require_room(stack.layout.shape(COLOUR), copies=1.25)
    with job(workers=workers, progress=progress):
        estimating = 0.7 if field is None else 0.0
        if field is None:
            with span(0, estimating):
                field = _estimated(stack, axes, resolve(model, "illumination"))
            field = in_image_axes(field, stack, axes)
        else:
            field = given_field(field, stack, axes)
        if stack.lazy:
            from napari_intrinsic.illumination.lazy import lazy_corrected

            return lazy_corrected(stack, field)
        with span(estimating, 1):
            return _corrected(stack, Source(field, stack.layout.channel_axis))


def estimate_dark(images: Any, *, channel_axis: ChannelAxis = UNSET, mask: Any = None) -> float:
    """Estimate the camera's offset from frames that share a field but differ in brightness.

    Parameters
    ----------
    images : array_like
        Five or more frames of one channel, in which the background shows. Bleaching or a
        change of exposure is enough. At most 40 are read, even of a dask array.
    channel_axis, mask : optional
        As for `estimate_illumination`.

    Returns
    -------
    float
        A value for `dark`, in the images' units.

    Raises
    ------
    ValueError
        If the frames do not fix the offset to 2% of the dimmest one's level.
    """
    stack = subsampled(Stack.of(images, channel_axis=channel_axis, mask=mask))
    levels = [block_levels(*stack.read(index)) for index in chosen_frames(stack.indices())]
    if (offset := fit_offset(levels)) is None:
        raise InputError(
            "These images do not determine the camera's offset. That takes five or more unevenly "
            "lit frames whose backgrounds differ in brightness. Record a frame with no light."
        )
    return offset


def _estimated(stack: Stack, axes: Index, model: Model) -> Any:
    if stack.lazy:
        from napari_intrinsic.illumination.lazy import lazy_fields

        return lazy_fields(stack, axes, model)
    shape = stack.layout.shape(GREY)
    _require_room(without(axes, shape), copies=2)
    pool = Pool(model, shape, axes, offset=False)
    pool.add(subsampled(stack).read)
    return pool.fields().array()


def _corrected(stack: Stack, field: Source) -> np.ndarray:
    layout = stack.layout
    result = np.empty(layout.shape(COLOUR), np.float32)
    for index in tracked(stack.indices()):
        out = result[plane_selector(index, result.shape, layout.channel_axis)]
        plane, _ = stack.read(index)
        light, out = (
            colours_first(part, layout.channel_axis) for part in (field.block(index), out)
        )
        in_bands(partial(_divide, plane, np.broadcast_to(light, plane.shape), out), plane.shape)
    return result


def _divide(plane: np.ndarray, light: np.ndarray, out: np.ndarray, rows: slice) -> None:
    for colour in range(len(plane)):
        np.divide(plane[colour, rows], light[colour, rows], out=out[colour, rows])


def _require_room(shape: Index, copies: float) -> None:
    advice = "Pass a dask array, which is processed piece by piece."
    require_memory(int(4 * copies * math.prod(shape)), f"A result of the shape {shape}", advice)
