"""Split an image into shading, albedo and noise."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from napari_intrinsic.decomposition.hints import obey_hints
from napari_intrinsic.decomposition.observation import without_dead_pixels
from napari_intrinsic.decomposition.prediction import bytes_per_pixel
from napari_intrinsic.decomposition.result import HINTED_BYTES, Decomposition, Kept, pixel_roles
from napari_intrinsic.decomposition.shading import Solving, log_shading, normalised
from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.errors import InputError
from napari_intrinsic.illumination.field import plane_field
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.noise.denoise import checked_amount
from napari_intrinsic.noise.removal import measure_noise, remove_noise
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks import COLOUR, GREY, RECORD, UNSET, ChannelAxis, Output, map_planes

Noise = Literal["auto", "off"] | float


def decompose(
    image: Any,
    *,
    model: ModelLike = "surface",
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    dark: Any = 0,
    noise: Noise = "auto",
    norm: str = "l2",
    whole_edges: bool = False,
    same_albedo: Any = None,
    same_shading: Any = None,
    keep_constraints: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Decomposition:
    """Split an image into shading, albedo and noise.

    Experts predict the derivatives of the log shading and how far to trust each, and a
    weighted solve finds the shading that fits them. The albedo is what remains, so that
    ``image = dark + shading × albedo + noise``.

    Parameters
    ----------
    image : array_like
        Grey or colour, linear or with a tone curve such as sRGB, of any real dtype. The
        last two axes that are not `channel_axis` are the plane, and each plane of a stack
        is treated alone. Pixels that are NaN, infinite, not above `dark`, or clipped to
        white have no say in the shading, which is filled in there.
    model : str, path or Model
        "surface" for relief and shadows, "illumination" for the uneven light of a microscope,
        scan or page, a classic method ("retinex", "colour-retinex", "homomorphic"), or a
        model of your own.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. Transparent pixels are masked.
    mask : array_like, optional
        Non-zero on the pixels to use: one plane, or one for each plane of the stack.
    dark : float or array_like
        The camera's offset or dark frame, in the image's units.
    noise : "auto", "off" or float
        Measure the noise, leave it in the other layers, or give its standard deviation
        in the image's units.
    norm : {"l2", "l1"}
        How misfits count in the solve. "l1" overrules a wrong constraint, where "l2"
        spreads its error, and is many times slower.
    whole_edges : bool
        Give each derivative wholly to one layer: to the shading if the experts give it
        at least 80%. That leaves fewer ghosts in the shading, but a larger error.
    same_albedo, same_shading : array_like of int, optional
        Hints, shaped like `mask`. All pixels with the same non-zero label get the same
        grey albedo, or the same shading, however far apart they are.
    keep_constraints : bool
        Keep the experts' output, to look at or for `Decomposition.solve_again`.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the call.

    Returns
    -------
    Decomposition

    References
    ----------
    M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
    PhD thesis, MIT, 2006, chapters 3 and 4.

    Examples
    --------
    >>> from skimage import data
    >>> layers = decompose(data.coffee(), channel_axis=-1)
    >>> layers.shading.shape, layers.albedo.shape
    ((400, 600), (400, 600, 3))
    """
    if not isinstance(noise, str):
        noise = checked_amount(noise, "noise")
    elif noise not in ("auto", "off"):
        raise InputError(f"noise must be 'auto', 'off' or a standard deviation, not {noise!r}.")
    solving = Solving(norm, whole_edges)
    found = resolve(model, "surface", "illumination")
    hinted = same_albedo is not None or same_shading is not None
    if found.task == "illumination" and (hinted or keep_constraints or solving != Solving()):
        raise InputError(
            "Hints, constraint maps, the l1 norm and whole edges are for surfaces. An "
            "illumination model gives a smooth field: guide it with a mask."
        )
    maps = Output.maps(len(found.constraints))
    with job(workers=workers, progress=progress):
        layers = map_planes(
            partial(
                _decompose_plane, model=found, noise=noise, solving=solving, keep=keep_constraints
            ),
            image,
            (GREY, COLOUR, COLOUR, RECORD) + (maps, maps, GREY, GREY) * bool(keep_constraints),
            channel_axis=channel_axis,
            mask=mask,
            dark=dark,
            companions={"same_albedo": same_albedo, "same_shading": same_shading},
            bytes_per_pixel=_memory(found, plain=not (hinted or keep_constraints)),
        )
    kept = Kept(found, channel_axis, solving, *layers[-2:]) if keep_constraints else None
    result = Decomposition(*layers[:6], _kept=kept)
    return replace(result, noise_profile=None) if noise == "off" else result


def _memory(model: Model, *, plain: bool) -> int:
    """Return about how many bytes each pixel takes."""
    if model.task == "illumination":
        return 32
    return max(80 if plain else HINTED_BYTES, 40 + bytes_per_pixel(model))


def _decompose_plane(
    plane: np.ndarray,
    valid: np.ndarray,
    *,
    model: Model,
    noise: Noise,
    solving: Solving,
    keep: bool,
    **hints: np.ndarray,
) -> tuple[Any, ...]:
    if model.task == "illumination":
        with span(0, 0.1):
            shading = plane_field(plane, valid, model)
        with span(0.1, 1):
            clean, removed, profile = _denoised(plane, valid, noise)
        return shading, np.divide(clean, shading, out=clean), removed, profile
    usable = exposed(plane, valid)
    with span(0, denoised := 0.0 if noise == "off" else 0.5):
        clean, removed, profile = _denoised(plane, valid, noise)
    with span(denoised, solved := 0.85 if hints else 1.0):
        unhinted, prediction = log_shading(model, clean, usable, solving, keep=keep)
    with span(solved, 1):
        shading = normalised(obey_hints(unhinted, clean, usable, **hints), valid)
    layers = shading, np.divide(clean, shading, out=clean), removed, profile
    if not keep or prediction is None:
        return layers
    return *layers, prediction.values, prediction.weights, pixel_roles(valid, usable), unhinted


def _denoised(
    plane: np.ndarray, valid: np.ndarray, noise: Noise
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the clean plane, the noise and its profile. One of the first two is `plane`."""
    if noise == "off":
        return plane, np.zeros(plane.shape, np.float32), None
    sigma = None if noise == "auto" else float(noise)
    profile = measure_noise(plane, valid, sigma)
    if not np.array_equal(alive := without_dead_pixels(plane, valid, profile.sigma), valid):
        profile, valid = measure_noise(plane, alive, sigma), alive
    if not profile.sigma:
        return plane, np.zeros(plane.shape, np.float32), profile
    clean, _ = remove_noise(plane, valid, surveyed=profile)

    def keep_noise(rows: slice) -> None:
        with np.errstate(invalid="ignore"):
            plane[:, rows] -= clean[:, rows]
        np.copyto(plane[:, rows], 0, where=~valid[rows])

    in_bands(keep_noise, valid.shape)
    return clean, plane, profile
