"""Weiss's median: the albedo of a still scene, from frames under changing light.

References
----------
Y. Weiss, "Deriving intrinsic images from image sequences", ICCV 2001.
"""

import numbers
from typing import Any

import numpy as np

from napari_intrinsic.decomposition.result import Decomposition
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import Progress, job, share_of, span, tracked
from napari_intrinsic.solver.reconstruct import reconstruct
from napari_intrinsic.stacks import COLOUR, GREY, UNSET, ChannelAxis, Stack, require_memory

_FEWEST_FRAMES = 3
_BRIDGE = 1e-4  # The weight of a wish for flatness where no frame shows a derivative.
_FAINTEST = 1e-6  # Keeps a black frame's shading above 0.


def weiss_decompose(
    images: Any,
    *,
    light_axis: int = 0,
    channel_axis: ChannelAxis = UNSET,
    mask: Any = None,
    dark: Any = 0,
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
    light_axis : int
        Which stack axis the light changes along. Any others hold separate scenes.
    channel_axis, mask, dark, workers, progress
        As for `decompose`. Black and clipped pixels are left out of the medians.

    Returns
    -------
    Decomposition
        With layers for every frame, and no noise. A scene's grey albedo is the same in all
        its frames, up to a factor that gives each frame's shading a mean of 1.
    """
    stack = Stack.of(images, channel_axis=channel_axis, mask=mask, dark=dark)
    layout, shape = stack.layout, stack.layout.stack_shape
    if not isinstance(light_axis, numbers.Integral) or not -len(shape) <= light_axis < len(shape):
        raise InputError(
            f"light_axis={light_axis!r} is not one of the stack's {len(shape)} axes. "
            "Stack the frames, as (frames, H, W)."
        )
    if shape[light_axis] < _FEWEST_FRAMES:
        raise InputError(f"A median needs at least 3 frames, but there are {shape[light_axis]}.")
    require_memory(36 * int(np.prod(layout.shape(COLOUR))), "The stack", "Use fewer frames.")
    planes = np.empty((*shape, layout.colours, *layout.plane_shape), np.float32)
    valid, shading = np.empty(layout.shape(GREY), bool), np.empty(layout.shape(GREY), np.float32)
    with job(workers=workers, progress=progress):
        with span(0, 0.1):
            for index in tracked(stack.indices()):
                planes[index], valid[index] = stack.read(index)
        frames, seen, out = (
            np.moveaxis(a, light_axis % len(shape), 0) for a in (planes, valid, shading)
        )
        scenes = [(slice(None), *index) for index in np.ndindex(out.shape[1:-2])]
        for number, scene in enumerate(scenes):
            with span(0.1, 1), share_of(number, len(scenes)):
                out[scene] = _shadings(frames[scene], seen[scene])
    planes /= shading[..., None, :, :]
    axis = layout.channel_axis
    albedo = planes[..., 0, :, :] if axis is None else np.moveaxis(planes, -3, axis)
    return Decomposition(shading, albedo, np.zeros_like(albedo))


def _shadings(frames: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the shading (T, H, W) of a scene's frames (T, C, H, W)."""
    grey = np.where(valid[:, None], frames, 0).mean(axis=1)
    usable = np.stack([exposed(*frame) for frame in zip(frames, valid, strict=True)])
    with span(0, 0.5):
        values, weights = _median_differences(np.log(np.where(usable, grey, 1)), usable)
    if not usable.any():
        return np.ones_like(grey)
    with span(0.5, 1):
        albedo = np.exp(reconstruct(GRADIENT, values, weights, valid.max(axis=0)))
    shadings = np.ones_like(grey)
    for shading, image, inside, lit in zip(shadings, grey / albedo, valid, usable, strict=True):
        if lit.any():
            np.copyto(shading, np.maximum(image / image[lit].mean(), _FAINTEST), where=inside)
            np.divide(shading, shading[inside].mean(dtype=float), out=shading, where=inside)
    return shadings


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
