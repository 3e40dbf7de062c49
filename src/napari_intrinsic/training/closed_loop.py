"""Train a model on the error of the image that it finally gives.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, chapter 4.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_intrinsic.engine.experts import PARAMETERS, Mixture
from napari_intrinsic.engine.features.unshuffle import unshuffle
from napari_intrinsic.errors import ConvergenceError, InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.models.model import Model
from napari_intrinsic.parallel import in_threads
from napari_intrinsic.progress import job, report, worker_count
from napari_intrinsic.solver.reconstruct import LeastSquares
from napari_intrinsic.training.backward import Gradients, cascade_gradients
from napari_intrinsic.training.optimiser import Moments

_CHECKPOINT_EVERY = 200
_CLIP = 2.0  # An example's gradient may be this many times the usual length.


@dataclass(frozen=True)
class Example:
    """What a model sees, and what it should make of it.

    Attributes
    ----------
    observed, valid, conditions
        As for `Model.predict`.
    truth : array
        The model's target: (H, W), or (C, H, W) for a model with no constraints.
    """

    observed: np.ndarray
    truth: np.ndarray
    valid: np.ndarray
    conditions: Sequence[float] = ()


@dataclass(frozen=True)
class Step:
    """The count of finished steps, the last batch's mean loss, and the model after it."""

    index: int
    loss: float
    model: Model


Loss = Callable[[np.ndarray, Example], tuple[float, np.ndarray]]
"""Scores an estimate, and gives the score's gradient for it."""


def squared_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score by the mean squared error over the valid pixels."""
    error = (estimate - example.truth) * example.valid
    count = max(int(np.broadcast_to(example.valid, error.shape).sum()), 1)
    return float(np.vdot(error, error)) / count, error * (2 / count)


def centred_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score by `squared_error` less the mean error, which derivatives leave open."""
    offset = np.sum((estimate - example.truth) * example.valid) / max(example.valid.sum(), 1)
    return squared_error(estimate - float(offset), example)


