"""Estimate the noise of a plane from the plane alone.

An ensemble of cascades, trained on many scenes and detectors, reads the `Evidence` and gives for
each bin of brightness the noise's amplitude, skewness and spectrum.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_intrinsic.engine.bands import SHARES, WHITE
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import shipped_model
from napari_intrinsic.noise.clipping import Limits, find_limits
from napari_intrinsic.noise.colours import belong_together, to_opponent
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.evidence import BINS, Evidence, evidence_of
from napari_intrinsic.noise.hot_pixels import without_hot_pixels
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.sample import Sample

OUTPUTS = 2 + len(SHARES)
"""For each bin: log(amplitude / reference + `FLOOR`), arsinh(skewness), and each band's log."""

FLOOR = 0.08
"""Noise that is weaker than this, beside a plane's finest detail, is the same as none."""

_TAUGHT = 4.7  # No output was taught a value further from zero.
_FEWEST_PATCHES = 4
_EVEN_WITHIN, _WHITE_WITHIN = 0.2, 0.15  # The RMS of the log variance over bins, and over bands.
_LEAST_SKEWNESS = 0.15
_NO_DATA_STEP, _NO_DATA_RATIO = 1e9, 1e6  # The second is over the range of a quiet patch.
_SEARCHED = 1024  # Patches in which hot pixels are counted.
_HOT_SHARE = 2e-3  # With more hot pixels than this, the noise is measured again without them.


class Law(NamedTuple):
    """One plane's noise: its variance and skewness in each bin, and its spectrum."""

    evidence: Evidence
    variances: np.ndarray
    skewness: np.ndarray
    bands: np.ndarray
    found: bool

    @classmethod
    def of(cls, evidence: Evidence, outputs: np.ndarray) -> "Law":
        """Decode the estimator's `OUTPUTS` for each bin."""
        outputs = outputs.clip(-_TAUGHT, _TAUGHT)
        ratios = np.exp(outputs[0].astype(float)) - FLOOR
        return cls(
            evidence,
            evidence.references * np.maximum(ratios, FLOOR / 2) ** 2,
            np.sinh(outputs[1].astype(float)),
            spectrum(np.exp(np.average(outputs[2:], axis=1, weights=evidence.counts))),
            bool(np.average(ratios.clip(0, 1), weights=np.sqrt(evidence.counts)) > FLOOR),
        )


def spectrum(powers: np.ndarray) -> np.ndarray:
    """Scale the power in each band to a pixel's variance of 1. Nearly white becomes white."""
    bands = powers / (powers @ SHARES)
    return np.array(WHITE) if np.sqrt(np.log(bands) ** 2 @ SHARES) < _WHITE_WITHIN else bands


def measure_noise(plane: np.ndarray, valid: np.ndarray, sigma: float | None = None) -> NoiseProfile:
    """Return the `profile_of` a whole plane (C, H, W)."""
    return profile_of(Sample.of(plane, valid), sigma)


