"""What a denoising model sees of a plane: linear values, and a map of their noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_intrinsic.engine.bands import SHARES, band_conditions
from napari_intrinsic.engine.pyramid import shrink_by
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.profile import NoiseProfile

PHOTON_FLOOR = 0.15
"""Of a squared photon. Added to the variance, it keeps σ from reaching zero."""


@dataclass(frozen=True, eq=False)
class Observation:
    """One colour, the brightness, or the two chroma planes.

    Attributes
    ----------
    observed : (C + 2, H, W) ndarray
        The planes less `centre` and over their usual `sigmas`; then the local σ, and the skewness.
    conditions : list of float
        The noise's spectrum.
    curve : NoiseCurve
        That of the first plane, in the units of `observed`.
    """

    observed: np.ndarray
    conditions: list[float]
    curve: NoiseCurve
    centre: np.float32 | np.ndarray
    sigmas: np.ndarray

    @classmethod
    def of(
        cls, planes: np.ndarray, maps: np.ndarray, curve: NoiseCurve, bands: np.ndarray, gain: float
    ) -> Self:
        """Scale planes that are `gain` times the curve's levels, with `bands` times its noise."""
        factors, usual = bands @ SHARES, _usual_sigma(curve)
        sigmas = (usual * np.sqrt(factors)).astype(np.float32)[:, None, None]
        centre = np.float32(gain * curve.levels[0])
        observed = np.empty((len(planes) + 2, *planes.shape[1:]), np.float32)
        np.subtract(planes, centre, out=observed[:-2])
        observed[:-2] /= sigmas
        observed[-2:] = maps
        levels = (gain * np.array(curve.levels) - centre) / sigmas.flat[0]
        conditions = band_conditions((bands / factors[:, None]).mean(axis=0))
        own = replace(curve.scaled(usual**-2), levels=tuple(levels))
        return cls(observed, conditions, own, centre, sigmas)

    def guided(self, brightness: Self, guide: np.ndarray) -> Self:
        """Join the chroma with the brightness, both as the grey model cleaned it and as it was.

        The result is `scaled` and `restored` as the brightness and then the chroma.
        """
        sigmas = np.concatenate([brightness.sigmas, self.sigmas])
        balance = np.clip(np.log(sigmas[0] / sigmas[1:].mean()).item(), -3, 3)
        return replace(
            self,
            observed=np.concatenate([self.observed[:2], guide, brightness.observed]),
            conditions=[*self.conditions, *brightness.conditions, balance],
            centre=np.array([brightness.centre, 0, 0], np.float32)[:, None, None],
            sigmas=sigmas,
        )

    def scaled(self, planes: np.ndarray) -> np.ndarray:
        """Bring planes from the image's units to those of `observed`."""
        return (planes - self.centre) / self.sigmas

    def restored(self, planes: np.ndarray) -> np.ndarray:
        """Undo `scaled`."""
        return planes * self.sigmas + self.centre


def observations(
    plane: np.ndarray, profile: NoiseProfile, strength: float = 1.0
) -> dict[int, Observation]:
    """Prepare each colour that has noise or, if they go together, the brightness and the chroma."""
    bands = np.array(profile.bands) * strength**2
    if profile.joint:
        curve, opponent, root = profile.curves[0], to_opponent(plane), float(np.sqrt(3))
        maps = noise_maps(opponent[0], curve, root)
        return {
            0: Observation.of(opponent[:1], maps, curve, bands[:1], root),
            1: Observation.of(opponent[1:], maps, curve, bands[1:], 0),
        }
    return {
        at: Observation.of(
            plane[at : at + 1], noise_maps(plane[at], curve, 1), curve, bands[[at]], 1
        )
        for at, curve in enumerate(profile.curves)
        if bands[at].any()
    }


def _usual_sigma(curve: NoiseCurve) -> float:
    return float(np.sqrt(np.median(curve.variances) + PHOTON_FLOOR * curve.gain**2))


def noise_maps(plane: np.ndarray, curve: NoiseCurve, gain: float) -> np.ndarray:
    """Map the σ, over the usual one, and the skewness. For even noise they only broadcast."""
    usual = _usual_sigma(curve)
    if curve.even:
        return np.array([1, curve.gain / usual], np.float32)[:, None, None]
    # The models see one value for each 2×2 pixels.
    levels = shrink_by(np.ascontiguousarray(plane[np.newaxis]), 1)[0]
    levels = np.pad(levels / np.float32(16 * gain), 1, mode="edge")
    levels = levels[:-2] + 2 * levels[1:-1] + levels[2:]
    levels = levels[:, :-2] + 2 * levels[:, 1:-1] + levels[:, 2:]
    sigma = np.sqrt(curve.variance(levels) + PHOTON_FLOOR * curve.gain**2)
    maps = np.array([sigma / usual, curve.gain / sigma], np.float32)
    return maps.repeat(2, axis=2).repeat(2, axis=1)[:, : len(plane), : plane.shape[1]]
