"""The thesis's own models: one ExpertBoost estimator for each constraint.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, chapter 3 and section 4.3.
"""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats

from napari_intrinsic.engine.constraints import GRADIENT, NAMES, Constraint, constraint_filters
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.engine.features import find_features
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.models.baselines import retinex
from napari_intrinsic.models.model import Model
from napari_intrinsic.progress import span
from napari_intrinsic.training.closed_loop import Example
from napari_intrinsic.training.expertboost import LOSSES, Experts, Settings, fit_experts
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


@dataclass(frozen=True, kw_only=True)
class Thesis:
    """Options of the thesis's method, for `train`.

    Attributes
    ----------
    n_experts : int
        For each constraint.
    constraints : sequence of str, optional
        Any of "dx", "dy", "dxx", "dyy", "dxy", "gaussian", "identity", "haar_x", "haar_y",
        "haar_xy" and "steered". By default the first two, and for noise the first six.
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
    bandwidth, ridge, random_share, neighbours
        As for `ExpertBoostRegressor`. Patches are in units of the natural logarithm, or of
        the noise's standard deviation.
    """

    n_experts: int = 800
    constraints: Sequence[str] | None = None
    patch: str | int | None = None
    target: str = "shading"
    loss: str = "squared"
    learn: Sequence[str] = ("weights",)
    n_patches: int = 500_000
    bandwidth: float | None = None
    ridge: float | None = None
    random_share: float = 0.4
    neighbours: int | None = None

    def __post_init__(self) -> None:
        for name, values, choices in [
            ("constraints", self.constraints or (), NAMES),
            ("target", [self.target], ("shading", "albedo")),
            ("loss", [self.loss], LOSSES),
            ("learn", self.learn, CLOSED_LOOP),
        ]:
            if not set(values) <= set(choices):
                given = getattr(self, name)
                raise ValueError(f"{name} takes {', '.join(choices)}, but it is {given!r}.")
        if self.constraints is not None and not set(self.constraints) - {"steered"}:
            raise ValueError("constraints needs a filter to estimate, such as 'dx' and 'dy'.")
        if self.patch not in (None, "multiscale", *range(3, 16, 2)):
            raise ValueError(f"patch must be 'multiscale' or odd from 3 to 15, not {self.patch!r}.")
        for name in ("n_experts", "n_patches", "neighbours"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Integral) and value >= 1):
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")
        if not (self.bandwidth is None or self.bandwidth > 0) or not (self.ridge or 0) >= 0:
            raise ValueError("bandwidth must be above 0 and ridge at least 0. Or leave them out.")
        if self.loss in _CLASSIFYING and "coefficients" in self.learn:
            raise ValueError("A classifier's coefficients have no gradient. Learn only 'weights'.")


@dataclass(frozen=True)
class Patches:
    """How patches are cut: 3×3 pixels of three scales if `side` is None, else plain."""

    side: int | None = None

    @property
    def features(self) -> str:
        """The name of the features that patches are cut from."""
        return "patches.plain" if self.side else "patches.multiscale"

    @property
    def levels(self) -> int:
        """The number of those features, which add up to the grey image."""
        return 1 if self.side else 3

    @property
    def taps(self) -> np.ndarray:
        """The (channel, dy, dx) of a patch's entries."""
        return window(range(self.levels), (self.side or 3) // 2)

    @property
    def centring(self) -> np.ndarray:
        """The matrix that takes the mean off a patch's lowest frequencies."""
        lowest = self.taps[:, 0] == self.levels - 1
        return np.eye(len(lowest)) - np.outer(lowest, lowest) / lowest.sum()

    def cut(self, example: Example, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the patches (n, D) around some pixels. The image's edge repeats."""
        margin = (self.side or 3) // 2
        levels = find_features(self.features)(example.observed, example.valid)
        levels = np.pad(levels, [(0, 0), (margin, margin), (margin, margin)], mode="edge")
        channel, dy, dx = self.taps.T
        patches = levels[channel, rows[:, None] + margin + dy, columns[:, None] + margin + dx]
        return (patches @ self.centring).astype(np.float32)


@dataclass(frozen=True)
class Table:
    """Patches (n, D), and at each the responses (n, J) of the truth and of the image."""

    patches: np.ndarray
    truth: np.ndarray
    observed: np.ndarray


def sample_patches(
    examples: Sequence[Example],
    patches: Patches,
    filters: Sequence[Constraint],
    count: int,
    rng: np.random.Generator,
) -> Table:
    """Draw up to `count` of the pixels at which all the filters see only valid pixels."""
    supports = [np.all([f.support(each.valid) for f in filters], axis=0) for each in examples]
    available = sum(map(np.count_nonzero, supports))
    if not available:
        raise ValueError("No constraint fits inside the valid pixels. Widen the masks.")
    parts = []
    for example, support in zip(examples, supports, strict=True):
        pixels = np.flatnonzero(support)
        pixels = rng.permutation(pixels)[: -(-len(pixels) * count // available)]
        at = np.unravel_index(np.sort(pixels), support.shape)
        responses = (
            np.column_stack([f.respond(image)[at] for f in filters])
            for image in (example.truth, brightness(example.observed))
        )
        parts.append((patches.cut(example, *at), *responses))
    return Table(*(np.concatenate(column)[:count] for column in zip(*parts, strict=True)))


def fit_thesis(
    examples: Sequence[Example], task: str, options: Thesis, rng: np.random.Generator
) -> Model:
    """Fit each constraint's estimator to its own responses, with all weights equal."""
    if task == "noise" and options.loss in _CLASSIFYING:
        raise ValueError("Noise is in every response, so it cannot be classified. Use 'squared'.")
    side = options.patch or (5 if task == "noise" else "multiscale")
    patches = Patches(None if isinstance(side, str) else side)
    names = list(dict.fromkeys(options.constraints or _USUAL_CONSTRAINTS[task]))
    names.sort(key=lambda name: name == "steered")
    filters = constraint_filters([name for name in names if name != "steered"])
    table = sample_patches(examples, patches, filters, options.n_patches, rng)

    values = range(patches.levels, patches.levels + len(names))
    weights = range(values.stop, values.stop + len(names))
    stages = []
    for index, constraint in enumerate(filters):
        with span(index / len(filters), (index + 1) / len(filters)):
            targets = _targets(table.truth[:, index], table.observed[:, index], task, options.loss)
            experts = _boost(table.patches, targets, options, rng)
        value = values[index]
        # A classifier's score goes to a spare channel, for the next stage to act on.
        output = weights.stop + index if options.loss in _CLASSIFYING else value
        trusted = [weights[index], *weights[len(filters) :]]
        # Midway to the largest, so that training can move the weights either way.
        alphas = np.full((len(trusted), len(experts.prototypes)), 0.5)
        alphas[1:] /= np.sqrt(len(filters))
        stage = experts.mixture(
            taps=patches.taps, targets=window([output, *trusted]), alphas=alphas
        )
        stages.append(replace(stage, filters=patches.centring))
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
