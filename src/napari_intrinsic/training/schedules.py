"""What each task and method trains, on which loss, how fast and for how long."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_intrinsic.engine.experts import PARAMETERS
from napari_intrinsic.models.model import Model
from napari_intrinsic.training.closed_loop import Example, Loss, centred_error, squared_error
from napari_intrinsic.training.denoisers import grey_denoiser
from napari_intrinsic.training.examples import turned
from napari_intrinsic.training.exposures import LoneExposure
from napari_intrinsic.training.losses import surface_loss
from napari_intrinsic.training.surface_cascade import surface_model
from napari_intrinsic.training.thesis import CLOSED_LOOP, Thesis, fit_retinex, fit_thesis

# The thesis fits its estimators to this many turned copies of each image (3.9).
_COPIES = 3
_NOISY_PASSES, _NOISY_EPOCHS, _NOISY_RATE = 900, 30, 0.002


@dataclass(frozen=True)
class Phase:
    """A run of closed-loop training: what may change, at which rate, for how many steps.

    Each step sees `batch` crops of `crop` pixels a side.
    """

    learn: Collection[str]
    rate: float
    steps: int
    loss: Loss
    crop: int = 128
    batch: int = 4


@dataclass(frozen=True)
class Objective:
    """How models of one task are trained.

    Attributes
    ----------
    error : callable
        What is reported, and what picks the best model.
    cascade : callable
        Makes an untrained model from a random generator.
    afresh, tuning : Phase
        For that model, and for one that is already trained.
    rotate : bool
        Whether augmentation may swap rows and columns.
    """

    error: Loss
    cascade: Callable[[np.random.Generator], Model]
    afresh: Phase
    tuning: Phase
    rotate: bool


OBJECTIVES = {
    "surface": Objective(
        centred_error,
        surface_model,
        afresh=Phase(PARAMETERS, 0.04, 800, surface_loss, crop=80, batch=6),
        tuning=Phase(PARAMETERS, 0.012, 700, surface_loss, crop=96),
        rotate=True,
    ),
    "noise": Objective(
        squared_error,
        partial(grey_denoiser, levels=(0, 1, 2, 1, 0)),
        afresh=Phase(PARAMETERS, 0.02, 2000, squared_error, crop=96),
        tuning=Phase(PARAMETERS, 0.006, 600, squared_error, crop=96),
        # A scanner's or sensor's noise runs along the rows, and that is worth learning.
        rotate=False,
    ),
}


@dataclass(frozen=True)
class Schedule:
    """A model to start from, and the phases that improve it."""

    model: Model
    phases: Sequence[Phase] = ()

    @property
    def steps(self) -> int:
        """The number of steps in all phases."""
        return sum(phase.steps for phase in self.phases)

    def lasting(self, steps: int) -> "Schedule":
        """Stretch or shorten the phases to this many steps in all."""
        ends = np.cumsum([phase.steps for phase in self.phases]) * steps // (self.steps or 1)
        counts = np.diff(ends, prepend=0)
        phases = [replace(p, steps=int(n)) for p, n in zip(self.phases, counts, strict=True) if n]
        return replace(self, phases=phases)


def tuning_schedule(model: Model) -> Schedule:
    """Plan how to adapt a trained model."""
    task = OBJECTIVES[model.task]
    if model.patch_based:
        return Schedule(model, _thesis_phases(CLOSED_LOOP, task))
    # The surface loss scores a shading, and is of no use for a model of the albedo.
    loss = task.error if model.target == "albedo" else task.tuning.loss
    return Schedule(model, [replace(task.tuning, loss=loss)])


def noisy_schedule(model: Model, examples: Sequence[Example]) -> Schedule:
    """Plan how to adapt a denoiser with no clean truth, before it knows the noise by heart."""
    phase = OBJECTIVES["noise"].tuning
    passes = 2 if any(isinstance(example, LoneExposure) for example in examples) else 1
    pixels = sum(int(example.valid.sum()) for example in examples)
    steps = min(
        _NOISY_PASSES // passes, 1 + _NOISY_EPOCHS * pixels // (phase.batch * phase.crop**2)
    )
    return Schedule(model, [replace(phase, steps=steps, rate=_NOISY_RATE)])


def fresh_schedule(
    name: str,
    method: str | Thesis,
    examples: Sequence[Example],
    rng: np.random.Generator,
    *,
    augment: bool,
) -> Schedule:
    """Make a first model for the task `name`, and plan how to improve it."""
    task = OBJECTIVES[name]
    if method == "retinex":
        return Schedule(fit_retinex(examples, rng))
    if not isinstance(method, Thesis):
        return Schedule(task.cascade(rng), [task.afresh])
    if augment:
        examples = [turned(each, rng, rotate=task.rotate) for each in [*examples] * _COPIES]
    return Schedule(fit_thesis(examples, name, method, rng), _thesis_phases(method.learn, task))


def _thesis_phases(learn: Collection[str], task: Objective) -> list[Phase]:
    """Learn the weights first: learned with the coefficients from the start, they lag (4.4)."""
    phases = [Phase(["alphas"], 0.1, 100, task.error)] if "weights" in learn else []
    if "coefficients" in learn:
        phases.append(Phase([CLOSED_LOOP[part] for part in learn], 0.002, 60, task.error))
    return phases
