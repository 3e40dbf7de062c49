"""The output files of one image, filled as its planes are computed."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.cli.options import Batch
from napari_intrinsic.cli.task import PlaneResult, Task
from napari_intrinsic.files import Geometry, ImageFile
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
        self._task, self._source, self._paths = task, source, dict(paths)
        self._geometry, self._stack_shape = image.geometry, image.stack_shape
        self._files, self._overwrite = files, overwrite
        self._writers: dict[str, PlaneWriter] = {}

    def write(self, index: tuple[int, ...], plane: np.ndarray, result: PlaneResult) -> None:
        """Save the layers of the plane at a stack index."""
        for name, layer in result.layers.items():
            if name in self._paths and name not in self._writers:
                found = {} if self._stack_shape else {"noise_profile": result.noise_profile}
                geometry = self._geometry.with_colour(layer.ndim == 3)
                self._writers[name] = self._open(
                    name, self._stack_shape + layer.shape, geometry, found
                )
            if name in self._writers:
                self._writers[name].write(index, layer)
        if OVERVIEW in self._paths and index == tuple(size // 2 for size in self._stack_shape):
            target = atomic_path(self._paths[OVERVIEW], overwrite=self._overwrite)
            sheet = overview({"image": plane, **result.layers})
            sheet.save(self._files.enter_context(target), format="PNG", compress_level=3)

    def write_whole(self, layers: Mapping[str, ImageFile]) -> None:
        """Save layers with axes of their own. A plane's layer of that name is then only shown."""
        for name, layer in layers.items():
            if name in self._paths:
                writer = self._open(name, layer.data.shape, layer.geometry, {})
                for index in np.ndindex(layer.stack_shape):
                    writer.write(index, layer.data[index])
                del self._paths[name]

    def _open(
        self, name: str, shape: tuple[int, ...], geometry: Geometry, found: Mapping[str, Any]
    ) -> PlaneWriter:
        task, path = self._task, self._paths[name]
        record = provenance(
            task.name, task.settings, task.model_hash, layer=name, source=self._source.name, **found
        )
        return self._files.enter_context(
            plane_writer(path, shape, geometry, provenance=record, overwrite=self._overwrite)
        )
