"""Find the files of a run, and give each one's outputs a name of their own."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.finding import is_image, is_zarr, walk


@dataclass(frozen=True)
class Inputs:
    """The images of a run.

    Attributes
    ----------
    stems : dict of Path to Path
        For each image, in order, the start of its outputs' paths within the output folder.
    ignored : list of Path
        The other files of the folders.
    """

    stems: dict[Path, Path]
    ignored: list[Path]


def find_inputs(arguments: Sequence[Path], output: Path, endings: Collection[str]) -> Inputs:
    """List the images that the arguments name, without results of an earlier, like run."""
    relative: dict[Path, Path] = {}
    ignored: list[Path] = []
    for argument in arguments:
        if argument.is_dir() and not is_zarr(argument):
            found = _outside(output, argument)
            ignored += [path for path in found if not is_image(path)]
            relative |= {path: path.relative_to(argument) for path in found if is_image(path)}
        else:
            relative[argument] = Path(_absolute(argument).name)
    # One file may be named twice, as itself and through its folder.
    relative = {path: relative[path] for path in {_absolute(p): p for p in relative}.values()}
    if len(set(relative.values())) < len(relative):
        common = os.path.commonpath(map(_absolute, relative))
        relative = {path: _absolute(path).relative_to(common) for path in relative}
    results = _results(relative.values(), _absolute(output), endings)
    relative = {path: name for path, name in relative.items() if _absolute(path) not in results}
    if not relative:
        raise InputError(
            f"There is no PNG, JPEG, BMP, TIFF or OME-Zarr in {', '.join(map(str, arguments))}."
        )
    return Inputs(dict(zip(relative, _distinct_stems(relative.values()), strict=True)), ignored)


def _absolute(path: Path) -> Path:
    # Unlike resolve, this keeps the name of a link, which is the one that the user sees.
    return Path(os.path.abspath(path))  # noqa: PTH100


def _outside(output: Path, folder: Path) -> list[Path]:
    """List a folder's files, but not those of an output folder within it."""
    output, root = output.resolve(), folder.resolve()
    if root not in output.parents:
        return list(walk(folder))
    within = folder / output.relative_to(root)
    return [path for path in walk(folder) if within not in path.parents]


def _results(names: Iterable[Path], output: Path, endings: Collection[str]) -> set[Path]:
    stems = (output / stem for name in names for stem in (name, name.with_suffix("")))
    return {Path(f"{stem}{ending}") for stem in stems for ending in endings}


def _distinct_stems(names: Collection[Path]) -> list[Path]:
    """Keep the extension where names would clash. Case is ignored, as many disks ignore it."""
    bare = Counter(str(name.with_suffix("")).casefold() for name in names)
    taken: set[str] = set()
    stems = []
    for name in names:
        first = name if bare[str(name.with_suffix("")).casefold()] > 1 else name.with_suffix("")
        stem, copy = first, 1
        while str(stem).casefold() in taken:
            copy += 1
            stem = Path(f"{first}_{copy}")
        taken.add(str(stem).casefold())
        stems.append(stem)
    return stems
