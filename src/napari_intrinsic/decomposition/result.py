"""The layers of an image, and solving for them again under other hints."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.decomposition.hints import obey_hints
from napari_intrinsic.decomposition.observation import observe_interpolated
from napari_intrinsic.decomposition.shading import Prediction, Solving, normalised, solve
from napari_intrinsic.errors import InputError
from napari_intrinsic.models import Model
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks import COLOUR, GREY, ChannelAxis, map_planes

# What a pixel is to the solve. Kept as a plane, so that stacks and dask carry it like any other.
_MASKED, _USABLE = 0, 2

HINTED_BYTES = 130
"""The memory for each pixel, at the peak of a solve with hints."""


@dataclass(frozen=True)
class Kept:
    """What solving again needs beside the public layers."""

    model: Model
    channel_axis: ChannelAxis
    solving: Solving
    roles: Any
    unhinted: Any  # The log shading before any hints.


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """The layers of an image: ``image = dark + shading × albedo + noise``.

    All arrays are float32, and are dask arrays if the image was one.

    Attributes
    ----------
    shading : array
        Without a unit and without the colour axis. Its mean over the valid pixels of a
        plane is 1.
    albedo, noise : array
        In the image's units and axes, without alpha.
    noise_profile : NoiseProfile, array of them, or None
        The noise that was found or given: one for a lone plane, else one for each plane of
        the stack. None with ``noise="off"``.
    constraints, weights : array of shape (..., J, H, W), or None
        With `keep_constraints`, what the experts predict for each of the model's filters on
        the log of its target, and how far they trust it.
    """

    shading: Any
    albedo: Any
    noise: Any
    noise_profile: Any = None
    constraints: Any = None
    weights: Any = None
    _kept: Kept | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return f"<Decomposition: shading {self.shading.shape}, albedo {self.albedo.shape}>"

    def solve_again(
        self,
        *,
        same_albedo: Any = None,
        same_shading: Any = None,
        norm: str | None = None,
        whole_edges: bool | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> "Decomposition":
        """Solve with other hints, without denoising or evaluating the experts again.

        Parameters
        ----------
        same_albedo, same_shading : array_like, optional
            As for `decompose`. They replace the earlier hints.
        norm, whole_edges : optional
            As for `decompose`. By default they stay as they were.
        workers, progress : optional
            As for `decompose`.

        Returns
        -------
        Decomposition
            A new result, which can be solved again in turn.
        """
        if (kept := self._kept) is None:
            raise InputError("To solve again, call decompose with keep_constraints=True.")
        solving = Solving(
            kept.solving.norm if norm is None else norm,
            kept.solving.whole_edges if whole_edges is None else whole_edges,
        )
        companions = {"same_albedo": same_albedo, "same_shading": same_shading}
        companions |= {"shading": self.shading, "roles": kept.roles}
        if solving == kept.solving:
            companions["unhinted"] = kept.unhinted
        else:
            for index in range(len(kept.model.constraints)):
                companions[f"value{index}"] = self.constraints[..., index, :, :]
                companions[f"weight{index}"] = self.weights[..., index, :, :]
        with job(workers=workers, progress=progress):
            shading, albedo, unhinted = map_planes(
                partial(_solve_plane_again, model=kept.model, solving=solving),
                self.albedo,
                (GREY, COLOUR, GREY),
                channel_axis=kept.channel_axis,
                companions=companions,
                bytes_per_pixel=HINTED_BYTES,
            )
        kept = replace(kept, solving=solving, unhinted=unhinted)
        return replace(self, shading=shading, albedo=albedo, _kept=kept)


def pixel_roles(valid: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the plane that `Kept` holds as its roles."""
    return np.add(valid, usable, dtype=np.float32)


def _solve_plane_again(
    albedo: np.ndarray,
    _: np.ndarray,
    *,
    model: Model,
    solving: Solving,
    shading: np.ndarray,
    roles: np.ndarray,
    unhinted: np.ndarray | None = None,
    same_albedo: np.ndarray | None = None,
    same_shading: np.ndarray | None = None,
    **maps: np.ndarray,
) -> tuple[np.ndarray, ...]:
    clean, usable = np.multiply(albedo, shading, out=albedo), roles == _USABLE
    with span(0, solved := 0.7 if unhinted is None else 0.0):
        if unhinted is None:
            values, weights = (
                np.stack([maps[f"{name}{index}"] for index in range(len(model.constraints))])
                for name in ("value", "weight")
            )
            prediction = Prediction(model, *observe_interpolated(clean, usable), values, weights)
            unhinted = solve(prediction, solving)
    with span(solved, 1):
        hinted = obey_hints(unhinted, clean, usable, same_albedo, same_shading)
    shading = normalised(hinted, roles != _MASKED)
    return shading, np.divide(clean, shading, out=clean), unhinted
