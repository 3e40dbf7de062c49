"""The work behind ``napari-intrinsic correct``."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import napari_intrinsic as ni
from napari_intrinsic.cli import console
from napari_intrinsic.cli.batch import inputs_of, run_batch, running, with_axes
from napari_intrinsic.cli.frames import Frames
from napari_intrinsic.cli.naming import Inputs
from napari_intrinsic.cli.options import Batch, stack_axes
from napari_intrinsic.cli.task import FileSink, Panels, Report, Task, arguments
from napari_intrinsic.errors import FileError, InputError, InputTypeError
from napari_intrinsic.files import Geometry, ImageFile, open_images
from napari_intrinsic.files.chart import chart
from napari_intrinsic.files.overview import SAMPLED_SIDE
from napari_intrinsic.files.results import Results, digest
from napari_intrinsic.illumination.pooling import SharedFields, describe, pooled_axes
from napari_intrinsic.illumination.profile import profiles
from napari_intrinsic.models import Model
from napari_intrinsic.progress import share_of
from napari_intrinsic.stacks.arrays import Sink
from napari_intrinsic.stacks.stack import Stack

_LAYERS = {"corrected": "corrected", "field": "field"}


@dataclass(frozen=True, eq=False)
class Correction:
    """The command's options, read and checked."""

    model: Model
    mask: Any
    dark: Any
    settings: Mapping[str, Any]
    frames: Frames

    def run(self, batch: Batch) -> None:
        """Divide by a given field, by one that all files share, or else by each image's own."""
        inputs, path = inputs_of(batch, _LAYERS), self.settings["field"]
        files = dict(self.frames.paths)
        task = Task("correct_illumination", _LAYERS, self._estimate, self.settings, files=files)
        task = replace(task, model_hash=self.model.digest, more_panels=self._plot)
        if self.settings["together"]:
            task = replace(task, shared={"set of files": digest(filter(Path.exists, inputs.stems))})
            path = self._save_shared_field(task, batch, inputs)
        elif path:
            files["field"] = path
        if path:
            divide = partial(self._divide, self.frames.image("field", path))
            task = replace(task, layers={"corrected": "corrected"}, call=divide, model_hash=None)
        run_batch(task, batch, inputs)

    def _options(self, image: ImageFile) -> dict[str, Any]:
        pool_axes = stack_axes(self.settings["pool"], "--pool", image.geometry.stack_axes)
        return arguments(image) | {"mask": self.mask, "dark": self.dark, "pool_axes": pool_axes}

    def _estimate(self, image: ImageFile, out: Sink) -> Report:
        result = ni.separate_illumination(
            image.data, model=self.model, out=out, **self._options(image)
        )
        return Report(note=result.description)

    def _divide(self, field: ImageFile, image: ImageFile, out: Sink) -> Report:
        ni.correct_illumination(image.data, field=field, out=out, **self._options(image))
        return Report()

    def _plot(self, image: ImageFile, panels: Panels) -> Panels:
        before = Stack.of(image.data, dark=self.dark, **arguments(image)).thumbnail(SAMPLED_SIDE)
        return {"profile": chart(profiles(before, panels["corrected"]), "Position (%)")}

    def _save_shared_field(self, task: Task, batch: Batch, inputs: Inputs) -> Path:
        """Pool every input into one file of fields, and return its path."""
        path = batch.output / f"field.{batch.format}"
        read = inputs.protected | {file.resolve() for file in task.files.values()}
        results = Results({"field": path}, task.record(None), batch.existing, read)
        with results.staged() as hidden:
            if hidden:
                with running(batch):
                    shared, geometry = self._pooled(list(inputs.stems), batch)
                    dark = shared.solve(sink := FileSink(results, hidden, geometry, _LAYERS))
                sink.finish({})
                assert shared.first is not None
                offered = dark if isinstance(self.dark, float) and not self.dark else None
                said = describe(shared.first[0].layout, shared.first[1], offered, over="all files")
                console.say(f"{path}: {said}")
        return path

    def _pooled(self, files: list[Path], batch: Batch) -> tuple[SharedFields, Geometry]:
        shared, geometry = SharedFields(self.model, len(files)), None
        for number, file in enumerate(files):
            # The second pass names the files that cannot be read.
            with (
                share_of(number, len(files)),
                suppress(FileError, PermissionError, InputTypeError),
                open_images(file) as images,
            ):
                for image in images:
                    try:
                        options = self._options(image := with_axes(image, batch.axes))
                        pool_axes = options.pop("pool_axes")
                        stack = Stack.of(image.data, **options)
                        shared.add(stack, pooled_axes(stack.layout, pool_axes))
                    except InputError as error:
                        raise InputError(f"{file}: {error}") from None
                    geometry = geometry or image.geometry
        if geometry is None:
            raise FileError(f"No field can be estimated, because {files[0]} cannot be read.")
        return shared, geometry
