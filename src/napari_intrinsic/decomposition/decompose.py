"""Split an image into shading, albedo and noise."""

from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.decomposition.hints import obey_hints
from napari_intrinsic.decomposition.noise import Noise, checked_noise, denoised, survey_noise_twice
from napari_intrinsic.decomposition.prediction import bytes_per_pixel
from napari_intrinsic.decomposition.result import HINTED_BYTES, Decomposition, Kept, pixel_roles
from napari_intrinsic.decomposition.shading import Solving, log_shading, normalised
from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.errors import InputError
from napari_intrinsic.illumination import pooling
from napari_intrinsic.illumination.field import plane_field
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.noise.along import Along
from napari_intrinsic.noise.options import NoiseOptions
from napari_intrinsic.noise.removal import TILING
from napari_intrinsic.noise.stripes import Stripes
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks.arrays import ArrayLike, Sink
from napari_intrinsic.stacks.axes import (
    COLOUR,
    GREY,
    RECORD,
    UNSET,
    Axes,
    ChannelAxis,
    Output,
    StackAxes,
)
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece, Stack

_LAYERS = {"shading": GREY, "albedo": COLOUR, "noise": COLOUR, "noise_profile": RECORD}


def decompose(
    image: ArrayLike,
    *,
    model: ModelLike = "surface",
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    dark: ArrayLike = 0,
    noise: Noise = "auto",
    along: StackAxes = "auto",
    stripes: Stripes | None = None,
    norm: str = "l2",
    whole_edges: bool = False,
    same_albedo: ArrayLike | None = None,
    same_shading: ArrayLike | None = None,
    keep_constraints: bool = False,
    out: Sink | None = None,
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
        has a shading of its own. Pixels that are NaN, infinite, not above `dark`, or clipped to
        white have no say in the shading, which is filled in there.
    model : str, path or Model
        "surface" for relief and shadows, "illumination" for the uneven light of a microscope,
        scan or page, a classic method ("retinex", "colour-retinex", "homomorphic"), or a
        model of your own.
    axes : str or sequence of str, optional
        A name for each axis, such as ``"TZCYX"`` or ``("time", "y", "x")``. Y and X are then the
        plane wherever they lie, and S is RGB(A) colour.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. Transparent pixels are masked.
    mask : array_like, optional
        Non-zero on the pixels to use: one plane, or one for each plane of the stack.
    dark : float or array_like
        The camera's offset or dark frame, in the image's units.
    noise : "auto", "off", float, NoiseProfile or path-like
        Measure the noise, leave it in the other layers, or give its standard deviation in the
        image's units, or its profile.
    along : "auto", None, int, str or a sequence of the last two, optional
        The stack axes whose neighbouring planes help to find the noise, as for `denoise`.
    stripes : {"rows", "columns", "both"}, optional
        Stripes that run along these go into the noise layer too.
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
    out : callable, optional
        ``out(name, shape, axes)`` gives the array to fill with each result, such as a Zarr
        array, or None for a new one. The work is then done at once, even for a dask image.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the call.

    Returns
    -------
    Decomposition
        With ``shading``, ``albedo`` and ``noise``. For a dask array they are lazy.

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
    options = checked_noise(noise, stripes)
    solving = Solving(norm, whole_edges)
    found = resolve(model, "surface", "illumination")
    hinted = same_albedo is not None or same_shading is not None
    if found.task == "illumination" and (hinted or keep_constraints or solving != Solving()):
        raise InputError(
            "Hints, constraint maps, the l1 norm and whole edges are for surfaces. An "
            "illumination model gives a smooth field: guide it with a mask."
        )
    hints = {"same_albedo": same_albedo, "same_shading": same_shading}
    stack = Stack.of(image, axes=axes, channel_axis=channel_axis, mask=mask, dark=dark, **hints)
    near = Along.of(stack.layout, along, needed=options.known != 0)
    with job(workers=workers, progress=progress):
        if found.task == "illumination":
            layers = _under_uneven_light(stack, near, found, options, out)
        else:
            layers = _of_surfaces(stack, near, found, options, solving, keep_constraints, out)
    if noise == "off":
        del layers["noise_profile"]
    if keep_constraints:
        layers["_kept"] = Kept(
            found, stack.layout, solving, layers.pop("roles"), layers.pop("unhinted")
        )
    return Decomposition(**layers)


def _of_surfaces(
    stack: Stack,
    near: Along,
    model: Model,
    noise: NoiseOptions,
    solving: Solving,
    keep: bool,
    out: Sink | None,
) -> dict[str, Any]:
    maps = Output("maps", len(model.constraints))
    kept = {"constraints": maps, "weights": maps, "roles": GREY, "unhinted": GREY} if keep else {}
    hinted = {"same_albedo", "same_shading"} & stack.sources.keys()
    memory = max(HINTED_BYTES if hinted or keep else 80, 40 + bytes_per_pixel(model))
    memory += near.bytes_per_pixel(stack.layout.colours)
    function = partial(_surface_layers, model=model, noise=noise, solving=solving, keep=keep)
    return near.map(Driver(stack, _LAYERS | kept, bytes_per_pixel=memory, out=out), function, noise)


def _surface_layers(
    piece: Piece, *, model: Model, noise: NoiseOptions, solving: Solving, keep: bool
) -> dict[str, Any]:
    plane, valid = noise.pixels(piece)
    usable, hints = exposed(plane, valid), [piece.grey("same_albedo"), piece.grey("same_shading")]
    with span(0, cleaned := 0.0 if noise.known == 0 else 0.5):
        clean, layers = denoised(piece, plane, valid, noise)
    with span(cleaned, solved := 1.0 if all(hint is None for hint in hints) else 0.85):
        unhinted, prediction = log_shading(model, clean, usable, solving, keep=keep)
    with span(solved, 1):
        shading = normalised(obey_hints(unhinted, clean, usable, *hints), valid)
    if keep and prediction is not None:
        layers |= {"constraints": prediction.values, "weights": prediction.weights}
        layers |= {"roles": pixel_roles(valid, usable), "unhinted": unhinted}
    return layers | {"shading": shading, "albedo": np.divide(clean, shading, out=clean)}


def _under_uneven_light(
    stack: Stack, near: Along, model: Model, noise: NoiseOptions, out: Sink | None
) -> dict[str, Any]:
    tiling = TILING[stack.layout.colours]
    memory = pooling.BYTES_PER_PIXEL + near.bytes_per_pixel(stack.layout.colours)
    driver = Driver(stack, _LAYERS, bytes_per_pixel=memory, tiling=tiling, out=out)
    function = partial(_illumination_layers, model=model, noise=noise)
    if not driver.tiling:
        return near.map(driver, function, noise)
    with span(0, 0.02):
        field = pooling.survey_fields(driver, (), model)
    with span(0.02, 0.04):
        sums = driver.survey(_field_sums, field=field)
    with span(0.04, 0.1):
        findings = survey_noise_twice(driver, noise)
    with span(0.1, 1):
        return near.map(driver, function, noise, field=field, sums=sums, **findings)


def _field_sums(piece: Piece) -> np.ndarray:
    """Return the sum of a tile's field over its valid pixels, and their number."""
    valid = piece.pixels()[1][piece.tile.inner]
    field = piece.blocks["field"].enlarged(piece.plane_shape, *piece.tile.own)
    return np.array([field.sum(where=valid, dtype=float), np.count_nonzero(valid)])


def _illumination_layers(piece: Piece, *, model: Model, noise: NoiseOptions) -> dict[str, Any]:
    plane, valid = noise.pixels(piece)
    if "field" in piece.blocks:
        shading, (total, count) = pooling.enlarged(piece)["field"], piece.blocks["sums"]
        shading /= np.float32(total / count if count else 1)
    else:
        with span(0, 0.1):
            shading = plane_field(plane, valid, model)
    with span(0.1, 1):
        clean, layers = denoised(piece, plane, valid, noise)
    return layers | {"shading": shading, "albedo": np.divide(clean, shading, out=clean)}
