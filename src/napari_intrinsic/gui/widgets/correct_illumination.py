"""The "Correct illumination" widget."""

from itertools import combinations
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from napari_intrinsic.gui.layers.outputs import Outcome
from napari_intrinsic.gui.layers.selection import axis_name, displayed_axes
from napari_intrinsic.gui.parts.fields import Choice, LayerChoice, ModelChoice, dark_field
from napari_intrinsic.gui.parts.layer_panel import LayerPanel
from napari_intrinsic.gui.parts.plot import LinePlot
from napari_intrinsic.gui.scripting import Request
from napari_intrinsic.stacks.axes import Layout, without


class CorrectIlluminationWidget(LayerPanel):
    """Divide an image layer by the field of its microscope, scanner or lamp."""

    task = "correct_illumination"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._stack: tuple[Any, ...] = ()
        self.pooling = Choice(
            label="Fields",
            tooltip="Planes that share a field keep their differences in brightness.\n"
            "Each fluorescence channel needs its own.",
        )
        self.dark = dark_field()
        self.dark_frame = LayerChoice(
            self.viewer,
            Image,
            none="None",
            label="Dark frame",
            tooltip="An image taken with no light, in place of the dark level.",
        )
        self.field = LayerChoice(
            self.viewer,
            Image,
            none="Estimate it",
            label="Flat field",
            tooltip="A field from an earlier run, or an image of a uniform slide.",
        )
        self.model = ModelChoice(
            {"General purpose": "illumination"},
            ["illumination"],
            tooltip="The shipped model, or one for your instrument.",
        )
        self.plot = LinePlot("Brightness (%) against position (%)")
        self.preview_button.tooltip = "Try the settings on this plane alone."
        self.dark_frame.changed.connect(lambda frame: setattr(self.dark, "enabled", frame is None))
        self.planes.changed.connect(self.source_changed)
        self.field.changed.connect(self.source_changed)
        self.viewer.dims.events.order.connect(self.source_changed)
        self.viewer.dims.events.axis_labels.connect(self.source_changed)
        self.arrange_with(
            main=[self.pooling, self.dark],
            options=[self.dark_frame, self.field, *self.model.rows],
            plots=[self.plot],
        )

    def source_changed(self) -> None:
        """Offer each way to share fields among the layer's planes; its labels choose the first."""
        super().source_changed()
        names, shape = self._stack_axes()
        if (names, shape) != self._stack:
            self._stack = names, shape
            everything = range(len(names))
            ways = [
                way for count in range(len(names) + 1) for way in combinations(everything, count)
            ]
            self.pooling.offer([(_in_words(way, names), way) for way in reversed(ways)])
            self.pooling.value = Layout.of((*shape, 1, 1), None, (*names, *"YX")).chosen_axes(
                "auto", ""
            )
        estimated = self.field.value is None
        self.pooling.visible = bool(names) and self.planes.value == "stack" and estimated

    def _stack_axes(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        if (layer := self.image.value) is None or layer not in self.viewer.layers:
            return (), ()
        dims, shown = self.viewer.dims, displayed_axes(layer, self.viewer.dims)
        # A reader may name the axes on the layer, and a user on the sliders.
        sliders = dims.axis_labels[dims.ndim - layer.ndim :]
        labels = [axis_name(*pair) for pair in zip(layer.axis_labels, sliders, strict=False)]
        return without(shown, labels), without(shown, layer.level_shapes[0])

    def settings(self) -> dict[str, Any]:
        """Return the options of `correct_illumination`."""
        frame = self.dark_frame.value
        settings = {"dark": self.dark.number(0) if frame is None else frame}
        if self.field.value is not None:
            return settings | {"field": self.field.value}
        pooled = self.pooling.value if self.planes.value == "stack" else ()
        return settings | {"pool_axes": pooled, "model": self.model.value}

    def request(self, *, preview: bool = False) -> Request:
        """Preview a whole plane, since a part of it would give another field."""
        chosen = self.planes.value
        try:
            self.planes.value = "plane" if preview else chosen
            return super().request()
        finally:
            self.planes.value = chosen

    def finished(self, request: Request, outcome: Outcome) -> None:
        """Plot the brightness before and after."""
        self.plot.set_curves(outcome.extra)


def _in_words(pooled: tuple[int, ...], names: tuple[str, ...]) -> str:
    if not pooled:
        return "One for each plane"
    kept = without(pooled, names)
    return f"One for each {' and '.join(kept)}" if kept else "One for the whole stack"
