"""Tell the noise in a plane from its texture.

The flattest tiles bound the noise from above in each band. Experts, trained on scenes
with known noise, then judge what share of that bound really is noise.
"""

from functools import cache

import numpy as np

from napari_intrinsic.models.shipped import shipped_model
from napari_intrinsic.noise.bands import SHARES, band_map
from napari_intrinsic.noise.tiles import cosine_power

TILE = 16

_FLATTEST = (0.03, 0.15, 0.5)  # The bound comes from the middle one of these shares.
_FEWEST = 6
_NEGLIGIBLE = 0.2  # A smaller share of the bound's amplitude counts as no noise.
_WHITE_WITHIN = 0.2  # Of the log variance, in every band.


@cache
def _band_means() -> np.ndarray:
    """Return (2, 256, 6): the average over each band, for two interleaved halves of it."""
    half = np.add.outer(np.arange(TILE), np.arange(TILE)).ravel() % 2
    member = band_map(TILE).reshape(-1, 1) == np.arange(len(SHARES))
    member[0] = False
    masks = np.stack([member & (half == side)[:, None] for side in (0, 1)])
    return (masks / masks.sum(axis=1, keepdims=True)).astype(np.float32)


def band_variances(tiles: np.ndarray) -> np.ndarray:
    """Return the mean power of (n, 16, 16) tiles in each band."""
    return cosine_power(tiles).mean(axis=0) @ _band_means().mean(axis=0)


def describe(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bound on each band's variance, and the evidence that the experts weigh.

    Tiles are ranked by one half of their coefficients and measured by the other, so
    that pure noise is measured without bias. No evidence depends on the tiles' scale.
    """
    power = cosine_power(tiles)
    power += np.float32(1e-7 * power.mean() + 1e-30)
    halves = power @ _band_means()
    ranks = np.argsort(np.log(halves) @ np.sqrt(SHARES), axis=1)[::-1]
    counts = [max(round(share * len(tiles)), _FEWEST) for share in _FLATTEST]
    ranked = np.take_along_axis(halves, ranks[..., None], axis=1)
    floors = np.array([ranked[:, :count].mean(axis=(0, 1)) for count in counts])
    bound, flat = floors[1], ranks[:, : counts[1]].ravel()
    variance = bound @ SHARES
    relative = power[flat] / bound[band_map(TILE).ravel()]
    whitened = halves.mean(axis=0) / bound @ SHARES
    pixels = tiles[flat]
    steps = np.square(np.diff(pixels, axis=2)) + 1e-7 * variance
    evidence = np.r_[
        np.log(bound / variance),
        np.log(floors[[0, 2]] / bound).ravel(),
        np.log(np.quantile(whitened, [0.02, 0.1, 0.3, 0.7])),
        np.log(whitened[flat]).std() * 3,
        np.log(np.mean(relative**2) / 3),
        np.log(np.mean(steps**2) / np.mean(steps) ** 2 / 3),
        np.log(np.mean(np.sqrt(steps)) ** 2 / np.mean(steps) * np.pi / 2) * 3,
        np.mean(pixels[..., 1:] == pixels[..., :-1]) * 3,
        np.log1p(tiles.mean(axis=(1, 2)).var() / variance) / 3,
        np.log(len(tiles) / 1000) / 3,
    ]
    return bound, evidence.clip(-8, 8).astype(np.float32)


def estimate_bands(tiles: np.ndarray) -> np.ndarray:
    """Estimate the noise's variance in each band from (n, 16, 16) tiles of even noise."""
    if not len(tiles):
        return np.zeros(len(SHARES))
    bound, evidence = describe(tiles)
    judged, _ = shipped_model("noise-level").predict(evidence[:, None, None], np.ones((1, 1), bool))
    bands = bound * judged.ravel().clip(0.02, 1.5) ** 2
    variance = bands @ SHARES
    if variance < _NEGLIGIBLE**2 * (bound @ SHARES):
        return np.zeros(len(SHARES))
    if np.abs(np.log(bands / variance)).max() < _WHITE_WITHIN:
        return np.full(len(SHARES), variance)
    return bands
