"""Write so that a file is either whole or absent, whatever stops the writer or runs beside it."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from napari_intrinsic.errors import ExistingFileError, FileError
from napari_intrinsic.files.records import additions


def hidden(path: Path, ending: str = "partial") -> Path:
    """Return the name under which a file is written. A rerun so finds what a kill left."""
    return path.with_name(f".{path.name}.{ending}")


@contextmanager
def locked(paths: Collection[Path]) -> Iterator[None]:
    """Keep other writers from some paths, and clear away their hidden files before and after."""
    with ExitStack() as locks:
        for path in sorted(paths):
            locks.enter_context(_locked(path))
        yield


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The system ends this lock with its process, so a kill leaves none behind.
        held = FileLock(hidden(path, "lock"), timeout=0).acquire()
    except Timeout:
        raise FileError(f"Another run is writing {path}. Wait for it to end.") from None
    with held:
        try:
            _clear(path)
            yield
        finally:
            _clear(path)
            with suppress(OSError):  # Windows removes it on release instead.
                hidden(path, "lock").unlink()


def _clear(path: Path) -> None:
    for leftover in (hidden(path), hidden(path, "old")):
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover)
        else:
            leftover.unlink(missing_ok=True)


def commit(paths: Collection[Path]) -> None:
    """Give hidden files their real names. At no time are old ones visible beside new ones."""
    for path in reversed(list(paths)):
        # A lone file is replaced in one system call, which a folder cannot be.
        if os.path.lexists(path) and (len(paths) > 1 or path.is_dir() or hidden(path).is_dir()):
            path.replace(hidden(path, "old"))
    for path in paths:
        hidden(path).replace(path)


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write, which gets its real name only if all goes well."""
    path = Path(path)

    def check() -> None:
        if not overwrite and os.path.lexists(path):
            raise ExistingFileError(f"{path} exists. Pass overwrite=True to replace it.")
        require_no_additions(path)

    with locked([path]):
        check()
        yield hidden(path)
        check()
        commit([path])


def require_no_additions(path: Path) -> None:
    """Refuse to replace a folder that holds anything but what this package wrote there."""
    if path.is_dir() and (added := additions(path)):
        raise ExistingFileError(
            f"{path} holds {added[0]}, which napari-intrinsic did not write, so it is not "
            "replaced. Move that away, or write somewhere else."
        )
