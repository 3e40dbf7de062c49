"""Untrained denoising cascades."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from napari_intrinsic.engine.bands import SHARES
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.models.model import Model
from napari_intrinsic.training.closed_loop import zero_mean_filters
from napari_intrinsic.training.fresh import fresh_stage

_SIDE = 3  # Blocks of 2×2 pixels across a stage's window.


def grey_denoiser(
    rng: np.random.Generator, levels: Sequence[int] = (0, 1, 2, 1, 0, 0), hidden: int = 12
) -> Model:
    """Make a cascade for one plane, with a stage at each of the pyramid's `levels`."""
    return _denoiser(rng, "cells.grey", [[0, 1]], levels, hidden, filters=64)


def chroma_denoiser(rng: np.random.Generator, levels: Sequence[int], hidden: int) -> Model:
    """Make a cascade for two chroma planes, which the clean brightness guides."""
    return _denoiser(rng, "cells.chroma", [[0, 2], [1, 3], [4]], levels, hidden, filters=96)


def _denoiser(
    rng: np.random.Generator,
    features: str,
    groups: list[list[int]],
    levels: Sequence[int],
    hidden: int,
    filters: int,
) -> Model:
    """Make a cascade whose state starts with the planes in `groups`, unshuffled.

    A group is an estimate and its observation, or else a guide.
    """
    estimate = _unshuffled([group[0] for group in groups if len(group) == 2])
    signal = _unshuffled(range(sum(map(len, groups))))
    conditions = range(len(signal), len(signal) + len(SHARES))
    written = range(conditions.stop, conditions.stop + hidden)
    stages = [
        fresh_stage(
            rng,
            # At first the observation equals the estimate, and there are no hidden channels.
            taps=window(
                signal if index else _unshuffled([group[0] for group in groups]), _SIDE // 2
            ),
            context=np.concatenate(
                [window(conditions), window(written if index else [], _SIDE // 2)]
            ),
            targets=window(estimate, _SIDE // 2),
            hidden=written if index < len(levels) - 1 else (),
            filters=filters,
            experts=64,
            gates=8,
            level=level,
        )
        for index, level in enumerate(levels)
    ]
    model = Model(
        task="noise",
        target="clean",
        features=features,
        stages=tuple(_shrinking(stage, len(estimate) // 4) for stage in stages),
        values=tuple(estimate),
        conditions=tuple(conditions),
        offset_groups=tuple(tuple(_unshuffled(group)) for group in groups),
    )
    return zero_mean_filters(model)


def _unshuffled(planes: Sequence[int]) -> list[int]:
    return [4 * plane + corner for plane in planes for corner in range(4)]


def _shrinking(stage: Mixture, planes: int) -> Mixture:
    """Start a stage off by shrinking the cosine coefficients of its first planes a little."""
    count = 4 * _SIDE**2
    basis = fft.idctn(np.eye(count).reshape(count, 2 * _SIDE, -1), axes=(1, 2), norm="ortho")
    basis = basis.reshape(count, _SIDE, 2, _SIDE, 2).swapaxes(2, 3).reshape(count, count)[1:]
    filters, experts, readout = stage.filters.copy(), stage.experts.copy(), stage.readout.copy()
    for plane in range(planes):
        rows = slice(plane * len(basis), (plane + 1) * len(basis))
        filters[rows], readout[:, rows] = 0, 0
        filters[rows, stage.taps[:, 0] // 4 == plane] = basis
        readout[stage.targets[:, 0] // 4 == plane, rows] = -basis.T / _SIDE**2
        experts[rows] += 0.1 / stage.gates
    return replace(stage, filters=filters, experts=experts, readout=readout)
