"""Mixtures in sequence, over the levels of a pyramid.

All stages read and add to one state of channels. Going down a level averages it over
2×2 pixels. Coming back up adds what the coarser stages changed, interpolated, as in a
multigrid cycle. A few stages thus see hundreds of pixels for little more than the
price of the finest.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from napari_intrinsic.engine.experts import Mixture
from napari_intrinsic.kernels.resample import BAND, Blend, resample
from napari_intrinsic.progress import span


@lru_cache(maxsize=128)
def shrinking(size: int) -> Blend:
    """Describe how an axis of this size is halved."""
    positions = np.minimum(np.arange(size + size % 2), size - 1).reshape(-1, 2)
    return positions.astype(np.uint32), np.full(positions.shape, 0.5, np.float32)


@lru_cache(maxsize=128)
def enlarging(size: int) -> Blend:
    """Describe how an axis of this size is interpolated from its half."""
    near, side = np.divmod(np.arange(size), 2)
    far = np.clip(near + 2 * side - 1, 0, near[-1])
    shares = np.tile(np.array([0.75, 0.25], np.float32), (size, 1))
    return np.stack([near, far], axis=1).astype(np.uint32), shares


def moves(stages: Sequence[Mixture]) -> Iterator[Mixture | int]:
    """Yield the stages, with +1 for each step down between them and -1 for each step up."""
    level = 0
    for stage in stages:
        yield from [1] * (stage.level - level) + [-1] * (level - stage.level)
        yield stage
        level = stage.level
    yield from [-1] * level


def run_cascade(
    stages: Sequence[Mixture], state: np.ndarray, inputs: list[np.ndarray] | None = None
) -> np.ndarray:
    """Run the stages on a float32 `state` (channels, H, W), which is used up.

    Coarser levels get as many further channels as their stages need, starting at zero.
    If `inputs` is a list, it receives what each of `moves` started from.
    """
    work = sum(4.0**-stage.level for stage in stages)
    done = 0.0
    finer: list[tuple[np.ndarray, np.ndarray, set[int]]] = []
    for move in moves(stages):
        if inputs is not None:
            inputs.append(state)
        if isinstance(move, Mixture):
            out = state.copy() if move.reads_its_targets or inputs is not None else state
            with span(done, done := done + 4.0**-move.level / work):
                move.evaluate(state, out)
            state = out
            for _, _, written in finer:
                written.update(move.targets[:, 0])
        elif move == 1:
            needed = [stage.channels for stage in stages if stage.level == len(finer) + 1]
            coarse = _shrink(state, max([len(state), *needed]))
            finer.append((state, coarse[: len(state)].copy(), set()))
            state = coarse
        else:
            fine, before, written = finer.pop()
            change = np.subtract(state[: len(fine)], before, out=before)
            channels = np.array(sorted(written & set(range(len(fine)))), np.int64)
            _add_resampled(change, channels, *map(enlarging, fine.shape[1:]), out=fine)
            state = fine
    return state


def _shrink(state: np.ndarray, channels: int) -> np.ndarray:
    rows, columns = map(shrinking, state.shape[1:])
    coarse = np.zeros((channels, len(rows[0]), len(columns[0])), np.float32)
    _add_resampled(state, np.arange(len(state)), rows, columns, out=coarse)
    return coarse


def _add_resampled(
    source: np.ndarray, channels: np.ndarray, rows: Blend, columns: Blend, *, out: np.ndarray
) -> None:
    resample(-(-out.shape[1] // BAND), channels, source, rows, columns, out)
