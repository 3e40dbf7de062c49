"""The output files of one image, filled as its planes are computed."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from napari_intrinsic.cli.options import Batch
from napari_intrinsic.cli.task import PlaneResult, Task
from napari_intrinsic.files import ImageFile
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.files.overview import overview
from napari_intrinsic.files.writing import PlaneWriter, plane_writer
from napari_intrinsic.provenance import provenance

OVERVIEW = "overview"


def output_paths(task: Task, batch: Batch, stem: Path) -> dict[str, Path]:
    """Name the outputs of one image."""
    extensions = dict.fromkeys(task.layers, str(batch.format))
    extensions |= {OVERVIEW: "png"} if batch.png else {}
    return {name: batch.output / f"{stem}_{name}.{end}" for name, end in extensions.items()}


class Outputs:
    """Writes planes as they come. Closing `files` without an error gives the files their names."""

    def __init__(
        self,
        task: Task,
        source: Path,
        image: ImageFile,
        paths: Mapping[str, Path],
        files: ExitStack,
        overwrite: bool,
    ) -> None:
        self._task, self._source, self._paths = task, source, paths
        self._geometry, self._stack_shape = image.geometry, image.stack_shape
        self._files, self._overwrite = files, overwrite
        self._writers: dict[str, PlaneWriter] = {}

    def write(self, index: tuple[int, ...], plane: np.ndarray, result: PlaneResult) -> None:
        """Save the layers of the plane at a stack index."""
        for name in self._task.layers:
            if name in self._paths:
                if name not in self._writers:
                    self._writers[name] = self._open(name, result)
                self._writers[name].write(index, result.layers[name])
        if OVERVIEW in self._paths and index == tuple(size // 2 for size in self._stack_shape):
            target = atomic_path(self._paths[OVERVIEW], overwrite=self._overwrite)
            sheet = overview({"image": plane, **result.layers})
            sheet.save(self._files.enter_context(target), format="PNG", compress_level=3)

    def _open(self, name: str, first: PlaneResult) -> PlaneWriter:
        task, layer = self._task, first.layers[name]
        found = {} if self._stack_shape else {"noise_profile": first.noise_profile}
        record = provenance(
            task.name, task.settings, task.model_hash, layer=name, source=self._source.name, **found
        )
        writer = plane_writer(
            self._paths[name],
            self._stack_shape + layer.shape,
            self._geometry.with_colour(layer.ndim == 3),
            provenance=record,
            overwrite=self._overwrite,
        )
        return self._files.enter_context(writer)