def profile_of(sample: Sample, sigma: float | None = None) -> NoiseProfile:
    """Describe a plane's noise: white with the given `sigma`, or else as estimated."""
    sample = sample._replace(small=holding_data(sample.small), large=holding_data(sample.large))
    if sigma is not None:
        return _known(sample, sigma)
    if len(sample.small) < _FEWEST_PATCHES:
        return NoiseProfile(
            measured=bool(len(sample.pixels) and not np.ptp(sample.pixels, axis=0).any())
        )
    if not len(sample.large):  # Between sparse spots, each large patch holds some plain black.
        fours = sample.small[: len(sample.small) // 4 * 4]
        sample = sample._replace(
            large=np.block([[fours[::4], fours[1::4]], [fours[2::4], fours[3::4]]])
        )
    profile = _estimated(sample)
    if profile.sigma:
        some = sample.small[:: 1 + len(sample.small) // _SEARCHED]
        if np.count_nonzero(cooled_patches(some, profile) != some) > _HOT_SHARE * some.size:
            small, large = (cooled_patches(part, profile) for part in (sample.small, sample.large))
            return _estimated(sample._replace(small=small, large=large))
    return profile


def holding_data(patches: np.ndarray) -> np.ndarray:
    """Leave out the patches that touch a no-data value, such as -3.4e38."""
    if not len(patches) or float(patches.max()) - float(patches.min()) <= _NO_DATA_STEP:
        return patches
    ranges = patches.max(axis=(1, 2, 3)).astype(float) - patches.min(axis=(1, 2, 3))
    kept = ranges <= max(_NO_DATA_STEP, _NO_DATA_RATIO * np.quantile(ranges, 0.1))
    return patches if kept.all() else patches[kept]


def _known(sample: Sample, sigma: float) -> NoiseProfile:
    if not sigma or not len(sample.pixels):
        return NoiseProfile()
    # Centring spares float32's digits, and leaves a constant plane at zero.
    centres = np.quantile(sample.pixels, 0.5, axis=0, method="lower")
    curves = tuple(NoiseCurve((float(centre),), (sigma**2,)) for centre in centres)
    limits, joint = find_limits(sample.small), belong_together(sample.small)
    return NoiseProfile(sigma, curves, (WHITE,) * len(curves), joint, limits)


def cooled_patches(patches: np.ndarray, profile: NoiseProfile) -> np.ndarray:
    """Return patches (n, C, size, size) without their hot pixels."""
    count, colours, size, _ = patches.shape
    strips = patches.transpose(1, 2, 0, 3).reshape(colours, size, -1)
    cooled = np.array(list(map(without_hot_pixels, strips, profile.curves)))
    return cooled.reshape(colours, size, count, size).transpose(2, 0, 1, 3)


def sample_evidence(sample: Sample) -> tuple[list[Evidence], bool]:
    """Return the evidence of each plane, and whether they are brightness and chroma."""
    patches = sample.small, sample.large
    if joint := belong_together(sample.small):
        patches = to_opponent(sample.small, 1), to_opponent(sample.large, 1)
    return evidence_of(*patches, joint=joint), joint


def evaluate(model: Model, features: Sequence[np.ndarray]) -> np.ndarray:
    """Return the median of the ensemble's outputs, as (planes, `OUTPUTS`, `BINS`)."""
    rows = np.stack(features, axis=1)
    members, _ = model.predict(rows, np.ones(rows.shape[1:], bool))
    return np.median(members.reshape(-1, OUTPUTS, len(features), BINS), axis=0).swapaxes(0, 1)


def sample_laws(sample: Sample) -> tuple[list[Law], bool]:
    """Return the estimate for each plane, and whether they are brightness and chroma."""
    evidence, joint = sample_evidence(sample)
    outputs = evaluate(shipped_model("noise-level"), [one.features for one in evidence])
    return list(map(Law.of, evidence, outputs)), joint


def _estimated(sample: Sample) -> NoiseProfile:
    return assemble(*sample_laws(sample), find_limits(sample.small), sample.pixels)


def assemble(laws: Sequence[Law], joint: bool, limits: Limits, pixels: np.ndarray) -> NoiseProfile:
    """Make the profile, given the extremes at which pixels pile up and a sample of pixels."""
    if not any(law.found for law in laws[: 1 if joint else None]):
        return NoiseProfile()
    levels = [law.evidence.levels for law in laws]
    bands = [law.bands * law.found for law in laws]
    if joint:
        # The colours share the mean curve, and each opponent plane has its factor on that.
        shared = np.mean([law.variances for law in laws], axis=0)
        weights = laws[0].evidence.counts
        factors = [np.average(np.log(law.variances / shared), weights=weights) for law in laws]
        bands = [law.bands * np.exp(factor) for law, factor in zip(laws, factors, strict=True)]
        levels, laws = [levels[0] / np.sqrt(3)], [laws[0]._replace(variances=shared)]
    fitted = [_curve(law, own, limits) for law, own in zip(laws, levels, strict=True)]
    curves = [curve for curve, _ in fitted] * (3 if joint else 1)
    low, high = (limits[end] if all(ends[end] for _, ends in fitted) else None for end in (0, 1))
    typical = [
        curve.variance(values.clip(None, curve.levels[-1])).mean() * own.any()
        for curve, values, own in zip(curves, pixels.T, bands, strict=True)
    ]
    spectra = tuple(tuple(own.tolist()) for own in bands)
    return NoiseProfile(
        float(np.sqrt(np.mean(typical))), tuple(curves), spectra, joint, (low, high)
    )


def _curve(law: Law, levels: np.ndarray, limits: Limits) -> tuple[NoiseCurve, list[bool]]:
    """Return the simplest curve that fits, and whether each limit clips Gaussian noise."""
    variances, skewness, counts = law.variances, law.skewness, law.evidence.counts
    clipped, kept = [False, False], np.ones(BINS, bool)
    reach = 2 * np.sqrt(variances.max())
    beyond = [kept if limit is None else np.abs(levels - limit) > reach for limit in limits]
    clear = beyond[0] & beyond[1]
    for end, limit in enumerate(limits):
        # Photon counts pile up at zero too. But their noise is lopsided, and fades towards it.
        clipped[end] = bool(
            limit is not None
            and clear.any()
            and abs(np.average(skewness[clear], weights=counts[clear])) < _LEAST_SKEWNESS
            and variances[-end] > 0.25 * np.median(variances[clear])
        )
        kept = kept & (beyond[end] | (not clipped[end]))
    levels, variances, skewness, counts = (a[kept] for a in (levels, variances, skewness, counts))
    lopsided = skewness > _LEAST_SKEWNESS
    gain = 0.0
    if counts[lopsided].sum() > 0.1 * counts.sum():
        gains, weights = (skewness * np.sqrt(variances))[lopsided], counts[lopsided]
        gain = float(np.quantile(gains, 0.4, weights=weights, method="inverted_cdf"))
    mean = np.average(np.log(variances), weights=counts)
    spread = np.sqrt(np.average((np.log(variances) - mean) ** 2, weights=np.sqrt(counts)))
    knots, first = np.unique(levels, return_index=True)
    if spread < _EVEN_WITHIN or len(knots) == 1:
        return NoiseCurve((float(np.median(levels)),), (float(np.exp(mean)),), gain), clipped
    return NoiseCurve(tuple(knots.tolist()), tuple(variances[first].tolist()), gain), clipped
