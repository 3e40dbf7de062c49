"""The work behind ``napari-intrinsic correct``: a pass for the fields, and one to divide."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.cli import console, options
from napari_intrinsic.cli.naming import find_inputs
from napari_intrinsic.cli.task import PlaneResult, Prepared, Task
from napari_intrinsic.errors import FileError, InputError
from napari_intrinsic.files import Geometry, ImageFile, open_images, write_image
from napari_intrinsic.files.chart import chart
from napari_intrinsic.illumination.axes import Index, axes_by_name, without
from napari_intrinsic.illumination.correction import (
    correct_illumination,
    estimate_illumination,
)
from napari_intrinsic.illumination.field import Field
from napari_intrinsic.illumination.pooling import Pool
from napari_intrinsic.illumination.profile import profiles
from napari_intrinsic.illumination.thumbnail import read_subsampled
from napari_intrinsic.models import Model
from napari_intrinsic.progress import job, share_of, tracked
from napari_intrinsic.provenance import provenance

TASK = "correct_illumination"


@dataclass(frozen=True, eq=False)
class Correction:
    """The command's options, read and checked."""

    model: Model
    pool: str
    mask: np.ndarray | None
    dark: Any
    plot: bool

    def task(self, given: ImageFile | None, settings: Mapping[str, Any]) -> Task:
        """Return the task that divides by a given field, or else by each image's own."""
        if given is None:
            layers = ("corrected", "field")
            return Task(TASK, layers, self.process, settings, self.model.digest, self.estimate)
        return Task(TASK, ("corrected",), self.process, settings, None, partial(self.match, given))

    def process(
        self, plane: np.ndarray, channel_axis: int | None, field: Any = None, plot: bool = False
    ) -> PlaneResult:
        """Correct one plane. A pooled field travels to a cluster before it is enlarged."""
        reading: dict[str, Any] = {"channel_axis": channel_axis, "dark": self.dark}
        if field is None:
            field = estimate_illumination(plane, model=self.model, mask=self.mask, **reading)
        elif isinstance(field, Field):
            field = field.enlarged(plane.shape[:2])
        layers = {"corrected": correct_illumination(plane, field=field, **reading), "field": field}
        if plot:
            before = correct_illumination(plane, field=np.ones(plane.shape[:2]), **reading)
            layers["profile"] = chart(profiles(before, layers["corrected"]), "Position (%)")
        return PlaneResult(layers)

    def estimate(self, image: ImageFile) -> Prepared:
        """Pool the planes of an image, unless each is to have its own field."""
        axes, letters = self._axes(image), image.geometry.stack_axes
        if not axes:
            note = ("Each plane has its own field.",) if letters else ()
            return Prepared(partial(self._arguments, image, lambda index: None), notes=note)
        pool = Pool(self.model, image.stack_shape + image.plane_shape, axes)
        pool.add(partial(self._read, image))
        fields = pool.fields()
        return Prepared(
            partial(self._arguments, image, fields.of_plane),
            {"field": ImageFile(fields, _field_geometry(image, axes))},
            (fields.describe(letters, self.dark),),
        )

    def match(self, given: ImageFile, image: ImageFile) -> Prepared:
        """Find each plane's part of a given field."""
        lengths = [size for size in given.stack_shape if size > 1]
        letters = zip(given.geometry.stack_axes, given.stack_shape, strict=True)
        named = [letter for letter, size in letters if size > 1]
        if set(named) == {"Q"}:
            # Axes without a name are those that would not be pooled, or else all.
            every = range(len(image.stack_shape))
            ways = [without(self._axes(image), every), tuple(every)]
            ways = [tuple(axis for axis in way if image.stack_shape[axis] > 1) for way in ways]
        else:
            ways = [tuple(image.geometry.stack_axes.rfind(letter) for letter in named)]
        ways = [way for way in ways if [image.stack_shape[a] for a in way if a >= 0] == lengths]
        if given.plane_shape != image.plane_shape or not ways:
            raise InputError(
                f"The field has the shape {given.data.shape} ({given.axes}), but the image has "
                f"the shape {image.data.shape} ({image.axes})."
            )
        planes = given.data.reshape(*lengths, *given.data.shape[len(given.stack_shape) :])
        if given.geometry.colour:
            planes = planes[..., :3] if image.geometry.colour else planes[..., :3].mean(axis=-1)
        return Prepared(
            partial(self._arguments, image, lambda index: planes[tuple(index[a] for a in ways[0])])
        )

    def save_shared_field(self, batch: options.Batch, settings: Mapping[str, Any]) -> Path:
        """Pool every input into one file of fields, and return its path."""
        path = batch.output / f"field.{batch.format}"
        if path.exists() and batch.skip_existing:
            return path
        options.refuse_existing(path, batch.overwrite)
        endings = [f"_corrected.{batch.format}", "_overview.png"]
        files = find_inputs(batch.inputs, batch.output, endings).stems
        sources = [file for file in files if file.resolve() != path.resolve()]
        pool = None
        with console.progress_bar() as progress, job(workers=batch.workers, progress=progress):
            for file, image in _readable(sources):
                axes, shape = self._axes(image), image.stack_shape + image.plane_shape
                if pool is None:
                    pool = Pool(self.model, shape, axes, stacks=len(sources))
                    first, geometry = file, _field_geometry(image, axes)
                if without(axes, shape) != pool.shape:
                    raise InputError(
                        f"{first} needs a field of the shape {pool.shape}, and {file} one of "
                        f"{without(axes, shape)}. Correct them in separate runs."
                    )
                with suppress(OSError, TypeError):
                    pool.add(partial(self._read, image), shape, axes)
        if pool is None or not pool.complete:
            raise FileError(f"No field can be estimated, because {sources[0]} cannot be read.")
        fields, record = pool.fields(), provenance(TASK, settings, self.model.digest, layer="field")
        write_image(path, fields.array(), geometry=geometry, provenance=record, overwrite=True)
        console.say(f"{path}: {fields.describe(geometry.stack_axes, self.dark, over='all files')}")
        return path

    def _axes(self, image: ImageFile) -> Index:
        letters, wanted = image.geometry.stack_axes, self.pool.upper().replace(",", "")
        if wanted == "AUTO":
            return axes_by_name(letters, image.stack_shape)
        if wanted == "NONE" or not letters:
            return ()
        if not wanted or not set(wanted) <= set(letters):
            raise InputError(f"--pool {self.pool} must be auto, none, or some of {letters}.")
        return tuple(axis for axis, letter in enumerate(letters) if letter in wanted)

    def _read(self, image: ImageFile, index: Index) -> tuple[np.ndarray, np.ndarray]:
        plane = image.data[index]
        return read_subsampled(
            plane, channel_axis=image.channel_axis, mask=self.mask, dark=self.dark
        )

    def _arguments(self, image: ImageFile, field: Any, index: Index) -> dict[str, Any]:
        middle = index == tuple(size // 2 for size in image.stack_shape)
        return {"field": field(index), "plot": self.plot and middle}


def _field_geometry(image: ImageFile, axes: Index) -> Geometry:
    geometry = image.geometry
    letters = "".join(without(axes, geometry.stack_axes)) + "YX"
    return replace(
        geometry,
        axes=letters,
        spacing={axis: step for axis, step in geometry.spacing.items() if axis in letters},
        origin={axis: start for axis, start in geometry.origin.items() if axis in letters},
        channel_names=geometry.channel_names if "C" in letters else (),
    )


def _readable(files: list[Path]) -> Iterator[tuple[Path, ImageFile]]:
    """Yield the images of the files that open. The second pass names those that do not."""
    for done, file in enumerate(tracked(files)):
        with suppress(OSError), open_images(file) as images:
            for image in images:
                with share_of(done, len(files)):
                    yield file, image
