"""How noise varies with brightness, and the transform that evens it out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from napari_intrinsic.kernels.lookup import look_up
from napari_intrinsic.noise.patches import cosine_power

PATCH = 8

_ORDER = np.add.outer(np.arange(PATCH), np.arange(PATCH)).ravel()
_MIDDLE = (_ORDER >= 2) & (_ORDER <= 7)
_FEWEST = 24  # Patches in a bin of brightness.
_CORRELATED = 6  # Times the power in coarse detail that there is in fine, even where flattest.
_EDGY = 3  # The same ratio, from which a bin may hold edges.
_FLATTEST = 0.3  # The share of a bin that is measured.
_TOLERANCE = 0.06  # Of a bin's log variance, from causes other than chance.


@dataclass(frozen=True)
class NoiseCurve:
    """The noise's variance at some levels of brightness, with straight lines between.

    The end pieces go on outside, until the variance has fallen to 0.3 of the last one.
    One level stands for noise that is the same everywhere.
    """

    levels: tuple[float, ...] = (0.0,)
    variances: tuple[float, ...] = (1.0,)

    @property
    def even(self) -> bool:
        """Whether the noise is the same at every brightness."""
        return len(self.levels) == 1

    def scaled(self, factor: float) -> "NoiseCurve":
        """Return the curve with `factor` times the variance."""
        return NoiseCurve(self.levels, tuple(float(factor * value) for value in self.variances))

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

    def photon_limited(self, brightness: np.ndarray) -> np.ndarray:
        """Say where there are under two photons or so, too few for any transform to even out."""
        return self.variance(brightness) < 2 * self._photon**2

    @property
    def _photon(self) -> float:
        """The rise in variance with brightness at the dark end: the value of one photon."""
        if self.even:
            return 0.0
        middle = len(self.levels) // 2
        rise = self.variances[middle] - self.variances[0]
        return max(rise / (self.levels[middle] - self.levels[0]), 0.0)

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray]:
        knots = np.column_stack([self.levels, self.variances])
        if not self.even:
            knots = np.vstack([_beyond(*knots[1::-1]), knots, _beyond(*knots[-2:])])
        return knots[:, 0], knots[:, 1]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        # Anscombe's 3/8 of a photon keeps single counts from being stretched apart.
        levels, variances = self._outline[0], self._outline[1] + 3 / 8 * self._photon**2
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


def _beyond(inner: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Extend the line from one (level, variance) through the next."""
    step = end - inner
    return end + step * (min(4.0, -0.7 * end[1] / step[1]) if step[1] < 0 else 4.0)


def fit_curve(patches: np.ndarray, even: bool = False) -> NoiseCurve | None:
    """Fit the simplest curve that explains the fine detail of (n, 8, 8) patches.

    That is a constant, or else the straight line of Poisson-Gaussian noise, or else the
    free shape that tone curves and clipping give. With `even` it is a constant.
    Only its shape is to be relied on.
    Patches that are too few, or have no fine detail, give None.
    """
    levels, variances, errors = _measure_bins(patches)
    if not len(levels):
        return None

    def misfit(fitted: np.ndarray) -> np.ndarray:
        return (np.log(variances / fitted) / errors) ** 2

    def fit_polynomial(terms: int) -> np.ndarray:
        fitted, trust = variances, np.ones(len(levels))
        powers = np.vander((levels - levels[0]) / np.ptp(levels), terms)
        for _ in range(6):
            weights = trust / (errors * np.sqrt(fitted * variances))
            fitted = powers @ np.linalg.lstsq(powers * weights[:, None], variances * weights)[0]
            # A line that dips below the data is not allowed to reach zero.
            fitted = np.maximum(fitted, 0.2 * variances.min())
            trust = (1 + misfit(fitted) / 4) ** -0.5
        return fitted

    def cost(fitted: np.ndarray) -> float:
        return float(np.sum(4 * np.log1p(misfit(fitted) / 4)))

    if even or len(levels) < 3:
        return NoiseCurve((float(levels.mean()),), (float(np.median(variances)),))
    constant, line = fit_polynomial(1), fit_polynomial(2)
    second_differences = np.diff(np.eye(len(levels)), axis=0) / 0.35
    free = np.linalg.solve(
        np.diag(errors**-2) + second_differences.T @ second_differences,
        np.log(variances) / errors**2,
    )
    choice = np.argmin([cost(constant), cost(line) + 8, cost(np.exp(free)) + 8 + 2 * len(levels)])
    if choice == 0:
        return NoiseCurve((float(levels.mean()),), (float(constant[0]),))
    if choice == 1:
        return NoiseCurve(tuple(levels[[0, -1]].tolist()), tuple(line[[0, -1]].tolist()))
    return NoiseCurve(tuple(levels.tolist()), tuple(np.exp(free).tolist()))


