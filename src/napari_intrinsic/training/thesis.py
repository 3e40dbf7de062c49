"""The thesis's own models: one ExpertBoost estimator for each constraint.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, chapter 3 and section 4.3.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from napari_intrinsic.engine.constraints import GRADIENT, Constraint, constraint_filters
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.errors import InputError
from napari_intrinsic.models.baselines import retinex
from napari_intrinsic.models.model import Model
from napari_intrinsic.progress import share_of, span
from napari_intrinsic.training.backward import mixture_gradients
from napari_intrinsic.training.closed_loop import Example
from napari_intrinsic.training.expertboost import LOSSES, Experts, Settings, fit_experts
from napari_intrinsic.training.patches import Patches, sample_patches
from napari_intrinsic.training.selection import choose_settings

CLOSED_LOOP = {"weights": "alphas", "coefficients": "experts"}
"""The thesis's names for what closed-loop training changes, and the engine's."""

_USUAL_CONSTRAINTS = {
    "surface": ("dx", "dy"),
    "noise": ("dx", "dy", "dxx", "dyy", "dxy", "gaussian"),
}
_CLASSIFYING = ("exponential", "logistic")
# For classification, the other layer has an edge where its log changes by more than this.
_EDGE = 0.02
# Scores of either loss are of the order of 1, so this gate is a threshold at 0.
_STEEP = 1e3
# Squared errors below this part of the mean are all alike to the first weights.
_SMALL_ERROR = 0.1
_PATCHES_FOR_WEIGHTS = 100_000


@dataclass(frozen=True, kw_only=True)
class Thesis:
    """Options of the thesis's method, for `train`.

    Attributes
    ----------
    n_experts : int
        For each constraint.
    constraints : sequence, optional
        Any of "dx", "dy", "dxx", "dyy", "dxy", "gaussian", "identity", "haar_x", "haar_y",
        "haar_xy" and "steered", or small 2-D stencils. By default the first two, and for
        noise the first six.
        The steered derivative is held at zero, with a weight from all the prototypes.
    patch : "multiscale" or int, optional
        3×3 pixels of each of three scales, or the odd side of a plain patch. By default
        multi-scale, and for noise 5.
    target : {"shading", "albedo"}
        The layer of a surface that the experts estimate.
    loss : {"squared", "lorentzian", "exponential", "logistic"}
        The last two classify each response as wholly one layer's.
    learn : sequence of {"weights", "coefficients"}
        What is then trained on the error of the final image. May be empty.
    n_patches : int
        The most patches to fit to.
    corners : bool
        Draw a third of the patches on edges and a third on corners, for images that are
        mostly flat.
    bandwidth, ridge, random_share, neighbours
        As for `ExpertBoostRegressor`. Patches are in units of the natural logarithm, or of
        the noise's standard deviation.
    """

    n_experts: int = 800
    constraints: Sequence[Any] | None = None
    patch: str | int | None = None
    target: str = "shading"
    loss: str = "squared"
    learn: Sequence[str] = ("weights",)
    n_patches: int = 500_000
    corners: bool = False
    bandwidth: float | None = None
    ridge: float | None = None
    random_share: float = 0.4
    neighbours: int | None = None

    def __post_init__(self) -> None:
        for name, values, choices in [
            ("target", [self.target], ("shading", "albedo")),
            ("loss", [self.loss], LOSSES),
            ("learn", self.learn, CLOSED_LOOP),
        ]:
            if not set(values) <= set(choices):
                given = getattr(self, name)
                raise InputError(f"{name} takes {', '.join(choices)}, but it is {given!r}.")
        if isinstance(self.constraints, str) or not (
            self.constraints is None or constraint_filters(_estimated(self.constraints))
        ):
            raise InputError("constraints must list filters to estimate, such as ('dx', 'dy').")
        if self.patch not in (None, "multiscale", *range(3, 16, 2)):
            raise InputError(f"patch must be 'multiscale' or odd from 3 to 15, not {self.patch!r}.")
        for name in ("n_experts", "n_patches", "neighbours"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
        if not (self.bandwidth is None or self.bandwidth > 0) or not (self.ridge or 0) >= 0:
            raise InputError("bandwidth must be above 0 and ridge at least 0. Or leave them out.")
        if self.loss in _CLASSIFYING and "coefficients" in self.learn:
            raise InputError("A classifier's coefficients have no gradient. Learn only 'weights'.")


def fit_thesis(
    examples: Sequence[Example], task: str, options: Thesis, rng: np.random.Generator
) -> Model:
    """Fit each constraint's estimator to its own responses, and give it first weights."""
    if task == "noise" and options.loss in _CLASSIFYING:
        raise InputError("Noise is in every response, so it cannot be classified. Use 'squared'.")
    side = options.patch or (5 if task == "noise" else "multiscale")
    patches = Patches(None if isinstance(side, str) else side)
    asked = _USUAL_CONSTRAINTS[task] if options.constraints is None else options.constraints
    filters = constraint_filters(names := _estimated(asked))
    names += ["steered"] * (len(names) < len(asked))
    table = sample_patches(
        examples, patches, filters, options.n_patches, rng, corners=options.corners
    )

    values = range(patches.levels, patches.levels + len(names))
    weights = range(values.stop, values.stop + len(names))
    stages = []
    for index, constraint in enumerate(filters):
        with share_of(index, len(filters)):
            targets = _targets(table.truth[:, index], table.observed[:, index], task, options.loss)
            experts = _boost(table.patches, targets, options, rng)
        value = values[index]
        # A classifier's score goes to a spare channel, for the next stage to act on.
        output = weights.stop + index if options.loss in _CLASSIFYING else value
        trusted = [weights[index], *weights[len(filters) :]]
        alphas = np.ones((len(trusted), len(experts.prototypes)))
        alphas[1:] /= np.sqrt(len(filters))
        if "weights" in options.learn and options.loss not in _CLASSIFYING:
            alphas[0] = _first_alphas(experts, table.patches, targets)
        stages.append(_on_patches(experts, patches, window([output, *trusted]), alphas))
        if task == "noise" or output != value:
            stages.append(_pass_on(constraint, patches, value, None if output == value else output))
    return Model(
        task=task,
        features=patches.features,
        stages=tuple(stages),
        constraints=tuple(names),
        values=tuple(values),
        weights=tuple(weights),
        target="clean" if task == "noise" else options.target,
    )


