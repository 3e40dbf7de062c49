"""From the experts' constraints on any number of frames to one field."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from napari_intrinsic.engine.features.blocks import BLOCK
from napari_intrinsic.illumination.offset import fit_offset
from napari_intrinsic.illumination.thumbnail import SIDE, sampling, thumbnail
from napari_intrinsic.models import Model
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.solver.banded import BandedLeastSquares

GRID = SIDE // BLOCK

Sampled = tuple[np.ndarray, np.ndarray]
"""The sampled pixels (C, H, W) of a plane, and which of them are valid."""

_LARGEST_LOG = 10.0  # No lamp varies more, and the inverse of the field stays finite.


@dataclass(frozen=True, eq=False)
class Field:
    """A smooth field, held as its logarithm at the centres of the blocks.

    `offset` is what is left of the camera's offset, if the frames determine it.
    """

    logarithm: np.ndarray
    offset: float | None = None

    def enlarged(
        self, shape: tuple[int, ...], rows: slice = slice(None), columns: slice = slice(None)
    ) -> np.ndarray:
        """Return the float32 field of a plane of this shape, or a part of it."""
        down, across = (
            _spline(size)[part] for size, part in zip(shape, (rows, columns), strict=True)
        )
        heights = np.einsum("yk,kx->yx", down, self.logarithm.astype(np.float32))[:, np.newaxis]
        field, across = np.empty((len(down), len(across)), np.float32), across.T.copy()
        # Row by row, the product leaves BLAS's threads alone, which would go on spinning.
        in_bands(lambda band: np.exp((heights[band] @ across)[:, 0], out=field[band]), field.shape)
        return field


@lru_cache(maxsize=8)
def _spline(size: int) -> np.ndarray:
    """Return the matrix that interpolates block centres at the centres of `size` pixels."""
    from scipy.interpolate import CubicSpline  # It is slow to import, and surfaces need none.

    spline = CubicSpline(np.arange(GRID) + 0.5, np.eye(GRID), bc_type="natural")
    return spline((np.arange(size) + 0.5) * (GRID / size)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What frames say about their field. Adding pools them, and takes no more memory.

    Attributes
    ----------
    weighted_sums, weights : (views, J, GRID, GRID) ndarray
        Sums of each constraint's value times its weight, and of the weights.
    valid : ndarray of bool
        The sampled pixels that are valid in any frame.
    levels : tuple of ndarray
        The `block_levels` of some of the frames.
    """

    weighted_sums: np.ndarray
    weights: np.ndarray
    valid: np.ndarray
    levels: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, planes: Sequence[Sampled], *, model: Model, frames: int) -> list[Self]:
        """Evaluate the experts on some planes, of which each is one of `frames`.

        Few frames are each seen turned and mirrored too, which averages out the model's quirks.
        """
        views = view_count(frames)
        weighted_sums, weights = np.zeros(
            (2, len(planes), views, len(model.constraints), GRID, GRID)
        )
        seen = [thumbnail(*plane) for plane in planes]
        telling = [
            index
            for index, (_, valid) in enumerate(planes)
            if min(valid.shape) > 1 and _varies(*seen[index])
        ]
        if telling:
            observed, usable = (
                np.array([_turned(seen[at][part], view) for at in telling for view in range(views)])
                for part in (0, 1)
            )
            values, trust = np.reshape(
                model.predict(observed, usable), (2, -1, *weighted_sums.shape[1:])
            )
            weighted_sums[telling], weights[telling] = values * trust, trust
        return list(map(cls, weighted_sums, weights, (valid for _, valid in planes)))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.weighted_sums + other.weighted_sums,
            self.weights + other.weights,
            self.valid | other.valid,
            self.levels + other.levels,
        )

    def solve(self, model: Model) -> Field:
        """Return the field that fits best, with mean 1 over the valid pixels."""
        logarithm = np.zeros((GRID, GRID))
        if not self.weights.any():
            return Field(logarithm)
        filters = model.filters(logarithm[np.newaxis])
        for view, (weighted_sums, weights) in enumerate(
            zip(self.weighted_sums, self.weights, strict=True)
        ):
            _turned(logarithm, view)[...] += BandedLeastSquares(filters, weights).solve(
                weighted_sums / weights
            )
        logarithm = (logarithm / len(self.weighted_sums)).clip(-_LARGEST_LOG, _LARGEST_LOG)
        mean = Field(logarithm).enlarged(self.valid.shape).mean(where=self.valid, dtype=float)
        return Field(logarithm - np.log(mean), fit_offset(self.levels))


def view_count(frames: int) -> int:
    """Say in how many orientations each of so many frames is seen."""
    return 8 if frames == 1 else 4 if frames <= 4 else 2 if frames <= 6 else 1


def _varies(observed: np.ndarray, usable: np.ndarray) -> bool:
    """Say whether a thumbnail shows more than rounding. A blank frame tells nothing."""
    return bool(usable.any() and np.ptp(observed[0][usable]) > 1e-5)


def _turned(array: np.ndarray, view: int) -> np.ndarray:
    """Return one of the eight views of a square. The first two are half a turn apart."""
    turned = np.rot90(array, (0, 2, 1, 3)[view % 4], axes=(-2, -1))
    return turned[..., ::-1] if view >= 4 else turned


def plane_field(plane: np.ndarray, valid: np.ndarray, model: Model) -> np.ndarray:
    """Return the field of a whole (C, H, W) plane, with mean 1 over its valid pixels."""
    rows, columns = sampling(valid.shape)
    [evidence] = Evidence.of(
        [(plane[:, rows, columns], valid[rows, columns])], model=model, frames=1
    )
    field = evidence.solve(model).enlarged(valid.shape)
    if valid.any():
        field /= np.float32(field.mean(where=valid, dtype=float))
    return field