def _measure_bins(patches: np.ndarray) -> np.ndarray:
    """Return the brightness, the variance and its relative error, for bins of patches.

    Patches are chosen by some coefficients and measured by others. Noise is independent in
    the two, so the choice does not bias the measurement.
    """
    patches = patches.astype(
        np.float64
    )  # Their units are unknown, and squares may not fit float32.
    means, power = patches.mean(axis=(1, 2)), cosine_power(patches)

    def level(coefficients: np.ndarray) -> np.ndarray:
        return np.einsum("nk,k", power, coefficients / coefficients.sum())

    coarse, fine = level((_ORDER > 0) & (_ORDER <= 4)), level(_ORDER > 5)
    if len(patches) and np.quantile(coarse - _CORRELATED * fine, 0.1) > 0:
        # Correlated noise has too little fine detail to be measured by.
        coarse, fine = level(_MIDDLE & (_ORDER % 2 == 0)), level(_MIDDLE & (_ORDER % 2 == 1))
    found = []
    for members in _bins(means):
        flattest = members[np.argsort(coarse[members])[: max(int(_FLATTEST * len(members)), 12)]]
        variance = np.minimum(fine[flattest], 4 * np.median(fine[flattest])).mean()
        if variance > 0:
            chance = (fine[flattest] / variance).clip(max=4).std() / np.sqrt(len(flattest))
            roughness = coarse[flattest].mean() / variance
            if roughness > _EDGY:
                variance *= _share_off_edges(patches[flattest])
            found.append((means[flattest].mean(), variance, chance, roughness))
    if not found:
        return np.empty((3, 0))
    table = np.array(found, np.float64)
    levels, variances, chance, roughness = table[np.unique(table[:, 0], return_index=True)[1]].T
    # Where even the flattest patches are rougher than elsewhere, texture inflates the variance.
    texture = 0.15 * np.log(np.maximum(roughness / max(roughness.min(), 0.7), 1))
    return np.array([levels, variances, np.sqrt(chance**2 + texture**2 + _TOLERANCE**2)])


def _share_off_edges(patches: np.ndarray) -> float:
    """Return the share of the finest detail that is spread evenly, if sharp edges hold most.

    A small bright object fills no patch without its edge.
    """
    squares = np.diff(np.diff(patches, axis=1), axis=2) ** 2
    share = np.median(squares) / 0.455 / (squares.mean() or 1)  # The median of χ² is 0.455.
    return float(share) if 0 < share < 0.4 else 1.0


def _bins(means: np.ndarray) -> list[np.ndarray]:
    """Group patches by brightness, so that no bin is very wide, very full or too empty."""
    order = np.argsort(means)
    ranked = means[order].astype(np.float64)
    if len(ranked) < _FEWEST:
        return []
    low, high = ranked[0], ranked[-_FEWEST // 2]
    edges = low + (high - low) * np.linspace(0, 1, 13)[1:-1] ** 2
    cuts = [0]
    for cut in np.searchsorted(ranked, edges):
        if cut - cuts[-1] >= _FEWEST and len(ranked) - cut >= _FEWEST:
            cuts.append(int(cut))
    return np.split(order, cuts[1:])
