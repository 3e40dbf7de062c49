"""What a widget does to a layer, as one call."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

from napari.layers import Image, Layer

from napari_intrinsic.errors import InputError
from napari_intrinsic.gui.layers.outputs import METADATA_KEY, Outcome, as_layer
from napari_intrinsic.gui.layers.overlays import Overlay, laid_over
from napari_intrinsic.gui.layers.selection import Region, Selection, select
from napari_intrinsic.progress import Progress, job
from napari_intrinsic.provenance import provenance

TASKS = ("decompose", "denoise", "correct_illumination", "photometric_stereo")
"""Each is a module of `actions`, with a function ``run(source, **options) -> Outcome``."""


def process_layer(
    layer: Image,
    task: str = "decompose",
    *,
    region: Any = (),
    level: int = 0,
    plane_axes: Sequence[int] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Layer]:
    """Return the layers that a widget would add for an image layer.

    It needs no viewer and no display, and returns when the work is done.

    Parameters
    ----------
    layer : napari.layers.Image
        It is colour if ``layer.rgb`` says so, and is read one plane at a time.
    task : str, optional
        The widget's job, named as its function is: ``"decompose"``, ``"denoise"``...
    region : index, optional
        Integers and slices for the layer's axes, colour aside, in pixels of `level`.
        ``3`` is one plane of a stack; ``numpy.s_[..., :512, :512]`` a corner of each.
    level : int, optional
        The level of a multiscale layer, where 0 is the finest.
    plane_axes : pair of int, optional
        The layer's axes that span a plane. By default, the last two that `region` keeps.
    workers : int, optional
        The number of threads. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the run.
    **options
        Those of the task's function. In place of an array, such as `mask`, give a Labels,
        Shapes or Image layer: it is read where it lies over `layer`.

    Returns
    -------
    list of napari.layers.Layer
        They lie on `layer`. Each has ``metadata["napari_intrinsic"]``, with the settings,
        the package's version and the model's hash.

    Examples
    --------
    >>> from napari.layers import Image
    >>> from napari_intrinsic.samples import photograph
    >>> [layer.name for layer in process_layer(Image(photograph(), name="cup"))]
    ['cup shading', 'cup albedo', 'cup noise']
    """
    request = Request.of(layer, task, region=region, level=level, plane_axes=plane_axes, **options)
    with job(workers=workers, progress=progress):
        return list(request.layers(request.compute()).values())


@dataclass(frozen=True, eq=False)
class Request:
    """A run, taken from layers on the GUI thread so that any thread can compute it."""

    task: str
    source: Selection
    selecting: Mapping[str, Any]
    options: Mapping[str, Any]

    @classmethod
    def of(cls, layer: Image, task: str, **arguments: Any) -> Self:
        """Take the arguments of `process_layer`. No pixel is read."""
        if task not in TASKS:
            raise InputError(f"task must be one of {', '.join(TASKS)}, not {task!r}.")
        selecting = {
            name: arguments.pop(name, default)
            for name, default in (("region", ()), ("level", 0), ("plane_axes", None))
        }
        source = select(layer, **selecting)
        if selecting["region"] != ():
            selecting["region"] = source.region
        selecting = {name: value for name, value in selecting.items() if value}
        options = {name: laid_over(source, option) for name, option in arguments.items()}
        return cls(task, source, selecting, options)

    @property
    def _action(self) -> Callable[..., Outcome]:
        # Imported this late so that numba loads in the worker, not while a widget opens.
        return import_module(f"napari_intrinsic.gui.actions.{self.task}").run

    def compute(self, **unrecorded: Any) -> Outcome:
        """Do the work, and complete the findings to the record that the layers will carry.

        The action also gets `unrecorded`, which must not change its result.
        """
        outcome = self._action(self.source, **self.options, **unrecorded)
        parameters = inspect.signature(self._action).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        settings = {
            name: f"layer {value.name}" if isinstance(value, Overlay) else value
            for name, value in {**defaults, **self.options}.items()
        }
        record = provenance(
            self.task,
            settings,
            getattr(outcome.model, "digest", None),
            source=self.source.name,
            region=_index_text(self.source.region),
            level=self.source.level,
            call=self.python_call(),
            **outcome.findings,
        )
        return replace(outcome, findings=record)

    def layers(self, outcome: Outcome, *, preview: bool = False) -> dict[str, Layer]:
        """Make the outcome's layers, by role."""
        return {
            output.role: as_layer(
                output,
                self.source,
                f"{self.source.name} {output.role}{self._suffix(preview)}",
                {METADATA_KEY: {**outcome.findings, "layer": output.role}},
            )
            for output in outcome.outputs
        }

    def _suffix(self, preview: bool) -> str:
        if preview:
            return " (preview)"
        indices = [str(index) for index in self.source.region if isinstance(index, int)]
        return f" (plane {', '.join(indices)})" if indices else ""

    def python_call(self) -> str:
        """Return code that repeats this run where `viewer` is defined, as in napari's console."""
        arguments = [f"viewer.layers[{self.source.name!r}]", repr(self.task)]
        for name, value in {**self.selecting, **self.options}.items():
            code = f"np.s_[{_index_text(value)}]" if name == "region" else _code_for(name, value)
            arguments.append(f"{name}={code}")
        return "\n".join(
            [
                *(["import numpy as np"] if "region" in self.selecting else []),
                "from napari_intrinsic.gui import process_layer",
                "",
                "layers = process_layer(",
                *(f"    {argument}," for argument in arguments),
                ")",
                "for layer in layers:",
                "    viewer.add_layer(layer)",
                "",
            ]
        )


def _index_text(region: Region) -> str:
    return ", ".join(
        ":".join(str(part) for part in (index.start, index.stop, index.step) if part is not None)
        if isinstance(index, slice)
        else str(index)
        for index in region
    )


def _code_for(name: str, value: Any) -> str:
    """Return a literal, or the option's own name for an array or a model from a script."""
    if isinstance(value, Overlay):
        return f"viewer.layers[{value.name!r}]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    return repr(value) if isinstance(value, str | int | float | tuple | list | None) else name
