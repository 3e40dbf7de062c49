"""What a sensor adds to every plane alike: hot pixels, and an offset of each pixel's own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.bands import WHITE
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.differences import band_powers, usual_powers
from napari_intrinsic.noise.hot_pixels import without_hot_pixels
from napari_intrinsic.noise.patches import LARGE, Census, draw_patches
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import remove_noise
from napari_intrinsic.progress import span

FEWEST_PLANES = 3
"""In each of the two means."""

_WHITE_WITHIN = 1.5  # Optics leave far less in the finest diagonal band than in the two beside it.
_CHANCE = 0.5  # Of the variance that the planes' own noise leaves in their mean.
_FEWEST_PATCHES = 8


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """One colour's offsets (H, W), if it has any, and the flat index of each hot pixel."""

    offsets: np.ndarray | None
    hot: np.ndarray

    @classmethod
    def of(cls, halves: np.ndarray, curve: NoiseCurve) -> Self:
        """Find it in two means (2, H, W) of separate planes, given the noise left in their mean."""
        valid = np.isfinite(halves).all(axis=0)
        halves = np.where(valid, halves, np.float32(curve.levels[0]))
        # A cosmic ray is in one half only.
        both, chance = halves.min(axis=0), (halves[0] - halves[1]) / 2
        whole = _raised(curve.scaled(2), _white_variance(halves.mean(axis=0), chance, valid)[0])
        cool = without_hot_pixels(both, whole)
        if (hot := cool != both).any():  # Beside a gap, a pixel's surroundings are not known.
            hot &= ndimage.minimum_filter(valid, 5)
        mean = np.where(hot, cool, halves.mean(axis=0))
        fixed, rest = _white_variance(mean, np.where(hot, 0, chance), valid)
        if not fixed:
            return cls(None, np.flatnonzero(hot))
        whole = NoiseCurve((curve.levels[0],), (fixed + rest,))
        with span(0, 0):
            [scene] = remove_noise(mean[np.newaxis], valid, NoiseProfile(1, (whole,), (WHITE,)))
        return cls((mean - scene) * np.float32(fixed / (fixed + rest)), np.flatnonzero(hot))

    def remove(self, plane: np.ndarray, valid: np.ndarray) -> None:
        """Take it out of a plane (H, W), in place. Hot pixels get the mean of those beside them."""
        if self.offsets is not None:
            np.subtract(plane, self.offsets, out=plane, where=valid)
        y, x = np.divmod(self.hot[valid.flat[self.hot]], plane.shape[1])
        beside = (
            np.add.outer([-1, 0, 0, 1], y).clip(0, len(plane) - 1),
            np.add.outer([0, -1, 1, 0], x).clip(0, plane.shape[1] - 1),
        )
        known = valid[beside] & ~np.isin(np.ravel_multi_index(beside, plane.shape), self.hot)
        sums, counts = np.where(known, plane[beside], 0).sum(axis=0), known.sum(axis=0)
        plane[y, x] = np.where(counts, sums / np.maximum(counts, 1), plane[y, x])


def _raised(curve: NoiseCurve, variance: float) -> NoiseCurve:
    return replace(curve, variances=tuple(variance + own for own in curve.variances))


def _white_variance(mean: np.ndarray, chance: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """Return the variance of a pattern that no lens could form, or 0; and that due to chance.

    `chance` is like the mean, but without all that the planes share.
    """
    planes = np.array([mean, chance])
    patches = draw_patches(planes, valid, LARGE, Census.of(planes, valid)).values
    if len(patches) < _FEWEST_PATCHES:
        return 0.0, 0.0
    whole, rest = map(band_powers, patches.swapaxes(0, 1))
    plain = np.argsort(whole[:, 3:5].sum(axis=1))[: len(whole) // 2]
    whole, rest = usual_powers(whole[plain]), usual_powers(rest[plain])
    *beside, diagonal = (whole - rest)[:3]
    found = diagonal > _CHANCE * rest[2] and min(beside) < _WHITE_WITHIN * diagonal
    return float(diagonal) if found else 0.0, float(rest[2])
