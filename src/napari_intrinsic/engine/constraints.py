"""The linear filters whose responses the experts predict and the solver fits.

Every map of responses has the image's shape, anchored so that
``dx[y, x] = image[y, x + 1] - image[y, x]``. An entry whose stencil leaves the image or
touches an invalid pixel is outside the constraint's support, and the solver ignores it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_intrinsic.errors import InputError
from napari_intrinsic.stacks.tiling import Window


@dataclass(frozen=True, eq=False)
class Constraint:
    """A small linear filter, which may vary over the image.

    Attributes
    ----------
    name : str
        What the filter is called.
    offsets : tuple of (int, int)
        The row and column of each tap, from the pixel that holds the response. The taps
        form one piece, joined side to side.
    coefficients : tuple of float or of ndarray
        The factor of each tap: a number, or an (H, W) map read at the response's pixel.
    """

    name: str
    offsets: tuple[tuple[int, int], ...]
    coefficients: tuple[float | np.ndarray, ...]

    @classmethod
    def from_stencil(cls, stencil: ArrayLike, name: str = "stencil") -> "Constraint":
        """Correlate with a 2-D array, anchored at its centre or just above and left of it."""
        factors = np.asarray(stencil, dtype=float)
        if factors.ndim != 2 or not np.isfinite(factors).all() or not factors.any():
            raise InputError(
                "A stencil must be a 2-D array of finite numbers that are not all zero, "
                f"such as [[-1, 1]], not {stencil!r}."
            )
        top, left = ((size - 1) // 2 for size in factors.shape)
        offsets = tuple((y - top, x - left) for y, x in np.ndindex(factors.shape))
        return cls(name, offsets, tuple(factors.ravel().tolist()))

    def window(self, shape: tuple[int, ...], offset: tuple[int, int] = (0, 0)) -> Window:
        """Select the responses whose stencil fits the image, or the pixels at an offset."""
        rows, columns = (
            slice(shift - min(0, *reach), shift + max(size - max(0, *reach), -min(0, *reach)))
            for size, reach, shift in zip(
                shape, zip(*self.offsets, strict=True), offset, strict=True
            )
        )
        return rows, columns

    def taps(self, shape: tuple[int, ...]) -> Iterator[tuple[Window, float | np.ndarray]]:
        """Yield the pixels that each tap reads, and its factor over `window`."""
        for offset, factor in zip(self.offsets, self.coefficients, strict=True):
            varies = isinstance(factor, np.ndarray)
            yield self.window(shape, offset), factor[self.window(shape)] if varies else factor  # type: ignore[index]

    def support(self, valid: np.ndarray) -> np.ndarray:
        """Mark the responses that read valid pixels only."""
        support = np.zeros(valid.shape, bool)
        inside = support[self.window(valid.shape)]
        inside[...] = True
        for offset in self.offsets:
            inside &= valid[self.window(valid.shape, offset)]
        return support

    def respond(self, image: np.ndarray) -> np.ndarray:
        """Filter an (H, W) image. The response is 0 where the stencil leaves it."""
        response = np.zeros(image.shape, np.result_type(image, np.float32))
        inside = response[self.window(image.shape)]
        for pixels, factor in self.taps(image.shape):
            _add_product(inside, factor, image[pixels])
        return response

    def spread(self, response: np.ndarray, out: np.ndarray) -> None:
        """Add the transpose of `respond`, applied to an (H, W) map, into `out`."""
        inside = response[self.window(out.shape)]
        for pixels, factor in self.taps(out.shape):
            _add_product(out[pixels], factor, inside)


def _add_product(out: np.ndarray, factor: float | np.ndarray, values: np.ndarray) -> None:
    # Most factors are 1 or -1, and the product would cost more than the sum.
    if isinstance(factor, np.ndarray) or abs(factor) != 1:
        out += factor * values
    elif factor == 1:
        out += values
    else:
        out -= values


_BELL = np.exp(-0.5 * np.arange(-1, 2) ** 2)
_STENCILS: dict[str, ArrayLike] = {
    "dx": [[-1, 1]],
    "dy": [[-1], [1]],
    "dxx": [[1, -2, 1]],
    "dyy": [[1], [-2], [1]],
    "dxy": [[1, -1], [-1, 1]],
    "gaussian": np.outer(_BELL, _BELL) / _BELL.sum() ** 2,
    "identity": [[1]],
    "haar_x": [[-1, 1], [-1, 1]],
    "haar_y": [[-1, -1], [1, 1]],
    "haar_xy": [[-1, 1], [1, -1]],
}
_FIXED = {name: Constraint.from_stencil(stencil, name) for name, stencil in _STENCILS.items()}

NAMES = (*_FIXED, "steered")
"""The filters that `constraint_filters` knows by name."""

GRADIENT = (_FIXED["dx"], _FIXED["dy"])
"""The two first derivatives."""


def constraint_filters(
    names: Sequence[str | ArrayLike | Constraint], guide: np.ndarray | None = None
) -> tuple[Constraint, ...]:
    """Look up or build the filters of a set of constraints.

    Parameters
    ----------
    names : sequence
        Each item is one of `NAMES`, a small 2-D stencil or a `Constraint`.
    guide : (H, W) ndarray, optional
        The image whose edges "steered" follows.

    Returns
    -------
    tuple of Constraint
    """
    return tuple(_constraint(name, guide) for name in names)


def _constraint(name: str | ArrayLike | Constraint, guide: np.ndarray | None) -> Constraint:
    if isinstance(name, Constraint):
        return name
    if not isinstance(name, str):
        return Constraint.from_stencil(name)
    if name in _FIXED:
        return _FIXED[name]
    if name != "steered":
        raise InputError(f"There is no constraint {name!r}. Choose from {', '.join(NAMES)}.")
    if guide is None:
        raise InputError("The steered constraint follows the edges of an image: pass a guide.")
    return _steered(guide)


def _steered(guide: np.ndarray) -> Constraint:
    """Build the derivative along the guide's edges (Eq. 4.17), to which the guide gives 0."""
    finite = np.nan_to_num(guide, posinf=0, neginf=0)
    across, down = (derivative.respond(finite) for derivative in GRADIENT)
    normal = np.arctan2(down, across)
    along_x, along_y = -np.sin(normal), np.cos(normal)
    return Constraint("steered", ((0, 0), (0, 1), (1, 0)), (-along_x - along_y, along_x, along_y))
