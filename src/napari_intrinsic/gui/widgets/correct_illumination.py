"""The "Correct illumination" widget."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from napari_intrinsic.gui.layers.outputs import Outcome
from napari_intrinsic.gui.parts.fields import AxesChoice, LayerChoice, ModelChoice, dark_field
from napari_intrinsic.gui.parts.layer_panel import LayerPanel
from napari_intrinsic.gui.parts.plot import LinePlot
from napari_intrinsic.gui.scripting import Request
from napari_intrinsic.stacks.axes import without


class CorrectIlluminationWidget(LayerPanel):
    """Divide an image layer by the field of its microscope, scanner or lamp."""

    task = "correct_illumination"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.pooling = AxesChoice(
            _in_words,
            lambda layout: layout.chosen_axes("auto", "pool_axes"),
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
        self.field.changed.connect(self.source_changed)
        self.arrange_with(
            main=[self.pooling, self.dark],
            options=[self.dark_frame, self.field, *self.model.rows],
            plots=[self.plot],
        )

    def source_changed(self) -> None:
        """Offer each way to share fields among the layer's planes; its labels choose the first."""
        super().source_changed()
        self.pooling.follow(layout := self.stack_layout())
        estimated = self.field.value is None
        self.pooling.visible = bool(layout.names) and self.planes.value == "stack" and estimated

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
