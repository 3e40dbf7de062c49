"""Mixtures in sequence, over the levels of a pyramid.

All stages read and add to one state of channels. Going down a level averages it over
2×2 pixels. Coming back up adds what the coarser stages changed, interpolated, as in a
multigrid cycle. A few stages thus see hundreds of pixels for little more than the
price of the finest.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from napari_intrinsic.engine.experts import Mixture
from napari_intrinsic.engine.pyramid import add_enlarged, channel_batches, shrink
from napari_intrinsic.kernels.driver import in_threads
from napari_intrinsic.progress import report, span

_WORTH_COPYING = 2**21  # Values for each thread.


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
        report(done)
        if inputs is not None:
            inputs.append(state)
        if isinstance(move, Mixture):
            out = _copy(state) if move.reads_its_targets or inputs is not None else state
            with span(done, done := min(done + 4.0**-move.level / work, 1.0)):
                move.evaluate(state, out)
            state = out
            for _, _, written in finer:
                written.update(move.targets[:, 0])
        elif move == 1:
            needed = [stage.channels for stage in stages if stage.level == len(finer) + 1]
            coarse = shrink(state, max(needed, default=0))
            finer.append((state, _copy(coarse[: len(state)]), set()))
            state = coarse
        else:
            fine, before, written = finer.pop()
            change = np.subtract(state[: len(fine)], before, out=before)
            add_enlarged(change, fine, written & set(range(len(fine))))
            state = fine
    return state


def _copy(state: np.ndarray) -> np.ndarray:
    """Copy on several threads, as one alone would take a sixth of a cascade's time."""
    if state.size < _WORTH_COPYING:
        return state.copy()
    out = np.empty_like(state)

    def copy(channels: np.ndarray, start: int, stop: int) -> None:
        for channel in channels[start:stop]:
            out[channel] = state[channel]

    for channels in channel_batches(range(len(state)), state[0].size):
        threads = min(len(channels), len(channels) * state[0].size // _WORTH_COPYING)
        in_threads(partial(copy, channels), len(channels), threads)
    return out
