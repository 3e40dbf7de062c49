"""The noise layer of a decomposition, to which dead pixels do not belong."""

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from napari_intrinsic.engine.bad_pixels import find_bad_pixels
from napari_intrinsic.engine.exposure import colour_sum
from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.noise.along import neighbours_of
from napari_intrinsic.noise.options import NoiseOptions, Sigma, dark_level
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import remove_noise
from napari_intrinsic.noise.stripes import Stripes
from napari_intrinsic.noise.survey import survey_noise
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece

Noise: TypeAlias = Literal["auto", "off"] | Sigma

_DEAD = 8  # Standard deviations of the noise, below the neighbours.


def checked_noise(noise: Noise, stripes: Stripes | None) -> NoiseOptions:
    """Check those two arguments of `decompose`. "off" is a σ of 0."""
    if isinstance(noise, str) and noise in ("auto", "off"):
        return NoiseOptions.of(None if noise == "auto" else 0, stripes)
    if noise is None or (isinstance(noise, str) and not noise.endswith(".json")):
        kind = InputTypeError if noise is None else InputError
        raise kind(
            f"noise must be 'auto', 'off', a standard deviation or a profile, not {noise!r}."
        )
    return NoiseOptions.of(noise, stripes, "noise")


def denoised(
    piece: Piece, plane: np.ndarray, valid: np.ndarray, options: NoiseOptions
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a piece's clean plane, and its noise and noise profile. `plane` is used up."""
    if options == NoiseOptions(0):
        return plane, {"noise": np.zeros(plane.shape, np.float32), "noise_profile": NoiseProfile()}
    profile = piece.blocks.get("rough") or options.profile(piece, plane, valid)
    alive = _without_dead_pixels(plane, valid, profile.sigma)
    if "profile" in piece.blocks:
        profile = piece.blocks["profile"]
    elif not np.array_equal(alive, valid):
        profile = options.profile(piece, plane, alive)
    clean = remove_noise(plane, alive, profile, tile=piece.tile, near=neighbours_of(piece))
    noise = piece.values() if options.stripes or "stack_noise" in piece.blocks else plane

    def keep_noise(rows: slice) -> None:
        with np.errstate(invalid="ignore"):
            noise[:, rows] -= clean[:, rows]
        np.copyto(noise[:, rows], 0, where=~valid[rows])

    in_bands(keep_noise, valid.shape)
    return clean, {"noise": noise, "noise_profile": profile.shifted(dark_level(piece))}


def survey_noise_twice(driver: Driver, options: NoiseOptions) -> dict[str, Any]:
    """Return what `denoised` needs for tiles: the profile with the dead pixels, and without."""
    if options == NoiseOptions(0):
        return {}
    with span(0, 0.5):
        rough = survey_noise(driver, options)
    with span(0.5, 1):
        living = partial(_living, options)
        return {"rough": rough, "profile": survey_noise(driver, options, living, rough=rough)}


def _living(options: NoiseOptions, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    plane, valid = options.pixels(piece)
    return plane, _without_dead_pixels(plane, valid, piece.blocks["rough"].sigma)


def _without_dead_pixels(plane: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """Narrow `valid` by lone black pixels that are too dark for noise of this σ to explain."""
    total = colour_sum(plane)
    lone, around = find_bad_pixels(valid & (total > 0))
    alive = valid.copy()
    alive[lone] &= np.median(total[around], axis=0) < _DEAD * sigma * len(plane)
    return alive
