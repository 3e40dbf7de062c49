"""The frame of every widget that turns an image layer into new layers."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from magicgui.widgets import CheckBox, Widget
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Shapes
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

from napari_intrinsic.errors import InputError
from napari_intrinsic.gui.layers.outputs import Outcome
from napari_intrinsic.gui.layers.overlays import Overlay
from napari_intrinsic.gui.layers.selection import (
    axis_name,
    displayed_axes,
    plane_on_screen,
    region_on_screen,
)
from napari_intrinsic.gui.layers.shown import grid_of, is_result, show_results
from napari_intrinsic.gui.parts.fields import Choice, LayerChoice, side_by_side
from napari_intrinsic.gui.parts.panel import Panel
from napari_intrinsic.gui.saving import planned_files, write_files
from napari_intrinsic.gui.scripting import Request
from napari_intrinsic.stacks.axes import Layout, without

_LONGEST_PREVIEW_SIDE = 1024


class LayerPanel(Panel):
    """Chooses a layer, its planes, resolution and mask, runs a task and shows the results.

    A subclass names its `task`, makes its own controls, calls `arrange_with`, and returns
    their values from `settings`. It may react to a result in `finished`.
    """

    task: ClassVar[str]
    """One of `scripting.TASKS`."""
    needs_whole_stack: ClassVar[bool] = False
    """Whether one plane alone means nothing to the task."""
    can_preview: ClassVar[bool] = True

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.results: list[Layer] = []
        """The layers of the last run."""
        self.showing_preview = False
        self._running_on: Hashable = None
        self._last_call = ""
        self._hidden_before_grid: list[Layer] = []
        self._make_source_controls()
        self._make_result_controls()
        self.preview_button = self.button(
            "Preview",
            "Try the settings on the part of this plane that is in view, "
            f"up to {_LONGEST_PREVIEW_SIDE} pixels a side.",
            self.preview,
        )
        viewer.layers.events.removed.connect(self._on_layer_removed)
        self.planes.changed.connect(self.source_changed)
        viewer.dims.events.order.connect(self.source_changed)
        viewer.dims.events.axis_labels.connect(self.source_changed)

    def _make_source_controls(self) -> None:
        self.image = LayerChoice(self.viewer, Image, label="Image", tooltip="The layer to work on.")
        sources = [layer for layer in self.image.choices if not is_result(layer)]
        selected = [layer for layer in sources if layer in self.viewer.layers.selection]
        if sources:
            self.image.value = (selected or sources)[-1]
        self.image.changed.connect(self.source_changed)
        self.planes = Choice(
            label="Planes",
            choices=[("Whole stack", "stack"), ("This plane", "plane")],
            tooltip="Every plane of the layer, or only the one that the sliders show.",
        )
        self.level = Choice(
            label="Resolution", tooltip="The level of a multiscale layer. Coarser is quicker."
        )
        self.mask = LayerChoice(
            self.viewer,
            Labels | Shapes,
            none="Whole image",
            label="Mask",
            tooltip="Use only the pixels that are painted in a Labels layer, or lie inside\n"
            "shapes. A plane with nothing drawn on it uses the nearest one that has.",
        )

    def _make_result_controls(self) -> None:
        self.grid = CheckBox(
            text="Side by side", tooltip="Show the image and its results next to each other."
        )
        self.grid.changed.connect(self._show_grid)
        grid_of(self.viewer).events.enabled.connect(self._follow_grid)
        self._follow_grid()
        self.copy_button = self.button(
            "Copy code", "Copy the Python call that repeats the last run.", self.copy_call
        )
        self.save_button = self.button(
            "Save…", "Save the results as TIFF files that record their settings.", self._ask_to_save
        )
        self.copy_button.enabled = self.save_button.enabled = False

    def arrange_with(
        self,
        *,
        first: Sequence[Widget] = (),
        main: Sequence[Widget] = (),
        options: Sequence[Widget] = (),
        folds: Mapping[str, Sequence[Widget]] | None = None,
        plots: Sequence[QWidget] = (),
    ) -> None:
        """Place a widget's own rows: before and after the image, in Options, and in more folds."""
        self.arrange(
            [*first, self.image, self.planes, self.level, *main],
            {"Options": [self.mask, *options], **(folds or {})},
            buttons=[self.preview_button] if self.can_preview else [],
            after=[side_by_side(self.grid, self.copy_button, self.save_button)],
            plots=plots,
        )
        self.source_changed()

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Return the task's options, as `process_layer` takes them; the mask is added."""

    def finished(self, request: Request, outcome: Outcome) -> None:
        """React to a run whose layers have just been shown."""

    def source_changed(self) -> None:
        """Fit the controls to the chosen layer."""
        layer = self.image.value
        shapes = [] if layer is None else layer.level_shapes
        self.level.offer(
            [
                (f"{level}: {' × '.join(map(str, shape))}", level)
                for level, shape in enumerate(shapes)
            ]
        )
        self.level.visible = len(shapes) > 1
        self.planes.visible = layer is not None and layer.ndim > 2 and not self.needs_whole_stack

    def stack_layout(self) -> Layout:
        """Return the names and lengths of the chosen layer's axes, but for those on screen."""
        if (layer := self.image.value) is None or layer not in self.viewer.layers:
            return Layout.of((1, 1))
        dims, shown = self.viewer.dims, displayed_axes(layer, self.viewer.dims)
        # A reader may name the axes on the layer, and a user on the sliders.
        sliders = dims.axis_labels[dims.ndim - layer.ndim :]
        labels = [axis_name(*pair) for pair in zip(layer.axis_labels, sliders, strict=False)]
        shape = without(shown, layer.level_shapes[0].tolist())
        return Layout.of((*shape, 1, 1), None, (*without(shown, labels), *"YX"))

    def source(self) -> Image:
        """Return the chosen layer, or fail if there is none."""
        if self.image.value is None:
            raise InputError("There is no image layer. Open an image, or use File ▸ Open Sample.")
        return self.image.value

    def request(self, *, preview: bool = False) -> Request:
        """Return the run that the controls describe."""
        layer = self.source()
        # The layer may have been given other data since it was chosen.
        self.source_changed()
        dims, level = self.viewer.dims, self.level.value
        arguments: dict[str, Any] = {}
        shown = displayed_axes(layer, dims)
        if preview:
            region = region_on_screen(layer, dims, level, _LONGEST_PREVIEW_SIDE)
            arguments["region"] = tuple(
                slice(None) if self.needs_whole_stack and axis not in shown else index
                for axis, index in enumerate(region)
            )
        elif layer.ndim > 2 and self.planes.value == "plane" and not self.needs_whole_stack:
            arguments["region"] = plane_on_screen(layer, dims, level)
        return self.request_on(shown, **arguments)

    def request_on(self, plane: tuple[int, ...], **arguments: Any) -> Request:
        """Return a run with the controls' settings, whose plane lies along these axes."""
        layer = self.source()
        if self.mask.value is not None:
            arguments["mask"] = self.mask.value
        if plane != (layer.ndim - 2, layer.ndim - 1):
            arguments["plane_axes"] = plane
        return Request.of(layer, self.task, level=self.level.value, **self.settings(), **arguments)

    def run(self) -> None:
        """Start on the chosen planes."""
        self.start(self.request())

    def preview(self) -> None:
        """Start on what is in view."""
        self.start(self.request(preview=True), preview=True)

    def start(
        self,
        request: Request,
        *,
        preview: bool = False,
        **unrecorded: Any,
    ) -> None:
        """Compute a request in the worker. `unrecorded` is as for `Request.compute`."""
        work = partial(request.compute, **unrecorded)
        self.runner.start(work, partial(self._show, request, preview=preview))
        self._running_on = request.source.source_id

    def _show(self, request: Request, outcome: Outcome, *, preview: bool) -> None:
        layers = request.layers(outcome, preview=preview)
        count = len(self.viewer.layers)
        source = request.source
        self.results = show_results(
            self.viewer,
            layers,
            source.source_id,
            self.task,
            preview=preview,
            part=(
                source.level,
                source.axes[-2:],
                *(i for i in source.region if isinstance(i, int)),
            ),
            inputs=[one.layer_id for one in request.options.values() if isinstance(one, Overlay)],
        )
        self._last_call, self.showing_preview = request.python_call(), preview
        self.copy_button.enabled = self.save_button.enabled = True
        if self.grid.value:
            self._reveal_results()
            if len(self.viewer.layers) != count:
                self._fit_view()
        self.say(f"Done in {self.runner.seconds:.1f} s. {outcome.summary}".strip())
        self.finished(request, outcome)

    def _on_layer_removed(self, event: Any) -> None:
        if event.value.unique_id == self._running_on:
            self.cancel()
        self.results = [layer for layer in self.results if layer in self.viewer.layers]
        self._hidden_before_grid = [
            layer for layer in self._hidden_before_grid if layer in self.viewer.layers
        ]
        self.save_button.enabled = bool(self.results)

    def _show_grid(self, enabled: bool) -> None:
        if enabled:
            self._reveal_results()
        while not enabled and self._hidden_before_grid:
            self._hidden_before_grid.pop().visible = False
        grid_of(self.viewer).enabled = enabled
        self._fit_view()

    def _fit_view(self) -> None:
        """Fit the picture to the grid's cells, unless the user zoomed in for a preview."""
        if not self.showing_preview:
            self.viewer.reset_view()

    def _reveal_results(self) -> None:
        for layer in self.results:
            if isinstance(layer, Image) and not layer.visible:
                layer.visible = True
                self._hidden_before_grid.append(layer)

    def _follow_grid(self) -> None:
        self.grid.value = grid_of(self.viewer).enabled

    def copy_call(self) -> None:
        """Put the code that repeats the last run on the clipboard."""
        if clipboard := QApplication.clipboard():
            clipboard.setText(self._last_call)
            self.say("Copied. Paste it into napari's console or a script.")

    def _ask_to_save(self) -> None:
        if self.runner.busy:
            raise InputError("Wait for the run to end, or cancel it, before saving.")
        if folder := QFileDialog.getExistingDirectory(self.native, "Save the results in"):
            self.save(folder)

    def files_to_save(self, folder: str) -> dict[Path, Callable[[], None]]:
        """Return the call that writes each file of the last results."""
        return planned_files(self.results, folder)

    def save(self, folder: str) -> None:
        """Write the last results to a folder, in the worker."""
        work = partial(write_files, self.files_to_save(folder))
        self.runner.start(work, lambda paths: self.say(f"Saved {len(paths)} files in {folder}."))
        self._running_on = None
