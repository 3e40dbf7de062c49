"""The untrained cascade from which a surface model is learned.

Stages go down a pyramid and up again, passing on what they find in hidden channels. Only
the last one changes the constraints. The hidden channels form two groups, and the stages
take turns: each looks around in one group and writes to the other, so that it can work in
place.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.engine.features.colour import COUNT, DIFFERENCES, FEATURES, LEVELS, VALUES
from napari_intrinsic.models.model import Model
from napari_intrinsic.training.fresh import fresh_stage

_WEIGHTS = (COUNT, COUNT + 1)
_RIVALS = 4  # Experts that share one gate.
_FIRST_GAINS = 5.0  # Hidden channels that start nearly empty are slow to be put to use.


def surface_model(
    rng: np.random.Generator,
    *,
    levels: Sequence[int] = (0, 1, 2, 2, 1, 0),
    hidden: Sequence[int] = (6, 12, 18),
    filters: Sequence[int] = (24, 32, 48),
    experts: Sequence[int] = (16, 32),
) -> Model:
    """Make a model that at first takes nearly everything for shading.

    Parameters
    ----------
    rng : numpy.random.Generator
    levels : sequence of int
        The pyramid level of each stage. One more stage at full resolution follows.
    hidden, filters, experts : sequence of int
        For each level: the channels in a group, and the filters and experts of a stage.
        The last entry also serves the coarser levels. `hidden` must not shrink, and
        `experts` holds multiples of 4 from 8 up.
    """
    stages = []
    for index, level in enumerate([*levels, 0]):
        width, count, rivals = (
            sizes[min(level, len(sizes) - 1)] for sizes in (hidden, filters, experts)
        )
        channels = range(_WEIGHTS[-1] + 1, _WEIGHTS[-1] + 1 + 2 * width)
        written, read = channels[index % 2 :: 2], channels[1 - index % 2 :: 2]
        sizes = {"filters": count, "experts": rivals, "gates": rivals // _RIVALS, "level": level}
        if index == len(levels):
            stages.append(_last_stage(rng, read, written, sizes))
        else:
            stages.append(_hidden_stage(rng, read if index else range(0), written, sizes))
    return Model(
        task="surface",
        features=FEATURES,
        stages=tuple(stages),
        constraints=("dx", "dy"),
        values=VALUES,
        weights=_WEIGHTS,
    )


def _cross(channels: Sequence[int]) -> np.ndarray:
    square = window(channels, 1)
    return square[(square[:, 1] == 0) | (square[:, 2] == 0)]


def _inputs(read: range, written: range, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a stage's taps and context. At full resolution every tap is dear."""
    if not read:
        return np.concatenate([window(DIFFERENCES, 1), window(LEVELS)]), window(LEVELS)
    taps = [window(DIFFERENCES[:2], 1), _cross(DIFFERENCES[2:]), window(written)]
    taps += [window(read, 1), _cross(LEVELS[:1]), window(LEVELS[1:])] if level else [_cross(read)]
    return np.concatenate(taps), window([*LEVELS, *read, *written])


def _hidden_stage(rng: np.random.Generator, read: range, written: range, sizes: dict) -> Mixture:
    taps, context = _inputs(read, written, sizes["level"])
    hidden = written[::3]
    targets = window(channel for channel in written if channel not in hidden)
    stage = fresh_stage(rng, taps=taps, context=context, targets=targets, hidden=hidden, **sizes)
    stage.experts[: stage.gains] *= _FIRST_GAINS
    return stage


def _last_stage(rng: np.random.Generator, read: range, written: range, sizes: dict) -> Mixture:
    taps, context = _inputs(read, written, 0)
    taps = np.concatenate([taps, window(VALUES)])
    stage = fresh_stage(
        rng, taps=taps, context=context, targets=window(VALUES), weights=_WEIGHTS, **sizes
    )
    # The first two responses are the differences, so a gain of -1/1.6 removes an edge whole.
    filters, readout = stage.filters.copy(), 0.15 * stage.readout
    filters[:2], readout[:, :2] = 4 * np.eye(len(taps))[-2:], 0.4 * np.eye(2)
    # A weight that is one expert's share can fall to nothing. One that sums several gates cannot.
    alphas = np.eye(len(stage.gate))[[0, _RIVALS]]
    return replace(stage, filters=filters, readout=readout, alphas=alphas)
