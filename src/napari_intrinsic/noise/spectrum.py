"""Tell the noise in a plane from its texture.

The flattest patches give a rough bound on the noise in each band. Experts, trained on
scenes with known noise, then estimate how much noise there really is.
"""

from functools import cache

import numpy as np

from napari_intrinsic.engine.bands import SHARES, band_map
from napari_intrinsic.models.shipped import shipped_model
from napari_intrinsic.noise.patches import blockiness, cosine_power
from napari_intrinsic.parallel import in_threads

PATCH = 16
LARGEST = 4
"""The most by which the noise's amplitude may exceed that in the flattest patches."""

_FLATTEST = (0.03, 0.15, 0.5)  # The bound comes from the middle one of these shares.
_FEWEST = 6
_HALF = np.add.outer(np.arange(PATCH), np.arange(PATCH)).ravel() % 2
_PEAK = 5  # Times the median of a band.
# As its share of the finest octave's power falls through these, noise is more and more left in.
_FADING = (0.33, 0.5)
_KURTOSIS = (
    25  # The evidence that is 0 for Gaussian differences between pixels, and more for edges.
)
_TALLEST = 1e7  # Beyond this float32 cannot hold unit noise, and fourth powers overflow.
_ROUNDING = 1e-8  # Patches come with a variance near 1, unless they are constant.
_WHITE_WITHIN = 0.2  # Of the log variance, in every band.


@cache
def _band_means() -> np.ndarray:
    """Return (2, 256, 6): the average over each band, for two interleaved halves of it."""
    member = band_map(PATCH).reshape(-1, 1) == np.arange(len(SHARES))
    member[0] = False
    masks = np.stack([member & np.equal(_HALF, side)[:, None] for side in (0, 1)])
    return (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)


def band_variances(patches: np.ndarray) -> np.ndarray:
    """Return the mean power of (n, 16, 16) patches in each band."""
    return cosine_power(patches).mean(axis=0) @ _band_means().mean(axis=0)


