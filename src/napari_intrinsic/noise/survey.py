"""Measure the noise of planes that are too large to hold, with the result of a whole plane."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.noise.estimate import profile_of
from napari_intrinsic.noise.options import NoiseOptions, announced
from napari_intrinsic.noise.patches import Census, Drawn
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.sample import Sample, count, draw
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.stack import Piece

Reader = Callable[[Piece], tuple[np.ndarray, np.ndarray]]


def survey_noise(
    driver: Driver, options: NoiseOptions, read: Reader | None = None, **findings: Any
) -> Planes | None:
    """Return each plane's profile, unless one is given. `read` stands in for `options.pixels`."""
    if isinstance(options.known, NoiseProfile):
        return None
    read = read or options.pixels
    with span(0, 0.4):
        census = driver.survey(partial(_count, read), **findings)
    with span(0.4, 1):
        conclude = partial(_conclude, options.known)
        return driver.survey(partial(_draw, read), conclude, census=census, **findings)


def _count(read: Reader, piece: Piece) -> Census:
    return count(*read(piece), piece.tile)


def _draw(read: Reader, piece: Piece) -> list[list[Drawn]]:
    return [draw(*read(piece), piece.blocks["census"], piece.tile, piece.plane_shape)]


def _conclude(sigma: float | None, tiles: list[list[Drawn]]) -> NoiseProfile:
    return announced(profile_of(Sample.joined(tiles), sigma), sigma)
