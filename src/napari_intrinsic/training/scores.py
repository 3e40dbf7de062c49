"""A model's error on some examples, and whether it is surely lower than another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from napari_intrinsic.models import Model
from napari_intrinsic.parallel import in_order
from napari_intrinsic.progress import span
from napari_intrinsic.training.closed_loop import Example, Loss, estimate
from napari_intrinsic.training.exposures import Exposure

_BLOCK = 24  # In pixels. Squares of this side share little of their noise.
_SURE = 2.0  # Standard errors.
_WORTH = 0.002  # Of the noise's variance. A smaller gain may lie in the score alone.


@dataclass(frozen=True)
class Scores:
    """Summed errors (2, parts) over so many pixels: the score, and a second opinion or the same.

    They are `exact` if every truth was clean. If not, the parts are small squares.
    """

    sums: np.ndarray
    pixels: int
    exact: bool

    @classmethod
    def of(cls, model: Model, examples: Sequence[Example], error: Loss) -> Self:
        """Score all the valid pixels of some examples."""
        with span(0, 0):
            largest = max((each.valid.size for each in examples), default=0)
            sums = list(in_order(partial(_sums, model, error), examples, len(examples), largest))
        exact = not any(isinstance(each, Exposure) for each in examples)
        pixels = sum(int(each.valid.sum()) for each in examples)
        return cls(np.hstack([np.empty((2, 0)), *sums]), pixels, exact)

    @property
    def mean(self) -> float:
        """The error of a pixel, or NaN for none."""
        return float(self.sums[0].sum() / self.pixels) if self.pixels else np.nan

    def surely_below(self, other: Self) -> bool:
        """Say whether chance cannot explain the gain, and the second opinion is not against it."""
        gains, second = other.sums - self.sums
        least = max(_SURE * gains.std() * np.sqrt(len(gains)), _WORTH * self.pixels)
        return bool(gains.sum() > (0 if self.exact else least) and second.sum() > 0)


def _sums(model: Model, error: Loss, example: Example) -> np.ndarray:
    if not isinstance(example, Exposure):
        return np.full((2, 1), error(estimate(model, example), example)[0] * example.valid.sum())
    sums = np.where(example.valid, example.errors(model)[[0, -1]], 0).astype(float)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], _BLOCK), axis)
    return sums.reshape(2, -1)
