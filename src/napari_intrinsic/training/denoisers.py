"""Untrained denoising cascades."""

from collections.abc import Iterator, Sequence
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
    # At first the observation equals the estimate.
    taps = [estimate, *[signal] * (len(levels) - 1)]
    stages = _stages(rng, levels, taps, [skewness, *conditions], hidden, noise)
    return _model("noise", "grey", [*map(_shrinking, stages)], conditions, signal)


def stack_denoiser(
    rng: np.random.Generator, levels: Sequence[int] = (1, 2, 3, 3, 2, 1, 0, 0), hidden: int = 8
) -> Model:
    """Make a cascade that improves an estimate with `noise.neighbours.gathered` planes."""
    means, signal, noise = range(24), range(28), 33
    conditions = range(noise + 2, noise + 4 + len(SHARES))
    maps, stages = [*range(signal.stop, noise), noise + 1, *conditions], []
    for at, stage in enumerate(_stages(rng, levels, [signal] * len(levels), maps, hidden, noise)):
        stage = _shrinking(stage, towards=range(4 * (5 - at % 3), 4 * (6 - at % 3)))
        # Means over many planes and pixels have little noise, and the gate must see their detail.
        scale, readout = 2.0 ** (stage.level + 1), stage.readout.copy()
        readout[: stage.linear] /= scale
        stages.append(replace(stage, filters=scale * stage.filters, readout=readout, narrow=True))
    return _model("noise stack", "stack", stages, conditions, means)


def _stages(
    rng: np.random.Generator,
    levels: Sequence[int],
    taps: Sequence[range],
    maps: Sequence[int],
    hidden: int,
    noise: int,
) -> Iterator[Mixture]:
    """Yield stages that improve the first four channels. The hidden ones follow the `maps`."""
    written, targets = range(maps[-1] + 1, maps[-1] + 1 + hidden), window(range(4), _SIDE // 2)
    for index, level in enumerate(levels):
        stage = fresh_stage(
            rng,
            taps=window(taps[index], _SIDE // 2),
            context=np.concatenate([window(maps), window(written if index else [], _SIDE // 2)]),
            targets=targets,
            hidden=written if index < len(levels) - 1 else (),
            filters=64,
            experts=64,
            gates=8,
            level=level,
        )
        yield replace(stage, noise=noise, linear=len(targets))


def _model(task: str, kind: str, stages: list[Mixture], conditions: range, group: range) -> Model:
    model = Model(
        task=task,
        target="clean",
        features=f"unshuffle.{kind}_and_noise",
        stages=tuple(stages),
        values=(0, 1, 2, 3),
        conditions=tuple(conditions),
        offset_groups=(tuple(group),),
    )
    return zero_mean_filters(model)


def _shrinking(stage: Mixture, towards: Sequence[int] = ()) -> Mixture:
    """Start a stage off by moving the estimate's cosine coefficients to zero, or to a plane's."""
    count = 4 * _SIDE**2
    basis = fft.idctn(np.eye(count).reshape(count, 2 * _SIDE, -1), axes=(1, 2), norm="ortho")
    basis = basis.reshape(count, _SIDE, 2, _SIDE, 2).swapaxes(2, 3).reshape(count, count)[1:]
    filters, experts, readout = stage.filters.copy(), stage.experts.copy(), stage.readout.copy()
    rows = slice(len(basis))
    filters[rows], readout[:, rows] = 0, 0
    filters[rows, stage.taps[:, 0] < 4] = basis
    if towards:
        filters[rows, np.isin(stage.taps[:, 0], towards)] = -basis
    readout[stage.targets[:, 0] < 4, rows] = -basis.T / _SIDE**2
    experts[rows] += 0.1 / stage.gates
    return replace(stage, filters=filters, experts=experts, readout=readout)
