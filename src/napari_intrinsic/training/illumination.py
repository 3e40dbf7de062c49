"""An untrained illumination cascade, and its gradients through the pooling of frames."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from napari_intrinsic.engine.experts import window
from napari_intrinsic.engine.features import blocks
from napari_intrinsic.models.model import Model
from napari_intrinsic.solver.banded import BandedLeastSquares
from napari_intrinsic.training.backward import Gradients, cascade_gradients
from napari_intrinsic.training.closed_loop import Example, Loss, centred_error
from napari_intrinsic.training.fresh import fresh_stage

# Scaled so that their values are near 1. The second derivatives carry a field across cells.
_FIRST = blocks.DIFFERENCE_SCALE * np.array([[-1, 1]])
_SECOND = 2 * blocks.DIFFERENCE_SCALE * np.array([[1, -2, 1]])
_MIXED = 2 * blocks.DIFFERENCE_SCALE * np.array([[1, -1], [-1, 1]])
_STENCILS = (_FIRST, _FIRST.T, _SECOND, _SECOND.T, _MIXED)


def illumination_model(
    rng: np.random.Generator,
    levels: Sequence[int] = (0, 0, 1, 2, 3, 3, 2, 1, 1, 0, 0),
    estimates: int = 12,
    hidden: int = 6,
) -> Model:
    """Make a cascade on block statistics, with a stage at each of the pyramid's `levels`."""
    count = len(_STENCILS)
    edges = np.cumsum([blocks.COUNT, 2, estimates, hidden, count - 2, count])
    slopes, working, written, second_differences, weights = map(list, map(range, edges, edges[1:]))
    seen = [*blocks.DIFFERENCES, *blocks.LEVELS]
    stages = []
    for index, level in enumerate(levels):
        last = index == len(levels) - 1
        own = [window(slopes + working, 1), window(seen)]
        stages.append(
            fresh_stage(
                rng,
                taps=np.concatenate(own) if index else window(seen, 1),
                context=np.concatenate(
                    [
                        window([*blocks.TRAITS, *blocks.LEVELS[:3]]),
                        window(written, 1) if index else _around(blocks.TRAITS[:7]),
                    ]
                ),
                targets=window(slopes + (second_differences if last else working)),
                hidden=() if last else written,
                weights=weights if last else (),
                filters=64,
                experts=64,
                gates=2 if last else 8,
                level=level,
            )
        )
    # Later stages need something to read, so the first does not start near zero.
    experts = stages[0].experts.copy()
    experts[: stages[0].gains] += 0.5 / stages[0].gates
    readout = stages[0].readout.copy()
    readout[: len(slopes)] = 0
    stages[0] = replace(stages[0], experts=experts, readout=readout)
    return Model(
        task="illumination",
        features="blocks.statistics",
        stages=tuple(stages),
        constraints=_STENCILS,
        values=(*slopes, *second_differences),
        weights=tuple(weights),
    )


def _around(channels: Sequence[int]) -> np.ndarray:
    taps = window(channels, 1)
    return taps[taps[:, 1:].any(axis=1)]


def field_error(estimate: np.ndarray, example: Example) -> tuple[float, np.ndarray]:
    """Score a log field by the root of its error, so that easy scenes are made exact too."""
    whole = replace(example, valid=np.ones(estimate.shape, bool))
    error, gradient = centred_error(estimate, whole)
    score = (error + 0.01**2) ** 0.4
    return score, gradient * (0.4 * score / (error + 0.01**2))


def pooled_gradients(model: Model, example: Example, loss: Loss) -> tuple[float, list[Gradients]]:
    """Score the field of several frames, and differentiate through the pooling and the solve.

    The example holds the frames' thumbnails and usable pixels as (N, H, W), and the log
    field of each block.
    """
    inputs: list[list[np.ndarray]] = [[] for _ in example.observed]
    frames = zip(example.observed, example.valid, inputs, strict=True)
    predictions = [model.predict(seen[np.newaxis], valid, (), kept) for seen, valid, kept in frames]
    values, weights = map(np.array, zip(*predictions, strict=True))
    total = weights.sum(axis=0)
    pooled = (weights * values).sum(axis=0) / total
    system = BandedLeastSquares(model.filters(example.observed), total)
    field = system.solve(pooled)
    score, d_field = loss(field, example)
    d_pooled, d_total = system.backward(d_field, field, pooled)
    gradients = []
    for kept, value, weight in zip(inputs, values, weights, strict=True):
        d_state = np.zeros_like(kept[0])
        d_state[list(model.values)] = d_pooled * weight / total
        d_state[list(model.weights)] = d_total + d_pooled * (value - pooled) / total
        gradients.append(cascade_gradients(model.stages, kept, d_state))
    return score, [
        {name: reduce(np.add, (frame[name] for frame in stage)) for name in stage[0]}
        for stage in zip(*gradients, strict=True)
    ]
