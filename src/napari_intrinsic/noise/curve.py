"""How noise varies with brightness, and the variance-stabilising transform that evens it out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from napari_intrinsic.kernels.lookup import look_up

_REACH = 1000  # Times the range of its levels, to which a rising curve goes on.


@dataclass(frozen=True)
class NoiseCurve:
    """The noise's variance at some levels of brightness, with straight lines between.

    Attributes
    ----------
    levels, variances : tuple of float
        One level stands for noise that is the same everywhere. Below the first the variance
        stays as it is, and above the last it keeps the rise of the brighter half.
    gain : float
        The value of one photon, as the skewness of Poisson noise shows it. 0 for Gaussian noise.
    """

    levels: tuple[float, ...] = (0.0,)
    variances: tuple[float, ...] = (1.0,)
    gain: float = 0.0

    @property
    def even(self) -> bool:
        """Whether the noise is the same at every brightness."""
        return len(self.levels) == 1

    def scaled(self, factor: float) -> "NoiseCurve":
        """Return the curve with `factor` times the variance."""
        variances = tuple(float(factor * value) for value in self.variances)
        return NoiseCurve(self.levels, variances, float(self.gain * np.sqrt(factor)))

    def variance(self, brightness: np.ndarray) -> np.ndarray:
        """Return the variance at each brightness."""
        return np.interp(brightness, *self._outline)

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """Map values so that their noise has unit variance: Anscombe's transform, generalised."""
        if self.even:
            return (values - np.float32(self.levels[0])) / np.float32(np.sqrt(self.variances[0]))
        return along(values, *self._table)

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Undo `stabilise`."""
        if self.even:
            return values * np.float32(np.sqrt(self.variances[0])) + np.float32(self.levels[0])
        return along(values, *self._table[::-1])

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray]:
        levels, variances = np.array(self.levels), np.array(self.variances)
        if self.even:
            return levels, variances
        middle, far = (len(levels) - 1) // 2, _REACH * np.ptp(levels)
        slope = max((variances[-1] - variances[middle]) / (levels[-1] - levels[middle]), 0)
        return np.r_[levels, levels[-1] + far], np.r_[variances, variances[-1] + slope * far]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        # Anscombe's 3/8 of a photon keeps single counts from being stretched apart.
        levels, variances = self._outline[0], self._outline[1] + 3 / 8 * self.gain**2
        # Steps of 10% in variance keep the table short, and its pieces all but straight.
        pieces = [levels[:1]]
        for (start, stop), (first, second) in zip(
            pairwise(levels), pairwise(variances), strict=True
        ):
            steps = np.geomspace(first, second, 2 + int(10 * abs(np.log(second / first))))[1:-1]
            pieces += [
                start + (stop - start) * (steps - first) / (second - first),
                np.array([stop]),
            ]
        inner = np.concatenate(pieces)
        inner = np.r_[inner[0] - np.sqrt(variances[0]), inner, inner[-1] + np.sqrt(variances[-1])]
        # The trapezoid rule, since importing scipy.integrate would slow every start.
        slopes = np.interp(inner, levels, variances) ** -0.5
        return inner, np.r_[0, np.cumsum(np.diff(inner) * (slopes[1:] + slopes[:-1]) / 2)]


def along(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Map values through a piecewise-linear curve, whose end pieces go on outside."""
    out = np.array(values, np.float32, order="C")
    look_up(out.ravel(), knots, heights, out.ravel())
    return out
