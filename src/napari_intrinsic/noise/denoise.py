"""Remove noise from an image, or only measure it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.noise.along import Along, neighbours_of
from napari_intrinsic.noise.options import (
    NoiseOptions,
    Sigma,
    checked_amount,
    dark_level,
    lost_offset,
)
from napari_intrinsic.noise.profile import NoiseProfile, Profiles
from napari_intrinsic.noise.removal import TILING, remove_noise
from napari_intrinsic.noise.stripes import Stripes
from napari_intrinsic.noise.survey import survey_noise
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks.arrays import ArrayLike, FloatArray, Sink
from napari_intrinsic.stacks.axes import COLOUR, RECORD, UNSET, Axes, ChannelAxis, Index, StackAxes
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece, Stack

_BYTES_PER_PIXEL = 40


@dataclass(frozen=True)
class Denoised:
    """An image without its noise.

    Attributes
    ----------
    clean : array of float32
        In the image's shape and units, without alpha.
    noise_profile : NoiseProfile, or array of them
        The noise that was found or given: one for a lone plane, else one for each plane.
    """

    clean: FloatArray
    noise_profile: Profiles


def denoise(
    image: ArrayLike,
    *,
    sigma: Sigma | None = None,
    strength: float = 1.0,
    along: StackAxes = "auto",
    stripes: Stripes | None = None,
    model: ModelLike = "noise",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    out: Sink | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> FloatArray:
    """Remove the noise from an image, or from a stack with the help of neighbouring planes.

    Parameters
    ----------
    image : array_like
        Real numbers in any units. The last two axes that are not `channel_axis` are the
        plane, and other axes are a stack. A dask array gives a lazy result.
    sigma : float, NoiseProfile or path-like, optional
        The standard deviation of white noise, in the image's units; or a profile from
        `estimate_noise`, or its ``.json`` file. By default the noise is estimated,
        with its dependence on brightness and its spectrum.
    strength : float, optional
        Multiplies the noise level. Below 1 more detail and grain are kept; 0 changes nothing
        but `stripes`.
    along : "auto", None, int, str or a sequence of the last two, optional
        The stack axes, by number or name, along which planes are neighbours. By default these are
        Z and T, and unnamed axes of more than eight planes. None does each plane alone.
    stripes : {"rows", "columns", "both"}, optional
        Also remove stripes that run along these, over their whole length or a part of it.
    model : str, path or Model, optional
        A noise model from `train`. In a colour image it cleans the brightness.
    axes : str or sequence of str, optional
        A name for each axis, such as ``"TZCYX"`` or ``("time", "y", "x")``. Y and X are then the
        plane wherever they lie, and S is RGB(A) colour.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. The colours are denoised together.
    mask : array_like, optional
        Non-zero where pixels count. The others, and NaN, come back as they were.
    out : callable, optional
        ``out(name, shape, axes)`` gives the array to fill with each result, such as a Zarr
        array, or None for a new one. The work is then done at once, even for a dask image.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Called with the finished share, from 0 to 1. It cancels by raising.

    Returns
    -------
    clean : array of float32
        In the image's shape and units, without alpha. A NumPy array on an offset beside which
        float32 could not hold its detail gives float64.

    See Also
    --------
    separate_noise : The same, together with the estimate of the noise.

    Examples
    --------
    >>> import numpy as np, napari_intrinsic as ni
    >>> noisy = np.random.default_rng(0).normal(100, 10, (128, 128))
    >>> bool(ni.denoise(noisy).std() < 2)
    True
    """
    return separate_noise(
        image,
        sigma=sigma,
        strength=strength,
        along=along,
        stripes=stripes,
        model=model,
        axes=axes,
        channel_axis=channel_axis,
        mask=mask,
        out=out,
        workers=workers,
        progress=progress,
    ).clean


def separate_noise(
    image: ArrayLike,
    *,
    sigma: Sigma | None = None,
    strength: float = 1.0,
    along: StackAxes = "auto",
    stripes: Stripes | None = None,
    model: ModelLike = "noise",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    out: Sink | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Denoised:
    """Remove the noise from an image or a stack, and say what noise that was.

    Parameters
    ----------
    image : array_like
        A plane or a stack, in any units.
    sigma, strength, along, stripes, model : optional
        As for `denoise`.
    axes, channel_axis, mask, out, workers, progress : optional
        Likewise.

    Returns
    -------
    Denoised
        With ``clean`` and ``noise_profile``.

    Examples
    --------
    >>> import numpy as np
    >>> noisy = np.random.default_rng(0).normal(100, 10, (128, 128))
    >>> round(separate_noise(noisy).noise_profile.sigma)
    10
    """
    with job(workers=workers, progress=progress):
        options: dict = {"sigma": sigma, "strength": strength, "along": along, "stripes": stripes}
        return separated(
            image,
            None,
            **options,
            model=model,
            axes=axes,
            channel_axis=channel_axis,
            mask=mask,
            out=out,
        )


def separated(
    image: ArrayLike,
    only: Index | None,
    *,
    sigma: Sigma | None,
    strength: float,
    along: StackAxes,
    stripes: Stripes | None,
    model: ModelLike,
    out: Sink | None,
    **arrangement: Any,
) -> Denoised:
    """Do `separate_noise` for all planes, or `only` for the one at a stack index."""
    options, strength = NoiseOptions.of(sigma, stripes), checked_amount(strength, "strength")
    function = partial(_denoise, options=options, strength=strength, model=resolve(model, "noise"))
    offset = _offset(image) if out is None else 0.0
    stack = Stack.of(image, dark=offset, **arrangement)
    near = Along.of(stack.layout, along, needed=bool(strength) and options.known != 0)
    driver = _driver(stack, near, {"clean": COLOUR, "noise_profile": RECORD}, out=out, only=only)
    with span(0, surveyed := 0.05 if driver.tiling else 0.0):
        profiles = survey_noise(driver, options) if driver.tiling else None
    with span(surveyed, 1):
        results = near.map(driver, function, options, profile=profiles)
    if offset:
        results["clean"] = np.add(results["clean"], offset, dtype=float)
    return Denoised(**results)


def estimate_noise(
    image: ArrayLike,
    *,
    along: StackAxes = "auto",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
) -> Profiles:
    """Estimate the noise of each plane, without removing it.

    Parameters
    ----------
    image : array_like
        A plane or a stack, in any units.
    along, axes, channel_axis, mask : optional
        As for `denoise`.

    Returns
    -------
    NoiseProfile, or array of them
        One for a lone plane, else one for each plane. For a dask array it is lazy.

    Examples
    --------
    >>> import numpy as np
    >>> round(estimate_noise(np.random.default_rng(0).normal(100, 10, (128, 128))).sigma)
    10
    """
    stack = Stack.of(image, axes=axes, channel_axis=channel_axis, mask=mask, dark=_offset(image))
    return measure_stack(stack, along)


def measure_stack(stack: Stack, along: StackAxes) -> Profiles:
    """Do `estimate_noise` for a checked image."""
    near, options = Along.of(stack.layout, along), NoiseOptions()
    driver = _driver(stack, near, {"noise_profile": RECORD})
    profiles = survey_noise(driver, options) if driver.tiling else None
    return near.map(driver, _measure, options, 1, profile=profiles)["noise_profile"]


def _offset(image: ArrayLike) -> float:
    numbers = isinstance(image, np.ndarray) and image.dtype.kind in "iuf"
    return lost_offset(np.asarray(image)) if numbers else 0.0


def _driver(stack: Stack, near: Along, outputs: dict, **where: Any) -> Driver:
    colours = stack.layout.colours
    memory = _BYTES_PER_PIXEL + near.bytes_per_pixel(colours)
    return Driver(stack, outputs, bytes_per_pixel=memory, tiling=TILING[colours], **where)


def _measure(piece: Piece) -> dict[str, NoiseProfile]:
    options = NoiseOptions()
    profile = piece.blocks.get("profile") or options.profile(piece, *options.pixels(piece))
    return {"noise_profile": profile.shifted(dark_level(piece))}


def _denoise(
    piece: Piece, *, options: NoiseOptions, strength: float, model: Model
) -> dict[str, Any]:
    plane, valid = options.pixels(piece)
    profile = piece.blocks.get("profile") or options.profile(piece, plane, valid)
    clean = remove_noise(
        plane,
        valid,
        profile,
        strength=strength,
        model=model,
        tile=piece.tile,
        near=neighbours_of(piece),
    )
    return {"clean": clean, "noise_profile": profile.shifted(dark_level(piece))}
