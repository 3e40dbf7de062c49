"""Remove noise from an image, or only measure it."""

import math
import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.models.shipped import ModelLike, resolve
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import ALIGN, HALO, measure_noise, remove_noise
from napari_intrinsic.progress import Progress, job
from napari_intrinsic.stacks import COLOUR, RECORD, UNSET, ChannelAxis, Tiling, map_planes

_BYTES_PER_PIXEL = 40


@dataclass(frozen=True)
class Denoised:
    """A clean image, and the `NoiseProfile` of its plane, or for a stack an array of them."""

    clean: Any
    noise_profile: Any


def denoise(
    image: Any,
    *,
    sigma: float | None = None,
    strength: float = 1.0,
    model: ModelLike = "noise",
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Any:
    """Remove the noise from each plane of an image.

    Parameters
    ----------
    image : array_like
        Real numbers in any units. The last two axes that are not `channel_axis` are the
        plane, and other axes are a stack. A dask array gives a lazy result.
    sigma : float, optional
        The standard deviation of white noise, in the image's units. By default the noise
        of each plane is estimated, with its dependence on brightness and its spectrum.
    strength : float, optional
        Multiplies the noise level. Below 1 more detail and grain are kept; 0 changes nothing.
    model : str, path or Model, optional
        A noise model from `train`. In a colour image it cleans the brightness.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. The colours are denoised together.
    mask : array_like, optional
        Non-zero where pixels count. The others, and NaN, come back as they were.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Called with the finished share, from 0 to 1. It cancels by raising.

    Returns
    -------
    clean : array of float32
        In the image's shape and units, without alpha.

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
        model=model,
        channel_axis=channel_axis,
        mask=mask,
        workers=workers,
        progress=progress,
    ).clean


def separate_noise(
    image: Any,
    *,
    sigma: float | None = None,
    strength: float = 1.0,
    model: ModelLike = "noise",
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Denoised:
    """Do what `denoise` does, and return the noise's profile beside the clean image."""
    sigma = None if sigma is None else checked_amount(sigma, "sigma")
    strength = checked_amount(strength, "strength")
    with job(workers=workers, progress=progress):
        return Denoised(
            *map_planes(
                partial(
                    remove_noise, sigma=sigma, strength=strength, model=resolve(model, "noise")
                ),
                image,
                (COLOUR, RECORD),
                channel_axis=channel_axis,
                mask=mask,
                bytes_per_pixel=_BYTES_PER_PIXEL,
                tiling=Tiling(partial(measure_noise, sigma=sigma), halo=HALO, align=ALIGN),
            )
        )


def estimate_noise(image: Any, *, channel_axis: ChannelAxis = UNSET, mask: Any = None) -> Any:
    """Estimate the noise of each plane, without removing it.

    The arguments are those of `denoise`. Returns a `NoiseProfile`, or for a stack an
    array of them.
    """
    (profiles,) = map_planes(
        _profile_only,
        image,
        (RECORD,),
        channel_axis=channel_axis,
        mask=mask,
        bytes_per_pixel=_BYTES_PER_PIXEL,
    )
    return profiles


def _profile_only(plane: np.ndarray, valid: np.ndarray) -> tuple[NoiseProfile]:
    return (measure_noise(plane, valid),)


def checked_amount(value: object, name: str) -> float:
    """Return an option that must be a finite number, zero or more, as a float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be finite and not negative, but it is {value}.")
    return float(value)
