"""Controls that say where training pairs come from."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit, Widget
from napari.layers import Image, Labels, Layer, Shapes

import napari_intrinsic as ni
from napari_intrinsic.errors import InputError
from napari_intrinsic.gui.layers.overlays import Overlay, laid_over
from napari_intrinsic.gui.layers.selection import Selection, select
from napari_intrinsic.gui.parts.fields import Choice, LayerChoice, chosen_path, side_by_side
from napari_intrinsic.gui.parts.panel import Panel

if TYPE_CHECKING:
    from napari_intrinsic.training.pairs import Pair

_TRUTH = "The right answer for each image, pixel for pixel."
_MASK = "Learn only from the pixels that are"


class PairChooser:
    """Pairs of layers, or two folders of files with matching names. Place its `rows`."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self.wants_truth = True
        self._kept: list[tuple[Image, Image | None, Layer | None]] = []
        self.origin = Choice(
            label="Pairs from",
            choices=[("Layers", "layers"), ("Folders", "folders")],
            tooltip="At least two pairs are needed. Each plane of a stack is a pair.",
        )
        self._rows = {"layers": self._make_layer_rows(), "folders": self._make_folder_rows()}
        self.rows = [self.origin, *self._rows["layers"], *self._rows["folders"]]
        self.origin.changed.connect(self.show_rows)

    def _make_layer_rows(self) -> list[Widget]:
        viewer, button = self._panel.viewer, self._panel.button
        self.image = LayerChoice(viewer, Image, label="Image", tooltip="What the camera recorded.")
        self.truth = LayerChoice(viewer, Image, none="Choose…", label="Truth", tooltip=_TRUTH)
        self.mask = LayerChoice(
            viewer,
            Labels | Shapes,
            none="Whole image",
            label="Mask",
            tooltip=f"{_MASK} painted in a Labels layer, or lie inside shapes.",
        )
        self.keep_button = button(
            "Add another pair", "Keep this pair, and choose the next one above.", self.keep
        )
        self.forget_button = button("", "Drop the pairs that were kept.", self.forget)
        buttons = side_by_side(self.keep_button, self.forget_button)
        self._show_kept()
        buttons.label = " "
        return [self.image, self.truth, self.mask, buttons]

    def _make_folder_rows(self) -> list[Widget]:
        folder = partial(FileEdit, mode=FileDialogMode.EXISTING_DIRECTORY)
        matched = "Files are matched to the images by name."
        self.image_folder = folder(label="Images", tooltip="What the camera recorded.")
        self.truth_folder = folder(label="Truth", tooltip=f"{_TRUTH} {matched}")
        self.mask_folder = folder(label="Masks", tooltip=f"Optional. {_MASK} not zero. {matched}")
        return [self.image_folder, self.truth_folder, self.mask_folder]

    def show_rows(self) -> None:
        """Show the rows for layers, or those for folders."""
        for origin, rows in self._rows.items():
            for row in rows:
                wanted = self.wants_truth or row not in (self.truth, self.truth_folder)
                row.visible = wanted and origin == self.origin.value

    def keep(self) -> None:
        """Keep the chosen layers as a pair, so that more can be chosen."""
        if (chosen := self._chosen()) not in self._kept:
            self._kept.append(chosen)
        self.truth.value = self.mask.value = None
        self._show_kept()

    def forget(self) -> None:
        """Drop the kept pairs."""
        self._kept.clear()
        self._show_kept()

    def _show_kept(self) -> None:
        self.forget_button.text = f"Forget {len(self._kept)} kept"
        self.forget_button.visible = bool(self._kept)

    def _chosen(self) -> tuple[Image, Image | None, Layer | None]:
        image, truth = self.image.value, self.truth.value
        if not self.wants_truth:
            if image is None:
                raise InputError("Choose a noisy image layer.")
            return image, None, self.mask.value
        if image is None or truth is None or image is truth:
            raise InputError("Choose an image layer, and another layer that holds its truth.")
        shapes = [tuple(layer.level_shapes[0].tolist()) for layer in (image, truth)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"The image {image.name!r} has the shape {shapes[0]}, but its truth "
                f"{truth.name!r} has {shapes[1]}. They must match pixel for pixel."
            )
        return image, truth, self.mask.value

    def reader(self) -> Callable[[], list["Pair"]]:
        """Return the call that reads the pairs, which any thread may make."""
        if self.origin.value == "folders":
            folders = (self.image_folder, self.truth_folder, self.mask_folder)
            images, truth, masks = map(chosen_path, folders)
            if images is None or (self.wants_truth and truth is None):
                others = ", and a folder with their truth" * self.wants_truth
                raise InputError(f"Choose a folder of images{others}.")
            truth = truth if self.wants_truth else None
            return lambda: ni.pairs_from_folders(images, truth, masks=masks)
        chosen = [kept for kept in self._kept if (kept[1] is not None) == self.wants_truth]
        complete = not self.wants_truth or self.truth.value is not None
        if (not chosen or complete) and self._chosen() not in chosen:
            chosen.append(self._chosen())
        readers = []
        for image, truth_layer, mask in chosen:
            source, known = select(image), None if truth_layer is None else select(truth_layer).data
            readers.append(partial(_pair, source, known, laid_over(source, mask)))
        return lambda: [read() for read in readers]


def _pair(image: Selection, truth: Any, overlay: Overlay | None) -> "Pair":
    mask = None
    if overlay is not None:
        planes = [overlay.mask(position) for position in np.ndindex(image.stack_shape)]
        mask = np.reshape(planes, image.stack_shape + image.plane_shape)
    return ni.Pair(image.data, truth, mask, image.channel_axis, 0, image.name, image.axis_names)