def _estimated(constraints: Sequence[Any]) -> list[Any]:
    return [each for each in constraints if not (isinstance(each, str) and each == "steered")]


def _targets(truth: np.ndarray, observed: np.ndarray, task: str, loss: str) -> np.ndarray:
    if loss in _CLASSIFYING:
        return np.where(np.abs(observed - truth) > _EDGE, -1.0, 1.0)
    # Patches have lost their mean, so they can tell only how the clean response differs.
    return truth - observed if task == "noise" else truth


def _boost(
    patches: np.ndarray, targets: np.ndarray, options: Thesis, rng: np.random.Generator
) -> Experts:
    settings = Settings(
        loss=options.loss,
        loss_scale=stats.median_abs_deviation(targets, scale="normal") or targets.std() or 1.0,
        random_share=options.random_share,
        neighbours=options.neighbours,
    )
    problem = patches, targets[:, None], options.n_experts
    with span(0, 0.1):
        settings = choose_settings(
            *problem, settings, rng, bandwidth=options.bandwidth, ridge=options.ridge
        )
    with span(0.1, 1):
        return fit_experts(*problem, settings, rng)


def _first_alphas(experts: Experts, patches: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Trust each expert by how small the errors on its own patches are.

    That leaves gradient descent far less to do than equal weights would.
    """
    stride = len(patches) // _PATCHES_FOR_WEIGHTS + 1
    patches, targets = patches[::stride], targets[::stride]
    errors = (experts.predict(patches)[:, 0] - targets) ** 2
    mixture = experts.mixture(alphas=np.ones(len(experts.prototypes)))
    state = np.zeros((mixture.channels, 1, len(patches)), np.float32)
    state[:-2, 0] = patches.T

    def summed_by_share(amounts: np.ndarray | float) -> np.ndarray:
        # A weight is a sum over the shares, so its gradient sums over each expert's patches.
        d_state = np.zeros_like(state)
        d_state[-1] = amounts
        return mixture_gradients(mixture, state, d_state)[1]["alphas"][0]

    typical = errors.mean() or 1.0
    variances = (summed_by_share(errors / typical) + 1) / (summed_by_share(1.0) + 1)
    alphas = 1 / (_SMALL_ERROR + variances)
    return np.minimum(alphas / np.quantile(alphas, 0.98), 1)


def _on_patches(
    experts: Experts, patches: Patches, targets: np.ndarray, alphas: np.ndarray
) -> Mixture:
    """Make a stage whose filters centre a patch and measure it in bandwidths."""
    unit = np.broadcast_to(np.sqrt(experts.bandwidth), len(patches.taps))
    scaled = replace(
        experts,
        prototypes=experts.prototypes / unit,
        bandwidth=1.0,
        coefficients=experts.coefficients * np.append(unit, 1),
    )
    stage = scaled.mixture(taps=patches.taps, targets=targets, alphas=alphas)
    return replace(stage, filters=patches.centring / unit[:, None])


def _pass_on(constraint: Constraint, patches: Patches, value: int, score: int | None) -> Mixture:
    """Add the image's own response to `value`: everywhere, or where `score` is positive."""
    gate = np.zeros((1, 2)) if score is None else np.array([[0, _STEEP, 0], [0, 0, 0]])
    return Mixture(
        taps=np.array([(c, *at) for at in constraint.offsets for c in range(patches.levels)]),
        context=window([] if score is None else [score]),
        targets=window([value]),
        filters=np.repeat(np.array(constraint.coefficients), patches.levels),
        gate=gate,
        experts=np.eye(1, len(gate)),
        readout=np.ones((1, 1)),
        gains=1,
    )


def fit_retinex(examples: Sequence[Example], rng: np.random.Generator) -> Model:
    """Fit the two numbers of Eq. 3.3 to the examples' shading derivatives."""
    table = sample_patches(examples, Patches(3), GRADIENT, Thesis.n_patches, rng)
    steps, truth = table.observed.ravel().astype(float), table.truth.ravel()

    def errors(fitted: np.ndarray) -> np.ndarray:
        return steps * special.expit(-fitted[0] * np.abs(steps) - fitted[1]) - truth

    slope, offset = optimize.least_squares(errors, [5.0, -1.0]).x
    return replace(retinex(slope, offset), info={"slope": slope, "offset": offset})
