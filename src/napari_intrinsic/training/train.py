"""Train a model on the user's own images."""

import numbers
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from napari_intrinsic.errors import InputError, logger
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.training import closed_loop
from napari_intrinsic.training.closed_loop import Example
from napari_intrinsic.training.examples import (
    Crops,
    Maker,
    at_working_scale,
    count_planes,
    noise_examples,
    read_examples,
    surface_examples,
    turned,
)
from napari_intrinsic.training.exposures import Exposure, LoneExposure, differentiate
from napari_intrinsic.training.pairs import Pair
from napari_intrinsic.training.schedules import (
    OBJECTIVES,
    Objective,
    Schedule,
    fresh_schedule,
    noisy_schedule,
    tuning_schedule,
)
from napari_intrinsic.training.scores import Scores
from napari_intrinsic.training.thesis import Thesis

METHODS = ("cascade", "thesis", "retinex")

_CHECKS = 15
# Scoring stops at about these many pixels, or it would take longer than training.
_HELD_OUT_PIXELS, _TRAINING_PIXELS, _SCORED_SIDE = 600_000, 200_000, 256


@dataclass(frozen=True)
class TrainingState:
    """How far training has come.

    Attributes
    ----------
    step, steps : int
        The steps done, and those planned.
    training_error, held_out_error : float
        The present model's mean squared error: of the log shading, or of the clean image
        in units of the noise. The second is NaN if nothing is held out.
    best_model : Model
        The model with the lowest held-out error so far.
    """

    step: int
    steps: int
    training_error: float
    held_out_error: float
    best_model: Model


Monitor = Callable[[TrainingState], object]