def describe(patches: np.ndarray, joint: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a bound on each band's variance, and the evidence that the experts weigh.

    Both have a row for each plane of the patches (n, C, 16, 16). With `joint`, the second
    and third planes are chroma. No evidence depends on the patches' scale.
    """
    patches = patches.clip(-_TALLEST, _TALLEST)
    described = in_threads(lambda plane: _describe_plane(patches[:, plane]), patches.shape[1])
    bounds, evidence = map(np.array, zip(*described, strict=True))
    chroma = joint * (np.arange(len(bounds)) > 0)
    variances = np.log(bounds @ SHARES)
    # Brightness and chroma noise come together, so each is evidence of the other.
    other = joint * np.where(chroma, variances[0], variances[-1]) - joint * variances
    evidence = np.column_stack([evidence, chroma, np.full(len(bounds), joint), other / 2])
    return bounds, evidence.clip(-8, 8).astype(np.float32)


def _floor(power: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Average each half of each band over the patches chosen for it, without its peaks.

    Stripes and grids fill every patch, but only a few coefficients.
    """
    means = np.where(_HALF, *(power[patches].mean(axis=0, dtype=float) for patches in chosen[::-1]))
    bands = (means[members] for members in _band_means().sum(axis=0).T > 0)
    return np.array([np.minimum(band, _PEAK * np.median(band)).mean() for band in bands])


def _describe_plane(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measure patches (n, 16, 16).

    They are ranked by one half of their coefficients and measured by the other, so that
    pure noise is measured without bias.
    """
    power = cosine_power(patches)
    totals = power.sum(axis=1)
    varied = totals >= 1e-8 * totals.mean()  # JPEG leaves much chroma constant.
    if not varied.all():
        patches, power = patches[varied], power[varied]
    power += np.float32(1e-8 * totals.mean() / PATCH**2 + 1e-15)
    # As a stack of small products this leaves BLAS's threads alone, which would go on spinning.
    halves = (power[:, np.newaxis] @ _band_means()[:, np.newaxis])[:, :, 0]
    ranks = np.argsort(np.log(halves) @ np.sqrt(SHARES), axis=1)[::-1]
    counts = [max(round(share * len(patches)), _FEWEST) for share in _FLATTEST]
    floors = np.array([_floor(power, ranks[:, :count]) for count in counts])
    bound, flat = floors[1], ranks[:, : counts[1]].ravel()
    variance = bound @ SHARES
    relative = power[flat] / bound[band_map(PATCH).ravel()].astype(np.float32)
    whitened = halves.mean(axis=0) / bound @ SHARES
    differences = np.square(np.diff(patches[flat], axis=2) / np.float32(np.sqrt(variance)))
    unchanged = np.mean(differences < 1e-6)
    differences += 1e-6
    return bound, np.r_[
        np.log(bound / variance),
        np.log(floors[[0, 2]] / bound).ravel(),
        np.log(np.quantile(whitened, [0.02, 0.1, 0.3, 0.7])),
        # Gaussian noise is the same everywhere, and has neither spikes nor flat runs.
        np.log(whitened[flat]).std() * 3,
        np.log(np.mean(relative**2) / np.mean(relative) ** 2 / 3),
        np.log(np.mean(relative)),
        np.log(np.mean(differences**2) / np.mean(differences) ** 2 / 3),
        np.log(np.mean(np.sqrt(differences)) ** 2 / np.mean(differences) * np.pi / 2) * 3,
        unchanged * 3,
        np.log(blockiness(patches[::2])) * 3,
        np.log1p(patches.mean(axis=(1, 2)).var() / variance) / 3,
        np.log(len(patches) / 1000) / 3,
    ]


def estimate_bands(patches: np.ndarray, joint: bool) -> np.ndarray:
    """Estimate the variance in each band, (C, 6), from patches (n, C, 16, 16) of even noise."""
    if not len(patches):
        return np.zeros((patches.shape[1], len(SHARES)))
    bounds, evidence = describe(patches, joint)
    # An ensemble gives log(1 + amplitude / bound), as JPEG hides noise from the flattest patches.
    members, _ = shipped_model("noise-level").predict(
        evidence.T[:, None], np.ones((1, len(bounds)), bool)
    )
    median = np.median(members.reshape(-1, len(SHARES), len(bounds)), axis=0)
    bands = bounds * np.expm1(median.T).clip(0.02, LARGEST) ** 2
    # No photograph has Gaussian detail that is white up to the finest octave: that is noise.
    plain = (np.ptp(np.log(bounds[:, :4]), axis=1) < _WHITE_WITHIN) & (
        np.abs(evidence[:, _KURTOSIS]) < 0.2
    )
    level = np.maximum(bands[:, :3].mean(axis=1), 0.9 * bounds[:, :3].mean(axis=1))
    bands[plain] = level[plain, None]
    # Where the ensemble finds mostly correlated Gaussian noise, a low ratio would leave streaks.
    ratio = bands[:, :4].sum(axis=1) / bounds[:, :4].sum(axis=1)
    sure = (np.abs(evidence[:, _KURTOSIS]) < 0.1) & (ratio > 0.5) & (bands[:, 3] > 4 * bands[:, 2])
    bands[sure] *= np.maximum(1.05 / ratio[sure, None], 1)
    variances = (bands @ SHARES)[:, None]
    white = np.abs(np.log(bands / variances)).max(axis=1, keepdims=True) < _WHITE_WITHIN
    # Equal differences come from a smooth slope, whose cosine spectrum only looks white.
    variances[evidence[:, _KURTOSIS] < -0.7] = 0
    fine = bands[:, :3].sum(axis=1, keepdims=True) / bounds[:, :3].sum(axis=1, keepdims=True)
    return (
        np.where(white, variances, bands)
        * np.interp(fine, _FADING, (0, 1))
        * (variances > _ROUNDING)
    )
