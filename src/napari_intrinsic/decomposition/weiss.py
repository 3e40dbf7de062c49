"""Weiss's median: the albedo of a still scene, from frames under changing light.

References
----------
Y. Weiss, "Deriving intrinsic images from image sequences", ICCV 2001.
"""

import numbers
from typing import NamedTuple

import numpy as np

from napari_intrinsic.decomposition.result import Decomposition
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import Progress, job, span, tracked
from napari_intrinsic.solver.reconstruct import reconstruct
from napari_intrinsic.stacks.arrays import ArrayLike, in_memory
from napari_intrinsic.stacks.axes import COLOUR, GREY, UNSET, Axes, ChannelAxis
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.stacks.stack import Piece, Stack

_FEWEST_FRAMES = 3
_BRIDGE = 1e-4  # The weight of a wish for flatness where no frame shows a derivative.
_FAINTEST = 1e-6  # Keeps a black frame's shading above 0.


class _Frame(NamedTuple):
    grey: np.ndarray
    valid: np.ndarray
    usable: np.ndarray


def weiss_decompose(
    images: ArrayLike,
    *,
    light_axis: int | str = 0,
    axes: Axes = None,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | None = None,
    dark: ArrayLike = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Decomposition:
    """Split frames of one still scene under changing light into shading and albedo.

    An edge of shadow lies at any one place in few of the frames. So the median over the
    frames of each log derivative is the albedo's, and no model is needed.

    Parameters
    ----------
    images : array_like
        At least three aligned frames. The result is computed at once, also for dask.
    light_axis : int or str
        Which stack axis the light changes along. Any others hold separate scenes.
    axes, channel_axis, mask, dark, workers, progress : optional
        As for `decompose`. Black and clipped pixels are left out of the medians.

    Returns
    -------
    Decomposition
        With layers for every frame, and no noise. A scene's grey albedo is the same in all
        its frames, up to a factor that gives each frame's shading a mean of 1.

    Examples
    --------
    >>> from napari_intrinsic.samples import lit_medal
    >>> weiss_decompose(lit_medal()[0][:5], channel_axis=-1).shading.shape
    (5, 384, 384)
    """
    stack = Stack.of(images, axes=axes, channel_axis=channel_axis, mask=mask, dark=dark)
    layout, shape = stack.layout, stack.layout.stack_shape
    if isinstance(light_axis, str):
        light_axis = layout.chosen_axes(light_axis, "light_axis")[0]
    if not isinstance(light_axis, numbers.Integral) or not -len(shape) <= light_axis < len(shape):
        raise InputError(
            f"light_axis={light_axis!r} is not one of the stack's {len(shape)} axes. "
            "Stack the frames, as (frames, H, W)."
        )
    if shape[light_axis] < _FEWEST_FRAMES:
        raise InputError(f"A median needs at least 3 frames, but there are {shape[light_axis]}.")
    require_memory(36 * int(np.prod(layout.shape(COLOUR))), "The stack", "Use fewer frames.")
    driver = Driver(stack, {"shading": GREY, "albedo": COLOUR}, out=in_memory)
    with job(workers=workers, progress=progress):
        with span(0, 0.8):
            albedo = driver.survey(_frames, _albedo, over=(light_axis % len(shape),))
        with span(0.8, 1):
            layers = driver.map(_layers, albedo=albedo)
    return Decomposition(**layers, noise=np.zeros_like(layers["albedo"]))


def _seen(plane: np.ndarray, valid: np.ndarray) -> _Frame:
    return _Frame(np.where(valid, plane, 0).mean(axis=0), valid, exposed(plane, valid))


def _frames(piece: Piece) -> list[_Frame]:
    return [_seen(*piece.pixels())]


def _albedo(frames: list[_Frame]) -> np.ndarray:
    """Return the grey albedo of a scene, up to a factor."""
    grey, valid, usable = map(np.stack, zip(*frames, strict=True))
    if not usable.any():
        return np.ones_like(grey[0])
    with span(0, 0):
        values, weights = _median_differences(np.log(np.where(usable, grey, 1)), usable)
        return np.exp(reconstruct(GRADIENT, values, weights, valid.max(axis=0)))


def _layers(piece: Piece) -> dict[str, np.ndarray]:
    plane, valid = piece.pixels()
    frame, shading = _seen(plane, valid), np.ones(valid.shape, np.float32)
    if frame.usable.any():
        light = frame.grey / piece.blocks["albedo"]
        np.copyto(shading, np.maximum(light / light[frame.usable].mean(), _FAINTEST), where=valid)
        np.divide(shading, shading[valid].mean(dtype=float), out=shading, where=valid)
    return {"shading": shading, "albedo": plane / shading}


def _median_differences(
    logarithms: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each derivative's median over the frames that show it, and its weight."""
    values, weights = np.zeros((2, len(GRADIENT), *usable.shape[1:]), np.float32)
    for index, derivative in enumerate(tracked(GRADIENT)):
        shown = np.stack([derivative.support(frame) for frame in usable])
        responses = np.stack([derivative.respond(frame) for frame in logarithms])
        known = shown.any(axis=0)
        values[index][known] = np.nanmedian(np.where(shown, responses, np.nan)[:, known], axis=0)
        weights[index] = np.maximum(shown.mean(axis=0), _BRIDGE)
    return values, weights
