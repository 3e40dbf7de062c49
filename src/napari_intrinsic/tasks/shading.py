"""From what the experts predict for one plane to its shading."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT, Constraint
from napari_intrinsic.engine.features.colour import FEATURES, brightness
from napari_intrinsic.engine.reconstruct import reconstruct
from napari_intrinsic.models import Model
from napari_intrinsic.models.model import WEIGHT_FLOOR
from napari_intrinsic.progress import span
from napari_intrinsic.tasks.drift import drift

NORMS = ("l2", "l1")

_WHOLE_EDGE = 0.8  # The share of an edge that the shading must claim to get all of it.
# The solver's bound is cautious, the more so under weak links: each leaves about 0.1% of error.
_TOLERANCE, _CASCADE_TOLERANCE = 0.01, 0.05
_WEAKEST = 3.5e-4  # Of the largest weight. Any lower, and JPEG's artefacts count for more.
_LARGEST_LOG = 30.0  # Keeps the shading and its inverse within float32.


@dataclass(frozen=True)
class Solving:
    """How the constraints are turned into an image. See `decompose`."""

    norm: str = "l2"
    whole_edges: bool = False

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise ValueError(f"norm must be 'l2' or 'l1', not {self.norm!r}.")


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's view of one plane.

    Attributes
    ----------
    model : Model
    observed : (C, H, W) ndarray
        The log image.
    usable : (H, W) ndarray of bool
        The valid pixels that are neither black nor clipped.
    values, weights : (J, H, W) ndarray
        The constraints on the logarithm of the model's target.
    """

    model: Model
    observed: np.ndarray
    usable: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @cached_property
    def grey(self) -> np.ndarray:
        """The log image without its colour."""
        return brightness(self.observed)

    @property
    def blank(self) -> bool:
        """Whether the plane is too thin, too dark or too even to have a shading."""
        return min(self.usable.shape) == 1 or not self.usable.any()


def first_solve(prediction: Prediction, solving: Solving) -> np.ndarray:
    """Return the log shading.

    A cascade's weights are sharpened and its drift is taken out of its values, both in
    place, so that later solves agree with this one.
    """
    if prediction.model.features != FEATURES or prediction.blank:
        return solve(prediction, solving)
    # Training keeps weights off zero. With a lower floor, less of a long edge leaks across it.
    weights = prediction.weights
    weights += np.float32(_WEAKEST * weights.max() - WEIGHT_FLOOR)
    with span(0, share := 0.9 if solving == Solving() else 0.3):
        shading = solve(prediction, Solving())
    with span(share, share + 0.1):
        unbacked = drift(shading, prediction.grey, prediction.usable)
    shading -= unbacked
    for values, derivative in zip(prediction.values, GRADIENT, strict=True):
        values -= derivative.respond(unbacked)
    if solving == Solving():
        return shading
    with span(share + 0.1, 1):
        return solve(prediction, solving)


def solve(prediction: Prediction, solving: Solving) -> np.ndarray:
    """Return the log shading that fits the prediction as it stands."""
    if prediction.blank:
        return np.zeros(prediction.usable.shape, np.float32)
    filters = prediction.model.filters(prediction.observed)
    values = _shading_values(prediction, filters, solving)
    shading = reconstruct(
        filters,
        values,
        prediction.weights,
        prediction.usable,
        norm=solving.norm,
        tolerance=_CASCADE_TOLERANCE if prediction.model.features == FEATURES else _TOLERANCE,
    )
    return shading.astype(np.float32, copy=False)


def normalised(logarithm: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Turn a log shading into the shading, with mean 1 over the valid pixels."""
    shading = np.exp(logarithm.clip(-_LARGEST_LOG, _LARGEST_LOG))
    if valid.any():
        shading /= np.float32((shading * valid).sum(dtype=float) / np.count_nonzero(valid))
    return shading


def _shading_values(
    prediction: Prediction, filters: tuple[Constraint, ...], solving: Solving
) -> np.ndarray:
    """Return the constraints' values for the shading, whichever layer the model predicts."""
    values = prediction.values
    if prediction.model.target == "shading" and not solving.whole_edges:
        return values
    whole = np.stack([constraint.respond(prediction.grey) for constraint in filters])
    if prediction.model.target == "albedo":
        values = whole - values
    if solving.whole_edges:
        edges = np.array([_is_difference(constraint) for constraint in filters])[:, None, None]
        values = np.where(edges, whole * (np.abs(values) >= _WHOLE_EDGE * np.abs(whole)), values)
    return values


def _is_difference(constraint: Constraint) -> bool:
    return bool(np.allclose(sum(constraint.coefficients), 0, atol=1e-5))