def train(
    pairs: Iterable[Pair],
    *,
    task: str | None = None,
    start: ModelLike | None = None,
    method: str | Thesis = "cascade",
    truth: str = "shading",
    held_out: float | Iterable[Pair] = 0.2,
    steps: int | None = None,
    augment: bool = True,
    denoise: bool = True,
    seed: int = 0,
    monitor: Monitor | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train a model for `decompose` or `denoise` on pairs of an image and its truth.

    Some planes are held out, and the model that does best on them is returned. With no clean
    truth, a noise model must beat the first one there beyond chance, or that one is returned.

    Parameters
    ----------
    pairs : iterable of Pair
        At least two planes in all, or for noise a single large one with no clean truth. Pairs may
        differ from each other in size.
    task : {"surface", "noise"}, optional
        By default that of `start`; or "noise" if a pair has no truth; or else "surface".
    start : str, path or Model, optional
        A model to adapt, such as "surface" or "noise". By default training starts afresh, or
        from "noise" if a truth is missing or is a second exposure.
    method : {"cascade", "thesis", "retinex"} or Thesis
        What to train afresh: the kind of model that is shipped, the thesis's estimators,
        or the two numbers of Retinex.
    truth : {"shading", "albedo"}
        What the truth of surface pairs is.
    held_out : float or iterable of Pair
        The share of the planes to hold out, or further pairs to score on. With 0 the
        training error picks the model.
    steps : int, optional
        Steps of gradient descent. The default takes one to two minutes on two cores.
    augment : bool
        Flip the examples at random, and rotate those of surfaces. Turn it off if the light
        always comes from one side.
    denoise : bool
        Remove the noise from surface images first, as `decompose` does by default.
    seed : int
        One seed gives one model, whatever the number of threads.
    monitor : callable, optional
        Receives a `TrainingState` before the first step and then from time to time. If it
        returns True, training stops and the best model so far is returned.
    workers : int, optional
        The most threads to use. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the call.

    Returns
    -------
    Model
        Its `info` has the settings, "held_out_error" and "initial_held_out_error".

    Examples
    --------
    >>> pairs = ni.pairs_from_folders("photographs", "shading")  # doctest: +SKIP
    >>> ni.train(pairs, start="surface").save("bench.npz")  # doctest: +SKIP
    """
    _check_options(task, method, truth, steps, seed)
    pairs = _as_list(pairs)
    held_out = float(held_out) if isinstance(held_out, numbers.Real) else _as_list(held_out)  # type: ignore[arg-type]
    first = None if start is None else resolve(start, *([task] if task else OBJECTIVES))
    every = pairs + (held_out if isinstance(held_out, list) else [])
    if any(isinstance(pair, Pair) and pair.truth is None for pair in every):
        first = _without_truth(task, method, first)
    task = first.task if first else task or "surface"
    _check_method(method, task, first)
    method = Thesis() if method == "thesis" else method
    make: Maker = partial(
        noise_examples, noise_map=bool(first.noise_map if first else method == "cascade")
    )
    if task == "surface":
        # A lone noisy plane is cut into parts, so only here can one be refused unread.
        _require_planes(count_planes(pairs), 2 if isinstance(held_out, float) and held_out else 1)
        target = first.target if first else getattr(method, "target", "shading")
        make = partial(surface_examples, truth=truth, target=target, denoise=denoise)
    rng = np.random.default_rng(seed)
    prepared = 0.5 if isinstance(method, Thesis) else 0.05
    with job(workers=workers, progress=progress):
        with span(0, 0.05):
            fitted, validation = _split(
                pairs, held_out, partial(read_examples, make=make, start=first), rng
            )
        if first and not fitted:
            logger.warning("No noise was found to learn from, so the first model is kept.")
            return first
        if noisy := any(isinstance(example, Exposure) for example in fitted):
            first = first or resolve("noise")
        with span(0.05, prepared):
            if first:
                schedule = noisy_schedule(first, fitted) if noisy else tuning_schedule(first)
            else:
                schedule = fresh_schedule(task, method, fitted, rng, augment=augment)
        schedule = schedule if steps is None else schedule.lasting(steps)
        fitted, validation = (
            [at_working_scale(schedule.model, e) for e in p] for p in (fitted, validation)
        )
        info = {"method": repr(method), "seed": int(seed), "augment": bool(augment)}
        info |= {"examples": len(fitted), "start": first.digest if first else None}
        with span(prepared, 1):
            return _follow(schedule, OBJECTIVES[task], fitted, validation, info, monitor)


def _check_options(
    task: str | None, method: str | Thesis, truth: str, steps: int | None, seed: int
) -> None:
    if task is not None and task not in OBJECTIVES:
        raise InputError(f"task must be one of {', '.join(OBJECTIVES)}, not {task!r}.")
    if not isinstance(method, Thesis) and method not in METHODS:
        raise InputError(f"method must be a Thesis or one of {', '.join(METHODS)}, not {method!r}.")
    if truth not in ("shading", "albedo"):
        raise InputError(f"truth must be 'shading' or 'albedo', not {truth!r}.")
    for name, value in [("steps", 0 if steps is None else steps), ("seed", seed)]:
        if not isinstance(value, numbers.Integral) or value < 0:
            raise InputError(f"{name} must be a whole number from 0 up, not {value!r}.")


def _check_method(method: str | Thesis, task: str, first: Model | None) -> None:
    if first and method != "cascade":
        raise InputError("A model that training starts from keeps its kind. Leave out `method`.")
    if method == "retinex" and task != "surface":
        raise InputError("Retinex is for surfaces. For noise, choose another method.")


def _without_truth(task: str | None, method: str | Thesis, first: Model | None) -> Model:
    first = first or resolve("noise")
    if (task or first.task) != "noise":
        raise InputError("A pair has no truth, and only a noise model can learn without one.")
    if method != "cascade" or not first.noise_map:
        raise InputError(
            "With no truth, training adapts the shipped noise model or one that came of it. "
            "Leave out `method` and `start`."
        )
    return first


def _as_list(pairs: Iterable[Pair]) -> list[Pair]:
    return [pairs] if isinstance(pairs, Pair) else list(pairs)


def _split(
    pairs: list[Pair],
    held_out: float | list[Pair],
    read: Callable[[list[Pair]], list[list[Example]]],
    rng: np.random.Generator,
) -> tuple[list[Example], list[Example]]:
    """Read the examples to train on and those to hold out. A plane's colours stay together."""
    if isinstance(held_out, list):
        _require_planes(min(count_planes(pairs), count_planes(held_out)), 1)
        return [*chain(*read(pairs))], [*chain(*read(held_out))]
    if not 0 <= held_out < 1:
        raise InputError(f"held_out must be a share from 0 to below 1, or pairs, not {held_out}.")
    _require_planes(count_planes(pairs), 1)
    if planes := read(pairs):
        _require_planes(len(planes), 2 if held_out else 1)
    planes = [planes[index] for index in rng.permutation(len(planes))]
    count = min(max(round(held_out * len(planes)), 1), len(planes) - 1) if held_out else 0
    return [*chain(*planes[count:])], [*chain(*planes[:count])]


def _require_planes(count: int, fewest: int) -> None:
    if count < fewest:
        raise InputError(
            f"Too few pairs: {count}. Training needs at least two, one to learn from and one "
            "to hold out. A single large pair can be cut in two."
        )


def _follow(
    schedule: Schedule,
    task: Objective,
    fitted: list[Example],
    validation: list[Example],
    info: dict,
    monitor: Monitor | None,
) -> Model:
    """Train, score the model now and then, and return the best."""
    crops, rng = Crops(fitted), np.random.default_rng(info["seed"])
    seen = crops.sample(rng, _TRAINING_PIXELS, _SCORED_SIDE)
    unseen = Crops(validation).sample(rng, _HELD_OUT_PIXELS, _SCORED_SIDE) if validation else []

    def draw(rng: np.random.Generator, side: int) -> Example:
        crop = crops.draw(rng, side)
        crop = turned(crop, rng, rotate=task.rotate) if info["augment"] else crop
        return crop.probed(rng) if isinstance(crop, LoneExposure) else crop

    # Whatever the first model was trained on, its terms of use still apply.
    inherited = {key: value for key, value in schedule.model.info.items() if key != "name"}
    best, lowest, first = schedule.model, np.inf, None
    with closing(_models(schedule, draw, info["seed"])) as models:
        for step, model in models:
            both = [Scores.of(model, examples, task.error) for examples in (seen, unseen)]
            (training, held_out), judged = (one.mean for one in both), both[bool(unseen)]
            first = first or judged
            reported = held_out if unseen else None
            info.setdefault("initial_held_out_error", reported)
            if judged.mean < lowest and (judged is first or judged.surely_below(first)):
                scores = {"steps": step, "training_error": training, "held_out_error": reported}
                best, lowest = replace(model, info=inherited | info | scores), judged.mean
            if monitor and monitor(TrainingState(step, schedule.steps, training, held_out, best)):
                break
    if step and not best.info["steps"]:
        logger.warning("Training did not improve on the first model, so that one is kept.")
    return best


def _models(
    schedule: Schedule, draw: Callable[..., Example], seed: int
) -> Generator[tuple[int, Model], None, None]:
    """Yield the first model, the last, and some between, each with its count of steps."""
    model, done = schedule.model, 0
    checks = set(np.linspace(0, schedule.steps, _CHECKS + 1).round())
    yield 0, model
    for phase in schedule.phases:
        run = closed_loop.fit(
            model,
            partial(draw, side=phase.crop),
            steps=phase.steps,
            batch=phase.batch,
            rate=phase.rate,
            learn=phase.learn,
            loss=phase.loss,
            differentiate=differentiate,
            seed=seed,
        )
        with span(done / schedule.steps, (done + phase.steps) / schedule.steps):
            for step in run:
                model, done = step.model, done + 1
                if done in checks:
                    yield done, model
