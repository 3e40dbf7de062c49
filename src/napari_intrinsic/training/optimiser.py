"""Adam in the eigenbasis of a matrix's gradients, a method known as SOAP.

Neighbouring taps are strongly correlated, which leaves plain Adam creeping along narrow
valleys. The matrices here are small enough to rotate that correlation away.
"""

from dataclasses import dataclass

import numpy as np

_MOMENTUM, _MEMORY = 0.9, 0.99
_REFRESH = 20  # Steps between updates of the bases.
_LONGEST_SIDE = 400  # Longer sides are not rotated.


@dataclass
class Moments:
    """What the optimiser remembers of one matrix. The second moment is in the bases."""

    first: np.ndarray
    second: np.ndarray
    row_scatter: np.ndarray
    column_scatter: np.ndarray
    row_basis: np.ndarray
    column_basis: np.ndarray

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> "Moments":
        """Make the moments of a matrix before its first step."""
        sides = [size if size <= _LONGEST_SIDE else 0 for size in shape]
        return cls(
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
            *(np.zeros((side, side), np.float32) for side in sides),
            *(np.eye(side, dtype=np.float32) for side in sides),
        )

    def direction(self, gradient: np.ndarray, step: int) -> np.ndarray:
        """Take in the gradient of `step`, counted from 0, and return the way downhill."""
        self.first += (1 - _MOMENTUM) * (gradient - self.first)
        self.second += (1 - _MEMORY) * (self._rotate(gradient) ** 2 - self.second)
        spread = np.sqrt(self.second / (1 - _MEMORY ** (step + 1)))
        # The floor keeps rounding error in directions with no gradient from being amplified.
        scaled = self._rotate(self.first) / (spread + 1e-5 * spread.max() + 1e-20)
        downhill = self._rotate(scaled.clip(-1, 1), back=True) / (_MOMENTUM ** (step + 1) - 1)
        for side, second, scatter, basis in (
            (gradient, self.second, self.row_scatter, self.row_basis),
            (gradient.T, self.second.T, self.column_scatter, self.column_basis),
        ):
            if scatter.size:
                scatter += (1 - _MEMORY) * (side @ side.T - scatter)
                if step % _REFRESH == 0:
                    vectors = np.linalg.eigh(scatter)[1]
                    second[:] = (vectors.T @ basis) ** 2 @ second
                    basis[:] = vectors
        return downhill

    def _rotate(self, matrix: np.ndarray, back: bool = False) -> np.ndarray:
        if self.row_basis.size:
            matrix = (self.row_basis if back else self.row_basis.T) @ matrix
        if self.column_basis.size:
            matrix = matrix @ (self.column_basis.T if back else self.column_basis)
        return matrix
