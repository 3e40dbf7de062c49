"""What a subcommand hands to the batch runner. Importing this loads no NumPy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_intrinsic.files import ImageFile


@dataclass(frozen=True)
class PlaneResult:
    """What a task made of one plane: ``(H, W)`` or ``(H, W, 3)`` layers, and any noise profile."""

    layers: Mapping[str, Any]
    noise_profile: Any = None


@dataclass(frozen=True)
class Prepared:
    """What a task learned from a first pass over a whole image.

    Attributes
    ----------
    arguments : callable
        Gives, for a stack index, further keyword arguments of `Task.process`.
    layers : mapping of str to ImageFile
        Those of the task's layers that do not come plane by plane, such as a pooled field.
    notes : tuple of str
        Sentences for the file's line of output.
    """

    arguments: Callable[[tuple[int, ...]], Mapping[str, Any]] = lambda index: {}
    layers: Mapping[str, "ImageFile"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    """What a subcommand does to each plane.

    Attributes
    ----------
    name : str
        The public function behind it.
    layers : tuple of str
        The layers that are saved. Any others appear only in the side-by-side PNG.
    process : callable
        ``process(plane, channel_axis)`` gives a `PlaneResult`. It must be picklable.
    settings, model_hash
        For the record in each file.
    prepare : callable, optional
        A first pass over each image, whose ``data[index]`` reads a plane. It runs in this process.
    """

    name: str
    layers: tuple[str, ...]
    process: Callable[..., PlaneResult]
    settings: Mapping[str, Any]
    model_hash: str | None = None
    prepare: Callable[["ImageFile"], Prepared] | None = None
