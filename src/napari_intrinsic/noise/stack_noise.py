"""The noise of one channel of a stack, measured on a bounded sample of its planes."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

import numpy as np

from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.differences import Across, band_powers, curvature, measure_across
from napari_intrinsic.noise.estimate import holding_data, measure_noise
from napari_intrinsic.noise.fixed_pattern import FEWEST_PLANES, FixedPattern
from napari_intrinsic.noise.neighbours import unpadded
from napari_intrinsic.noise.observation import PHOTON_FLOOR
from napari_intrinsic.noise.patches import LARGE, Census, Drawn
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.sample import draw
from napari_intrinsic.stacks.axes import Index

_SAME_LEVEL = 1.15  # In variance. A plane within this factor has the stack's law as it is.
_QUIET, _OF_PURE_NOISE = 0.3, 0.915  # A quantile of patches' power, and its value for noise alone.
_PATCHES_A_SIDE = 12


@dataclass(frozen=True)
class Sampled:
    """The patches of some planes by their place, and the sums of the even and of the odd ones."""

    drawn: Mapping[Index, list[Drawn]] = field(default_factory=dict)
    sums: tuple[np.ndarray | float, ...] = (0.0, 0.0)

    @classmethod
    def of(cls, place: Index, plane: np.ndarray, valid: np.ndarray, runs: int) -> Self:
        """Sample a plane of one of so many runs. All planes have the same lattice."""
        if is_blank(plane, valid):
            return cls()
        drawn = draw(plane, valid, Census(runs * valid.size, 0))
        sums = np.where(valid, plane, np.nan).astype(float), 0.0
        return cls({place: drawn}, sums[::-1] if sum(place) % 2 else sums)

    def __add__(self, other: Self) -> Self:
        sums = tuple(map(operator.add, self.sums, other.sums))
        return type(self)({**self.drawn, **other.drawn}, sums)


def is_blank(plane: np.ndarray, valid: np.ndarray) -> bool:
    """Say whether each colour of a plane has at most one value on the valid pixels."""
    first = plane.reshape(len(plane), -1)[:, valid.argmax(), None, None]
    return not ((plane != first) & valid).any()


@dataclass(frozen=True)
class StackNoise:
    """The law that the planes of a channel share, and each colour's fixed pattern."""

    across: Across
    patterns: tuple[FixedPattern | None, ...] = ()

    @classmethod
    def of(cls, runs: Sequence[Sequence[Index]], sampled: Sampled) -> Self:
        """Measure the noise, given the places of the runs of three planes that were sampled."""
        found = [
            [sampled.drawn[at] for at in run] for run in runs if sampled.drawn.keys() >= {*run}
        ]
        if not found:
            return cls(Across(NoiseProfile()))
        small, large = (_common([[one[part] for one in run] for run in found]) for part in (0, 1))
        across = measure_across(small, large, np.concatenate([run[1][2].values for run in found]))
        law, counts = across.profile, np.bincount([sum(at) % 2 for at in sampled.drawn], None, 2)
        if not law.sigma or across.correlation or counts.min() < FEWEST_PLANES:
            return cls(across)
        halves = np.stack([*map(np.divide, sampled.sums, counts)], axis=1, dtype=np.float32)
        patterns = (
            FixedPattern.of(own, curve.scaled(1 / counts.sum())) if any(bands) else None
            for own, curve, bands in zip(halves, law.curves, law.bands, strict=True)
        )
        return cls(across, tuple(patterns))

    def remove_pattern(self, plane: np.ndarray, valid: np.ndarray) -> None:
        """Take the fixed pattern out of a plane (C, H, W), in place, unless that is blank."""
        if self.patterns and not is_blank(plane, valid):
            for colour, pattern in zip(plane, self.patterns, strict=True):
                if pattern:
                    pattern.remove(colour, valid)

    def profile(
        self, plane: np.ndarray, valid: np.ndarray, near: Mapping[Index, np.ndarray | None]
    ) -> NoiseProfile:
        """Return the law at the level of one plane, given the `padded` ones around it.

        The level moves only as far as the plane's finest detail and its own estimate agree. Planes
        that show different things have their own estimates, unless those miss the noise.
        """
        law, correlation, related = self.across
        if not law.sigma:
            return measure_noise(plane, valid)
        beside = [one for at, one in near.items() if abs(sum(at)) == 1 and one is not None]
        level = _level(law, plane, valid, [] if correlation else beside)
        if (fits := 1 / _SAME_LEVEL < level < _SAME_LEVEL) and related:
            return law
        own = measure_noise(plane, valid)
        if not related:
            return law if fits and not own.sigma else own
        pixels = plane[:, ::8, ::8][:, valid[::8, ::8]]
        agreed = np.median([1, level, _fine_power(own, pixels) / _fine_power(law, pixels)])
        return law.scaled(float(agreed)) if own.sigma or level > 1e-4 else own


def _common(runs: list[list[Drawn]]) -> np.ndarray:
    """Return the patches (3, n, C, size, size) that all three planes of their run have."""
    parts = []
    for run in runs:
        places = reduce(np.intersect1d, (one.places for one in run))
        parts.append(np.hstack([one.values[np.isin(one.places, places)] for one in run]))
    return np.array(np.split(holding_data(np.concatenate(parts)), 3, axis=1))


def _fine_power(profile: NoiseProfile, pixels: np.ndarray) -> float:
    """Return the usual variance in the finest octave, at the levels of pixels (C, n)."""
    colours = zip(profile.curves, profile.bands, pixels, strict=False)
    return sum(np.median(c.variance(own)) * np.mean(bands[:3]) for c, bands, own in colours)


def _falling(curve: NoiseCurve, levels: np.ndarray) -> np.ndarray:
    """Return the variance, which with fewer photons goes on falling below the curve's levels."""
    return (curve.variance(levels) - curve.gain * (curve.levels[0] - levels).clip(0)).clip(0)


def _level(
    law: NoiseProfile, plane: np.ndarray, valid: np.ndarray, beside: Sequence[np.ndarray]
) -> float:
    """Return the power of the finest detail that a plane does not share, over the law's."""
    if min(valid.shape) < LARGE:
        return 1.0
    rows, columns = (
        np.linspace(0, n - LARGE, min(n // LARGE + 1, _PATCHES_A_SIDE), dtype=int)[:, None]
        + np.arange(LARGE)
        for n in valid.shape
    )
    places = rows[:, None, :, None], columns[None, :, None, :]
    own = plane[:, *places]
    kept = valid[places].all(axis=(2, 3)) & (own != own[..., :1, :1]).any(axis=(0, 3, 4))
    if not kept.any():
        return 1.0
    own, sides = own[:, kept], [unpadded(one)[:, *places][:, kept] for one in beside]
    views = [own, curvature(sides[0], own, sides[-1])] if sides else [own]
    powers = [band_powers(np.concatenate(view))[:, :3].mean(axis=1) for view in views]
    found = np.min(powers, axis=0).reshape(len(own), -1).sum(axis=0)
    colours = list(zip(law.curves, law.bands, own.mean(axis=(2, 3)), strict=True))
    expected = sum(_falling(curve, means) * np.mean(bands[:3]) for curve, bands, means in colours)
    floor = sum(PHOTON_FLOOR * curve.gain**2 for curve in law.curves)
    return float(np.quantile((found / _OF_PURE_NOISE + floor) / (expected + floor), _QUIET))
