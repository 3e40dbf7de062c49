"""Remove the noise that a profile describes from one plane."""

from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.pyramid import add_enlarged, shrink
from napari_intrinsic.engine.reconstruct import reconstruct
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import ModelLike, resolve, shipped_model
from napari_intrinsic.noise.bands import SHARES, conditions
from napari_intrinsic.noise.clipping import declip
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.profile import NoiseProfile, estimate_profile, known_profile
from napari_intrinsic.progress import allow_cancel, report, span

HALO = 96
"""Pixels of context around a tile. Farther ones change its result only by rounding."""

ALIGN = 32
"""Tiles start at multiples of this, so that their pyramids coincide."""

_LONGEST_TILE = 1440  # Of a grey plane. For colour it is three quarters of that.
_CONTRAST = (250, 600)  # In units of the noise. Training saw no more than half of the first.
_REMOVED = (1.3, 2.0)  # A local mean square of what is removed, which is 1 for pure noise.
_BLOCK_LEVELS = 3  # Local means are taken over blocks of 2³ pixels a side, then smoothed.


def measure_noise(plane: np.ndarray, valid: np.ndarray, sigma: float | None = None) -> NoiseProfile:
    """Describe a plane's noise: white with the given `sigma`, or else as estimated."""
    return estimate_profile(plane, valid) if sigma is None else known_profile(plane, valid, sigma)


def remove_noise(
    plane: np.ndarray,
    valid: np.ndarray,
    *,
    sigma: float | None = None,
    strength: float = 1.0,
    model: ModelLike = "noise",
    surveyed: NoiseProfile | None = None,
) -> tuple[np.ndarray, NoiseProfile]:
    """Return a clean copy of a plane (C, H, W), and the profile of its noise.

    Invalid pixels have no effect on the others, and keep their values. With `surveyed`,
    that profile is used and nothing is measured.
    """
    profile = surveyed or measure_noise(plane, valid, sigma)
    allow_cancel()
    clean = plane.copy()
    if not profile.sigma or not strength:
        return clean, profile
    model = resolve(model, "noise")
    longest = _LONGEST_TILE if len(plane) == 1 else _LONGEST_TILE * 3 // 4
    tiles = list(product(*(_cuts(size, longest) for size in valid.shape)))
    for index, (rows, columns) in enumerate(tiles):
        outer, inner, own = zip(rows, columns, strict=True)
        if valid[own].any():
            with span(index / len(tiles), (index + 1) / len(tiles)):
                filled = _mirror_into_gaps(plane[:, *outer], valid[outer])
                result = _denoise_tile(filled, profile, strength, model)
            np.copyto(clean[:, *own], result[:, *inner], where=valid[own])
    return clean, profile


def _cuts(size: int, longest: int) -> list[tuple[slice, slice, slice]]:
    """Cut an axis into tiles: each with its halo, its place in that, and its own place."""
    count = -(-size // longest)
    edges = [size * index // count // ALIGN * ALIGN for index in range(count)] + [size]
    cuts = []
    for start, stop in pairwise(edges):
        first = max(start - HALO, 0)
        cuts.append(
            (slice(first, stop + HALO), slice(start - first, stop - first), slice(start, stop))
        )
    return cuts


def _mirror_into_gaps(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Fill invalid pixels with a mirror image, so that the gaps look as noisy as the rest."""
    if valid.all():
        return plane
    gaps = np.array(np.nonzero(~valid))
    nearest = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    nearest = nearest[:, *gaps]
    mirrored = np.clip(2 * nearest - gaps, 0, np.array(valid.shape)[:, None] - 1)
    filled = plane.copy()
    filled[:, *gaps] = plane[:, *np.where(valid[*mirrored], mirrored, nearest)]
    return filled


def _denoise_tile(
    plane: np.ndarray, profile: NoiseProfile, strength: float, model: Model
) -> np.ndarray:
    stable = profile.stabilise(plane)
    bands = np.array(profile.bands) * strength**2
    if profile.joint and bands.any(axis=1).all():
        with span(0.0, 0.55):
            guide = _consult(model, stable[:1], bands[:1])
        with span(0.55, 1.0):
            _consult(shipped_model("noise-chroma"), stable[1:], bands[1:], guide)
    else:
        for index in np.flatnonzero(bands.any(axis=1)):
            with span(index / len(bands), (index + 1) / len(bands)):
                _consult(model, stable[index : index + 1], bands[index : index + 1])
    clean = profile.restore(stable)
    for channel, noisy, curve, noise in zip(clean, plane, profile.curves, bands, strict=True):
        if not (profile.joint or noise.any()) or noisy.min() == noisy.max():
            channel[:] = noisy
            continue
        if not curve.even:
            _keep_local_means(channel, noisy, curve)
        declip(channel, profile.limits, curve.scaled(min(strength, 1) ** 2))
    report(1.0)
    return clean


def in_noise_units(bands: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return each plane's σ as (n, 1, 1), and the conditions that tell a model their spectrum."""
    variances = (bands @ SHARES)[:, None]
    return np.sqrt(variances[:, None], dtype=np.float32), conditions(
        (bands / variances).mean(axis=0)
    )


def _consult(
    model: Model, planes: np.ndarray, bands: np.ndarray, guide: np.ndarray | None = None
) -> np.ndarray:
    """Denoise `planes` in place, and return them in units of their noise."""
    sigmas, told = in_noise_units(bands)
    observed = planes / sigmas if guide is None else np.concatenate([planes / sigmas, guide])
    values, weights = model.predict(observed, np.ones(planes.shape[1:], bool), told)
    if model.constraints:
        values = reconstruct(model.filters(observed), values, weights)[None]
    if np.ptp(observed, axis=(1, 2)).max() > _CONTRAST[0]:
        for clean, noisy in zip(values, observed, strict=False):
            _doubt_high_contrast(clean, noisy)
    np.multiply(values, sigmas, out=planes)
    return values


def _doubt_high_contrast(clean: np.ndarray, noisy: np.ndarray) -> None:
    """Fade `clean` back to `noisy` near edges so tall that the experts' errors exceed noise."""
    removed = noisy - clean
    power = ndimage.maximum_filter(ndimage.uniform_filter(np.square(removed.clip(-9, 9)), 9), 5)
    contrast = ndimage.morphological_gradient(noisy, 9)
    for measure, (low, high) in ((power, _REMOVED), (contrast, _CONTRAST)):
        removed *= np.clip((high - measure) / (high - low), 0, 1)
    np.subtract(noisy, removed, out=clean)


def _keep_local_means(clean: np.ndarray, noisy: np.ndarray, curve: NoiseCurve) -> None:
    """Give `clean` the local means of `noisy`, which averaging on a curved scale has moved."""
    levels = [np.stack([noisy - clean, clean])]
    for _ in range(_BLOCK_LEVELS):
        levels.append(shrink(levels[-1]))
    lost, brightness = levels.pop()
    trust = 1 / curve.variance(brightness)
    total, weight = ndimage.gaussian_filter([trust * lost, trust], 2, radius=5, axes=(1, 2))
    shift = (total / weight).astype(np.float32)[None]
    for level in levels[:0:-1]:
        coarse, shift = shift, np.zeros_like(level[:1])
        add_enlarged(coarse, shift, [0])
    add_enlarged(shift, clean[None], [0])
