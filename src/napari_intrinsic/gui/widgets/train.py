"""The "Train model" widget."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, FileEdit, SpinBox, Widget
from napari.components import ViewerModel
from numpy.typing import NDArray
from platformdirs import user_data_path

import napari_intrinsic as ni
from napari_intrinsic.errors import FileError, InputError
from napari_intrinsic.gui.layers.outputs import METADATA_KEY
from napari_intrinsic.gui.parts.fields import (
    Choice,
    ModelChoice,
    NumberField,
    chosen_path,
    saved_models,
)
from napari_intrinsic.gui.parts.pair_chooser import PairChooser
from napari_intrinsic.gui.parts.panel import Panel
from napari_intrinsic.gui.parts.plot import LinePlot
from napari_intrinsic.gui.saving import unused_paths
from napari_intrinsic.provenance import provenance

if TYPE_CHECKING:
    from napari_intrinsic.models import Model
    from napari_intrinsic.training.train import TrainingState

_GOALS = [
    ("Shading, from true shading", "shading"),
    ("Shading, from true albedo", "albedo"),
    ("Noise, from clean images", "clean"),
    ("No truth: noise alone", "none"),
]
_AFRESH = "<afresh>"


class TrainWidget(Panel):
    """Train a model on pairs of images and their truth, and save it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.model: Model | None = None
        """The model that was trained last."""
        self._states: list[TrainingState] = []
        self._destination: Path | None = None
        self.goal = Choice(
            label="Learn",
            choices=_GOALS,
            tooltip="What the truth holds. A second exposure will do for a clean image.",
        )
        self.pairs = PairChooser(self)
        self.start = ModelChoice(
            *self._starts(), label="Start from", tooltip="The shipped model needs far fewer pairs."
        )
        self.file = FileEdit(
            mode=FileDialogMode.OPTIONAL_FILE,
            filter="*.npz",
            label="Save as",
            tooltip="No file is overwritten: a name that is in use gets a number.",
        )
        self.file.line_edit.native.setPlaceholderText("in your data folder")
        self.stop_button = self.button("Stop", "Stop, and save the best model so far.", self.stop)
        self.stop_button.enabled = False
        self.plot = LinePlot("step")
        self.plot.setToolTip("Mean squared error. The model with the least held-out error is kept.")
        self.arrange(
            [self.goal, *self.pairs.rows, *self.start.rows, self.file],
            {"Options": self._make_options()},
            buttons=[self.stop_button],
            plots=[self.plot],
        )
        self.pairs.show_rows()
        self.goal.changed.connect(self._on_goal_changed)
        self.runner.busy_changed.connect(self._on_busy_changed)

    def _make_options(self) -> list[Widget]:
        self.steps = NumberField(
            "automatic", label="Steps", tooltip="More steps learn more, and take longer."
        )
        self.held_out = SpinBox(
            label="Held out (%)",
            value=20,
            min=1,
            max=90,
            tooltip="The share of the pairs that only judges the model, and does not teach it.",
        )
        self.seed = SpinBox(label="Seed", tooltip="The same seed and pairs give the same model.")
        self.augment = CheckBox(
            text="Also learn from rotated and flipped pairs",
            value=True,
            tooltip="Turn it off if direction matters, as when the light always comes from above.",
        )
        self.prototypes_button = self.button(
            "Show prototypes",
            "Add a sheet of the patches that the experts answer to, the most trusted first.\n"
            "It shows the model just trained, or else the one to start from.",
            self.show_prototypes,
        )
        return [self.steps, self.held_out, self.seed, self.augment, self.prototypes_button]

    def _on_goal_changed(self) -> None:
        self.start.offer(*self._starts())
        self.pairs.wants_truth = self.goal.value != "none"
        self.pairs.show_rows()

    @property
    def _task(self) -> str:
        return "noise" if self.goal.value in ("clean", "none") else "surface"

    def _starts(self) -> tuple[dict[str, str], list[str]]:
        afresh = {} if self.goal.value == "none" else {"Nothing: train afresh": _AFRESH}
        return {"The shipped model": self._task, **afresh}, [self._task]

    def run(self) -> None:
        """Start training."""
        if self._destination is not None:
            raise InputError("A model is being trained. Press Stop or Cancel first.")
        read_pairs = self.pairs.reader()
        states: list[TrainingState] = []
        options: dict[str, Any] = {
            "task": self._task,
            "start": None if self.start.value == _AFRESH else self.start.value,
            "held_out": self.held_out.value / 100,
            "steps": self.steps.number(whole=True),
            "augment": self.augment.value,
            "seed": self.seed.value,
            "monitor": states.append,
        }
        if self._task == "surface":
            options["truth"] = self.goal.value
        destination = self._checked_destination()
        self.runner.start(
            lambda: ni.train(read_pairs(), **options), partial(self._keep, destination)
        )
        self._states, self._destination = states, destination
        self.stop_button.enabled = True
        self.plot.set_curves({})

    def _checked_destination(self) -> Path:
        """Find out now, not after the training, whether the model can be saved."""
        if (path := chosen_path(self.file)) is None:
            path = user_data_path("napari-intrinsic", appauthor=False, ensure_exists=True)
        if path.is_dir():
            path /= f"my-{self._task}-model"
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise FileError(f"The model cannot be saved in {path.parent}. Choose another folder.")
        return path if path.suffix == ".npz" else path.with_name(f"{path.name}.npz")

    def stop(self) -> None:
        """End the training now, and save the model with the least held-out error so far."""
        destination = self._destination
        self.cancel()
        if destination is not None and self._states:
            self._keep(destination, self._states[-1].best_model)

    def _on_busy_changed(self, busy: bool) -> None:
        if not busy:
            self._destination, self.stop_button.enabled = None, False

    def show_progress(self, fraction: float, message: str) -> None:
        """Also draw the errors so far."""
        states = list(self._states) if self._destination else []
        if states:
            message = f"Step {states[-1].step} of {states[-1].steps}."
            self._plot(states)
        super().show_progress(fraction, message)

    def _plot(self, states: list["TrainingState"]) -> None:
        if len(states) != len(self.plot.curves.get("held-out error", ())):
            steps = [state.step for state in states]
            self.plot.set_curves(
                {
                    "training error": (steps, [state.training_error for state in states]),
                    "held-out error": (steps, [state.held_out_error for state in states]),
                }
            )

    def _keep(self, destination: Path, model: "Model") -> None:
        self.model = model
        self._plot(self._states)
        [path] = unused_paths([destination])
        model.save(path)
        saved_models[path] = model.task
        first, kept = (model.info.get(f"{when}held_out_error") for when in ("initial_", ""))
        change = (
            f"The held-out error fell from {first:.3g} to {kept:.3g}."
            if self._states and model.info["steps"]
            else "The held-out error did not surely fall, so the first model is kept."
        )
        widget = "Denoise" if model.task == "noise" else "Decompose"
        self.say(f"{change} Saved as {path}, and listed under Model in {widget}.")

    def show_prototypes(self) -> None:
        """Add the sheet of prototypes as a layer."""
        if self._destination is not None:
            raise InputError("A model is being trained. Press Stop first.")
        model = self.model or self.start.value
        if model == _AFRESH:
            raise InputError("There is no model yet. Train one, or choose one to start from.")
        self.runner.start(partial(_sheet, model), self._add_sheet)

    def _add_sheet(self, drawn: tuple[NDArray, str]) -> None:
        sheet, digest = drawn
        # It belongs to no image, so it stands beside them all, and as tall.
        (top, _), (bottom, right) = np.nan_to_num(self.viewer.layers.extent.world[:, -2:])
        scale = (bottom - top) / len(sheet) or 1
        self.viewer.add_image(
            sheet,
            name="prototypes",
            scale=(scale, scale),
            translate=(top, right + (bottom - top) / 20),
            contrast_limits=(0, 1),
            metadata={METADATA_KEY: provenance("prototype_sheet", {}, digest)},
        )
        self.viewer.reset_view()
        self.say("The most trusted prototype is at the top left.")


def _sheet(model: Any) -> tuple[NDArray, str]:
    from napari_intrinsic.models import resolve

    model = resolve(model)
    return ni.prototype_sheet(model), model.digest
