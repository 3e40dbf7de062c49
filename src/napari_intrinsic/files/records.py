"""Tell this package's results from other files, by the record that each carries."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.provenance import SOFTWARE

Record = dict[str, Any]

_PNG_HEADER = 33  # Bytes of the signature and the first chunk.
_PLY_LINE = 400  # Mesh readers refuse a header line of over 512 bytes.
_STORE = {"0", ".zgroup", ".zattrs"}
_ATTRIBUTES = {"multiscales", "omero", SOFTWARE}
_IN_ARRAY = re.compile(r"\d+|\.zarray|\.zattrs|\.DS_Store")


def read_record(path: Path) -> Record | None:
    """Return how this package made a file, or None if it did not or the file cannot be read."""
    # Given other people's files, the parsers raise errors of every kind.
    with suppress(Exception):
        record = None if path.is_symlink() else _embedded(path) or _of_sibling(path)
        if record and record["software"] == SOFTWARE:
            return record
    return None


def _embedded(path: Path) -> Record | None:
    if path.is_dir():
        return json.loads((path / ".zattrs").read_bytes())[SOFTWARE]["provenance"]
    if path.suffix == ".png":
        from PIL.PngImagePlugin import PngImageFile

        with PngImageFile(path) as picture:
            return json.loads(picture.info.get(SOFTWARE, "null"))
    if path.suffix == ".ply":
        with path.open("rb") as file:
            header = takewhile(lambda line: not line.startswith(b"element"), file)
            return json.loads(b"".join(s[8:-1] for s in header if s.startswith(b"comment ")))
    if path.suffix == ".tif":
        import tifffile

        from napari_intrinsic.files.tiff_metadata import ome_images, read_provenance

        with tifffile.TiffFile(path) as tiff:
            if tiff.pages.first.software == SOFTWARE:
                return read_provenance(tiff, next(iter(ome_images(tiff)), None))
    return None


def _of_sibling(path: Path) -> Record | None:
    """Return the record of a light file, which has no room for one, or of a first release's PNG."""
    stem, _, ending = path.name.rpartition("_")
    siblings = {
        "lights.lp": ["normals"],
        "normals.png": ["normals"],
        "overview.png": ["shading", "denoised", "corrected", "normals"],
    }.get(ending, ())
    for name in (f"{stem}_{layer}.{kind}" for layer in siblings for kind in ("tif", "zarr")):
        if (record := read_record(path.with_name(name))) is None:
            continue
        if ending == "lights.lp":
            lights = np.loadtxt(
                path, skiprows=1, usecols=(-3, -2, -1), comments=None, encoding="utf-8"
            )
            return record if np.allclose(lights, record["lights"], 1e-7, 0) else None
        if "inputs" not in record and _looks_like(path, ending):
            return record | {"layer": ending.removesuffix(".png")}
    return None


def _looks_like(path: Path, ending: str) -> bool:
    """Say whether a PNG is 16-bit colour, as a normal map is, or has an overview's white margin."""
    from PIL import Image

    if ending == "normals.png":
        with path.open("rb") as file:
            return file.read(26)[24:] == b"\x10\x02"
    with Image.open(path) as picture:
        return picture.mode == "RGB" and bool((np.asarray(picture)[:, :6] == 255).all())


def png_with_record(png: bytes, record: Mapping[str, Any] | None) -> bytes:
    """Add a record to an encoded PNG, as a text chunk."""
    from PIL.PngImagePlugin import putchunk

    chunk = io.BytesIO()
    if record:
        putchunk(chunk, b"tEXt", f"{SOFTWARE}\0{json.dumps(record)}".encode("ascii"))
    return png[:_PNG_HEADER] + chunk.getvalue() + png[_PNG_HEADER:]


def ply_comments(record: Mapping[str, Any] | None) -> list[str]:
    """Return the header lines that hold a record."""
    text = json.dumps(record) if record else ""
    return [f"comment {text[at : at + _PLY_LINE]}" for at in range(0, len(text), _PLY_LINE)]


def additions(folder: Path) -> list[str]:
    """Name what a folder holds beyond an OME-Zarr of ours, such as labels or further levels."""
    entries, attributes = {path.name for path in folder.iterdir()} - {".DS_Store"}, {}
    with suppress(OSError, ValueError):
        attributes = json.loads((folder / ".zattrs").read_bytes())
    if SOFTWARE not in attributes:
        return sorted(entries)
    inside = (name for _, *names in os.walk(folder / "0") for name in (*names[0], *names[1]))
    return [
        *sorted(entries - _STORE),
        *(f"the attribute {name}" for name in sorted(attributes.keys() - _ATTRIBUTES)),
        *(name for name in inside if not _IN_ARRAY.fullmatch(name)),
    ]


def earlier_results(paths: Sequence[Path]) -> set[Path]:
    """Pick from the images of a folder those that are results, and no input for another run.

    A folder that holds only results is a step of a pipeline. There they are inputs, unless they
    are pictures to look at, fields, or made from others of them. So is a result that was renamed.
    """
    records = {path: read_record(path) or {} for path in paths}
    results = {
        path: record
        for path, record in records.items()
        if "layer" in record and path.stem.endswith(record["layer"])
    }
    if len(results) < len(paths):
        return set(results)
    names = {path.name for path in paths}
    return {
        path
        for path, record in results.items()
        if record["layer"] in ("overview", "field") or record.get("source") in names
    }
