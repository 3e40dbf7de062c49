"""The "Photometric stereo" widget."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, FileEdit, FloatSlider, Widget
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes, Surface
from qtpy.QtWidgets import QFileDialog

import napari_intrinsic as ni
from napari_intrinsic.errors import InputError
from napari_intrinsic.gui.layers.outputs import METADATA_KEY, Outcome
from napari_intrinsic.gui.layers.selection import displayed_axes, slider_index
from napari_intrinsic.gui.layers.shown import results_of, show_results
from napari_intrinsic.gui.parts.fields import (
    Choice,
    LayerChoice,
    chosen_path,
    dark_field,
    form,
    side_by_side,
)
from napari_intrinsic.gui.parts.lamp_dial import LampDial
from napari_intrinsic.gui.parts.layer_panel import LayerPanel
from napari_intrinsic.gui.saving import unused_paths
from napari_intrinsic.gui.scripting import Request

if TYPE_CHECKING:
    from napari_intrinsic.gui.layers.relit import Relighting

_ORIGINS = [
    ("Find them from the surface", "unknown"),
    ("From a light file", "file"),
    ("From a mirror sphere", "sphere"),
    ("Those of the last run", "last"),
]
_RELIGHT = "relight"


class PhotometricStereoWidget(LayerPanel):
    """Recover normals, albedo and height from a stack of lights, and relight the surface."""

    task = "photometric_stereo"
    needs_whole_stack = True

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.surface: ni.StereoResult | None = None
        """The result of the last run."""
        self._request: Request | None = None
        self._relighting: Relighting | None = None
        self._hidden_for_3d: list[Layer] = []
        self.light_axis = Choice(
            label="Light axis", tooltip="The axis along which the lamp changes."
        )
        main = [self.light_axis, *self._make_light_controls()]
        self.arrange_with(main=main, options=self._make_options(), plots=self._make_relighting())
        self._show_light_rows()

    def _make_light_controls(self) -> list[Widget]:
        self.origin = Choice(
            label="Lights",
            choices=_ORIGINS,
            tooltip="Where the lamps' directions come from. Measured ones are the most accurate.",
        )
        self.light_file = FileEdit(
            label="File",
            filter="Lights (*.lp *.txt *.csv);;All files (*)",
            tooltip="An .lp file, or x, y and z for each image. Names in it are matched to the\n"
            "stack in natural order, which is how napari opens files.",
        )
        self.sphere = LayerChoice(
            self.viewer,
            Labels | Shapes,
            label="Sphere",
            tooltip="A Shapes layer with a circle round the mirror sphere, or its painted mask.",
        )
        self.assumption = Choice(
            label="Assume",
            choices=[("Nothing more", None), ("Equal lamps", "lamps"), ("Equal albedo", "albedo")],
            tooltip="Unknown lights leave the depth and tilt of the relief open. By default,\n"
            "highlights and patches of even colour settle them.",
        )
        self.points = LayerChoice(
            self.viewer,
            Points | Labels | Shapes,
            label="Points",
            tooltip="Six or more points of one material, on many different slopes.",
        )
        self.flip = CheckBox(
            text="Concave, as a mould or an engraving",
            tooltip="Unknown lights cannot tell bumps from dents. Tick this to invert the relief.",
        )
        for choice in (self.origin, self.assumption):
            choice.changed.connect(self._show_light_rows)
        return [self.origin, self.light_file, self.sphere, self.assumption, self.points, self.flip]

    def _make_options(self) -> list[Widget]:
        self.gamma = Choice(
            label="Tone curve",
            choices=[("sRGB if JPEG, else linear", None), ("Linear", 1), ("sRGB", "srgb")]
            + [(f"Gamma {gamma}", gamma) for gamma in (1.8, 2.2)],
            tooltip="Stereo needs values in proportion to the light, so a tone curve is undone.",
        )
        self.dark = dark_field()
        self.method = Choice(
            label="Fit",
            choices=[("Robust", "robust"), ("Least squares", "least-squares")],
            tooltip="The robust fit allows for shadows, gloss and clipped pixels.",
        )
        self.depth_edges = LayerChoice(
            self.viewer,
            Labels | Shapes,
            none="Find them",
            label="Depth edges",
            tooltip="Lines along which the height may jump, where one part hides another.",
        )
        self.mesh = CheckBox(
            value=True, text="Add a Surface layer", tooltip="The height as a mesh, to turn in 3D."
        )
        return [self.gamma, self.dark, self.method, self.depth_edges, self.mesh]

    def _make_relighting(self) -> list[Any]:
        self.dial = LampDial()
        self.gloss = FloatSlider(
            label="Gloss", max=1.0, tooltip="Highlights bring out faint relief."
        )
        self.colour = CheckBox(
            value=True, text="Colour", tooltip="Untick to relight the shape alone."
        )
        self.in_3d = CheckBox(text="3D", tooltip="Show the Surface layer alone, and turn it.")
        keep = self.button(
            "Save lights…", "Keep the lights for other stacks.", self._ask_to_save_lights
        )
        self._relight_rows = form([self.gloss, side_by_side(self.colour, self.in_3d, keep)])
        self._relight_rows.native.hide()
        for signal in (self.dial.moved, self.gloss.changed, self.colour.changed):
            signal.connect(self.relight)
        self.in_3d.changed.connect(self._show_in_3d)
        return [self.dial, self._relight_rows.native]

    def _show_light_rows(self) -> None:
        origin = self.origin.value
        self.light_file.visible, self.sphere.visible = origin == "file", origin == "sphere"
        self.assumption.visible = self.flip.visible = origin == "unknown"
        self.points.visible = origin == "unknown" and self.assumption.value == "albedo"

    def source_changed(self) -> None:
        """List the layer's axes, the shortest first: there are fewer lights than pixels."""
        super().source_changed()
        layer = self.image.value
        lengths = [] if layer is None or layer.ndim < 3 else list(layer.level_shapes[0])
        axes = sorted(range(len(lengths)), key=lambda axis: (lengths[axis] < 3, lengths[axis]))
        self.light_axis.offer([(f"Axis {axis}: {lengths[axis]} images", axis) for axis in axes])

    def settings(self) -> dict[str, Any]:
        """Return the options of `photometric_stereo`."""
        options = {"gamma": self.gamma.value, "depth_edges": self.depth_edges.value}
        return {
            **self._light_settings(),
            **{name: value for name, value in options.items() if value is not None},
            "dark": self.dark.number(0),
            "method": self.method.value,
            "mesh": self.mesh.value,
        }

    def _light_settings(self) -> dict[str, Any]:
        def required(value: Any, advice: str) -> Any:
            if value is None:
                raise InputError(advice)
            return value

        match self.origin.value, self.assumption.value:
            case "file", _:
                return {
                    "lights": str(required(chosen_path(self.light_file), "Choose a light file."))
                }
            case "sphere", _:
                advice = "Add a Shapes layer, and draw a circle round the mirror sphere."
                return {"sphere": required(self.sphere.value, advice)}
            case "last", _:
                return {
                    "lights": required(self.surface, "There is no last run yet.").lights.tolist()
                }
            case _, "albedo":
                advice = "Add a Points layer, and mark six or more points of one material."
                return {
                    "equal_albedo": required(self.points.value, advice),
                    "flip": self.flip.value,
                }
        return {"equal_lamps": self.assumption.value == "lamps", "flip": self.flip.value}

    def request(self, *, preview: bool = False) -> Request:
        """Return a run along the light axis, with other stack axes where their sliders are."""
        layer, dims = self.source(), self.viewer.dims
        self.in_3d.value = False
        whole = super().request(preview=preview)
        if (light := self.light_axis.value) is None:
            return whole
        others = [axis for axis in range(layer.ndim) if axis != light]
        plane = shown if light not in (shown := displayed_axes(layer, dims)) else tuple(others[-2:])
        position = slider_index(layer, dims, whole.source.level)
        region = list(whole.source.region)
        region[light] = slice(None)
        for axis in set(others) - set(plane):
            region[axis] = int(position[axis])
        return self.request_on(plane, region=tuple(region))

    def finished(self, request: Request, outcome: Outcome) -> None:
        """Plot the lights, and relight the new surface if the old one was being relit."""
        self.surface, self._request, self._relighting = outcome.extra, request, None
        self.dial.set_lights(outcome.extra.lights)
        self._relight_rows.native.show()
        self.in_3d.enabled = self.mesh.value
        if stale := results_of(self.viewer, request.source.source_id, _RELIGHT):
            self.viewer.layers.remove(stale[0])
            self.relight()

    def relight(self) -> None:
        """Show the last result under the dial's lamp, in a layer of its own."""
        from napari_intrinsic.gui.layers.relit import Relighting

        if self.surface is None or self._request is None:
            return
        self.in_3d.value = False
        if self._relighting is None or self._relighting.layer not in self.viewer.layers:
            if (albedo := self._result("albedo")) is None:
                self.say("The albedo layer is gone. Run again to relight the surface.")
                return
            source = self._request.source
            self._relighting = Relighting(self.surface, albedo, f"{source.name} relit")
            show_results(self.viewer, {"relit": self._relighting.layer}, source.source_id, _RELIGHT)
        self._relighting.layer.visible = True
        self._relighting.show(self.dial.lamp, self.gloss.value, self.colour.value)

    def _result(self, role: str) -> Any:
        found = (layer for layer in self.results if layer.metadata[METADATA_KEY]["layer"] == role)
        return next(found, None)

    def _show_in_3d(self, wanted: bool) -> None:
        if wanted:
            self.grid.value = False
            self._hidden_for_3d = [layer for layer in self.viewer.layers if layer.visible]
        for layer in self._hidden_for_3d:
            layer.visible = not wanted
        if not wanted:
            self._hidden_for_3d = []
        if isinstance(mesh := self._result("surface"), Surface):
            mesh.visible = wanted
        self.viewer.dims.ndisplay = 3 if wanted else 2
        if wanted:
            # From straight above, a relief looks as flat as its picture.
            camera = getattr(self.viewer, "scene", self.viewer).camera
            camera.set_view_direction((-0.6, -0.8, 0), (0.8, -0.6, 0))

    def _ask_to_save_lights(self) -> None:
        path, _ = QFileDialog.getSaveFileName(
            self.native, "Save the lights", "lights.txt", "Three columns (*.txt);;RTI (*.lp)"
        )
        if path:
            self.save_lights(path)

    def save_lights(self, path: str) -> None:
        """Write the lights of the last run. The dialog has already asked about replacing a file."""
        assert self.surface is not None
        ni.write_lights(path, self.surface.lights, overwrite=True)
        self.say(f"The lights are in {path}.")

    def files_to_save(self, folder: str) -> dict[Path, Any]:
        """Add the 16-bit normal map, the mesh and the lights to the layers' files."""
        planned, surface = super().files_to_save(folder), self.surface
        if not planned or surface is None:
            return planned
        stem = str(next(iter(planned)).with_suffix("")).rpartition("_")[0]
        names = [Path(f"{stem}_{end}") for end in ("normals.png", "mesh.ply", "lights.txt")]
        normals, mesh, lights = unused_paths(names)
        record = self.results[0].metadata[METADATA_KEY] | {"layer": "mesh"}
        return planned | {
            normals: partial(ni.write_normal_map, normals, surface.normals),
            mesh: partial(ni.write_mesh, mesh, surface, provenance=record),
            lights: partial(ni.write_lights, lights, surface.lights),
        }
