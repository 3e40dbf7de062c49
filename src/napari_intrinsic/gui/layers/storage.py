"""Where the results of a run go until they are layers.

The work is done at once and not lazily, for napari would compute a lazy layer on the GUI thread,
where it could not be cancelled.
"""

import math
import tempfile

import numpy as np

from napari_intrinsic.stacks.memory import memory_limit, require_disk

_MEMORY_SHARE = 0.25


class LayerSink:
    """Keeps results in memory, and those that would crowd it in temporary files."""

    def __init__(self) -> None:
        self._in_memory = self._on_disk = 0

    def __call__(
        self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]
    ) -> np.memmap | None:
        """Return the file to fill with one result, or None if it fits in memory."""
        size = 4 * math.prod(shape)
        if self._in_memory + size <= _MEMORY_SHARE * memory_limit():
            self._in_memory += size
            return None
        self._on_disk += size
        advice = "Choose fewer planes or a coarser resolution, or use the napari-intrinsic command."
        require_disk(self._on_disk, tempfile.gettempdir(), "The result", advice)
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, np.float32, "w+", shape=shape)
