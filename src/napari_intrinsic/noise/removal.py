"""Remove the noise that a profile describes from one plane."""

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.bands import SHARES, band_conditions
from napari_intrinsic.engine.pyramid import enlarge, shrink_by
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import ModelLike, resolve, shipped_model
from napari_intrinsic.noise.clipping import declip
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel, share_of, span
from napari_intrinsic.solver.reconstruct import reconstruct
from napari_intrinsic.stacks.tiling import WHOLE, Tile, Tiling, tiles

# Pixels beyond the halo change a tile only by rounding. Aligned tiles share their pyramids.
TILING = {1: Tiling(2_900_000, halo=64, align=32), 3: Tiling(1_900_000, halo=64, align=32)}
"""How a plane with so many colours is cut up."""

# In units of the noise: the widest range that the experts can take, and one well within that.
_WIDEST_RANGE, _EASY_RANGE = 200, 70
_MOST_PASSES = 8  # Each narrows the range about tenfold, and float32 has seven digits.
_BLOCK_LEVELS = 3  # Local means are taken over blocks of 2³ pixels a side, then smoothed.


def remove_noise(
    plane: np.ndarray,
    valid: np.ndarray,
    profile: NoiseProfile,
    *,
    strength: float = 1.0,
    model: ModelLike = "noise",
    tile: Tile = WHOLE,
) -> np.ndarray:
    """Return a clean copy of a plane (C, H, W), or of one `tile` of its `TILING`.

    Invalid pixels have no effect on the others, and keep their values.
    """
    allow_cancel()
    if not profile.sigma or not strength:
        return plane.copy()
    model, clean = resolve(model, "noise"), np.empty_like(plane)
    parts = tiles(valid.shape, *TILING[len(plane)]) if tile == WHOLE else [WHOLE]
    for index, (outer, own, inner) in enumerate(parts):
        if valid[own].any():
            with share_of(index, len(parts)):
                filled = _mirror_into_gaps(plane[:, *outer], valid[outer])
                clean[:, *own] = _denoise_tile(filled, profile, strength, model)[:, *inner]
    if not valid.all():
        np.copyto(clean, plane, where=~valid)
    return clean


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
    stable = np.empty(plane.shape, np.float32)
    in_bands(
        lambda rows: np.copyto(stable[:, rows], profile.stabilise(plane[:, rows])), plane.shape
    )
    bands = np.array(profile.bands) * strength**2
    if profile.joint and bands.any(axis=1).all():
        with span(0.0, 0.55):
            guide = _evaluate(model, stable[:1], bands[:1])
        with span(0.55, 1.0):
            _evaluate(shipped_model("noise-chroma"), stable[1:], bands[1:], guide)
    else:
        for index in np.flatnonzero(bands.any(axis=1)).tolist():
            with share_of(index, len(bands)):
                _evaluate(model, stable[index : index + 1], bands[index : index + 1])
    clean = stable
    in_bands(lambda rows: np.copyto(clean[:, rows], profile.restore(stable[:, rows])), plane.shape)
    for channel, noisy, curve, noise in zip(clean, plane, profile.curves, bands, strict=True):
        if not (profile.joint or noise.any()) or noisy.min() == noisy.max():
            channel[:] = noisy
            continue
        if not curve.even:
            _keep_local_means(channel, noisy, curve)
        declip(channel, profile.limits, curve.scaled(min(strength, 1) ** 2))
    return clean


def in_noise_units(bands: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return each plane's σ as (n, 1, 1), and the conditions that tell a model their spectrum."""
    variances = (bands @ SHARES)[:, None]
    return np.sqrt(variances[:, None], dtype=np.float32), band_conditions(
        (bands / variances).mean(axis=0)
    )


def _evaluate(
    model: Model, planes: np.ndarray, bands: np.ndarray, guide: np.ndarray | None = None
) -> np.ndarray:
    """Denoise `planes` in place, and return them in units of their noise."""
    sigmas, conditions = in_noise_units(bands)
    rest = planes / sigmas
    taken: list[np.ndarray] = []
    # The experts' errors grow with the contrast. So tall edges are first taken out by
    # denoising as if the noise were far stronger, and the noise is sought in what remains.
    while (extent := _range(rest)) > _WIDEST_RANGE and len(taken) < _MOST_PASSES:
        with span(0, 0):
            taken.append(_one_pass(model, rest, extent / _EASY_RANGE, conditions, guide))
        rest -= taken[-1]
    clean = _one_pass(model, rest, 1.0, conditions, guide)
    for part in reversed(taken):
        clean += part
    if taken:
        _remove_no_more_than_noise(clean, planes / sigmas)
    np.multiply(clean, sigmas, out=planes)
    return clean


def _remove_no_more_than_noise(clean: np.ndarray, noisy: np.ndarray) -> None:
    """Where more went than unit noise explains, give back the share that Wiener's rule says."""
    removed = noisy - clean
    power = ndimage.uniform_filter(shrink_by(np.square(removed), _BLOCK_LEVELS), 3, axes=(1, 2))
    clean += removed * enlarge(1 - 1 / np.maximum(power, 1), noisy.shape[1:], _BLOCK_LEVELS)


def _range(planes: np.ndarray) -> float:
    return float(np.ptp(planes, axis=(1, 2)).max())


def _one_pass(
    model: Model,
    planes: np.ndarray,
    sigma: float,
    conditions: list[float],
    guide: np.ndarray | None,
) -> np.ndarray:
    observed = planes if sigma == 1 else planes / sigma
    if guide is not None:
        scale = max(sigma, _range(guide) / _WIDEST_RANGE)
        observed = np.concatenate([observed, guide / scale])
    values, weights = model.predict(observed, np.broadcast_to(True, planes.shape[1:]), conditions)
    if model.constraints:
        values = reconstruct(model.filters(observed), values, weights)[None]
    return values if sigma == 1 else values * sigma


def _keep_local_means(clean: np.ndarray, noisy: np.ndarray, curve: NoiseCurve) -> None:
    """Give `clean` the local means of `noisy`, which averaging on a curved scale has moved."""
    lost, brightness = shrink_by(np.stack([noisy - clean, clean]), _BLOCK_LEVELS)
    trust = 1 / curve.variance(brightness)
    total, weight = ndimage.gaussian_filter([trust * lost, trust], 2, radius=5, axes=(1, 2))
    clean += enlarge((total / weight).astype(np.float32)[np.newaxis], clean.shape, _BLOCK_LEVELS)[0]
