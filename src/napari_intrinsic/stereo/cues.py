"""What tells the true lights from others that explain the images as well.

For any 3 × 3 matrix A, normals ``A·b`` and lights ``A⁻ᵀ·l`` give the same matte images. A cue
is a function of A whose misfits are small at the true one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_intrinsic.stereo.lights import CAMERA, length, unit

_HIGHLIGHTS_A_LAMP = 6


@dataclass(frozen=True, eq=False)
class Cue:
    """Misfits as a function of the matrix, and how far to trust them.

    Attributes
    ----------
    votes
        How many independent measurements the cue is worth. Its errors are shared by
        neighbours, so this is far below the number of its misfits.
    least_scale
        Misfits are judged against their median size plus this.
    groups
        Along the misfits' last axis, which share a median. By default, all.
    shares
        Along that axis, the relative weight of each.
    """

    misfit: Callable[[np.ndarray], np.ndarray]
    votes: float
    least_scale: float
    groups: Any = 0
    shares: Any = 1.0

    def weights(self, misfit: np.ndarray) -> np.ndarray:
        """Return the roots of Cauchy's weights. A cue that fits tightly thus counts for more."""
        scale = self.least_scale + medians(np.abs(misfit), self.groups)
        shares = np.broadcast_to(self.shares, misfit.shape)
        return np.sqrt(self.votes * shares / shares.sum() / (scale**2 + misfit**2))


def medians(values: np.ndarray, groups: Any) -> np.ndarray:
    """Return, for each place along the last axis, the median of its group."""
    groups = np.broadcast_to(groups, values.shape[-1:])
    out = np.empty(len(groups))
    for group in np.unique(groups):
        out[groups == group] = np.median(values[..., groups == group])
    return out


def moved_lights(lights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the lights that go with normals multiplied by the matrix."""
    return lights @ np.linalg.inv(matrix)


def curl_rows(squares: np.ndarray, scales: np.ndarray, aspect: float) -> np.ndarray:
    """Return a row for each square of (4, squares, 3) normals, for the test of integrability.

    With ``a1, a2, a3`` the rows of the true matrix, each is orthogonal to ``(a3 × a1, a3 × a2)``.
    `aspect` is a pixel's height over its width.

    References
    ----------
    A. Yuille and D. Snow, "Shape and albedo from multiple images using integrability", CVPR 1997.
    """
    top_left, top_right, bottom_left, bottom_right = normals = unit(squares)
    along_x = top_right + bottom_right - top_left - bottom_left
    along_y = (top_left + top_right - bottom_left - bottom_right) / aspect
    centre = normals.mean(axis=0)
    rows = np.hstack([np.cross(centre, along_y), -np.cross(centre, along_x)])
    # The largest changes are at depth edges, where no surface is integrable.
    sizes = length(rows)
    return rows / (sizes + 2 * medians(sizes, scales) + 1e-3)[:, None]


def integrability(squares: np.ndarray, scales: np.ndarray, aspect: float) -> Cue:
    """Ask for the normals of a height field. This leaves only the bas-relief ambiguity."""
    rows = curl_rows(squares, scales, aspect)

    def misfit(matrix: np.ndarray) -> np.ndarray:
        return rows @ unit(np.cross(matrix[2], matrix[:2]).ravel())

    return Cue(misfit, 90, 1e-4, scales)


def albedo_in_patches(squares: np.ndarray, scales: np.ndarray, share: float) -> Cue:
    """Albedo mostly stays as it is where the surface turns. It may change anywhere else."""

    def misfit(matrix: np.ndarray) -> np.ndarray:
        albedo = length(squares @ matrix.T)
        return np.log(albedo[:2] / albedo[:1:-1])

    return Cue(misfit, 70 * share, 1e-4, scales, 0.35**scales)


def highlights(
    values: np.ndarray, normals: np.ndarray, lights: np.ndarray, plain: np.ndarray
) -> Cue:
    """At a highlight the normal lies halfway between lamp and camera. Matte surfaces abstain.

    Highlights are sought against the `plain` normals of a fit without gloss. A fit with gloss
    would find them wherever the present lights put them, and so confirm itself.
    """
    albedo, matte = length(plain), lights @ plain.T
    excess = (values - matte) / np.outer(length(lights), albedo + 0.3 * np.median(albedo))
    # A highlight is well lit. Elsewhere, an excess is light from a neighbouring surface.
    lit = matte > 0.7 * np.outer(length(lights), albedo)
    excess = np.where(lit & np.isfinite(excess), excess, 0)
    places = np.argsort(-excess, axis=1)[:, :_HIGHLIGHTS_A_LAMP]
    shares = np.clip((np.take_along_axis(excess, places, 1).ravel() - 0.2) / 0.4, 1e-9, 1)
    peaks = normals[places]

    def misfit(matrix: np.ndarray) -> np.ndarray:
        halfway = unit(unit(moved_lights(lights, matrix)) + CAMERA)
        return (unit(peaks @ matrix.T) - halfway[:, None]).reshape(-1, 3).T[:2]

    return Cue(misfit, 30 * shares.mean(), 0.01, 0, shares)


def facing_the_camera(normals: np.ndarray) -> Cue:
    """On average a surface faces whoever photographs it. This only breaks ties."""
    spread = unit(normals)[:, :2].std(axis=0).sum()

    def misfit(matrix: np.ndarray) -> np.ndarray:
        moved = unit(normals @ matrix.T)
        # Without the spreads, flattening the surface would pass for turning it.
        return unit(moved.mean(axis=0))[:2] * spread / moved[:, :2].std(axis=0).sum()

    return Cue(misfit, 110, 1.0)


def equal_lengths(vectors_for: Callable[[np.ndarray], np.ndarray]) -> Cue:
    """Lamps are equally strong, or points equally pale, because the user says so."""

    def misfit(matrix: np.ndarray) -> np.ndarray:
        logs = np.log(length(vectors_for(matrix)))
        return logs - logs.mean()

    return Cue(misfit, 100, 0.01)
