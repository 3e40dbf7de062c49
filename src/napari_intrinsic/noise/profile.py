"""Describe the noise of a plane, from the plane alone or from a known σ."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_intrinsic.engine.bands import SHARES, WHITE
from napari_intrinsic.noise import spectrum
from napari_intrinsic.noise.clipping import Limits, find_limits, widen
from napari_intrinsic.noise.colours import from_opponent, to_opponent
from napari_intrinsic.noise.curve import NoiseCurve, fit_curve
from napari_intrinsic.noise.patches import blockiness
from napari_intrinsic.noise.sample import Sample
from napari_intrinsic.parallel import in_threads
from napari_intrinsic.stacks.arrays import DaskArray

# Colours whose variances lie within these ratios share a curve, or are denoised together.
_ALIKE, _COMPARABLE = 1.8, 16
_BLOCKY = 1.6
_FEWEST = 40  # Patches, which are kept however few photons they hold.


@dataclass(frozen=True)
class NoiseProfile:
    """The noise of one plane.

    Attributes
    ----------
    sigma : float
        Its root mean square over the plane, in the image's units. With 0 there is none.
    curves : tuple of NoiseCurve
        Its variance against brightness in each colour, in the image's units.
    bands : tuple of tuple of float
        Its variance in six bands of frequency, fine to coarse, relative to the curves:
        for each colour, or if `joint` for brightness and the two chroma planes.
    joint : bool
        Whether the colours are denoised together.
    limits : tuple of float or None
        The values at which it is clipped, below and above.
    """

    sigma: float = 0.0
    curves: tuple[NoiseCurve, ...] = ()
    bands: tuple[tuple[float, ...], ...] = ()
    joint: bool = False
    limits: Limits = (None, None)

    @property
    def correlated(self) -> bool:
        """Whether the noise of neighbouring pixels is related."""
        return any(len(set(bands)) > 1 for bands in self.bands)

    def stabilise(self, plane: np.ndarray, axis: int = 0) -> np.ndarray:
        """Map colours along `axis` to the planes of even noise that `bands` describe."""
        colours = zip(self.curves, np.moveaxis(plane, axis, 0), strict=True)
        stable = np.stack([curve.stabilise(values) for curve, values in colours], axis=axis)
        return to_opponent(stable, axis) if self.joint else stable

    def restore(self, stable: np.ndarray) -> np.ndarray:
        """Undo `stabilise` along the first axis."""
        colours = zip(self.curves, from_opponent(stable) if self.joint else stable, strict=True)
        return np.stack([curve.restore(values) for curve, values in colours])


Profiles: TypeAlias = NoiseProfile | NDArray[np.object_] | DaskArray
"""That of a lone plane, or an array with one for each plane of a stack."""


def profile_of(sample: Sample, sigma: float | None = None) -> NoiseProfile:
    """Describe a plane's noise: white with the given `sigma`, or else as estimated."""
    if sigma is None:
        return _estimated(sample)
    if not sigma or not len(sample.first):
        return NoiseProfile()
    # Centring spares float32's digits, and leaves a constant plane at zero.
    curves = tuple(NoiseCurve((float(value),), (sigma**2,)) for value in sample.first[0])
    limits = find_limits(sample.small)
    return NoiseProfile(sigma, curves, (WHITE,) * len(curves), len(curves) == 3, limits)


def measure_noise(plane: np.ndarray, valid: np.ndarray, sigma: float | None = None) -> NoiseProfile:
    """Return the `profile_of` a whole plane (C, H, W)."""
    return profile_of(Sample.of(plane, valid), sigma)


def outline_profile(sample: Sample) -> tuple[NoiseProfile, np.ndarray]:
    """Find how noise varies with brightness, and return patches for finding its level.

    The profile has no `sigma` or `bands` yet, and its curves have the right shape only.
    """
    small, patches = sample.small, sample.large
    limits = find_limits(small)
    # Strong compression wipes out weak noise and spares strong noise, which feigns a curve.
    even = blockiness(patches[::2, patches.shape[1] // 2]) > _BLOCKY
    curves, joint = _fit_curves(widen(small, limits), even)
    if limits[0] is not None and not all(found.even for found in curves):
        # Photon counts pile up at black too, and there the mean must stay as it is.
        limits = (None, limits[1])
        curves, joint = _fit_curves(widen(small, limits), even)
    patches = widen(patches, limits)
    means = patches.mean(axis=(2, 3)).T
    photon_limited = np.any(
        [found.photon_limited(mean) for found, mean in zip(curves, means, strict=True)], axis=0
    )
    if photon_limited.any():
        count = max(int(np.count_nonzero(~photon_limited)), len(patches) // 8, _FEWEST)
        patches = patches[np.argsort(means.sum(axis=0))[-count:]]
    return NoiseProfile(curves=curves, joint=joint, limits=limits), patches


def _fit_curves(patches: np.ndarray, even: bool) -> tuple[tuple[NoiseCurve, ...], bool]:
    """Return a curve for each colour, and whether to denoise the colours together."""
    samples = list(patches.swapaxes(0, 1))
    if len(samples) > 1:
        samples.append(patches.reshape(-1, *patches.shape[2:])[:: 1 + (len(patches) > 4000)])
    fitted = in_threads(lambda index: fit_curve(samples[index], even), len(samples))
    curves, shared = fitted[: patches.shape[1]], fitted[-1]
    if len(curves) == 1 or None in curves:
        return tuple(found or NoiseCurve() for found in curves), False
    ratios = [
        np.median(own.variance(means) / shared.variance(means)) if own and shared else np.inf
        for own, means in zip(curves, patches[::4].mean(axis=(2, 3)).T, strict=True)
    ]
    if shared and (even or max(ratios) < _ALIKE * min(ratios)):
        return (shared,) * len(curves), True
    return tuple(filter(None, curves)), bool(max(ratios) < _COMPARABLE * min(ratios))


def _estimated(sample: Sample) -> NoiseProfile:
    outline, patches = outline_profile(sample)
    bands = spectrum.estimate_bands(outline.stabilise(patches, axis=1), outline.joint)
    if not bands.any():
        return NoiseProfile()
    variances = bands @ SHARES
    if outline.joint:
        variances = np.full(3, variances.mean())
    curves = [
        found.scaled(factor or 1) for found, factor in zip(outline.curves, variances, strict=True)
    ]
    typical = [
        found.variance(values).mean() * bool(factor)
        for found, values, factor in zip(curves, sample.pixels.T, variances, strict=True)
    ]
    relative = bands / np.where(variances > 0, variances, 1)[:, None]
    return NoiseProfile(
        float(np.sqrt(np.mean(typical))),
        tuple(curves),
        tuple(map(tuple, relative.tolist())),
        outline.joint,
        outline.limits,
    )
