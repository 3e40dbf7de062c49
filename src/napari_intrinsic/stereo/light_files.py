"""Read and write lights as text: RTI's ``.lp`` format, or three columns."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import natural_key
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.stacks.arrays import ArrayLike

MOST_BYTES = 1_000_000
"""The largest light file that is read. A dome of a thousand lamps takes a tenth of it."""

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_AXIS = re.compile(r"(?:l|light|dir|direction)?[ _.]?([xyz])(?: ?[(\[].*)?")
_ANGLES = re.compile("azimuth|elevation|theta|zenith|slant")
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])[,;\t]")  # As in #DIV/0!, which is no comment.
_LONGEST_LINE = 2000
_SHAPE = "Each light needs a line that ends in x, y and z, in a file saved as UTF-8."


@dataclass(frozen=True, eq=False)
class LightFile:
    """The lights of a file, in its order, and the names of their images if it has them."""

    lights: np.ndarray
    names: tuple[str, ...]

    def by_name(self) -> np.ndarray:
        """Return the lights in the natural order of their images' names."""
        keys = [natural_key(PureWindowsPath(name).name) for name in self.names]
        return self.lights[sorted(range(len(keys)), key=keys.__getitem__)] if keys else self.lights


class _Row(NamedTuple):
    line: int
    name: str
    light: list[float]


