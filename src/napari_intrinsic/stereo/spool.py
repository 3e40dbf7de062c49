"""Hold a lazy stack where it can be read by rows: in memory, or in a temporary file.

Files and chunks hold whole photographs, but a pixel needs all its lamps at once. Reading
each band from the source would decode every file many times.
"""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from napari_intrinsic.progress import report
from napari_intrinsic.stacks.memory import require_disk

MOST_BYTES_IN_MEMORY = 2**29

Folder = str | os.PathLike[str] | None


class _OnDisk:
    """An array in a file. It is mapped only during an access, so its pages do not pile up."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._file, self.shape, self.dtype = file, shape, dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(np.memmap(self._file, self.dtype, "r", shape=self.shape)[index])

    def __setitem__(self, index: Any, block: np.ndarray) -> None:
        # Masked pixels become black, and black is a shadow.
        np.memmap(self._file, self.dtype, "r+", shape=self.shape)[index] = np.ma.filled(block, 0)


class _Counting:
    """Passes blocks on to an array, and reports how much of it is filled."""

    def __init__(self, array: Any, size: int) -> None:
        self._array, self._size, self._done = array, size, 0

    def __dask_tokenize__(self) -> str:
        # Without this dask would name its tasks by pickling the whole array, twice.
        return uuid.uuid4().hex

    def __setitem__(self, index: Any, block: np.ndarray) -> None:
        self._array[index] = block
        self._done += block.size
        report(self._done / self._size)


@contextmanager
def spooled(lazy: Any, folder: Folder = None) -> Iterator[Any]:
    """Compute each chunk of a dask array once, and yield an array of its values."""
    if lazy.nbytes <= MOST_BYTES_IN_MEMORY:
        yield _filled(np.ma.masked_array(np.empty(lazy.shape, lazy.dtype)), lazy)
        return
    folder = tempfile.gettempdir() if folder is None else folder
    require_disk(lazy.nbytes, folder, "A scratch copy", "Make room, or name another as scratch.")
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(lazy.nbytes)
        yield _filled(_OnDisk(file, lazy.shape, lazy.dtype), lazy)


def _filled(array: Any, lazy: Any) -> Any:
    # On one thread, only one chunk is in memory, and a report can cancel the reading.
    lazy.store(_Counting(array, lazy.size), lock=False, scheduler="synchronous")
    return array.data if np.ma.isMaskedArray(array) and not np.ma.is_masked(array) else array
