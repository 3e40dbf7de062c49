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
    estimate, signal, noise, skewness = range(4), range(8), 8, 9
    conditions = range(skewness + 1, skewness + 1 + len(SHARES))
    written = range(conditions.stop, conditions.stop + hidden)
    targets = window(estimate, _SIDE // 2)
    stages = [
        fresh_stage(
            rng,
            # At first the observation equals the estimate, and there are no hidden channels.
            taps=window(signal if index else estimate, _SIDE // 2),
            context=np.concatenate(
                [window([skewness, *conditions]), window(written if index else [], _SIDE // 2)]
            ),
            targets=targets,
            hidden=written if index < len(levels) - 1 else (),
            filters=64,
            experts=64,
            gates=8,
            level=level,
        )
        for index, level in enumerate(levels)
    ]
    model = Model(
        task="noise",
        target="clean",
        features="unshuffle.grey_and_noise",
        stages=tuple(replace(_shrinking(s), noise=noise, linear=len(targets)) for s in stages),
        values=tuple(estimate),
        conditions=tuple(conditions),
        offset_groups=(tuple(signal),),
    )
    return zero_mean_filters(model)


def _shrinking(stage: Mixture) -> Mixture:
    """Start a stage off by shrinking the cosine coefficients of the estimate a little."""
    count = 4 * _SIDE**2
    basis = fft.idctn(np.eye(count).reshape(count, 2 * _SIDE, -1), axes=(1, 2), norm="ortho")
    basis = basis.reshape(count, _SIDE, 2, _SIDE, 2).swapaxes(2, 3).reshape(count, count)[1:]
    filters, experts, readout = stage.filters.copy(), stage.experts.copy(), stage.readout.copy()
    rows = slice(len(basis))
    filters[rows], readout[:, rows] = 0, 0
    filters[rows, stage.taps[:, 0] < 4] = basis
    readout[stage.targets[:, 0] < 4, rows] = -basis.T / _SIDE**2
    experts[rows] += 0.1 / stage.gates
    return replace(stage, filters=filters, experts=experts, readout=readout)
