"""The "Decompose" widget."""

from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Widget
from napari.components import ViewerModel
from napari.layers import Labels

from napari_intrinsic.gui.layers.outputs import Outcome
from napari_intrinsic.gui.layers.placement import Placement
from napari_intrinsic.gui.parts.fields import (
    Choice,
    LayerChoice,
    ModelChoice,
    NoiseFields,
    dark_field,
    side_by_side,
)
from napari_intrinsic.gui.parts.layer_panel import LayerPanel
from napari_intrinsic.gui.scripting import Request

MODELS = {
    "Relief and shadows on objects": "surface",
    "Uneven lighting: microscope, scan, page": "illumination",
    "Baseline: Retinex": "retinex",
    "Baseline: colour Retinex": "colour-retinex",
    "Baseline: homomorphic filter": "homomorphic",
}

_BRUSHES_ACROSS = 60


class DecomposeWidget(LayerPanel):
    """Split an image layer into shading, albedo and noise."""

    task = "decompose"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._solved: Any = None
        self.image.changed.connect(self._free_experts_output)
        self.model = ModelChoice(
            MODELS,
            ["surface", "illumination"],
            tooltip="What counts as shading. The baselines are classic methods, for comparison.",
        )
        self.arrange_with(
            first=self.model.rows,
            options=self._make_options(),
            folds={"Hints": self._make_hint_controls()},
        )

    def _make_options(self) -> list[Widget]:
        self.noise = Choice(
            label="Noise",
            choices=[("Separate it", "auto"), ("Leave it in the albedo", "off")],
            tooltip="Leaving it is quicker, and the noise layer is then zero.",
        )
        self.known = NoiseFields()
        self.sigma = self.known.sigma
        self.noise.changed.connect(lambda noise: setattr(self.sigma, "enabled", noise == "auto"))
        self.dark = dark_field()
        self.norm = Choice(
            label="Fit",
            choices=[("Least squares (L2)", "l2"), ("Least absolute (L1)", "l1")],
            tooltip="L1 keeps a wrongly judged edge from spreading, and takes longer.",
        )
        self.whole_edges = CheckBox(
            text="Give each edge wholly to one layer",
            tooltip="An edge that is mostly shading or mostly albedo leaves no ghost in the other.",
        )
        self.maps = CheckBox(
            text="Add constraint and weight maps",
            tooltip="Hidden layers with what the model predicts, and how far it trusts that.",
        )
        noise = [self.noise, self.sigma, self.known.profile, self.known.along, self.known.stripes]
        return [*noise, self.dark, self.norm, self.whole_edges, self.maps]

    def _make_hint_controls(self) -> list[Widget]:
        meanings = {
            "same_albedo": "one material, though lit differently, as across a shadow's edge",
            "same_shading": "lit alike, though of different materials, as across print",
        }
        self.hints: dict[str, LayerChoice] = {}
        rows = []
        for name, meaning in meanings.items():
            tooltip = f"Strokes of one label say that the pixels beneath are\n{meaning}."
            self.hints[name] = LayerChoice(self.viewer, Labels, none="None", tooltip=tooltip)
            paint = self.button("Paint", tooltip, partial(self.paint, name))
            paint.max_width = 70
            rows.append(side_by_side(self.hints[name], paint))
            rows[-1].label = name.replace("_", " ").capitalize()
        self.solve_button = self.button(
            "Solve again",
            "Apply the hints to the last result. For one plane this is quicker than Run.",
            self.solve_again,
        )
        return [*rows, self.solve_button]

    def source_changed(self) -> None:
        """Offer the layer's stack axes as neighbours."""
        super().source_changed()
        self.known.along.follow(layout := self.stack_layout())
        self.known.along.visible = bool(layout.names) and self.planes.value == "stack"

    def settings(self) -> dict[str, Any]:
        """Return the options of `decompose`."""
        return {
            "model": self.model.value,
            "noise": self.known.known("auto") if self.noise.value == "auto" else "off",
            "along": self.known.along.value,
            "stripes": self.known.stripes.value,
            "dark": self.dark.number(0),
            "norm": self.norm.value,
            "whole_edges": self.whole_edges.value,
            **({"maps": True} if self.maps.value else {}),
            **{name: hint.value for name, hint in self.hints.items() if hint.value is not None},
        }

    def paint(self, name: str) -> None:
        """Hand the user a brush for one kind of hint, on a new layer if none is chosen."""
        source = self.source()
        if (labels := self.hints[name].value) is None:
            shape = source.level_shapes[0]
            labels = Labels(
                np.zeros(shape, np.uint8),
                name=f"{source.name} {name.replace('_', ' ')}",
                **Placement.of(source).keywords(),
            )
            labels.brush_size = max(3, max(shape[-2:]) // _BRUSHES_ACROSS)
            # Label 1 is brown, and hard to see on a photograph.
            labels.selected_label = 2 + list(self.hints).index(name)
            self.viewer.layers.append(labels)
            self.hints[name].value = labels
        # In a grid the strokes would have a cell of their own, with no picture beneath.
        self.grid.value = False
        self.viewer.layers.selection.active = labels
        labels.visible, labels.mode = True, "paint"
        self.say("Paint a stroke, then press Solve again. Give each separate claim a new label.")

    def finished(self, request: Request, outcome: Outcome) -> None:
        """Keep the experts' output."""
        self._solved = outcome.extra

    def _free_experts_output(self) -> None:
        self._solved = None

    def solve_again(self) -> None:
        """Repeat the last run or preview, with the experts' output if it still holds."""
        preview = self.showing_preview
        self.start(self.request(preview=preview), preview=preview, earlier=self._solved)
