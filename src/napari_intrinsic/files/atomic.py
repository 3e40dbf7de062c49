"""Write so that a file is either whole or absent."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_intrinsic.errors import ExistingFileError


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write, which gets its real name only if all goes well.

    The hidden name is always the same, so a rerun clears up after a killed process.
    """
    path = Path(path)
    _refuse_existing(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    _remove(partial)
    try:
        yield partial
        _refuse_existing(path, overwrite)
        if partial.is_dir() and path.is_dir():
            # No system call replaces a folder, so the old one steps aside first.
            old = path.with_name(f".{path.name}.old")
            _remove(old)
            path.replace(old)
            partial.replace(path)
            _remove(old)
        else:
            partial.replace(path)
    finally:
        _remove(partial)


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise ExistingFileError(f"{path} exists. Pass overwrite=True to replace it.")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
