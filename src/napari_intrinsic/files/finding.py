"""Find the image files of a folder, in the order that people count."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".btf", ".tf8"}


def is_zarr(path: Path) -> bool:
    """Say whether a folder is a Zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def natural_key(path: str | os.PathLike[str]) -> list[tuple[list[str | int], list[str | int], str]]:
    """Sort ``img2`` before ``img10``, whatever the case."""
    return [
        (_runs(part.stem), _runs(part.suffix), part.name) for part in map(Path, Path(path).parts)
    ]


def _runs(name: str) -> list[str | int]:
    runs = re.split(r"(\d+)", name.casefold())
    return [int(run) if place % 2 else run for place, run in enumerate(runs)]


def is_image(path: Path) -> bool:
    """Say whether a path is named as an image, or is a Zarr store."""
    return is_zarr(path) if path.is_dir() else path.suffix.lower() in _SUFFIXES


def walk(folder: Path, *, recursive: bool = True, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files and Zarr stores of a folder in natural order, without hidden ones."""
    above = (*_above, folder.resolve())
    for path in sorted(folder.iterdir(), key=natural_key):
        if path.name.startswith("."):
            continue
        if not path.is_dir() or is_zarr(path):
            yield path
        elif recursive and path.resolve() not in above:  # A link may lead in a circle.
            yield from walk(path, _above=above)


def find_images(folder: str | os.PathLike[str], *, recursive: bool = True) -> list[Path]:
    """List the images of a folder and its subfolders in natural order."""
    return list(filter(is_image, walk(Path(folder), recursive=recursive)))
