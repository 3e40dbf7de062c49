"""Correct the uneven light of a selection."""

from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome, stretched
from napari_intrinsic.gui.layers.overlays import Overlay, RasterOverlay, on_source
from napari_intrinsic.gui.layers.selection import Selection, taken
from napari_intrinsic.illumination.correction import correct_illumination, separate_illumination
from napari_intrinsic.illumination.pooling import doubt
from napari_intrinsic.illumination.profile import SIDE, profiles
from napari_intrinsic.models import ModelLike, resolve
from napari_intrinsic.stacks.axes import StackAxes, without
from napari_intrinsic.stacks.stack import Stack


def run(
    source: Selection,
    *,
    field: Any = None,
    pool_axes: StackAxes = "auto",
    dark: Any = 0,
    mask: Any = None,
    model: ModelLike = "illumination",
) -> Outcome:
    """Return the corrected image, and the field unless one was given.

    `pool_axes` counts the stack axes of the selection, and by default follows their labels.
    The outcome's `extra` holds the middle plane's brightness profiles.
    """
    model, dark = resolve(model, "illumination"), _on_sensor(dark, source)
    options: dict[str, Any] = source.arguments() | {"pool_axes": pool_axes, "dark": dark}
    if field is None:
        result = separate_illumination(source.data, model=model, **options, **on_source(mask=mask))
        corrected = result.corrected
    else:
        corrected = correct_illumination(source.data, field=_on_sensor(field, source), **options)
    before, after = (
        Stack.of(data, axes=source.axis_names, channel_axis=source.channel_axis, dark=level)
        for data, level in ((source.data, dark), (corrected, 0))
    )
    curves = profiles(before.thumbnail(SIDE), after.thumbnail(SIDE))
    black = source.look["contrast_limits"][0] if isinstance(dark, int | float) and not dark else 0
    look = source.look | stretched(corrected, black=black)
    outputs = [LayerSpec("corrected", corrected, look, rgb=source.rgb)]
    if field is not None:
        return Outcome(outputs, extra=curves)
    axes = without(result.pool_axes, source.axes)
    shown = LayerSpec("field", result.field, stretched(result.field), visible=False, axes=axes)
    layout = before.layout
    guessed = layout.doubtful_axes and result.pool_axes == layout.chosen_axes("auto", "pool_axes")
    return Outcome(
        [shown, *outputs],
        model,
        findings={"pool_axes": result.pool_axes, "dark_left": result.dark_left},
        summary=f"{result.description} {doubt(layout)}" if guessed else result.description,
        extra=curves,
    )


def _on_sensor(option: Any, source: Selection) -> Any:
    """Return the array of a dark frame or a flat field, with the axes of the selection.

    Both belong to the sensor, so a layer is matched pixel for pixel wherever it lies.
    """
    if not isinstance(option, Overlay):
        return option
    if not isinstance(option, RasterOverlay):
        raise InputTypeError(f"{option.name!r} must be an Image layer.")
    # As napari does, line up the last axes.
    lacking, lengths = (
        len(source.region) - len(option.shape),
        dict(zip(source.axes, source.data.shape, strict=False)),
    )
    fits, region = 0 <= lacking <= min(source.axes[-2:]), []
    for axis, size in enumerate(option.shape if fits else (), lacking):
        at = source.region[axis]
        if axis in source.axes[-2:] or size > 1:
            fits &= size == lengths[axis] if isinstance(at, slice) else at < size
        region.append(slice(None) if isinstance(at, slice) else min(at, size - 1))
    if not fits:
        raise InputError(
            f"The layer {option.name!r} has the shape {option.shape}, but {source.name!r} has "
            f"the shape {source.stack_shape + source.plane_shape}."
        )
    array = taken(option.array, tuple(region), [a - lacking for a in source.axes if a >= lacking])
    array = array[tuple(slice(None) if axis >= lacking else np.newaxis for axis in source.axes)]
    if array.ndim > len(source.axes):
        return array[..., :3]
    return array[..., np.newaxis] if source.rgb else array
