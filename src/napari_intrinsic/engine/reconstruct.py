"""Find the image whose filter responses best fit the predicted ones (Eq. 4.11)."""

from collections.abc import Sequence

import numpy as np

from napari_intrinsic.engine.constraints import Constraint
from napari_intrinsic.engine.normal_equations import NormalEquations
from napari_intrinsic.engine.ties import Tie, merge_ties

__all__ = ["LeastSquares", "Tie", "reconstruct"]


class LeastSquares:
    """Minimise ``Σ weights · (response - values)²`` over the image."""

    def __init__(
        self,
        constraints: Sequence[Constraint],
        weights: np.ndarray,
        valid: np.ndarray | None = None,
        ties: Sequence[Tie] = (),
    ) -> None:
        self.constraints = tuple(constraints)
        valid = np.ones(weights.shape[1:], bool) if valid is None else valid
        self._support = np.stack([constraint.support(valid) for constraint in constraints])
        weights = np.where(self._support, weights, 0)
        self._scale = weights.max() or 1
        self._weights = weights / self._scale
        self._tied = merge_ties(ties, valid)
        self._equations = NormalEquations(constraints, self._weights, self._tied)

    def _respond(self, image: np.ndarray) -> np.ndarray:
        return np.stack([constraint.respond(image) for constraint in self.constraints])

    def solve(
        self, values: np.ndarray, start: np.ndarray | None = None, tolerance: float = 1e-3
    ) -> np.ndarray:
        """Return the (H, W) image that best fits (J, H, W) values."""
        offset, right = np.zeros((2, *values.shape[1:]))
        if self._tied is not None:
            offset.ravel()[self._tied.pixels] = self._tied.offsets
        pull = self._weights * np.where(self._weights > 0, values - self._respond(offset), 0)
        for constraint, part in zip(self.constraints, pull, strict=True):
            constraint.spread(part, right)
        image = self._equations.solve(right, start, tolerance) + offset
        return self._equations.centre(image).astype(np.result_type(values, np.float32))

    def backward(
        self, gradient: np.ndarray, image: np.ndarray, values: np.ndarray, tolerance: float = 1e-3
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry a loss's gradient from the image to the values and weights (Eq. 4.14)."""
        adjoint = self._equations.solve(self._equations.centre(gradient), None, tolerance)
        response = self._respond(adjoint.astype(image.dtype))
        misfit = np.where(self._support, values - self._respond(image), 0)
        return self._weights * response, response * misfit / self._scale


def reconstruct(
    constraints: Sequence[Constraint],
    values: np.ndarray,
    weights: np.ndarray,
    valid: np.ndarray | None = None,
    *,
    norm: str = "l2",
    ties: Sequence[Tie] = (),
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Solve for the image."""
    image = LeastSquares(constraints, weights, valid, ties).solve(values, start)
    for _ in range(20 if norm == "l1" else 0):
        misfit = abs(np.stack([c.respond(image) for c in constraints]) - values)
        reweighted = weights / np.maximum(misfit, 1e-4 * (image.std() or 1))
        image = LeastSquares(constraints, reweighted, valid, ties).solve(values, image)
    return image
