"""The weighted solve on a small, whole grid, by a banded Cholesky factorisation.

An illumination field has about a thousand unknowns, and its second derivatives make it
stiff. Factorising takes under a millisecond, which is less than setting up a multigrid.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import linalg

from napari_intrinsic.engine.constraints import Constraint


class BandedLeastSquares:
    """`LeastSquares` for derivatives with positive weights, and no mask or ties."""

    def __init__(self, constraints: Sequence[Constraint], weights: np.ndarray) -> None:
        self._constraints, self._weights = constraints, weights
        shape = weights.shape[1:]
        strides = np.array([shape[1], 1])
        places = [np.dot(constraint.offsets, strides).tolist() for constraint in constraints]
        band = np.zeros((1 + max(max(taps) - min(taps) for taps in places), *shape))
        for constraint, weight, at in zip(constraints, weights, places, strict=True):
            inside = weight[constraint.window(shape)].astype(float)
            taps = list(zip(at, constraint.taps(shape), strict=True))
            for (first, (pixels, factor)), (second, (_, other)) in product(taps, taps):
                if second >= first:
                    band[second - first][pixels] += inside * (factor * other)
        band[0, 0, 0] *= 2  # Derivatives leave the level open, so one pixel is held at zero.
        self._factor = linalg.cholesky_banded(band.reshape(len(band), -1), lower=True)

    def _inverse(self, right: np.ndarray) -> np.ndarray:
        image = linalg.cho_solve_banded((self._factor, True), right.ravel()).reshape(right.shape)
        return image - image.mean()

    def _respond(self, image: np.ndarray) -> np.ndarray:
        return np.stack([constraint.respond(image) for constraint in self._constraints])

    def solve(self, values: np.ndarray) -> np.ndarray:
        """Return the (H, W) image with mean 0 that best fits (J, H, W) values."""
        right = np.zeros(values.shape[1:])
        for constraint, weighted in zip(self._constraints, self._weights * values, strict=True):
            constraint.spread(weighted.astype(float), right)
        return self._inverse(right)

    def backward(
        self, gradient: np.ndarray, image: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry a loss's gradient from the image to the values and weights (Eq. 4.14)."""
        response = self._respond(self._inverse(gradient - gradient.mean()))
        return self._weights * response, response * (values - self._respond(image))