def _forward(
    model: Model, example: Example, inputs: list[np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray, LeastSquares | None]:
    values, weights = model.predict(example.observed, example.valid, example.conditions, inputs)
    if not model.constraints:
        return values, values, None
    system = LeastSquares(model.filters(example.observed), weights, example.valid)
    return system.solve(values), values, system


def estimate(model: Model, example: Example) -> np.ndarray:
    """Return the image that training compares with the truth."""
    return _forward(model, example)[0]


def loss_and_gradients(model: Model, example: Example, loss: Loss) -> tuple[float, list[Gradients]]:
    """Score one example, and differentiate the score through the solve and the cascade."""
    inputs: list[np.ndarray] = []
    image, values, system = _forward(model, example, inputs)
    score, d_image = loss(image, example)
    d_state = np.zeros_like(inputs[0])
    if system is None:
        d_state[list(model.values)] = unshuffle(d_image) if model.unshuffled else d_image
    else:
        d_values, d_weights = system.backward(d_image, image, values)
        for channel, gradient in zip(model.values, d_values, strict=True):
            d_state[channel] += gradient
        for channel, gradient in zip(model.weights, d_weights, strict=False):
            d_state[channel] += gradient
    return score, cascade_gradients(model.stages, inputs, d_state)


def zero_mean_filters(model: Model) -> Model:
    """Make the filters blind to each offset group's constant, and the readout spare it."""
    stages = [
        replace(
            stage,
            filters=_balanced(model, stage, "filters", stage.filters),
            readout=_balanced(model, stage, "readout", stage.readout),
        )
        for stage in model.stages
    ]
    return replace(model, stages=tuple(stages))


def _balanced(model: Model, stage: Mixture, name: str, matrix: np.ndarray) -> np.ndarray:
    if name not in ("filters", "readout") or not model.offset_groups or not matrix.size:
        return matrix
    matrix = matrix.copy()
    columns, table = (matrix, stage.taps) if name == "filters" else (matrix.T, stage.targets)
    for group in model.offset_groups:
        if (members := (table[: columns.shape[1], :1] == group).any(axis=1)).any():
            columns[:, members] -= columns[:, members].mean(axis=1, keepdims=True)
    return matrix


class _Trainer:
    """The model in training, and all else that a checkpoint must hold."""

    def __init__(self, model: Model, learn: Collection[str]) -> None:
        if unknown := set(learn) - set(PARAMETERS):
            raise InputError(f"Only {', '.join(PARAMETERS)} can be learned, not {sorted(unknown)}.")
        self.model, self.step, self.usual_length = model, 0, np.inf
        self._start = model.digest
        matrices = {
            (index, name): matrix
            for index, stage in enumerate(model.stages)
            for name in PARAMETERS
            if name in learn and (matrix := getattr(stage, name)).size
        }
        if not matrices:
            raise InputError(f"This model has no {' or '.join(learn)} to learn.")
        self._moments = {key: Moments.start(matrix.shape) for key, matrix in matrices.items()}
        self._scales = {key: max(float(matrix.std()), 0.1) for key, matrix in matrices.items()}

    def update(self, batch: list[list[Gradients]], rate: float) -> None:
        lengths = [
            np.sqrt(sum(float(np.square(found[i][name]).sum()) for i, name in self._moments))
            for found in batch
        ]
        if not np.isfinite(lengths).all():
            raise ConvergenceError("Training diverged. Try a lower learning rate.")
        limit = _CLIP * self.usual_length
        shares = [float(limit / length) if length > limit else 1.0 for length in lengths]
        if typical := float(np.mean(np.minimum(lengths, limit))):
            before = self.usual_length if np.isfinite(limit) else typical
            self.usual_length = 0.95 * before + 0.05 * typical

        def improved(index: int) -> Mixture:
            stage, changes = self.model.stages[index], dict[str, Any]()
            for name in (name for name in PARAMETERS if (index, name) in self._moments):
                total = np.tensordot(
                    np.array(shares, "f4"), [found[index][name] for found in batch], 1
                )
                total = _balanced(self.model, stage, name, total)
                downhill = self._moments[index, name].direction(total, self.step)
                moved = getattr(stage, name) + rate * self._scales[index, name] * downhill
                moved = _balanced(self.model, stage, name, moved)
                changes[name] = moved.clip(-1, 1) if name == "alphas" else moved
            return replace(stage, **changes)

        self.model = replace(self.model, stages=tuple(in_threads(improved, len(self.model.stages))))
        self.step += 1

    def save(self, path: Path) -> None:
        arrays: dict = {"start": self._start, "step": self.step, "length": self.usual_length}
        for (index, name), moments in self._moments.items():
            arrays[f"{index}/{name}"] = getattr(self.model.stages[index], name)
            arrays |= {f"{index}/{name}/{part}": value for part, value in vars(moments).items()}
        with atomic_path(path) as unfinished, unfinished.open("wb") as file:
            np.savez(file, **arrays)

    def load(self, path: Path) -> None:
        changes: list[dict[str, Any]] = [{} for _ in self.model.stages]
        with np.load(path) as arrays:
            if arrays["start"] != self._start:
                raise InputError(f"The checkpoint {path} comes from training another model.")
            self.step, self.usual_length = int(arrays["step"]), float(arrays["length"])
            for (index, name), moments in self._moments.items():
                changes[index][name] = arrays[f"{index}/{name}"]
                for part, value in vars(moments).items():
                    value[:] = arrays[f"{index}/{name}/{part}"]
        stages = zip(self.model.stages, changes, strict=True)
        self.model = replace(self.model, stages=tuple(replace(old, **new) for old, new in stages))


def fit(
    model: Model,
    draw: Callable[[np.random.Generator], Example],
    *,
    steps: int,
    batch: int = 4,
    rate: float = 0.02,
    learn: Collection[str] = PARAMETERS,
    loss: Loss = squared_error,
    differentiate: Callable[..., tuple[float, list[Gradients]]] = loss_and_gradients,
    seed: int = 0,
    checkpoint: Path | None = None,
) -> Iterator[Step]:
    """Improve a model by gradient descent, yielding after every step.

    The result depends on the seed, and not on the number of threads or on interruptions.

    Parameters
    ----------
    model : Model
        Where to start.
    draw : callable
        Makes one example from a random generator. Several threads call it.
    steps, batch : int
        The number of steps, and of examples in each.
    rate : float
        The largest step, as a share of the spread of a matrix's entries. The steps
        rise to it, and shrink to nothing over the last 60% of the run.
    learn : collection of str
        Which of "filters", "gate", "experts", "alphas" and "readout" may change.
    loss : callable
    differentiate : callable
        Stands in for `loss_and_gradients`, where an image is rebuilt in another way.
    seed : int
    checkpoint : Path, optional
        A file to which the state is written now and then, and from which it resumes.
    """
    trainer = _Trainer(model, learn)
    if checkpoint and checkpoint.exists():
        trainer.load(checkpoint)
    libraries = ThreadpoolController()

    def work(step: int, slot: int) -> tuple[float, list[Gradients]]:
        with job(workers=1):
            example = draw(np.random.default_rng([seed, step, slot]))
            return differentiate(trainer.model, example, loss)

    with ThreadPoolExecutor(worker_count()) as pool:
        for step in range(trainer.step, steps):
            report(step / steps)
            ramp = min(1, (step + 1) / min(100, 1 + steps / 10), (steps - step) / (0.6 * steps))
            # Threads inside BLAS would compete with ours, and change the order of sums.
            with libraries.limit(limits=1, user_api="blas"):
                scores, gradients = zip(*pool.map(partial(work, step), range(batch)), strict=True)
                trainer.update(list(gradients), rate * ramp)
            if checkpoint and (trainer.step % _CHECKPOINT_EVERY == 0 or trainer.step == steps):
                trainer.save(checkpoint)
            yield Step(trainer.step, float(np.mean(scores)), trainer.model)
