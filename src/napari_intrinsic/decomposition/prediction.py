"""Evaluate a surface model on a plane of any size and sharpness."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from napari_intrinsic.decomposition.sharpness import doubled, halve, wants_halving
from napari_intrinsic.engine.cascade import reach
from napari_intrinsic.engine.features import colour
from napari_intrinsic.models import Model
from napari_intrinsic.progress import share_of, span
from napari_intrinsic.stacks.tiling import tiles

_TILE_VALUES = 75_000_000  # In a tile's finest level. The whole pyramid takes about twice that.


def bytes_per_pixel(model: Model) -> int:
    """Return the memory that a prediction takes, beside a cascade's tile."""
    return 0 if model.tiled else 8 * model.channels


def predict(model: Model, observed: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the values and weights of `Model.predict`, from a smaller copy if it is soft."""
    if not wants_halving(model, observed, usable):
        if not model.tiled:
            return model.predict(observed, usable)
        return _in_tiles(_for_grey(model) if len(observed) == 1 else model, observed, usable)
    coarse = halve(observed, usable)
    with span(0.1, 0.8):
        values, weights = predict(model, *coarse)
    return doubled(values, weights, *coarse, observed)


@lru_cache(maxsize=4)
def _for_grey(model: Model) -> Model:
    """Spare the experts the chroma, which is a sixth of their work."""
    zero = set(colour.CHROMA).difference(*(stage.written for stage in model.stages))
    return replace(model, stages=tuple(stage.blind_to(zero) for stage in model.stages))


def _in_tiles(model: Model, observed: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, ...]:
    colourful = colour.colourfulness(observed, usable)

    def evaluate(planes: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state = model.new_state(colour.COUNT, inside.shape)
        colour.write_differences(planes, inside, colourful, state)
        return model.evaluate(state, inside.shape)

    parts = tiles(usable.shape, _TILE_VALUES // model.channels, *reach(model.stages))
    if len(parts) == 1:
        return evaluate(observed, usable)
    maps = tuple(np.empty((len(model.values), *usable.shape), np.float32) for _ in range(2))
    for index, (outer, own, inner) in enumerate(parts):
        with share_of(index, len(parts)):
            for whole, part in zip(maps, evaluate(observed[:, *outer], usable[outer]), strict=True):
                whole[:, *own] = part[:, *inner]
    return maps
