"""What a subcommand hands to the batch runner. Importing this loads no NumPy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PlaneResult:
    """What a task made of one plane: ``(H, W)`` or ``(H, W, 3)`` layers, and any noise profile."""

    layers: Mapping[str, Any]
    noise_profile: Any = None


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
    """

    name: str
    layers: tuple[str, ...]
    process: Callable[[Any, int | None], PlaneResult]
    settings: Mapping[str, Any]
    model_hash: str | None = None
