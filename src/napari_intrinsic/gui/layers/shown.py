"""Put results into a viewer, in place of those from the last run on the same source."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_intrinsic.gui.layers.placement import Placement


@dataclass(frozen=True)
class _Origin:
    source_id: Hashable
    task: str
    preview: bool
    part: tuple
    role: str
    name: str


# Not in the metadata, which a duplicate of the layer would inherit; and not in the widget,
# which may be closed and opened again.
_origins: WeakKeyDictionary[Layer, _Origin] = WeakKeyDictionary()


def is_result(layer: Layer) -> bool:
    """Say whether a widget made this layer."""
    return layer in _origins


def results_of(viewer: ViewerModel, source_id: Hashable, task: str) -> list[Layer]:
    """Return a task's layers for a source, less those that the user kept by renaming them."""
    return [
        layer
        for layer in viewer.layers
        if (origin := _origins.get(layer))
        and (origin.source_id, origin.task, origin.name) == (source_id, task, layer.name)
    ]


def show_results(
    viewer: ViewerModel,
    layers: Mapping[str, Layer],
    source_id: Hashable,
    task: str,
    *,
    preview: bool = False,
    part: tuple = (),
    inputs: Collection[Hashable] = (),
) -> list[Layer]:
    """Show layers, given by role, in place of those whose `part` of the source they cover.

    A part lists what narrows the source down, so it covers those that start with it.
    A preview replaces only an earlier preview. Layers whose ids are among `inputs` stay.
    """
    selected = list(viewer.layers.selection)
    earlier = results_of(viewer, source_id, task)
    reusable: dict[str, Image] = {}
    # A full result is the first to be reused; a preview then has to go.
    for old in sorted(earlier, key=lambda layer: _origins[layer].preview):
        role = _origins[old].role
        other = not _origins[old].preview and (preview or _origins[old].part[: len(part)] != part)
        if other or old.unique_id in inputs:
            continue
        if role not in reusable and _can_refill(old, layers.get(role)):
            reusable[role] = old
        else:
            viewer.layers.remove(old)
    shown = []
    for role, layer in layers.items():
        if role in reusable:
            layer = _refilled(reusable[role], layer)
        else:
            viewer.layers.insert(_above_the_images(viewer), layer)
        _origins[layer] = _Origin(source_id, task, preview, part, role, layer.name)
        shown.append(layer)
    # Adding a layer selects it, which would take the brush from a user who is painting.
    viewer.layers.selection = {layer for layer in selected if layer in viewer.layers}
    return shown


def _above_the_images(viewer: ViewerModel) -> int:
    """Return the place where a layer is in view, and yet hides no strokes or shapes."""
    images = [index for index, layer in enumerate(viewer.layers) if isinstance(layer, Image)]
    return max(images, default=-1) + 1


def _can_refill(old: Layer, new: Layer | None) -> bool:
    if not isinstance(new, Image) or old.multiscale or new.multiscale:
        return False
    return (old.ndim, old.rgb) == (new.ndim, new.rgb)


def _refilled(old: Image, new: Image) -> Image:
    """Update a layer in place, so that it stays where and as visible as it was.

    That is also far quicker, for napari collects garbage whenever a layer is removed.
    """
    old.data = new.data
    here = Placement.of(old).keywords()
    for name, value in Placement.of(new).keywords().items():
        if not np.array_equal(here[name], value):
            setattr(old, name, value)
    old.contrast_limits_range = new.contrast_limits_range
    old.contrast_limits = new.contrast_limits
    old.metadata = new.metadata
    old.name = new.name
    return old


def grid_of(viewer: ViewerModel) -> Any:
    """Return the viewer's grid, which moved to the canvas in napari 0.9."""
    return getattr(viewer, "canvas", viewer).grid
