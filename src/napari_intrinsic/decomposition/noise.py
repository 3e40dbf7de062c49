"""The noise layer of a decomposition, to which dead pixels do not belong."""

from typing import Any, Literal

import numpy as np

from napari_intrinsic.engine.bad_pixels import find_bad_pixels
from napari_intrinsic.engine.exposure import colour_sum
from napari_intrinsic.noise.profile import measure_noise
from napari_intrinsic.noise.removal import remove_noise
from napari_intrinsic.noise.survey import survey_noise
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece

Noise = Literal["auto", "off"] | float

_DEAD = 8  # Standard deviations of the noise, below the neighbours.


def denoised(
    piece: Piece, plane: np.ndarray, valid: np.ndarray, noise: Noise
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a piece's clean plane, and its noise and noise profile. `plane` is used up."""
    profile = None
    if noise != "off":
        sigma = None if noise == "auto" else float(noise)
        profile = piece.blocks.get("rough") or measure_noise(plane, valid, sigma)
        alive = _without_dead_pixels(plane, valid, profile.sigma)
        if "profile" in piece.blocks:
            profile = piece.blocks["profile"]
        elif not np.array_equal(alive, valid):
            profile = measure_noise(plane, alive, sigma)
    if profile is None or not profile.sigma:
        return plane, {"noise": np.zeros(plane.shape, np.float32), "noise_profile": profile}
    clean = remove_noise(plane, alive, profile, tile=piece.tile)

    def keep_noise(rows: slice) -> None:
        with np.errstate(invalid="ignore"):
            plane[:, rows] -= clean[:, rows]
        np.copyto(plane[:, rows], 0, where=~alive[rows])

    in_bands(keep_noise, valid.shape)
    return clean, {"noise": plane, "noise_profile": profile}


def survey_noise_twice(driver: Driver, noise: Noise) -> dict[str, Any]:
    """Return what `denoised` needs for tiles: the profile with the dead pixels, and without."""
    if noise == "off":
        return {}
    sigma = None if noise == "auto" else float(noise)
    with span(0, 0.5):
        rough = survey_noise(driver, sigma)
    with span(0.5, 1):
        return {"rough": rough, "profile": survey_noise(driver, sigma, _living, rough=rough)}


def _living(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    plane, valid = piece.pixels()
    return plane, _without_dead_pixels(plane, valid, piece.blocks["rough"].sigma)


def _without_dead_pixels(plane: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """Narrow `valid` by lone black pixels that are too dark for noise of this σ to explain."""
    total = colour_sum(plane)
    lone, around = find_bad_pixels(valid & (total > 0))
    alive = valid.copy()
    alive[lone] &= np.median(total[around], axis=0) < _DEAD * sigma * len(plane)
    return alive
