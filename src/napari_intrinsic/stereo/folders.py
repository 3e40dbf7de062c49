"""Open the files of a stack without reading them all."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError, logger
from napari_intrinsic.files import Geometry, find_images, open_images
from napari_intrinsic.files.finding import is_zarr
from napari_intrinsic.files.records import earlier_results

FilePath = str | os.PathLike[str]

# Masks and results often lie among the photographs.
_OTHER_ROLES = ("mask", "normal", "normals", "albedo", "height", "residual")


@dataclass(frozen=True)
class Shoot:
    """The files of one stack.

    Attributes
    ----------
    images : dask array
        ``(lights, H, W)``, with any colour last.
    paths : list of Path
        A file for each light, or one that holds them all.
    mask : Path or None
        The folder's mask, if it has just one.
    in_listed_order : bool
        Whether the files were matched to a light file by their names.
    """

    images: Any
    geometry: Geometry
    paths: list[Path]
    mask: Path | None
    in_listed_order: bool

    @property
    def channel_axis(self) -> int | None:
        """The colour axis of `images`."""
        return -1 if self.geometry.colour else None


def names_files(images: Any) -> bool:
    """Say whether `images` is a path, or a list of them."""
    paths = images if isinstance(images, list | tuple) and images else [images]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def usual_gamma(paths: Sequence[Path]) -> float | str:
    """Return ``"srgb"`` for JPEG files, and 1 for others."""
    jpeg = {path.suffix.lower() in (".jpg", ".jpeg"): path for path in paths}
    if len(jpeg) > 1:
        raise InputError(
            f"{jpeg[True]} is a JPEG, but {jpeg[False]} is not. Keep one kind, or give the gamma."
        )
    return "srgb" if True in jpeg else 1


def open_shoot(
    source: FilePath | Sequence[FilePath], names: Sequence[str] = (), others: Sequence[Any] = ()
) -> Shoot:
    """Open a folder, a list of files, or one file that holds a stack.

    Parameters
    ----------
    names : sequence of str
        From a light file. Where the files have these names, they are taken in this order.
    others : sequence
        Any paths among these are not photographs.
    """
    given = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    paths, masks, found = given, [], given
    if len(given) == 1 and given[0].is_dir() and not is_zarr(given[0]):
        taken = {Path(other).resolve() for other in others if names_files(other)}
        found = [p for p in find_images(given[0], recursive=False) if p.resolve() not in taken]
        results = earlier_results(found)
        found = [path for path in found if path not in results]
        roles = _roles(found)
        paths = [path for path in found if path not in roles]
        masks = [path for path, role in roles.items() if role == "mask"]
        if not paths:
            raise InputError(f"There are no photographs in {given[0]} itself.")
    listed = _in_order_of(names, found) if len(paths) > 1 else []
    paths = listed or paths
    if left := [path.name for path in found if path not in paths]:
        logger.info("Not taken as photographs: %s.", ", ".join(left))
    images, geometry = _lazy_stack(paths)
    return Shoot(images, geometry, paths, masks[0] if len(masks) == 1 else None, bool(listed))


def _roles(paths: list[Path]) -> dict[Path, str]:
    """Find the files that are named as something else, unless most are named so."""
    roles: dict[Path, str] = {}
    for role in _OTHER_ROLES:
        named = [path for path in paths if role in re.findall("[a-z]+", path.stem.lower())]
        if 2 * len(named) <= len(paths):
            roles |= dict.fromkeys(named, role)
    return roles


def _in_order_of(names: Sequence[str], paths: list[Path]) -> list[Path]:
    """Return the named files, or none if they go by other names altogether."""
    wanted = [PureWindowsPath(name) for name in names]
    # The light file may date from before the photographs were converted to another format.
    known = defaultdict(list)
    for path in paths:
        known[path.name.casefold()].append(path)
        known[path.stem.casefold()].append(path)
    matches = [known[name.name.casefold()] or known[name.stem.casefold()] for name in wanted]
    if not any(matches):
        return []
    for name, match in zip(wanted, matches, strict=True):
        if len(match) != 1 or matches.count(match) > 1:
            problem = "is not there" if not match else "does not tell one photograph from another"
            raise InputError(
                f"The light file names {name.name}, which {problem} in {paths[0].parent}."
            )
    return [match[0] for match in matches]


def _lazy_stack(paths: list[Path]) -> tuple[Any, Geometry]:
    import dask.array as da  # It is slow to import, and arrays do not need it.
    from dask import delayed

    with open_images(paths[0]) as images:
        first = images[0]
    lengths = [length for length in first.stack_shape if length > 1]
    if len(images) > 1 or len(lengths) > (len(paths) == 1):
        raise InputError(
            f"{paths[0]} holds {len(images)} series of the shape {first.data.shape}. Give one "
            "plane for each light, as files of their own or as one stack with a single axis."
        )
    shape, dtype = first.data.shape[len(first.stack_shape) :], first.data.dtype
    read = delayed(_read_plane, pure=False)
    planes = [
        da.from_delayed(read(path, index, shape, dtype), shape, dtype)
        for path in paths
        for index in np.ndindex(first.stack_shape)
    ]
    return da.stack(planes), first.geometry.with_axes("YX" + "S" * first.geometry.colour)


def _read_plane(path: Path, index: tuple[int, ...], shape: tuple[int, ...], dtype: Any) -> Any:
    with open_images(path) as images:
        data = images[0].data
        if (data.shape[len(index) :], data.dtype) != (shape, dtype):
            raise InputError(
                f"{path} is {data.dtype} of the shape {data.shape}, but the first photograph is "
                f"{dtype} of the shape {shape}. Move it away if it is not one of them."
            )
        return data[index]
