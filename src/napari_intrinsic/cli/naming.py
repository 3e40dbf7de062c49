"""Find the files of a run, and give each one's outputs a name of their own."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.finding import is_image, is_zarr, walk
from napari_intrinsic.files.records import earlier_results, read_record


@dataclass(frozen=True)
class Inputs:
    """The images of a run.

    Attributes
    ----------
    stems : dict of Path to Path
        For each image, in order, the start of its outputs' paths within the output folder.
    ignored : list of Path
        The other files of the folders.
    results : set of Path
        Earlier results among the images, which are passed over.
    protected : set of Path
        The resolved paths of the images, and of every file that was named.
    """

    stems: dict[Path, Path]
    ignored: list[Path]
    results: set[Path]
    protected: set[Path]


def find_inputs(arguments: Sequence[Path], output: Path, endings: Collection[str]) -> Inputs:
    """List the images that the arguments name, without earlier results."""
    relative: dict[Path, Path] = {}
    ignored: list[Path] = []
    results: set[Path] = set()
    for argument in arguments:
        if argument.is_dir() and not is_zarr(argument):
            found = _outside(output, argument)
            ignored += [path for path in found if not is_image(path)]
            images = list(filter(is_image, found))
            results |= earlier_results(images)
            relative |= {path: path.relative_to(argument) for path in images if path not in results}
        else:
            relative[argument] = Path(_absolute(argument).name)
    # One file may be named twice, as itself and through its folder.
    relative = {path: relative[path] for path in {_absolute(p): p for p in relative}.values()}
    if len(set(relative.values())) < len(relative):
        common = os.path.commonpath(map(_absolute, relative))
        relative = {path: _absolute(path).relative_to(common) for path in relative}
    # A shell's wildcard names the results of the last run too.
    own = _results(relative.values(), _absolute(output), endings)
    results |= {path for path in relative if _absolute(path) in own and read_record(path)}
    protected = {path.resolve() for path in relative}
    relative = {path: name for path, name in relative.items() if path not in results}
    if not relative:
        beside = ", beside earlier results" * bool(results)
        raise InputError(
            f"There is no PNG, JPEG, BMP, TIFF or OME-Zarr in {', '.join(map(str, arguments))}"
            f"{beside}."
        )
    stems = dict(zip(relative, _distinct_stems(relative.values()), strict=True))
    return Inputs(stems, ignored, results, protected)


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
