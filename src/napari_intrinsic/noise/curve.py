"""How noise varies with brightness, and the transform that evens it out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid

from napari_intrinsic.noise.tiles import cosine_power

TILE = 8

_ORDER = np.add.outer(np.arange(TILE), np.arange(TILE)).ravel()
_COARSE = ((_ORDER > 0) & (_ORDER <= 4)).astype(np.float32)
_FINE = (_ORDER > 5).astype(np.float32)
_FEWEST = 24  # Tiles in a bin of brightness.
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
        return np.interp(values, *self._table).astype(np.float32)

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Undo `stabilise`."""
        if self.even:
            return values * np.float32(np.sqrt(self.variances[0])) + np.float32(self.levels[0])
        return np.interp(values, *self._table[::-1]).astype(np.float32)

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray]:
        knots = np.column_stack([self.levels, self.variances])
        if not self.even:
            knots = np.vstack([_beyond(*knots[1::-1]), knots, _beyond(*knots[-2:])])
        return knots[:, 0], knots[:, 1]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        levels, variances = self._outline
        # Steps of 10% in variance keep the table short, and its pieces all but straight.
        climb = np.append(0, np.cumsum(np.abs(np.diff(np.log(variances))) + 1e-3))
        marks = np.union1d(climb, np.arange(0, climb[-1], 0.1))
        piece = np.searchsorted(climb, marks, side="right").clip(1, len(climb) - 1) - 1
        growth = np.diff(np.log(variances))[piece] + 1e-9
        along = np.expm1(growth * (marks - climb[piece]) / np.diff(climb)[piece]) / np.expm1(growth)
        inner = levels[piece] + along * np.diff(levels)[piece]
        stable = cumulative_trapezoid(self.variance(inner) ** -0.5, inner, initial=0)
        far = 1e6 * np.ptp(levels)
        return (
            np.r_[inner[0] - far, inner, inner[-1] + far],
            np.r_[-far / np.sqrt(variances[0]), stable, stable[-1] + far / np.sqrt(variances[-1])],
        )


def _beyond(inner: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Extend the line from one (level, variance) through the next."""
    step = end - inner
    return end + step * (min(4.0, -0.7 * end[1] / step[1]) if step[1] < 0 else 4.0)


def fit_curve(tiles: np.ndarray) -> NoiseCurve | None:
    """Fit the simplest curve that explains the fine detail of (n, 8, 8) tiles.

    That is a constant, or else the straight line of Poisson-Gaussian noise, or else the
    free shape that tone curves and clipping give. Only its shape is to be relied on.
    Tiles that are too few, or have no fine detail, give None.
    """
    levels, variances, errors = _measure_bins(tiles)
    if not len(levels):
        return None

    def misfit(fitted: np.ndarray) -> np.ndarray:
        return (np.log(variances / fitted) / errors) ** 2

    def fit_polynomial(terms: int) -> np.ndarray:
        fitted, trust = variances, np.ones(len(levels))
        for _ in range(8):
            weights = trust / (errors * np.sqrt(fitted * variances))
            fitted = np.polynomial.Polynomial.fit(levels, variances, terms - 1, w=weights)(levels)
            # A line that dips below the data is not allowed to reach zero.
            fitted = np.maximum(fitted, 0.2 * variances.min())
            trust = (1 + misfit(fitted) / 4) ** -0.5
        return fitted

    def cost(fitted: np.ndarray) -> float:
        return float(np.sum(4 * np.log1p(misfit(fitted) / 4)))

    if len(levels) < 3:
        return NoiseCurve((float(levels.mean()),), (float(variances.min()),))
    constant, line = fit_polynomial(1), fit_polynomial(2)
    bends = np.diff(np.eye(len(levels)), axis=0) / 0.35
    free = np.linalg.solve(np.diag(errors**-2) + bends.T @ bends, np.log(variances) / errors**2)
    choice = np.argmin([cost(constant), cost(line) + 8, cost(np.exp(free)) + 8 + 2 * len(levels)])
    if choice == 0:
        return NoiseCurve((float(levels.mean()),), (float(constant[0]),))
    if choice == 1:
        return NoiseCurve(tuple(levels[[0, -1]].tolist()), tuple(line[[0, -1]].tolist()))
    return NoiseCurve(tuple(levels.tolist()), tuple(np.exp(free).tolist()))


def _measure_bins(tiles: np.ndarray) -> np.ndarray:
    """Return the brightness, the variance and its relative error, for bins of tiles.

    Tiles are chosen by their coarse detail and measured by their fine detail. Noise is
    independent in the two, so the choice does not bias the measurement.
    """
    means, power = tiles.mean(axis=(1, 2)), cosine_power(tiles)
    coarse, fine = power @ (_COARSE / _COARSE.sum()), power @ (_FINE / _FINE.sum())
    found = []
    for members in _bins(means):
        flattest = members[np.argsort(coarse[members])[: max(int(_FLATTEST * len(members)), 12)]]
        variance = np.minimum(fine[flattest], 4 * np.median(fine[flattest])).mean()
        if variance > 0:
            chance = (fine[flattest] / variance).clip(max=4).std() / np.sqrt(len(flattest))
            found.append(
                (means[flattest].mean(), variance, chance, coarse[flattest].mean() / variance)
            )
    if not found:
        return np.empty((3, 0))
    table = np.array(found, np.float64)
    levels, variances, chance, roughness = table[np.unique(table[:, 0], return_index=True)[1]].T
    # Where even the flattest tiles are rougher than elsewhere, texture inflates the variance.
    texture = 0.15 * np.log(np.maximum(roughness / max(roughness.min(), 0.7), 1))
    return np.array([levels, variances, np.sqrt(chance**2 + texture**2 + _TOLERANCE**2)])


def _bins(means: np.ndarray) -> list[np.ndarray]:
    """Group tiles by brightness, so that no bin is very wide, very full or too empty."""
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
