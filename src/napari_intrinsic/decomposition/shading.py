"""From one clean plane to its shading."""

from dataclasses import dataclass

import numpy as np

from napari_intrinsic.decomposition.drift import block_means, drift
from napari_intrinsic.decomposition.observation import observe_interpolated
from napari_intrinsic.decomposition.prediction import predict
from napari_intrinsic.engine.constraints import GRADIENT, Constraint
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.errors import InputError
from napari_intrinsic.models import Model
from napari_intrinsic.models.model import WEIGHT_FLOOR
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import span
from napari_intrinsic.solver.reconstruct import LeastSquares, reconstruct

NORMS = ("l2", "l1")

_WHOLE_EDGE = 0.8  # The share of an edge that the shading must claim to get all of it.
# The solver's bound is cautious, the more so under weak links: each leaves about 0.1% of error.
_TOLERANCE, _CASCADE_TOLERANCE = 0.01, 0.05
_WEAKEST = 3.5e-4  # Of the largest weight. Any lower, and JPEG's artefacts count for more.
_BRIDGE = 6e-4  # Of the largest weight: that of the wish for flatness over unusable pixels.
_LARGEST_LOG = 30.0  # Keeps the shading and its inverse within float32.


@dataclass(frozen=True)
class Solving:
    """How the constraints are turned into an image. See `decompose`."""

    norm: str = "l2"
    whole_edges: bool = False

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise InputError(f"norm must be 'l2' or 'l1', not {self.norm!r}.")


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's view of one plane.

    Attributes
    ----------
    model : Model
    observed : (C, H, W) ndarray
        The log image.
    usable : (H, W) ndarray of bool
        The valid pixels that are neither black nor clipped, and the interpolated ones among them.
    values, weights : (J, H, W) ndarray
        The constraints on the logarithm of the model's target.
    """

    model: Model
    observed: np.ndarray
    usable: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @property
    def blank(self) -> bool:
        """Whether the plane is too thin, too dark or too even to have a shading."""
        return min(self.usable.shape) == 1 or not self.usable.any()


def log_shading(
    model: Model, clean: np.ndarray, usable: np.ndarray, solving: Solving, *, keep: bool
) -> tuple[np.ndarray, Prediction | None]:
    """Return the log shading of a plane (C, H, W) and, with `keep`, the prediction behind it.

    A cascade's drift is taken out of that prediction, so that later solves agree with this one.
    """
    with span(0, 0.6):
        prediction = _predicted(model, clean, usable)
    with span(0.6, 1):
        if not model.drifts or prediction.blank:
            return solve(prediction, solving), prediction
        usable = prediction.usable
        image_blocks, again = block_means(prediction.observed, usable), solving != Solving()
        problem = LeastSquares(GRADIENT, prediction.weights)
        first_solve = problem.solve_later(prediction.values, _CASCADE_TOLERANCE)
        # The solve is the peak of a run's memory.
        kept = prediction if keep or again else None
        del prediction, problem
        with span(0, share := 0.2 if again else 1.0):
            shading = first_solve()
        del first_solve
        unbacked = drift(shading, image_blocks, usable)
        if kept is not None:
            for values, derivative in zip(kept.values, GRADIENT, strict=True):
                values -= derivative.respond(unbacked)
            if again:
                with span(share, 1):
                    return solve(kept, solving), kept
        return np.subtract(shading, unbacked, out=shading), kept


def _predicted(model: Model, clean: np.ndarray, usable: np.ndarray) -> Prediction:
    observed, usable = observe_interpolated(clean, usable)
    values, weights = predict(model, observed, usable)
    if model.drifts:
        # Training keeps weights off zero. With a lower floor, less of a long edge leaks across it.
        weights = weights + np.float32(_WEAKEST * weights.max() - WEIGHT_FLOOR)
        bridge(values, weights, usable)
    return Prediction(model, observed, usable, values, weights)


def bridge(values: np.ndarray, weights: np.ndarray, usable: np.ndarray) -> None:
    """Ask weakly, in place, that derivatives which touch an unusable pixel be zero.

    The solve then fills holes smoothly and levels islands by itself. It also stays quick,
    where the ragged holes of a dark, noisy region would defeat its coarse grids.
    """
    if usable.all():
        return
    weak = _BRIDGE * weights.max()
    for derivative, value, weight in zip(GRADIENT, values, weights, strict=True):
        unknown = ~derivative.support(usable)
        np.copyto(value, 0, where=unknown)
        np.copyto(weight, weak, where=unknown)


def solve(prediction: Prediction, solving: Solving) -> np.ndarray:
    """Return the log shading that fits the prediction as it stands."""
    if prediction.blank:
        return np.zeros(prediction.usable.shape, np.float32)
    filters = prediction.model.filters(prediction.observed)
    values, weights = _shading_values(prediction, filters, solving), prediction.weights
    valid: np.ndarray | None = prediction.usable
    if filters == GRADIENT:
        values, weights, valid = values.copy(), weights.copy(), None
        bridge(values, weights, prediction.usable)
    tolerance = _CASCADE_TOLERANCE if prediction.model.drifts else _TOLERANCE
    shading = reconstruct(filters, values, weights, valid, norm=solving.norm, tolerance=tolerance)
    return shading.astype(np.float32, copy=False)


def normalised(log: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Turn a log shading into the shading, with mean 1 over the valid pixels."""
    shading = np.empty_like(log)

    def total(rows: slice) -> float:
        np.exp(log[rows].clip(-_LARGEST_LOG, _LARGEST_LOG), out=shading[rows])
        return (shading[rows] * valid[rows]).sum(axis=1).sum(dtype=float)

    if whole := sum(in_bands(total, valid.shape)):
        shading /= np.float32(whole / np.count_nonzero(valid))
    return shading


def _shading_values(
    prediction: Prediction, filters: tuple[Constraint, ...], solving: Solving
) -> np.ndarray:
    """Return the constraints' values for the shading, whichever layer the model predicts."""
    values = prediction.values
    if prediction.model.target == "shading" and not solving.whole_edges:
        return values
    grey = brightness(prediction.observed)
    whole = np.stack([constraint.respond(grey) for constraint in filters])
    if prediction.model.target == "albedo":
        values = whole - values
    if solving.whole_edges:
        edges = np.array([_is_difference(constraint) for constraint in filters])[:, None, None]
        values = np.where(edges, whole * (np.abs(values) >= _WHOLE_EDGE * np.abs(whole)), values)
    return values


def _is_difference(constraint: Constraint) -> bool:
    return bool(np.allclose(sum(constraint.coefficients), 0, atol=1e-5))
