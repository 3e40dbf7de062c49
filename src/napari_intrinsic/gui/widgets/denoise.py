"""The "Denoise" widget."""

from typing import Any

from magicgui.widgets import FloatSlider
from napari.components import ViewerModel
from qtpy.QtWidgets import QFileDialog

from napari_intrinsic.gui.layers.outputs import Outcome
from napari_intrinsic.gui.parts.fields import ModelChoice, NoiseFields
from napari_intrinsic.gui.parts.layer_panel import LayerPanel
from napari_intrinsic.gui.scripting import Request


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
        self.noise = NoiseFields()
        self.sigma, self._profiles = self.noise.sigma, None
        self.profile_button = self.button(
            "Save profile…", "Save the noise that was measured, for other images.", self._ask_where
        )
        self.profile_button.enabled = False
        self.model = ModelChoice(
            {"General purpose": "noise"},
            ["noise"],
            tooltip="The shipped model, or one that you trained for your instrument.",
        )
        self.arrange_with(
            main=[self.noise.along, self.strength, self.noise.stripes],
            options=[self.sigma, self.noise.profile, self.profile_button, *self.model.rows],
        )

    def source_changed(self) -> None:
        """Offer the layer's stack axes as neighbours."""
        super().source_changed()
        self.noise.along.follow(layout := self.stack_layout())
        self.noise.along.visible = bool(layout.names)

    def settings(self) -> dict[str, Any]:
        """Return the options of `denoise`."""
        return {
            "model": self.model.value,
            "sigma": self.noise.known(None),
            "along": self.noise.along.value,
            "stripes": self.noise.stripes.value,
            "strength": round(self.strength.value, 2),
        }

    def finished(self, request: Request, outcome: Outcome) -> None:
        """Keep the noise profiles."""
        self._profiles, self.profile_button.enabled = outcome.extra, True

    def _ask_where(self) -> None:
        path, _ = QFileDialog.getSaveFileName(
            self.native, "Save the profile", "noise.json", "*.json"
        )
        if path:
            self.save_profile(path)

    def save_profile(self, path: str) -> None:
        """Save the last run's profile; of a stack, that of the plane with the median noise."""
        from napari_intrinsic.noise.profile import typical  # It loads numba.

        typical(self._profiles).save(path, overwrite=True)  # The dialog has asked.
        self.say(f"Saved the profile as {path}.")
