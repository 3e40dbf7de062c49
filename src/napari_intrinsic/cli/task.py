"""What a subcommand does to one image, and the files that come of it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from napari_intrinsic.files import Geometry, ImageFile, open_images
from napari_intrinsic.files.overview import SAMPLED_SIDE, overview
from napari_intrinsic.files.records import Record
from napari_intrinsic.files.results import Results, digest
from napari_intrinsic.files.writing import open_writer
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.noise.profile import listed, reasons
from napari_intrinsic.provenance import plain, provenance
from napari_intrinsic.stacks.stack import Stack

OVERVIEW = "overview"

Panels = dict[str, np.ndarray]


class Report(NamedTuple):
    """What a run found beside its layers: the noise, and a sentence for the file's line."""

    noise_profile: Any = None
    note: str = ""

    @classmethod
    def of_noise(cls, profiles: Any, *, estimated: bool) -> Self:
        """Report the noise, and why any plane was left as it is."""
        return cls(profiles, reasons(listed(profiles)) if estimated else "")


@dataclass(frozen=True)
class Task:
    """A public function with the command's options.

    Attributes
    ----------
    name : str
        The function's.
    layers : mapping of str to str
        How the file of each of its results ends.
    call : callable
        ``call(image, out)`` runs it on an `ImageFile` into a sink, and returns a `Report`.
    settings, model_hash
        For the record in each file.
    files : mapping of str to Path
        The files that options name.
    shared : mapping of str to str
        The `digest` of anything else that all results depend on.
    more_panels : callable
        Given the image and the overview's panels, returns further ones.
    """

    name: str
    layers: Mapping[str, str]
    call: Callable[[ImageFile, Any], Report]
    settings: Mapping[str, Any]
    model_hash: str | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    shared: Mapping[str, str] = field(default_factory=dict)
    more_panels: Callable[[ImageFile, Panels], Panels] = lambda image, panels: {}

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {name: digest([path]) for name, path in self.files.items()} | dict(self.shared)

    def record(self, name: str | None, /, **digests: str) -> Record:
        """Return what every file of one result says of it."""
        inputs = self._digests | digests
        return provenance(self.name, self.settings, self.model_hash, source=name, inputs=inputs)

    def write(self, image: ImageFile, results: Results) -> Report | None:
        """Make an image's results, unless they are there already."""
        with results.staged() as hidden:
            if not hidden:
                return None
            sink = FileSink(results, hidden, image.geometry, self.layers)
            report = self.call(image, sink)
            lone = report.noise_profile is not None and not image.stack_shape
            sink.finish({"noise_profile": plain(report.noise_profile)} if lone else {})
            if OVERVIEW in hidden:
                hidden[OVERVIEW].write_bytes(overview(self._panels(image, hidden), results.record))
            return report

    def _panels(self, image: ImageFile, hidden: Mapping[str, Path]) -> Panels:
        with ExitStack() as files:
            layers = {
                n: files.enter_context(open_images(hidden[n]))[0] for n in self.layers.values()
            }
            panels = {
                name: Stack.of(one.data, channel_axis=one.channel_axis).thumbnail(SAMPLED_SIDE)
                for name, one in {"image": image, **layers}.items()
            }
        return panels | self.more_panels(image, panels)


@dataclass(frozen=True)
class FileSink:
    """Gives a public function a file to fill for each of its results."""

    results: Results
    hidden: Mapping[str, Path]
    geometry: Geometry
    layers: Mapping[str, str]
    _writers: dict[str, Any] = field(default_factory=dict)

    def __call__(self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> Any:
        """Start the file of one result."""
        layer, geometry = self.layers[name], self.geometry.with_axes("".join(axes))
        path, record = self.results.paths[layer], self.results.record | {"layer": layer}
        self._writers[layer] = open_writer(path, self.hidden[layer], shape, geometry, record)
        return self._writers[layer]

    def finish(self, findings: Mapping[str, Any]) -> None:
        """Complete the files, and add what the run found to their records."""
        for layer, writer in self._writers.items():
            writer.finish(findings and self.results.record | {"layer": layer, **findings})


def arguments(image: ImageFile) -> dict[str, Any]:
    """Return the keywords that tell a public function an image's axes."""
    return {"axes": image.axes, "channel_axis": image.channel_axis}


def noise_models() -> dict[str, str]:
    """Return the `digest` of the shipped models that every noise layer depends on."""
    return {
        "release of the noise models": digest(
            sorted([*FOLDER.glob("noise*.npz"), *FOLDER.glob("stripes.npz")])
        )
    }
