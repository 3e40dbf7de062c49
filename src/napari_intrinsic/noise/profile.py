"""Describe the noise of a plane, from the plane alone or from a known σ."""

from dataclasses import dataclass

import numpy as np

from napari_intrinsic.engine.bands import SHARES, WHITE
from napari_intrinsic.noise import curve, spectrum
from napari_intrinsic.noise.clipping import Limits, find_limits, widen
from napari_intrinsic.noise.colours import from_opponent, to_opponent
from napari_intrinsic.noise.curve import NoiseCurve, fit_curve
from napari_intrinsic.noise.patches import blockiness, sample_tiles, spread_sample
from napari_intrinsic.parallel import in_threads

# Colours whose variances lie within these ratios share a curve, or are denoised together.
_ALIKE, _COMPARABLE = 1.8, 16
_BLOCKY = 1.6
_SAMPLES = 2**15  # Pixels, over which σ is averaged.
_FEWEST = 40  # Tiles, which are kept however few photons they hold.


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


def known_profile(plane: np.ndarray, valid: np.ndarray, sigma: float) -> NoiseProfile:
    """Describe white noise of a given σ in a plane (C, H, W), and find where it is clipped."""
    if not sigma or not valid.any():
        return NoiseProfile()
    # Centring spares float32's digits, and leaves a constant plane at zero.
    curves = [NoiseCurve((float(channel.flat[valid.argmax()]),), (sigma**2,)) for channel in plane]
    limits = find_limits(sample_tiles(plane, valid, curve.TILE))
    return NoiseProfile(sigma, tuple(curves), (WHITE,) * len(plane), len(plane) == 3, limits)


def outline_profile(plane: np.ndarray, valid: np.ndarray) -> tuple[NoiseProfile, np.ndarray]:
    """Find how noise varies with brightness, and return tiles for finding its level.

    The profile has no `sigma` or `bands` yet, and its curves have the right shape only.
    """
    small = sample_tiles(plane, valid, curve.TILE)
    tiles = sample_tiles(plane, valid, spectrum.TILE)
    limits = find_limits(small)
    # Strong compression wipes out weak noise and spares strong noise, which feigns a curve.
    even = blockiness(tiles[::2, len(plane) // 2]) > _BLOCKY
    curves, joint = _fit_curves(widen(small, limits), even)
    if limits[0] is not None and not all(found.even for found in curves):
        # Photon counts pile up at black too, and there the mean must stay as it is.
        limits = (None, limits[1])
        curves, joint = _fit_curves(widen(small, limits), even)
    tiles = widen(tiles, limits)
    means = tiles.mean(axis=(2, 3)).T
    photon_limited = np.any(
        [found.photon_limited(mean) for found, mean in zip(curves, means, strict=True)], axis=0
    )
    if photon_limited.any():
        count = max(int(np.count_nonzero(~photon_limited)), len(tiles) // 8, _FEWEST)
        tiles = tiles[np.argsort(means.sum(axis=0))[-count:]]
    return NoiseProfile(curves=curves, joint=joint, limits=limits), tiles


def _fit_curves(tiles: np.ndarray, even: bool) -> tuple[tuple[NoiseCurve, ...], bool]:
    """Return a curve for each colour, and whether to denoise the colours together."""
    samples = list(tiles.swapaxes(0, 1))
    if len(samples) > 1:
        samples.append(tiles.reshape(-1, *tiles.shape[2:])[:: 1 + (len(tiles) > 4000)])
    fitted = in_threads(lambda index: fit_curve(samples[index], even), len(samples))
    curves, shared = fitted[: tiles.shape[1]], fitted[-1]
    if len(curves) == 1 or None in curves:
        return tuple(found or NoiseCurve() for found in curves), False
    ratios = [
        np.median(own.variance(means) / shared.variance(means)) if own and shared else np.inf
        for own, means in zip(curves, tiles[::4].mean(axis=(2, 3)).T, strict=True)
    ]
    if shared and (even or max(ratios) < _ALIKE * min(ratios)):
        return (shared,) * len(curves), True
    return tuple(filter(None, curves)), bool(max(ratios) < _COMPARABLE * min(ratios))


def estimate_profile(plane: np.ndarray, valid: np.ndarray) -> NoiseProfile:
    """Estimate the noise of a plane (C, H, W) from its valid pixels."""
    outline, tiles = outline_profile(plane, valid)
    bands = spectrum.estimate_bands(outline.stabilise(tiles, axis=1), outline.joint)
    if not bands.any():
        return NoiseProfile()
    variances = bands @ SHARES
    if outline.joint:
        variances = np.full(3, variances.mean())
    curves = [
        found.scaled(factor or 1) for found, factor in zip(outline.curves, variances, strict=True)
    ]
    samples = spread_sample(plane, valid, _SAMPLES)
    typical = [
        found.variance(values).mean() * bool(factor)
        for found, values, factor in zip(curves, samples, variances, strict=True)
    ]
    relative = bands / np.where(variances > 0, variances, 1)[:, None]
    return NoiseProfile(
        float(np.sqrt(np.mean(typical))),
        tuple(curves),
        tuple(map(tuple, relative.tolist())),
        outline.joint,
        outline.limits,
    )
