"""From what the experts predict for one plane to its shading."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT, Constraint
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.engine.reconstruct import Tie, reconstruct
from napari_intrinsic.models import Model

NORMS = ("l2", "l1")

_WHOLE_EDGE = 0.8  # The share of an edge that the shading must claim to get all of it.
_BRIDGE = 1e-4  # Of the largest weight: joins the two sides of a hole, and pulls on neither.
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
    valid, usable : (H, W) ndarray of bool
        The pixels inside the mask, and those of them that are neither black nor clipped.
    values, weights : (J, H, W) ndarray
        The constraints on the logarithm of the model's target.
    """

    model: Model
    observed: np.ndarray
    valid: np.ndarray
    usable: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    @cached_property
    def grey(self) -> np.ndarray:
        """The log image without its colour."""
        return brightness(self.observed)


def solve_shading(
    prediction: Prediction,
    solving: Solving,
    same_albedo: np.ndarray | None = None,
    same_shading: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Return the shading, with mean 1 over the valid pixels.

    Parameters
    ----------
    prediction : Prediction
    solving : Solving
    same_albedo, same_shading : (H, W) ndarray, optional
        Labels, as for `decompose`.
    start : (H, W) ndarray, optional
        An earlier shading, from which the solver has less far to go.
    """
    valid, usable = prediction.valid, prediction.usable
    if min(valid.shape) == 1 or not usable.any():
        return np.ones(valid.shape, np.float32)
    filters = prediction.model.filters(prediction.observed)
    values, weights = _shading_values(prediction, filters, solving), prediction.weights
    if np.count_nonzero(usable) < np.count_nonzero(valid):
        filters, values, weights = _bridged(filters, values, weights, usable)
    ties = []
    if same_albedo is not None:
        ties.append(Tie(np.where(usable, same_albedo, 0), prediction.grey))
    if same_shading is not None:
        ties.append(Tie(same_shading))
    start = None if start is None else np.log(start)
    logarithm = reconstruct(
        filters, values, weights, valid, norm=solving.norm, ties=ties, start=start
    ).astype(np.float32, copy=False)
    shading = np.exp(logarithm.clip(-_LARGEST_LOG, _LARGEST_LOG, out=logarithm), out=logarithm)
    shading /= np.float32(shading.mean(where=valid, dtype=float))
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


def _bridged(
    filters: tuple[Constraint, ...], values: np.ndarray, weights: np.ndarray, usable: np.ndarray
) -> tuple[tuple[Constraint, ...], np.ndarray, np.ndarray]:
    """Replace the constraints that touch black or clipped pixels by a faint wish for flatness.

    Masking those pixels would break a dark region into specks, each at a level of its own.
    """
    names = [constraint.name for constraint in filters]
    missing = tuple(derivative for derivative in GRADIENT if derivative.name not in names)
    filters += missing
    bridged = np.zeros((2, len(filters), *usable.shape), np.float32)
    bridge = _BRIDGE * weights.max()
    for index, constraint in enumerate(filters):
        if constraint in GRADIENT:
            bridged[1, index] = bridge
        if index < len(values):
            support = constraint.support(usable)
            np.copyto(bridged[0, index], values[index], where=support)
            np.copyto(bridged[1, index], weights[index], where=support)
    return filters, bridged[0], bridged[1]
