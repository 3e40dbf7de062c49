"""Controls that several widgets use."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Container, FileEdit, LineEdit, Widget
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.events import EventedDict
from qtpy.QtWidgets import QComboBox, QPushButton, QVBoxLayout, QWidget

from napari_intrinsic.errors import InputError
from napari_intrinsic.stacks.axes import Index, Layout

_FROM_FILE = "<file>"

saved_models: EventedDict[Path, str] = EventedDict()
"""The task of each model that was trained since napari started, by file."""


class Choice(ComboBox):
    """A drop-down list that long entries cannot widen."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.native.setMinimumContentsLength(8)

    def offer(self, choices: Sequence[tuple[str, Any]]) -> None:
        """Replace the choices, and keep the value if it is still among them."""
        before = self.value
        with self.changed.blocked():
            # magicgui would keep the old order, and know an entry by its text alone.
            self.native.clear()
            self.choices = choices
            if before in self.choices:
                self.value = before
        if self.value != before:
            self.changed.emit(self.value)

    def reset_choices(self, *_: Any) -> None:
        """Keep what was offered, where magicgui would go back to the first choices."""
        if not self.native.count():
            super().reset_choices()


class LayerChoice(Choice):
    """The viewer's layers of some kinds, kept up to date. With `none`, also no layer."""

    def __init__(
        self, viewer: ViewerModel, kinds: Any, *, none: str | None = None, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._viewer, self._kinds, self._none = viewer, kinds, none
        self._list_layers()
        viewer.layers.events.connect(self._on_layers_event)

    def _on_layers_event(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "name", "renamed"):
            self._list_layers()

    def _list_layers(self) -> None:
        choices: list[tuple[str, Layer | None]] = [(self._none, None)] if self._none else []
        layers = [layer for layer in self._viewer.layers if isinstance(layer, self._kinds)]
        self.offer(choices + [(layer.name, layer) for layer in layers])


class AxesChoice(Choice):
    """Each set of a layer's stack axes, in `words`. The first choice is by the rule for "auto"."""

    def __init__(
        self,
        words: Callable[[Index, tuple[str, ...]], str],
        rule: Callable[[Layout], Index],
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self._words, self._rule = words, rule
        self._stack: tuple = ()

    def follow(self, layout: Layout) -> None:
        """Offer the sets of these axes, unless they are the same as before."""
        if (stack := (layout.names, layout.stack_shape)) != self._stack:
            self._stack, axes = stack, range(len(layout.names))
            ways = [way for count in range(len(axes) + 1) for way in combinations(axes, count)]
            self.offer([(self._words(way, layout.names), way) for way in reversed(ways)])
            self.value = self._rule(layout)


def _neighbours_in_words(axes: Index, names: tuple[str, ...]) -> str:
    return (
        f"Along {' and '.join(names[axis] for axis in axes)}" if axes else "None: each plane alone"
    )


class NumberField(LineEdit):
    """A number of any size, or nothing. A spin box would round 1e-6 to zero."""

    def __init__(self, placeholder: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.native.setPlaceholderText(placeholder)

    def number(self, default: Any = None, *, whole: bool = False) -> Any:
        """Return the number, or `default` if the field is empty."""
        if not (text := self.value.strip()):
            return default
        with suppress(ValueError):
            if math.isfinite(number := int(text) if whole else float(text)):
                return number
        example = 1000 if whole else 12.5
        raise InputError(
            f"{self.label} must be a number such as {example}, or empty, not {text!r}."
        )


def dark_field() -> NumberField:
    """Return the field for the camera's offset."""
    return NumberField("0", label="Dark level", tooltip="What the camera records with no light.")


class ModelChoice:
    """Shipped models in the user's words, those just trained, and any model file.

    Place both of its `rows`; the second shows only while a file is wanted.
    """

    def __init__(
        self, named: Mapping[str, Any], tasks: Sequence[str], *, label: str = "Model", tooltip: str
    ) -> None:
        self.choice = Choice(label=label, tooltip=tooltip)
        self.file = FileEdit(
            label="File", filter="*.npz", tooltip="A model saved by Train model or by a script."
        )
        self.rows = [self.choice, self.file]
        self.choice.changed.connect(self._show_file_row)
        self.offer(named, tasks)
        saved_models.events.added.connect(self.refresh)

    def offer(self, named: Mapping[str, Any], tasks: Sequence[str]) -> None:
        """List these models, and the trained ones for these tasks."""
        self._named, self._tasks = named, tasks
        self.refresh()

    def refresh(self) -> None:
        """List the models again, and show the file row only if it is wanted."""
        trained = [
            (f"{path.name} (in {path.parent})", str(path))
            for path, task in saved_models.items()
            if task in self._tasks
        ]
        self.choice.offer([*self._named.items(), *trained, ("From a file…", _FROM_FILE)])
        self._show_file_row()

    def _show_file_row(self) -> None:
        self.file.visible = self.choice.value == _FROM_FILE

    @property
    def value(self) -> Any:
        """The model's name or path."""
        if self.choice.value != _FROM_FILE:
            return self.choice.value
        if (path := chosen_path(self.file)) is None:
            raise InputError("Choose a model file, or another model.")
        return str(path)


def chosen_path(field: FileEdit) -> Path | None:
    """Return the path in a field, or None where magicgui would give the current folder."""
    # Windows' "Copy as path" adds the quotes.
    text = field.line_edit.value.strip().strip('"')
    return Path(text).expanduser().absolute() if text else None


def form(rows: Sequence[Widget], **arguments: Any) -> Container:
    """Return labelled rows with no margin round them."""
    container = Container(**arguments)
    container.extend(rows)  # magicgui lines up only the labels of rows that are added later.
    container.margins = (0, 0, 0, 0)
    # Its measure of a label also leaves out the padding that napari's style adds.
    container.native.setStyleSheet("QLabel { padding: 0; qproperty-indent: 0 }")
    return container


def side_by_side(*widgets: Widget) -> Container:
    """Return buttons or the like in one row."""
    return form(widgets, layout="horizontal", labels=False)


class Fold(QWidget):
    """A heading that shows or hides the rows beneath it."""

    def __init__(self, title: str, rows: Sequence[Widget]) -> None:
        super().__init__()
        self._title = title
        self._rows = form(rows)
        self.heading = QPushButton()
        self.heading.setCheckable(True)
        self.heading.setStyleSheet("text-align: left; background: transparent; font-weight: bold")
        self.heading.toggled.connect(self._show_rows)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.heading)
        layout.addWidget(self._rows.native)
        self._show_rows(False)

    def _show_rows(self, shown: bool) -> None:
        self.heading.setText(f"{'▾' if shown else '▸'}  {self._title}")
        self._rows.native.setVisible(shown)


class NoiseFields:
    """What the user knows of the noise: its neighbours, its stripes, and its σ or profile."""

    def __init__(self) -> None:
        self.along = AxesChoice(
            _neighbours_in_words,
            lambda layout: layout.neighbour_axes("auto"),
            label="Neighbours",
            tooltip="Planes nearby, in time or depth, help to tell detail from noise.\n"
            "Channels are no neighbours.",
        )
        self.stripes = Choice(
            label="Stripes",
            choices=[
                ("Keep any", None),
                ("Remove horizontal", "rows"),
                ("Remove vertical", "columns"),
                ("Remove both", "both"),
            ],
            tooltip="Curtains, scan lines and column patterns, over all or part of their length.",
        )
        self.sigma = NumberField(
            "estimate it",
            label="Noise σ",
            tooltip="The standard deviation of the noise, in the image's units, if you know it.",
        )
        self.profile = FileEdit(
            label="Noise profile",
            filter="*.json",
            tooltip="A profile saved by Denoise, from the same detector at the same settings.",
        )

    def known(self, default: Any) -> Any:
        """Return the profile's file or the σ, or `default` if neither is given."""
        path, sigma = chosen_path(self.profile), self.sigma.number()
        if path is not None and sigma is not None:
            raise InputError("Give either a noise σ or a noise profile, and empty the other.")
        return path or (default if sigma is None else sigma)
