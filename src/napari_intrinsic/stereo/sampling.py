"""A small sample of the photographs, from which the lights can be found."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_intrinsic.progress import tracked
from napari_intrinsic.stereo.photographs import Photographs

_SCALES = 4
_DRAWN, _KEPT = 6000, 1200
_MOST_POINTS = 2000
# Cells are never so small that a huge image is only blur and noise within them.
_FINEST_CELLS_ACROSS, _COARSEST_CELLS_ACROSS = 1000, 25
_DARKEST = 0.1


@dataclass(frozen=True, eq=False)
class Sample:
    """Squares of 2 × 2 cells, at several sizes of cell.

    Attributes
    ----------
    cells : (lamps, 4, squares) ndarray
        The mean grey of the top left, top right, bottom left and bottom right cell.
    scales : (squares,) ndarray of int
        0 for the smallest cells.
    points : (lamps, points) ndarray
        The grey of the pixels that were asked for.
    """

    cells: np.ndarray
    scales: np.ndarray
    points: np.ndarray


def draw_sample(photographs: Photographs, points: np.ndarray | None) -> Sample:
    """Read each photograph once. `points` is a mask of single pixels to read as well."""
    rng, region = np.random.default_rng(0), photographs.region
    box = tuple(
        slice(found[0], found[-1] + 1)
        for found in map(np.flatnonzero, (region.any(1), region.any(0)))
    )
    side = math.sqrt(np.count_nonzero(region))
    sizes = np.geomspace(
        max(1, side / _FINEST_CELLS_ACROSS), max(2, side / _COARSEST_CELLS_ACROSS), _SCALES
    )
    corners = {
        size: _squares(rng, region[box], size) for size in np.unique(sizes.round().astype(int))
    }
    wanted = np.empty(0, int) if points is None else np.flatnonzero(points[box])
    wanted = rng.choice(wanted, min(len(wanted), _MOST_POINTS), replace=False)
    cells, singles = [], []
    for lamp in tracked(range(len(photographs))):
        grey = photographs.plane(lamp, *box).mean(axis=0)
        cells.append(
            np.hstack([_shrunk(grey, size).take(found) for size, found in corners.items()])
        )
        singles.append(grey.take(wanted))
    scales = np.repeat(np.arange(len(corners)), [found.shape[1] for found in corners.values()])
    values = np.array(cells)
    kept = _bright(values, scales)
    return Sample(values[..., kept], scales[kept], np.array(singles))


def _shrunk(plane: np.ndarray, size: int) -> np.ndarray:
    return plane if size == 1 else np.asarray(Image.fromarray(plane).reduce(int(size)))


def _squares(rng: np.random.Generator, region: np.ndarray, size: int) -> np.ndarray:
    """Return the flat indices, as (4, squares), of random squares wholly within the region."""
    whole = _shrunk(region.astype(np.float32), size) > 0.999
    fits = np.zeros_like(whole)
    fits[:-1, :-1] = whole[:-1, :-1] & whole[:-1, 1:] & whole[1:, :-1] & whole[1:, 1:]
    places, width = np.flatnonzero(fits), whole.shape[1]
    chosen = rng.choice(places, min(len(places), _DRAWN), replace=False)
    return chosen + np.array([[0], [1], [width], [width + 1]])


def _bright(cells: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Choose among the squares that are neither background nor missing from most images."""
    known = np.isfinite(cells)
    # Dividing by each image's mean makes the choice independent of the lamps' strengths.
    positive = np.where(known, np.maximum(cells, 0), 0)
    means = positive.sum(axis=(1, 2), keepdims=True)
    level = np.median(positive / np.where(means > 0, means, 1), axis=0).min(axis=0)
    if not level.size:
        return np.empty(0, int)
    bright = level > _DARKEST * np.percentile(level, 97)
    return np.concatenate(
        [np.flatnonzero(bright & (scales == scale))[:_KEPT] for scale in np.unique(scales)]
    )
