"""The options of denoising, checked, and what they make of a piece of a stack."""

import logging
import math
import numbers
import os
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError, logger
from napari_intrinsic.noise.estimate import measure_noise
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.stripes import Stripes, checked_stripes, remove_stripes
from napari_intrinsic.stacks.stack import Piece

Sigma: TypeAlias = float | NoiseProfile | os.PathLike[str] | str
"""The standard deviation of white noise, a profile, or the file of one."""

_NO_DATA = 1e36  # From here a value is a marker, of which not even a few could be added up.
_SAMPLES = 64  # Along each side.
_OFFSET_OVER_RANGE = 2**15  # From here float32 has under 256 levels for the range.


@dataclass(frozen=True)
class NoiseOptions:
    """What the user knows of the noise: its σ or its whole profile, and its stripes."""

    known: float | NoiseProfile | None = None
    stripes: Stripes | None = None

    @classmethod
    def of(cls, sigma: Sigma | None, stripes: Stripes | None, name: str = "sigma") -> Self:
        """Check the arguments, of which the first goes by `name`."""
        checked_stripes(stripes)
        if isinstance(sigma, os.PathLike) or (isinstance(sigma, str) and sigma.endswith(".json")):
            return cls(NoiseProfile.load(sigma), stripes)
        if sigma is None or isinstance(sigma, NoiseProfile):
            return cls(sigma, stripes)
        return cls(checked_amount(sigma, name), stripes)

    def pixels(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """Return a piece's pixels without stripes and fixed pattern, and which are valid."""
        plane, valid = piece.pixels()
        stored = np.ma.getdata(piece.blocks["image"])[0]
        if offset := lost_offset(stored, dark_level(piece)):
            raise InputError(
                f"The image varies so little beside its offset of {offset:.7g} that float32 "
                "cannot hold it. Subtract the offset first."
            )
        if stored.dtype.kind == "f":
            valid &= (np.abs(plane) < _NO_DATA).all(axis=0)
        plane = remove_stripes(plane, valid, self.stripes)
        if shared := piece.blocks.get("stack_noise"):
            shared.remove_pattern(plane, valid)
        return plane, valid

    def profile(self, piece: Piece, plane: np.ndarray, valid: np.ndarray) -> NoiseProfile:
        """Return the profile of a piece's pixels: the given one, the stack's, or the plane's."""
        if isinstance(self.known, NoiseProfile):
            return self.known.shifted(-dark_level(piece))
        if self.known is None and (shared := piece.blocks.get("stack_noise")):
            return announced(shared.profile(plane, valid, piece.neighbours), None)
        return announced(measure_noise(plane, valid, self.known), self.known)


def dark_level(piece: Piece) -> float:
    """Return what a piece's pixels lack beside the levels of a user's profile."""
    return float(np.mean(piece.blocks["dark"], dtype=float))


def announced(profile: NoiseProfile, sigma: float | None) -> NoiseProfile:
    """Log why a plane is left as it is, if it is. Failing to measure it is a warning."""
    if sigma is None and profile.reason:
        level = logging.INFO if profile.measured else logging.WARNING
        logger.getChild("noise").log(level, "A plane is left as it is. %s", profile.reason)
    return profile


def lost_offset(array: np.ndarray, dark: float = 0) -> float:
    """Return an offset beside which float32 would round away the detail of an array, or else 0."""
    if np.can_cast(array.dtype, np.float32):
        return 0.0
    sample = array[tuple(np.s_[:: 1 + size // _SAMPLES] for size in array.shape)].astype(float)
    if not (sample := sample[np.isfinite(sample)]).size:
        return 0.0
    low, high = np.quantile(sample, [0.01, 0.99]) - dark
    rounding = 1e-12 * abs(high)  # A constant may differ by this, after arithmetic.
    return float(np.float32(low)) if rounding < high - low < abs(low) / _OFFSET_OVER_RANGE else 0.0


def checked_amount(value: object, name: str) -> float:
    """Return an option that must be a finite number, zero or more, as a float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be finite and not negative, but it is {value}.")
    return float(value)
