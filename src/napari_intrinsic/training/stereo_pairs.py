"""Training pairs from photometric stereo, which measures a surface's true albedo."""

from typing import Any, Protocol, Self

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.training.pairs import Pair

_DARKEST_ALBEDO = 0.05
_MOST_GLOSS = 0.25


class Surface(Protocol):
    """What is needed of a `StereoResult`."""

    @property
    def albedo(self) -> Any: ...  # noqa: D102
    @property
    def lights(self) -> Any: ...  # noqa: D102
    def compute(self) -> Self: ...  # noqa: D102
    def photograph(self, index: int) -> np.ndarray: ...  # noqa: D102
    def relight(self, light: Any, *, colour: bool) -> Any: ...  # noqa: D102


def stereo_pairs(surface: Surface, *, count: int = 24) -> list[Pair]:
    """Make surface pairs from the photographs of a stereo result.

    A photograph over the measured albedo is its true shading, cast shadows included. Highlights
    and nearly black materials are masked out, since that ratio means nothing there.

    Parameters
    ----------
    surface : StereoResult
    count : int, optional
        The most photographs to take, evenly spread over the stack.

    Returns
    -------
    list of Pair
        Linear images, whose truth is the shading.

    Examples
    --------
    >>> pairs = ni.stereo_pairs(ni.photometric_stereo("coin", "dome.lp"))  # doctest: +SKIP
    >>> model = ni.train(pairs, start="surface")  # doctest: +SKIP
    """
    if count < 1:
        raise InputError(f"count must be at least 1, not {count!r}.")
    surface = surface.compute()
    albedo = np.atleast_3d(surface.albedo).mean(axis=-1)
    pale = albedo > _DARKEST_ALBEDO * np.median(albedo[albedo > 0])
    pairs = []
    for index in np.unique(np.linspace(0, len(surface.lights) - 1, count).round().astype(int)):
        image, light = surface.photograph(index), surface.lights[index]
        shading = np.atleast_3d(image).mean(axis=-1) / np.where(pale, albedo, np.inf)
        brightest = surface.relight(light, colour=False) + _MOST_GLOSS * np.linalg.norm(light)
        mask = (shading > 0) & (shading < brightest)
        axis = -1 if image.ndim == 3 else None
        pairs.append(Pair(image, np.where(mask, shading, 1), mask, axis, name=f"light {index + 1}"))
    return pairs
