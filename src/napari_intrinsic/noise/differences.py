"""Measure noise by the differences between neighbouring planes, which texture cannot fool.

Whatever changes in the scene adds to them. So they may always lower the estimate from single
planes, but raise it only where nothing except noise can explain them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from napari_intrinsic.engine.bands import SHARES, WHITE, band_map
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.estimate import (
    Law,
    assemble,
    cooled_patches,
    profile_of,
    sample_laws,
    spectrum,
)
from napari_intrinsic.noise.evidence import TINY, blocks_of
from napari_intrinsic.noise.patches import LARGE, SMALL, cosine_power
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.sample import Sample

INDEPENDENT = 0.1
"""Noise that is less correlated than this between planes is taken to be each plane's own."""

_BANDS = np.eye(len(SHARES), dtype=np.float32)[band_map(LARGE).ravel()]
_BANDS[0] = 0
_COUNTS = _BANDS.sum(axis=0)
_MEDIANS = chdtri(_COUNTS, 0.5) / _COUNTS  # Of the power of white noise in each band.
_FINE = np.s_[:3]
_FLAT = 1.6  # From one octave of the spectrum to the next, where no change of the scene shows.
_STEADY, _CLEARLY = 1.12, 1.2  # Ratios of power that chance does not reach.
_FEWEST_PATCHES, _MOST_PATCHES = 32, 512
_SLACK = 1.1  # For the chance in one bin's estimate.


class Across(NamedTuple):
    """A stack's noise, and how it is correlated from one plane to the next.

    The planes are `related` if they show much the same.
    """

    profile: NoiseProfile
    correlation: float = 0.0
    related: bool = False


def band_powers(patches: np.ndarray) -> np.ndarray:
    """Return the mean power in each band of large patches (n, 16, 16), as (n, 6)."""
    # As a stack of small products this leaves BLAS's threads alone.
    return (cosine_power(patches.astype(float))[:, np.newaxis] @ (_BANDS / _COUNTS))[:, 0]


def usual_powers(powers: np.ndarray) -> np.ndarray:
    """Average `band_powers` over patches, passing over those few that hold something else."""
    return np.median(powers, axis=0) / _MEDIANS


def curvature(before: np.ndarray, own: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the second difference, with the noise of one plane. The two sides may be one plane."""
    sides = (before - own) + (after - own)
    return sides / np.float32(np.sqrt(8 if np.array_equal(before, after) else 6))


def measure_across(small: np.ndarray, large: np.ndarray, pixels: np.ndarray) -> Across:
    """Measure the noise of patches (3, n, C, size, size), from runs of three planes."""
    large = large[:, :: 1 + large.shape[1] // _MOST_PATCHES]
    alone = profile_of(Sample(small[1], large[1], pixels, pixels[:1]))
    if not (alone.measured and small.size and large.size):
        return Across(alone)
    if alone.sigma:
        small, large = (np.array([cooled_patches(p, alone) for p in n]) for n in (small, large))
    laws, joint = sample_laws(Sample(small[1], large[1], pixels, pixels[:1]))
    if joint:
        small, large = to_opponent(small, 2), to_opponent(large, 2)
    means = small.mean(axis=(3, 4), dtype=float)
    chance = curvature(*small).var(axis=(2, 3), dtype=float).mean(axis=0) / SMALL**2
    differing, varying = np.var(means[0] - means[1], axis=0), means[1].var(axis=0)
    if differing.sum() > np.sum(varying + 1.5 * chance):
        return Across(alone)
    rough = [_unit(law, large[1, :, 0 if joint else at]) for at, law in enumerate(laws)]
    evened = [large[:, :, at] / unit for at, unit in enumerate(rough)]
    correlation = max(map(_correlation, laws, evened))
    if correlation > INDEPENDENT:
        return Across(alone, correlation, True)
    laws = list(map(_revised, laws, np.moveaxis(small, 2, 0), evened))
    return Across(assemble(laws, joint, alone.limits, pixels), 0.0, True)


def _unit(law: Law, patches: np.ndarray) -> np.ndarray:
    variances = np.interp(patches.mean(axis=(1, 2)), law.evidence.levels, law.variances)
    return np.sqrt(variances)[:, None, None]


def _correlation(law: Law, large: np.ndarray) -> float:
    """Shared noise makes the next plane differ less than the one after, and than the law says."""
    near, far = (
        usual_powers(band_powers(large[0] - large[step]))[_FINE].mean() / 2 for step in (1, 2)
    )
    if not law.found:
        return 0.0
    missing = 1 - near / law.bands[_FINE].mean()
    # Under smooth interpolation the correlation two planes apart is the fourth power of it.
    steps = np.linspace(0, 1, 11)
    by_distance = np.interp(far / near, np.polyval([1, 1, 1, 1], steps), steps) if near else 1
    return float(max(min(missing, by_distance), 0))


def _revised(law: Law, small: np.ndarray, large: np.ndarray) -> Law:
    """Correct one plane's law by its runs of patches, of which the large are over the law's σ."""
    before, own, after = large
    changes, means = band_powers(curvature(*large)), band_powers(before + own + after) / 3
    plainest = np.argsort(means[:, 3:5].sum(axis=1))[: max(len(own) // 2, _FEWEST_PATCHES)]
    if not (powers := usual_powers(changes[plainest])).all():
        return law
    bands, middle = spectrum(powers), np.s_[3:5]
    flat = powers[3] < _FLAT * powers[:2].max() and powers[4:].max() < _FLAT * powers[3]
    # What moves or fades differs more between the two sides than the middle does from them.
    sides = usual_powers(band_powers(before - after)[plainest]) / 2
    steady = sides[middle] @ SHARES[middle] < _STEADY * powers[middle] @ SHARES[middle]
    plain = usual_powers(means[plainest])[3] < _FLAT * powers[3]
    trusted = flat and steady and (plain or tuple(bands) == WHITE)
    if not trusted:
        bands = spectrum(np.minimum(law.bands, _SLACK * powers))
    blocks = blocks_of(curvature(*small), law.evidence.members)
    measured = blocks.var(axis=(2, 3), ddof=1, dtype=float).mean(axis=1)
    measured /= bands[band_map(TINY).ravel()[1:]].mean()
    missed = trusted and powers @ SHARES > _CLEARLY
    highest = law.variances * (_SLACK * (powers @ SHARES) if missed else 1)
    if trusted and not law.found:
        highest = np.full_like(highest, np.inf)
    variances = measured.clip(1e-3 * np.median(measured[measured > 0]), highest)
    return law._replace(variances=variances, bands=bands, found=law.found or bool(trusted))
