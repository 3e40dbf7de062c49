"""Features: the channels that a model's first stage finds in its state.

Each function takes the observed plane (C, H, W) and its valid pixels (H, W), and returns (F, H, W).
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from napari_intrinsic.errors import InputError


class Features(NamedTuple):
    """A function in this package, the tasks that it suits, and its models' usual traits."""

    path: str
    tasks: tuple[str, ...]
    traits: tuple[str, ...] = ()

    def __call__(self, observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Compute the features. Their module loads only now, as some need slow imports."""
        module, name = self.path.split(".")
        function: Callable[..., np.ndarray] = getattr(import_module(f"{__name__}.{module}"), name)
        return function(observed, valid)


_MAPPED = ("unshuffled", "noise_map")

# The keys are stored in model files, and never change.
_KNOWN = {
    "blocks.statistics": Features("blocks.statistics", ("illumination",)),
    "cells.chroma": Features("unshuffle.chroma", ("noise",), ("unshuffled",)),
    "cells.grey": Features("unshuffle.grey", ("noise",), ("unshuffled",)),
    "classic.edges": Features("classic.edges", ("surface",)),
    "classic.low_pass": Features("classic.low_pass", ("surface",)),
    "colour.steps": Features(
        "colour.differences", ("surface",), ("tiled", "sharp_input", "drifts")
    ),
    "patches.multiscale": Features("patches.multiscale", ("surface", "noise"), ("patch_based",)),
    "patches.plain": Features("patches.plain", ("surface", "noise"), ("patch_based",)),
    "unshuffle.chroma_and_noise": Features("unshuffle.chroma_and_noise", ("noise",), _MAPPED),
    "unshuffle.grey_and_noise": Features("unshuffle.grey_and_noise", ("noise",), _MAPPED),
    "unshuffle.stack_and_noise": Features("unshuffle.stack_and_noise", ("noise stack",), _MAPPED),
    "table.unchanged": Features("table.unchanged", ("surface", "noise level", "stripes")),
}


def find_features(name: str) -> Features:
    """Return the features that a model names."""
    if name not in _KNOWN:
        raise InputError(f"There are no features called {name!r}. Known: {sorted(_KNOWN)}.")
    return _KNOWN[name]
