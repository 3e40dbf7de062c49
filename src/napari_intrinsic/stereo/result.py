"""What photometric stereo returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from napari_intrinsic.errors import InputError
from napari_intrinsic.stacks.arrays import ArrayLike, DaskArray, FloatArray, is_lazy
from napari_intrinsic.stereo.lights import CAMERA, MIRROR, length, unit
from napari_intrinsic.stereo.photographs import Photographs

ARRAYS = ("normals", "albedo", "height", "residual", "valid", "lights")
"""The fields that are lazy for a dask stack."""

_SHININESS = 40


@dataclass(frozen=True, eq=False)
class StereoResult:
    """The shape and colour of a surface.

    x follows increasing column, y decreasing row, and z points at the camera. Pixels that are
    not `valid` have the normal (0, 0, 1), and an albedo and residual of 0.

    Attributes
    ----------
    normals : (H, W, 3) array
        Unit vectors.
    albedo : (H, W) or (H, W, 3) array
        The linear value that a pixel would have if it faced a lamp of strength 1.
    height : (H, W) array or None
        Towards the camera, in the units of `spacing`, with mean 0 in the mask and 0 outside.
    residual : (H, W) array
        The RMS of each linear photograph less the matte image of `relight`. It shows gloss,
        cast shadows and movement.
    valid : (H, W) array of bool
        The pixels in the mask that are lit at all.
    lights : (lights, 3) array
        From the surface to each lamp. The length is the lamp's strength.
    assumption : str or None
        What settled the bas-relief ambiguity, or None if the lights were known.
    spacing : pair of float
        The height and the width of a pixel.
    """

    normals: FloatArray
    albedo: FloatArray
    height: FloatArray | None
    residual: FloatArray
    valid: NDArray[np.bool_] | DaskArray
    lights: NDArray[np.float64] | DaskArray
    assumption: str | None
    spacing: tuple[float, float]
    _photographs: Photographs = field(repr=False)

    def describe(self) -> str:
        """Say in a sentence where the lights came from."""
        if self.assumption is None:
            return f"{len(self.lights)} known lights."
        return f"{len(self.lights)} lights found. Depth and tilt were settled by {self.assumption}."

    def relight(self, light: ArrayLike, *, gloss: float = 0, colour: bool = True) -> FloatArray:
        """Render the surface under a distant lamp, without cast shadows.

        Parameters
        ----------
        light : (3,) array_like
            From the surface to the lamp. The length is its strength.
        gloss : float, optional
            The brightness of added highlights, relative to the mean albedo.
        colour : bool, optional
            If False, the albedo is 1 everywhere, which shows the relief alone.

        Returns
        -------
        array of float32
            Linear, in the shape of the albedo or, without `colour`, of a plane.
        """
        vector = np.asarray(light, np.float32)
        if vector.shape != (3,) or not np.isfinite(vector).all():
            raise InputError(f"light must be three finite numbers, x, y and z, not {light!r}.")
        albedo = self.albedo if colour else self.valid.astype(np.float32)
        coat = gloss * albedo.mean() / self.valid.mean() if gloss else None
        return shaded(self.normals, albedo, vector, coat)

    def flipped(self) -> Self:
        """Turn bumps into dents. Under unknown lights, both explain the photographs alike."""
        return replace(
            self,
            normals=self.normals * MIRROR,
            height=None if self.height is None else -self.height,
            lights=self.lights * MIRROR,
        )

    def photograph(self, index: int) -> np.ndarray:
        """Return one of the images as it was fitted: linear, less `dark`, and NaN where masked."""
        plane = self._photographs.plane(range(len(self._photographs))[index])
        return np.moveaxis(plane, 0, -1).reshape(self.albedo.shape)

    def compute(self, **options: Any) -> Self:
        """Compute the arrays of a lazy result in one run. `options` go to `dask.compute`."""
        if not is_lazy(self.normals):
            return self
        import dask

        [arrays] = dask.compute({name: getattr(self, name) for name in ARRAYS}, **options)
        return replace(self, **arrays)


def shaded(normals: Any, albedo: Any, light: np.ndarray, coat: Any = None) -> Any:
    """Apply Lambert's law and, given the brightness of a glossy coat, add Blinn's highlights."""
    grey = albedo.ndim < normals.ndim
    albedo = albedo[..., None] if grey else albedo
    shading = np.maximum(normals @ light, 0)[..., None]
    image = albedo * shading
    if coat is not None:
        halfway = unit(unit(light) + CAMERA).astype(np.float32)
        # The floor avoids denormal numbers, which are slow.
        shine = np.maximum(normals @ halfway, 0.5)[..., None] ** _SHININESS
        lit = (image > 0).any(axis=-1, keepdims=True)
        image = image + (coat * length(light) * shine * lit).astype(np.float32)
    return image[..., 0] if grey else image
