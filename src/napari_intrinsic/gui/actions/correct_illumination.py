"""Correct the uneven light of a selection."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome, stretched
from napari_intrinsic.gui.layers.overlays import Overlay, RasterOverlay, options_on_plane
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.gui.layers.streaming import by_plane
from napari_intrinsic.illumination.axes import (
    Index,
    PoolAxes,
    axes_by_name,
    axis_name,
    checked_axes,
    without,
)
from napari_intrinsic.illumination.correction import (
    correct_illumination,
    estimate_illumination,
)
from napari_intrinsic.illumination.flat import in_image_axes
from napari_intrinsic.illumination.pooling import Fields, Pool
from napari_intrinsic.illumination.profile import profiles
from napari_intrinsic.illumination.thumbnail import read_subsampled
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.progress import span
from napari_intrinsic.stacks import Stack


def run(
    source: Selection,
    *,
    field: Any = None,
    pool_axes: PoolAxes | str = "auto",
    dark: Any = 0,
    mask: Any = None,
    model: ModelLike = "illumination",
) -> Outcome:
    """Return the corrected image, and the field unless one was given.

    `pool_axes` counts the stack axes of the selection, and by default follows their labels.
    The outcome's `extra` holds the middle plane's brightness profiles.
    """
    model = resolve(model, "illumination")
    names = [axis_name(source.placement.axis_labels[axis]) for axis in source.axes[:-2]]
    if isinstance(pool_axes, str) and pool_axes == "auto":
        pool_axes = axes_by_name(names, source.stack_shape)
    axes = checked_axes(pool_axes, source.stack_shape)  # type: ignore[arg-type]
    pooling = 0.5 if axes and field is None else 0.0
    with span(0, pooling):
        fields = _pooled(source, axes, model, mask, dark) if pooling else None
    curves = {}

    def one_plane(plane: NDArray, position: Index, mask: Any) -> dict[str, NDArray]:
        results = {}
        reading = {"channel_axis": source.channel_axis, "dark": _frame(dark, source, position)}
        if fields is not None:
            own = fields[without(axes, position)]
        elif field is not None:
            own = _frame(field, source, position, axes)
        else:
            own = estimate_illumination(plane, model=model, mask=mask, **reading)
            results["field"] = own
        results["corrected"] = correct_illumination(plane, field=own, **reading)
        if position == tuple(size // 2 for size in source.stack_shape):
            before = correct_illumination(plane, field=np.ones(source.plane_shape, "f4"), **reading)
            curves.update(profiles(before, results["corrected"]))
        return results

    with span(pooling, 1):
        parts = by_plane(source, one_plane, mask=None if pooling else mask)
    black = source.look["contrast_limits"][0] if isinstance(dark, int | float) and not dark else 0
    look = source.look | stretched(parts["corrected"], black=black)
    outputs = [LayerSpec("corrected", parts["corrected"], look, rgb=source.rgb)]
    if field is not None:
        return Outcome(outputs, extra=curves)
    light = parts["field"] if fields is None else fields.array()
    shown = LayerSpec(
        "field", light, stretched(light), visible=False, axes=without(axes, source.axes)
    )
    given = dark if isinstance(dark, int | float) else True
    return Outcome(
        [shown, *outputs],
        model,
        findings={"pool_axes": axes, "dark_left": fields.offset if fields else None},
        summary=fields.describe(names, given) if fields else "",
        extra=curves,
    )


def _pooled(source: Selection, axes: Index, model: Model, mask: Any, dark: Any) -> Fields:
    def read(position: Index) -> tuple[NDArray, NDArray]:
        return read_subsampled(
            source.data[position],
            channel_axis=source.channel_axis,
            dark=_frame(dark, source, position),
            **options_on_plane({"mask": mask}, position),
        )

    pool = Pool(model, source.stack_shape + source.plane_shape, axes)
    pool.add(read)
    return pool.fields()


def _frame(option: Any, source: Selection, position: Index, axes: Index | None = None) -> Any:
    """Return one plane of a dark frame or, given the pooled `axes`, of a field.

    Both belong to the sensor, so a layer is matched pixel for pixel wherever it lies.
    """
    if not isinstance(option, Overlay):
        if axes is None:
            return option
        stack = Stack.of(source.data, channel_axis=source.channel_axis)
        whole = in_image_axes(np.asarray(option), stack, axes)
        plane = whole[
            tuple(min(at, size - 1) for at, size in zip(position, whole.shape, strict=False))
        ]
        return plane[..., 0] if source.rgb and plane.shape[-1] == 1 else plane
    if not isinstance(option, RasterOverlay):
        raise InputTypeError(f"{option.name!r} must be an Image layer.")
    index: list[Any] = [at if isinstance(at, int) else slice(None) for at in source.region]
    lengths = dict(zip(source.axes, source.data.shape, strict=False))
    for axis, at in zip(source.axes, position, strict=False):
        index[axis] = at
    # As napari does, line up the last axes.
    for axis, size in zip(range(len(index) - 1, -1, -1), reversed(option.shape), strict=False):
        if size == 1 and axis not in source.axes[-2:]:
            index[axis] = 0
        elif size != lengths.get(axis, size) or (axis not in lengths and index[axis] >= size):
            index = []
            break
    if len(option.shape) > len(index):
        raise InputError(
            f"The layer {option.name!r} has the shape {option.shape}, but {source.name!r} has "
            f"the shape {source.stack_shape + source.plane_shape}."
        )
    plane = np.asarray(option.array[tuple(index[-len(option.shape) :])])
    return plane[..., :3] if plane.ndim == 3 else plane
