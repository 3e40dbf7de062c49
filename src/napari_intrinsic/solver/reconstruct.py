"""Find the image whose filter responses best fit the predicted ones (Eq. 4.11)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from napari_intrinsic.engine.constraints import Constraint
from napari_intrinsic.errors import InputError
from napari_intrinsic.kernels.multigrid import BORDER
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel, share_of
from napari_intrinsic.solver.components import LabelledComponents
from napari_intrinsic.solver.fill import fill_smoothly, gaps, island_levels
from napari_intrinsic.solver.grid import framed_shape, framed_zeros, inside
from napari_intrinsic.solver.normal_equations import NormalEquations
from napari_intrinsic.solver.ties import Tie, merge_ties

__all__ = ["TOLERANCE", "LeastSquares", "Tie", "reconstruct"]

TOLERANCE = 1e-3
"""The default bound on the RMS error, as a share of the solution's RMS."""

# Not even float64 can place a region that hangs on weaker links than this.
_WEIGHT_FLOOR = 1e-10
# Under L1, misfits below these shares of the first mean misfit count as squares in turn.
_L1_CORNERS = np.geomspace(1, 0.01, 10)
_L1_TRUST = 1e-4  # The least that is left of a weight. Equal ones then stay in multigrid's range.


class LeastSquares:
    """Minimise ``Σ weights · (response - values)²`` over the image.

    The set-up is kept for every `solve` and `backward`. One instance serves one thread.

    Parameters
    ----------
    constraints : sequence of Constraint
        The J filters.
    weights : (J, H, W) ndarray
        How far to trust each value, from 0 up. Only ratios matter, and a positive weight
        counts as at least 1e-10 of the largest.
    valid : (H, W) ndarray of bool, optional
        The pixels to solve for. The others come out as 0.
    ties : sequence of Tie
        Equalities that hold exactly.

    Attributes
    ----------
    equations : NormalEquations
        Says which method solved last, and in how many iterations.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        weights: np.ndarray,
        valid: np.ndarray | None = None,
        ties: Sequence[Tie] = (),
    ) -> None:
        self.constraints = tuple(constraints)
        self._shape = shape = weights.shape[1:]
        self._valid = np.broadcast_to(True, shape) if valid is None else valid
        if weights.shape != (len(self.constraints), *self._valid.shape):
            raise InputError(
                f"The weights have shape {weights.shape}, but must be one map of shape "
                f"{self._valid.shape} for each of the {len(self.constraints)} constraints."
            )
        # The first plane is for links to the ground. Its untouched pages take no memory.
        kind = np.result_type(weights, np.float32)
        framed = np.zeros(framed_shape((1 + len(weights), *shape)), kind)
        self._weights = inside(framed[1:])
        for constraint, given, weight in zip(constraints, weights, self._weights, strict=True):
            allow_cancel()
            window = constraint.window(shape)
            counted = True if valid is None else constraint.support(valid)[window]
            np.copyto(weight[window], given[window], where=counted)
        self._scale, weakest = _normalise(framed[1:])
        self._tied = merge_ties(ties, self._valid)
        if self._tied is not None:
            pixels = self._framed_index(*np.divmod(self._tied.pixels, shape[1]))
            self._tied = replace(self._tied, pixels=pixels)
        self.equations = NormalEquations(self.constraints, framed, weakest, self._tied)

    @property
    def active(self) -> np.ndarray:
        """The values that count: those with a positive weight, within their filter's support."""
        return self._weights > 0

    @cached_property
    def _support(self) -> np.ndarray:
        return np.stack([constraint.support(self._valid) for constraint in self.constraints])

    def _framed_index(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (rows + BORDER) * (self._shape[1] + 2 * BORDER) + columns + BORDER

    def _frame(self, image: np.ndarray, dtype: type | np.dtype) -> np.ndarray:
        framed = framed_zeros(self._shape, dtype)
        inside(framed)[...] = image
        return framed.ravel()

    def _image(self, flat: np.ndarray) -> np.ndarray:
        return inside(flat.reshape(self._shape[0] + 2 * BORDER, -1))

    def _right_side(self, values: np.ndarray, precision: type) -> np.ndarray:
        right = framed_zeros(self._shape, precision).ravel()
        weighted = np.empty(self._shape, right.dtype)
        offset = None
        if self._tied is not None:
            flat = np.zeros_like(right)
            flat[self._tied.pixels] = self._tied.offsets
            offset = self._image(flat)
        for constraint, wanted, weight in zip(self.constraints, values, self._weights, strict=True):
            if offset is not None:
                wanted = wanted - constraint.respond(offset)
            in_bands(partial(_weigh, weight, wanted, weighted), self._shape)
            constraint.spread(weighted, self._image(right))
        if not np.isfinite(right).all():
            raise InputError("A value with a positive weight is not finite. Give it weight 0.")
        return right

    def solve(
        self, values: np.ndarray, start: np.ndarray | None = None, tolerance: float = TOLERANCE
    ) -> np.ndarray:
        """Return the (H, W) image that best fits (J, H, W) values, in their precision.

        A component whose constant the filters leave free gets mean 0. A `start` near the
        answer saves iterations. RuntimeError means that no method converged.
        """
        if start is not None:
            start = self._frame(start, start.dtype)
            if self._tied is not None:
                start[self._tied.pixels] -= self._tied.offsets
        flat = self.equations.solve(partial(self._right_side, values), start, tolerance)
        if self._tied is not None:
            flat[self._tied.pixels] += self._tied.offsets
        return self._centred(flat, np.result_type(values, np.float32))

    def solve_later(self, values: np.ndarray, tolerance: float) -> Callable[[], np.ndarray]:
        """Return a call that does `solve` once, but holds neither the values nor the weights.

        That saves a quarter of the memory. It is for problems with no ties or long, thin parts.
        """
        right = self._right_side(values, self.equations.precision(tolerance))
        kind = np.result_type(values, np.float32)
        convert = partial(right.astype, copy=False)
        return lambda: self._centred(self.equations.solve(convert, None, tolerance), kind)

    def _centred(self, flat: np.ndarray, kind: np.dtype) -> np.ndarray:
        return self._image(self.equations.components.centre(flat)).astype(kind)

    def misfit(self, image: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the values less the image's responses, and 0 outside each filter's support."""
        responses = np.stack([constraint.respond(image) for constraint in self.constraints])
        return np.where(self._support, values - responses, 0)

    def backward(
        self,
        gradient: np.ndarray,
        image: np.ndarray,
        values: np.ndarray,
        tolerance: float = TOLERANCE,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry a loss's gradient from the image to the values and the weights (Eq. 4.14).

        `image` is what `solve` gave for `values`. The cost is one more solve.
        """
        centre = self.equations.components.centre
        flat = self.equations.solve(
            lambda kind: centre(self._frame(gradient, kind)), None, tolerance
        )
        adjoint = self._image(flat)
        response = np.stack([constraint.respond(adjoint) for constraint in self.constraints])
        response = response.astype(image.dtype, copy=False)
        return self._weights * response, response * self.misfit(image, values) / self._scale

    def join_components(self, image: np.ndarray, valid: np.ndarray) -> None:
        """Shift the free components, in place, so that they meet across the invalid pixels."""
        components = self.equations.components
        if not isinstance(components, LabelledComponents) or len(components.pins) < 2:
            return
        (row, left, right), (column, top, bottom) = gaps(valid), gaps(valid.T)
        near = self._framed_index(np.r_[row, top], np.r_[left, column])
        far = self._framed_index(np.r_[row, bottom], np.r_[right, column])
        widths = np.r_[right - left, bottom - top]
        first, second = components.labels(near), components.labels(far)
        free = components.labels(components.pins)
        kept = (first != second) & np.isin(first, free) & np.isin(second, free)
        flat = self._frame(image, image.dtype)
        jumps = (flat[far] - flat[near])[kept]
        first, second = (np.searchsorted(free, ends[kept]) for ends in (first, second))
        levels = island_levels(first, second, jumps, widths[kept], len(free))
        image[...] = self._image(components.shift(flat, levels))


def _normalise(weights: np.ndarray) -> tuple[float, float]:
    """Scale weights to at most 1 and above the floor. Return the factor, and the weakest."""
    extremes = np.array(
        in_bands(lambda rows: (weights[:, rows].min(), weights[:, rows].max()), weights.shape)
    )
    if not (extremes.min() >= 0 and np.isfinite(extremes.max())):
        raise InputError("The weights must be finite and not negative. Use 0 to ignore a value.")
    scale = extremes.max() or 1

    def divide(rows: slice) -> float:
        band = weights[:, rows]
        active = band > 0
        band /= scale
        if (weakest := float(band.min(where=active, initial=1))) < _WEIGHT_FLOOR:
            np.maximum(band, _WEIGHT_FLOOR, out=band, where=active)
        return weakest

    return scale, min(in_bands(divide, weights.shape))


def _weigh(weights: np.ndarray, values: np.ndarray, out: np.ndarray, rows: slice) -> None:
    """Multiply, with no regard for the values that have no weight."""
    with np.errstate(invalid="ignore"):
        np.multiply(weights[rows], values[rows], out=out[rows], dtype=out.dtype)
    out[rows][weights[rows] == 0] = 0


def reconstruct(
    constraints: Sequence[Constraint],
    values: np.ndarray,
    weights: np.ndarray,
    valid: np.ndarray | None = None,
    *,
    norm: str = "l2",
    ties: Sequence[Tie] = (),
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Solve for the image, and continue it smoothly over the invalid pixels.

    Parameters
    ----------
    constraints, weights, valid, ties
        As for `LeastSquares`.
    values : (J, H, W) ndarray
        The responses to fit.
    norm : {"l2", "l1"}
        Minimise the weighted squares of the misfits, or their weighted sizes (Eq. 3.7).
    start : (H, W) ndarray, optional
        An earlier solution.
    tolerance : float
        The bound on the relative RMS error of each least-squares solve.

    Returns
    -------
    (H, W) ndarray
        Finite everywhere. Components whose level is free are made to meet across the gaps.
    """
    if norm not in ("l2", "l1"):
        raise InputError(f"norm must be 'l2' or 'l1', not {norm!r}.")
    solves = 1 + len(_L1_CORNERS) * (norm == "l1")
    with share_of(0, solves):
        problem = LeastSquares(constraints, weights, valid, ties)
        image = problem.solve(values, start, tolerance)
    if norm == "l1":
        trusted = problem.active
        typical = np.abs(problem.misfit(image, values)[trusted]).sum() / max(trusted.sum(), 1)
        for turn, corner in enumerate(typical * _L1_CORNERS if typical else (), 1):
            with share_of(turn, solves):
                last = turn == len(_L1_CORNERS)
                trust = corner / np.fmax(np.abs(problem.misfit(image, values)), corner)
                problem = LeastSquares(constraints, weights * trust.clip(_L1_TRUST), valid, ties)
                image = problem.solve(values, image, tolerance * (1 if last else 5))
    if valid is not None and not valid.all():
        problem.join_components(image, valid)
        fill_smoothly(image, valid)
    return image
