"""Remove the noise that a profile describes from one plane."""

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.pyramid import enlarge, shrink_by
from napari_intrinsic.errors import InputError
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import ModelLike, resolve, shipped_model
from napari_intrinsic.noise.clipping import declip
from napari_intrinsic.noise.colours import from_opponent
from napari_intrinsic.noise.hot_pixels import without_hot_pixels
from napari_intrinsic.noise.neighbours import Neighbours, improved
from napari_intrinsic.noise.observation import Observation, observations
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.progress import allow_cancel, share_of, span
from napari_intrinsic.stacks.tiling import WHOLE, Tile, Tiling, tiles

# Pixels beyond the halo change a tile only by rounding. Aligned tiles share their pyramids.
TILING = {1: Tiling(2_900_000, halo=96, align=32), 3: Tiling(1_900_000, halo=96, align=32)}
"""How a plane with so many colours is cut up."""

_NO_DATA = 1e7  # In σ. Further from the rest, float32 holds no noise, and a value is a marker.
_BLOCK_LEVELS = 3  # Local means are taken over blocks of 2³ pixels a side, then smoothed.


def remove_noise(
    plane: np.ndarray,
    valid: np.ndarray,
    profile: NoiseProfile,
    *,
    strength: float = 1.0,
    model: ModelLike = "noise",
    tile: Tile = WHOLE,
    near: Neighbours | None = None,
) -> np.ndarray:
    """Return a clean copy of a plane (C, H, W), or of one `tile` of its `TILING`.

    Invalid pixels have no effect on the others, and keep their values.
    """
    allow_cancel()
    if profile.sigma and len(profile.curves) != len(plane):
        kinds = ["a grey", "a colour"][:: 1 if len(plane) > 1 else -1]
        raise InputError(
            "The noise profile is that of {} image, but this is {} one.".format(*kinds)
        )
    if not profile.sigma or not strength:
        return plane.copy()
    model, clean = resolve(model, "noise"), np.empty_like(plane)
    valid = valid & _holds_data(plane, profile)
    parts = tiles(valid.shape, *TILING[len(plane)]) if tile == WHOLE else [WHOLE]
    for index, (outer, own, inner) in enumerate(parts):
        if valid[own].any():
            with share_of(index, len(parts)):
                filled = mirror_into_gaps(plane[:, *outer], valid[outer])
                others = near and near.within(outer)
                clean[:, *own] = _denoise_tile(filled, others, profile, strength, model)[:, *inner]
    if not valid.all():
        np.copyto(clean, plane, where=~valid)
    return clean


def _holds_data(plane: np.ndarray, profile: NoiseProfile) -> np.ndarray | np.bool_:
    """Leave out no-data values, such as -3.4e38."""
    centre = profile.curves[0].levels[0]
    reach = _NO_DATA * np.sqrt(max(max(curve.variances) for curve in profile.curves))
    low, high = np.float64(centre - reach), np.float64(centre + reach)
    if low < plane.min() and plane.max() < high:
        return np.True_
    return ((plane > low) & (plane < high)).all(axis=0)


def mirror_into_gaps(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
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


def cooled(plane: np.ndarray, profile: NoiseProfile) -> np.ndarray:
    """Return a plane (C, H, W) without its hot pixels."""
    colours = zip(plane, profile.curves, profile.bands, strict=True)
    return np.array(
        [without_hot_pixels(own, curve) if any(bands) else own for own, curve, bands in colours]
    )


def _denoise_tile(
    plane: np.ndarray, near: Neighbours | None, profile: NoiseProfile, strength: float, model: Model
) -> np.ndarray:
    plane = cooled(plane, profile)
    with span(0, alone := 0.6 if near else 1):
        clean = _alone(plane, profile, strength, model)
    if near:
        with span(alone, 1):
            clean = improved(plane, clean, near, profile, strength)
    for channel, noisy, curve, bands in zip(
        clean, plane, profile.curves, profile.bands, strict=True
    ):
        if not any(bands) or noisy.min() == noisy.max():
            channel[:] = noisy
        else:
            declip(channel, profile.limits, curve.scaled(min(strength, 1) ** 2))
    return clean


def _alone(plane: np.ndarray, profile: NoiseProfile, strength: float, model: Model) -> np.ndarray:
    seen = observations(plane, profile, strength)
    if profile.joint:
        with span(0.0, 0.55):
            guide = _evaluate(model, seen[0])
        with span(0.55, 1.0):
            opponent = _evaluate(
                shipped_model("noise-colour"), joint := seen[1].guided(seen[0], guide)
            )
        if model.digest != shipped_model("noise").digest:  # A user's model has the last word.
            opponent[:1] = guide
        clean = from_opponent(joint.restored(opponent))
    else:
        clean = plane.copy()
        for colour, one in seen.items():
            with share_of(colour, len(plane)):
                clean[colour] = one.restored(_evaluate(model, one))[0]
    return clean


def _evaluate(model: Model, seen: Observation) -> np.ndarray:
    """Return the clean planes, in the units of the observation."""
    everywhere = np.broadcast_to(True, seen.observed.shape[1:])
    if model.noise_map:
        return model.predict(seen.observed, everywhere, seen.conditions)[0]
    # The thesis's models, and cascades of the first release, need noise that is even.
    noisy = seen.observed[:1]
    stable = seen.curve.stabilise(noisy)
    values, weights = model.predict(stable, everywhere, seen.conditions)
    if model.constraints:
        from napari_intrinsic.solver.reconstruct import reconstruct  # It is slow to import.

        values = reconstruct(model.filters(stable), values, weights)[np.newaxis]
    # Their errors grow with the contrast. Where more went than noise explains, some is given back.
    power = _local_mean(np.square(stable - values))
    clean = seen.curve.restore(values + (stable - values) * (1 - 1 / np.maximum(power / 2, 1)))
    if not seen.curve.even:  # Averaging on a curved scale moves the local means.
        trust = 1 / seen.curve.variance(_local_mean(clean)).astype(np.float32)
        clean += _local_mean(trust * (noisy - clean)) / _local_mean(trust)
    return clean


def _local_mean(planes: np.ndarray) -> np.ndarray:
    blocks = ndimage.gaussian_filter(shrink_by(planes, _BLOCK_LEVELS), 1.5, axes=(1, 2))
    return enlarge(blocks, planes.shape[1:], _BLOCK_LEVELS)