def read_lights(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a light file.

    Parameters
    ----------
    path : path-like
        Text of at most 1 MB: an ``.lp`` file (a count, then ``name x y z`` for each image), or
        three columns. Spaces, tabs, commas or semicolons part them, and decimal commas, a
        header, blank lines and ``#`` comments are allowed.

    Returns
    -------
    (lights, 3) ndarray
        In the file's order. The length of a light is its strength.

    Raises
    ------
    ValueError
        If the file can be understood in no way, or in two. The message names the line.

    Examples
    --------
    >>> surface = ni.photometric_stereo(images, ni.read_lights("dome.lp"))  # doctest: +SKIP
    """
    return read_light_file(path).lights


def read_light_file(path: str | os.PathLike[str]) -> LightFile:
    """Read a light file with its names. See `read_lights`."""
    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    try:
        if len(content) > MOST_BYTES:
            raise InputError(f"it is over {MOST_BYTES:,} bytes, which is too big for a light file.")
        return _parse(content.decode("utf-8-sig", errors="replace"))
    except ValueError as error:
        raise InputError(f"Cannot read the lights in {path}: {error}") from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.replace("\N{MINUS SIGN}", "-").splitlines(), 1):
        if len(line) > _LONGEST_LINE or "\0" in line:
            raise InputError(f"line {number} is not a line of text. {_SHAPE}")
        if line.strip().strip(',;"\t '):
            yield number, line.strip()


def _splits(line: str) -> list[list[str]]:
    """Split a line in each way that people write one, the least doubtful first."""
    by_semicolon, by_tab, by_comma = (
        next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ";\t,"
    )
    by_space = [word.rstrip(",") for word in line.split()]
    ways = (by_semicolon, by_tab, by_space, by_comma)
    return [[text for field in way if (text := field.strip().strip('"'))] for way in ways]


def _numbers_at_end(fields: list[str]) -> int:
    count = 0
    while count < len(fields) and _NUMBER.fullmatch(fields[-1 - count]):
        count += 1
    return count


def _is_broken_row(line: str) -> bool:
    """Tell a light with a value amiss from a title, which is mostly words."""
    counts = ((sum(map(bool, map(_NUMBER.fullmatch, way))), len(way)) for way in _splits(line))
    return any(numbers >= max(2, fields / 2) for numbers, fields in counts)


def _parse(text: str) -> LightFile:
    rows: list[_Row] = []
    declared, columns = None, None
    for number, line in _lines(text):
        if not rows and (header := _header(number, line.lstrip("# "))):
            columns = header
        elif line.startswith("#") and not _ERROR_CELL.match(line):
            continue
        elif row := _row(number, line, columns):
            rows.append(row)
        elif rows or _is_broken_row(line):
            raise InputError(f"line {number}, {line[:80]!r}, is not a light. {_SHAPE}")
        elif count := re.fullmatch(r'"?(\d{1,9})"?[,;"\s]*', line):
            declared = int(count[1])
    if not rows:
        raise InputError(f"it holds no lights. {_SHAPE}")
    if declared not in (None, len(rows)):
        raise InputError(f"it starts with a count of {declared}, but lists {len(rows)} lights.")
    return LightFile(np.array([row.light for row in rows]), _names(rows))


def _header(number: int, line: str) -> list[str] | None:
    """Return the names of the columns, if this line has x, y and z among them."""
    for fields in _splits(line.lower()):
        if _numbers_at_end(fields) >= 3:
            return None
        names = [axis[1] if (axis := _AXIS.fullmatch(field)) else field for field in fields]
        if all(names.count(axis) == 1 for axis in "xyz"):
            return names
    if len(set(_ANGLES.findall(line.lower()))) > 1:
        raise InputError(f"line {number} announces angles. Convert them to x, y and z.")
    return None


def _row(number: int, line: str, columns: list[str] | None) -> _Row | None:
    for fields in _splits(line):
        if columns is not None and len(fields) == len(columns):
            cells = dict(zip(columns, fields, strict=True))
            texts = [cells.pop(axis) for axis in "xyz"]
            texts.append(cells.pop("strength", "") or cells.pop("intensity", "1"))
            name = next((cell for cell in cells.values() if not _NUMBER.fullmatch(cell)), "")
        elif columns is None or columns[-3:] == ["x", "y", "z"]:
            texts, name = [*fields[-3:], "1"], " ".join(fields[:-3])
        else:
            continue
        if _numbers_at_end(texts) < 4:
            continue
        extra = _numbers_at_end(fields) - 3 if len(fields) != len(columns or ()) else 0
        if extra > 1 or (extra and not fields[-4].isdecimal()):
            raise InputError(
                f"line {number}, {line[:80]!r}, has {extra + 3} numbers, so it is unclear which "
                "are x, y and z. Part numbers that have decimal commas by semicolons, and name "
                "further columns in a header such as 'x y z strength'."
            )
        *direction, strength = (float(text.replace(",", ".")) for text in texts)
        light = [strength * part for part in direction]
        if not np.isfinite(light).all() or strength <= 0:
            raise InputError(f"line {number}, {line[:80]!r}, has a number that is out of range.")
        return _Row(number, name, light)
    return None


def _names(rows: list[_Row]) -> tuple[str, ...]:
    """Return the images' names, or none if the rows are bare or only numbered."""
    names = tuple(row.name for row in rows)
    if odd := [row for row in rows if bool(row.name) != bool(names[0])]:
        raise InputError(f"lines {rows[0].line} and {odd[0].line} have different columns. {_SHAPE}")
    if not all(name.isdecimal() for name in names):
        return names if names[0] else ()
    if np.any(np.diff([float(name) for name in names]) != 1):
        raise InputError(
            f"line {rows[0].line} has four numbers, and the first column does not count the "
            "lights. Name the columns in a header such as 'x y z strength'."
        )
    return ()


def write_lights(
    path: str | os.PathLike[str],
    lights: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Save lights, so that `read_lights` and `photometric_stereo` can use them again.

    Parameters
    ----------
    path : path-like
        If it ends in ``.lp``, it gets a count and names. Otherwise it gets three columns.
    lights : (lights, 3) array_like
        From the surface to each lamp.
    names : sequence of str, optional
        The file of each image, for an ``.lp`` file.
    overwrite : bool, optional
        Whether an existing file may be replaced.

    Returns
    -------
    None
        The file is whole once it is visible.

    Examples
    --------
    >>> ni.write_lights("found.lp", surface.lights)  # doctest: +SKIP
    """
    with atomic_path(path, overwrite=overwrite) as partial:
        partial.write_bytes(encode_lights(lights, names, named=Path(path).suffix.lower() == ".lp"))


def encode_lights(lights: ArrayLike, names: Sequence[str] | None, *, named: bool = True) -> bytes:
    """Return the contents of the file that `write_lights` writes."""
    vectors = np.asarray(lights, dtype=float)
    if vectors.ndim != 2 or vectors.shape[1] != 3 or not np.isfinite(vectors).all():
        raise InputError(f"lights must be finite rows of x, y and z; its shape is {vectors.shape}.")
    lines = [" ".join(f"{part:.9g}" for part in light) for light in vectors]
    if named:
        names = [f"light{index + 1}" for index in range(len(lines))] if names is None else names
        if len(names) != len(lines) or not all(name.isprintable() for name in names):
            raise InputError(f"names must hold one line of text for each of {len(lines)} lights.")
        # A bare name that began with # would be read as a comment.
        names = [f"./{name}" if name.startswith("#") else name for name in names]
        lines = [str(len(lines)), *map(" ".join, zip(names, lines, strict=True))]
    return "".join(f"{line}\n" for line in lines).encode()
