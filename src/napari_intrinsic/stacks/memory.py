"""Refuse work that cannot fit in memory or on disk, before any of it is allocated."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path

import psutil

from napari_intrinsic.errors import FileError, InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(needed: int, subject: str, advice: str) -> None:
    """Raise an InputError about `subject`, ending in `advice`, if `needed` bytes cannot be had."""
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"{subject} is too big: it needs about {needed / 1e9:,.1f} GB of memory, and there "
            f"are {limit / 1e9:,.1f} GB. {advice}"
        )


def require_disk(needed: int, folder: str | os.PathLike[str], subject: str, advice: str) -> None:
    """Raise a FileError if a folder has no room, which would kill a writer of mapped files."""
    if needed > (free := shutil.disk_usage(folder).free):
        raise FileError(
            f"{subject} needs {needed / 1e6:,.1f} MB, but {folder} has only {free / 1e6:,.1f} MB "
            f"free. {advice}"
        )


@cache
def memory_limit() -> int:
    """Return the most bytes that the machine, its container and ``ulimit -v`` allow."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
        limits.extend(int(text) for text in texts if text.isdigit())
    return min(limit for limit in limits if limit > 0)
