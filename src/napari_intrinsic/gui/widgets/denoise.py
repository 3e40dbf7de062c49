"""The "Denoise" widget."""

from typing import Any

from magicgui.widgets import FloatSlider
from napari.components import ViewerModel

from napari_intrinsic.gui.parts.fields import ModelChoice, NumberField
from napari_intrinsic.gui.parts.layer_panel import LayerPanel


class DenoiseWidget(LayerPanel):
    """Remove the noise from an image layer."""

    task = "denoise"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.strength = FloatSlider(
            label="Strength",
            value=1.0,
            max=2.0,
            step=0.05,
            tooltip="1 removes the noise that was found. Less keeps more grain; more smooths more.",
        )
        self.sigma = NumberField(
            "estimate it",
            label="Noise σ",
            tooltip="The standard deviation of the noise, in the image's units, if you know it.",
        )
        self.model = ModelChoice(
            {"General purpose": "noise"},
            ["noise"],
            tooltip="The shipped model, or one that you trained for your instrument.",
        )
        self.arrange_with(main=[self.strength], options=[self.sigma, *self.model.rows])

    def settings(self) -> dict[str, Any]:
        """Return the options of `denoise`."""
        return {
            "model": self.model.value,
            "sigma": self.sigma.number(),
            "strength": round(self.strength.value, 2),
        }
