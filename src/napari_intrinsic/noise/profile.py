"""The description of a plane's noise, which can be saved and given for other images."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from napari_intrinsic.engine.bands import SHARES
from napari_intrinsic.errors import InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.noise.clipping import Limits
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.stacks.arrays import DaskArray

FORMAT, VERSION = "napari-intrinsic noise profile", 1

_MOST_BYTES = 2**20


@dataclass(frozen=True)
class NoiseProfile:
    """The noise of one plane.

    Attributes
    ----------
    sigma : float
        Its root mean square over the plane, in the image's units. With 0 there is none.
    curves : tuple of NoiseCurve
        Its variance against brightness in each colour, in the image's units.
    bands : tuple of tuple of float
        Its variance in six bands of frequency, fine to coarse, relative to the curves:
        for each colour, or if `joint` for brightness and the two chroma planes.
    joint : bool
        Whether the colours are denoised together.
    limits : tuple of float or None
        The values at which it is clipped, below and above.
    measured : bool
        False if the plane was too small or too masked to measure.
    """

    sigma: float = 0.0
    curves: tuple[NoiseCurve, ...] = ()
    bands: tuple[tuple[float, ...], ...] = ()
    joint: bool = False
    limits: Limits = (None, None)
    measured: bool = True

    @property
    def correlated(self) -> bool:
        """Whether the noise of neighbouring pixels is related."""
        return any(len(set(bands)) > 1 for bands in self.bands)

    @property
    def reason(self) -> str:
        """Why the plane is left as it is, or nothing if it is denoised."""
        if not self.measured:
            return (
                "The noise could not be measured, which takes 16 × 16 valid pixels. "
                "Give its σ, or the profile of a larger image."
            )
        return "" if self.sigma else "No noise was found."

    def scaled(self, factor: float) -> Self:
        """Return the profile of noise with `factor` times the variance."""
        curves = tuple(curve.scaled(factor) for curve in self.curves)
        return replace(self, sigma=self.sigma * factor**0.5, curves=curves)

    def shifted(self, offset: float) -> Self:
        """Return the profile of the same image with a constant added."""
        curves = (replace(c, levels=tuple(at + offset for at in c.levels)) for c in self.curves)
        low, high = (None if limit is None else limit + offset for limit in self.limits)
        return replace(self, curves=tuple(curves), limits=(low, high)) if offset else self

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the profile as JSON.

        Parameters
        ----------
        path : path-like
            By custom it ends in ``.json``.
        overwrite : bool, optional
            Whether an existing file may be replaced.
        """
        with atomic_path(path, overwrite=overwrite) as hidden:
            hidden.write_text(json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a profile that `save` wrote.

        Parameters
        ----------
        path : path-like
            A JSON file.

        Returns
        -------
        NoiseProfile
            To pass as ``sigma``, for images from the same detector at the same settings.
        """
        with Path(path).open("rb") as file:
            text = file.read(_MOST_BYTES)
        try:
            stored = json.loads(text)
            if (stored["format"], stored["version"]) != (FORMAT, VERSION):
                raise ValueError(f"this release reads version {VERSION} of {FORMAT}s")
            curves = tuple(
                NoiseCurve(_numbers(c["levels"]), _numbers(c["variances"]), float(c["gain"]))
                for c in stored["curves"]
            )
            low, high = (None if limit is None else float(limit) for limit in stored["limits"])
            bands, flags = (
                tuple(map(_numbers, stored["bands"])),
                (stored["joint"], stored["measured"]),
            )
            profile = cls(
                float(stored["sigma"]), curves, bands, bool(flags[0]), (low, high), bool(flags[1])
            )
            profile._check()
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"it has no entry {error}" if isinstance(error, KeyError) else error
            raise InputError(f"Cannot read a noise profile from {path}: {cause}.") from None
        return profile

    def _check(self) -> None:
        counts = (3,) if self.joint else (1, 3) if self.sigma else (0,)
        numbers = [self.sigma, *(x for bands in self.bands for x in bands)]
        numbers += [x for curve in self.curves for x in (*curve.variances, curve.gain)]
        if not (
            len(self.curves) in counts
            and [len(bands) for bands in self.bands] == [len(SHARES)] * len(self.curves)
            and all(0 <= number < np.inf for number in numbers)
            and np.isfinite([limit or 0 for limit in self.limits]).all()
            and all(
                0 < len(curve.levels) == len(curve.variances)
                and min(curve.variances) > 0
                and np.isfinite(curve.levels).all()
                and (np.diff(curve.levels) > 0).all()
                for curve in self.curves
            )
        ):
            raise ValueError("its numbers describe no noise")


def _numbers(values: list) -> tuple[float, ...]:
    return tuple(map(float, values))


Profiles: TypeAlias = NoiseProfile | NDArray[np.object_] | DaskArray
"""That of a lone plane, or an array with one for each plane of a stack."""


def listed(profiles: Profiles | None) -> list[NoiseProfile]:
    """Return the profile of each plane, by rising σ."""
    found = [one for one in np.ravel(np.array([profiles], object)) if one is not None]
    return sorted(found, key=lambda profile: profile.sigma)


def reasons(profiles: Sequence[NoiseProfile]) -> str:
    """Say why some planes, or all, are left as they are."""
    counts = Counter(profile.reason for profile in profiles if profile.reason)
    return " ".join(
        reason if count == len(profiles) else f"In {count} of {len(profiles)} planes: {reason}"
        for reason, count in counts.items()
    )


def typical(profiles: Profiles | None) -> NoiseProfile:
    """Return the profile with the median σ among those that have noise, or say why none has."""
    if not (noisy := [profile for profile in listed(profiles) if profile.sigma]):
        raise InputError(f"There is no profile to save. {reasons(listed(profiles))}".strip())
    return noisy[len(noisy) // 2]
