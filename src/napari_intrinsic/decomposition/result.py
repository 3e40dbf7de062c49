"""The layers of an image, and solving for them again under other hints."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from napari_intrinsic.decomposition.hints import obey_hints
from napari_intrinsic.decomposition.observation import observe_interpolated
from napari_intrinsic.decomposition.shading import Prediction, Solving, normalised, solve
from napari_intrinsic.errors import InputError
from napari_intrinsic.models import Model
from napari_intrinsic.noise.profile import Profiles
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.stacks.arrays import ArrayLike, FloatArray
from napari_intrinsic.stacks.axes import COLOUR, GREY, Layout, Output
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.stack import Piece, Stack

# What a pixel is to the solve. Kept as a plane, so that stacks and dask carry it like any other.
_MASKED, _USABLE = 0, 2

HINTED_BYTES = 130
"""The memory for each pixel, at the peak of a solve with hints."""


@dataclass(frozen=True)
class Kept:
    """What solving again needs beside the public layers."""

    model: Model
    layout: Layout
    solving: Solving
    roles: FloatArray
    unhinted: FloatArray  # The log shading before any hints.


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

    shading: FloatArray
    albedo: FloatArray
    noise: FloatArray
    noise_profile: Profiles | None = None
    constraints: FloatArray | None = None
    weights: FloatArray | None = None
    _kept: Kept | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return f"<Decomposition: shading {self.shading.shape}, albedo {self.albedo.shape}>"

    def solve_again(
        self,
        *,
        same_albedo: ArrayLike | None = None,
        same_shading: ArrayLike | None = None,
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
        layout, maps = kept.layout, Output("maps")
        if solving == kept.solving:
            sources = {"unhinted": Planes(kept.unhinted, layout.roles_of(GREY))}
        else:
            names = ("constraints", "weights")
            sources = {name: Planes(getattr(self, name), layout.roles_of(maps)) for name in names}
        stack = Stack.of(
            self.albedo,
            axes=[role if isinstance(role, str) else "Q" for role in layout.roles],
            same_albedo=same_albedo,
            same_shading=same_shading,
            shading=self.shading,
            roles=kept.roles,
        )
        outputs = {"shading": GREY, "albedo": COLOUR, "unhinted": GREY}
        with job(workers=workers, progress=progress):
            driver = Driver(stack.adding(**sources), outputs, bytes_per_pixel=HINTED_BYTES)
            layers = driver.map(partial(_solve_again, model=kept.model, solving=solving))
        kept = replace(kept, solving=solving, unhinted=layers.pop("unhinted"))
        return replace(self, **layers, _kept=kept)


def pixel_roles(valid: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the plane that `Kept` holds as its roles."""
    return np.add(valid, usable, dtype=np.float32)


def _solve_again(piece: Piece, *, model: Model, solving: Solving) -> dict[str, np.ndarray]:
    clean, roles, unhinted = piece.values(), piece.grey("roles"), piece.grey("unhinted")
    clean *= piece.grey("shading")
    usable = roles == _USABLE
    with span(0, solved := 0.7 if unhinted is None else 0.0):
        if unhinted is None:
            maps = piece.blocks["constraints"], piece.blocks["weights"]
            unhinted = solve(
                Prediction(model, *observe_interpolated(clean, usable), *maps), solving
            )
    with span(solved, 1):
        hints = map(piece.grey, ("same_albedo", "same_shading"))
        shading = normalised(obey_hints(unhinted, clean, usable, *hints), roles != _MASKED)
    return {
        "shading": shading,
        "albedo": np.divide(clean, shading, out=clean),
        "unhinted": unhinted,
    }
