"""A result as other programs want it: a triangle mesh and a normal map."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.files.records import ply_comments, png_with_record
from napari_intrinsic.stacks.arrays import Array, ArrayLike
from napari_intrinsic.stereo.result import StereoResult
from napari_intrinsic.synthetic.camera import encode_srgb

MOST_VERTICES = 2_000_000

_VERTEX = np.dtype([("place", "<f4", 3), ("normal", "<f4", 3), ("colour", "u1", 3)])
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


class Mesh(NamedTuple):
    """The row and column of each vertex, and triangles that run anticlockwise for the camera."""

    rows: np.ndarray
    columns: np.ndarray
    faces: np.ndarray


def mesh_over(valid: Array, most_vertices: int = MOST_VERTICES) -> Mesh:
    """Cover the valid pixels with triangles, on every n-th pixel if there are too many."""
    stride = max(1, math.ceil(math.sqrt(np.count_nonzero(valid[...]) / most_vertices)))
    kept = valid[::stride, ::stride]
    number = np.cumsum(kept, dtype=np.int32).reshape(kept.shape) - 1
    whole = kept[:-1, :-1] & kept[:-1, 1:] & kept[1:, :-1] & kept[1:, 1:]
    top_left, top_right = number[:-1, :-1][whole], number[:-1, 1:][whole]
    bottom_left, bottom_right = number[1:, :-1][whole], number[1:, 1:][whole]
    corners = [top_left, bottom_left, top_right, top_right, bottom_left, bottom_right]
    rows, columns = np.nonzero(kept)
    return Mesh(stride * rows, stride * columns, np.column_stack(corners).reshape(-1, 3))


def vertex_colours(albedo: Array, mesh: Mesh) -> np.ndarray:
    """Return sRGB from 0 to 1 for each vertex, with the palest albedo as white."""
    values = albedo[mesh.rows, mesh.columns].reshape(len(mesh.rows), -1)
    return np.broadcast_to(
        encode_srgb(values / (np.percentile(values, 99.5) or 1)), (len(values), 3)
    )


def write_mesh(
    path: str | os.PathLike[str],
    surface: StereoResult,
    *,
    most_vertices: int = MOST_VERTICES,
    provenance: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Save the height as a binary PLY mesh, with normals, and the albedo as its colour.

    Parameters
    ----------
    path : path-like
        By custom it ends in ``.ply``.
    surface : StereoResult
        Its `spacing` gives the mesh its unit. The origin is the bottom left pixel.
    most_vertices : int, optional
        A bigger surface is subsampled to about this many.
    provenance : mapping, optional
        A record to keep in the file's header.
    overwrite : bool, optional
        Whether an existing file may be replaced.

    Returns
    -------
    None
        The file is whole once it is visible.

    Examples
    --------
    >>> ni.write_mesh("coin.ply", ni.photometric_stereo("coin", "dome.lp"))  # doctest: +SKIP
    """
    with atomic_path(path, overwrite=overwrite) as partial:
        partial.write_bytes(encode_mesh(surface.compute(), provenance, most_vertices))


def encode_mesh(
    surface: StereoResult, record: Mapping[str, Any] | None, most_vertices: int = MOST_VERTICES
) -> bytes:
    """Return the contents of the file that `write_mesh` writes."""
    if surface.height is None:
        raise InputError("A mesh needs the height. Run photometric_stereo with height=True.")
    rows, columns, triangles = mesh = mesh_over(surface.valid, most_vertices)
    vertices, faces = np.empty(len(rows), _VERTEX), np.empty(len(triangles), _FACE)
    x, y = columns * surface.spacing[1], (len(surface.valid) - 1 - rows) * surface.spacing[0]
    vertices["place"] = np.column_stack([x, y, surface.height[rows, columns]])
    vertices["normal"] = surface.normals[rows, columns]
    vertices["colour"] = np.rint(255 * vertex_colours(surface.albedo, mesh))
    faces["count"], faces["corners"] = 3, triangles
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *ply_comments(record),
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return b"".join(["\n".join(header).encode("ascii"), vertices.data, faces.data])


def write_normal_map(
    path: str | os.PathLike[str], normals: ArrayLike, *, overwrite: bool = False
) -> None:
    """Save (H, W, 3) normals as a 16-bit PNG: -1 to 1 becomes 0 to 65535, and green is up.

    Parameters
    ----------
    path : path-like
        Ends in ``.png``.
    normals : (H, W, 3) array_like
        Unit vectors, as in a `StereoResult`.
    overwrite : bool, optional
        Whether an existing file may be replaced.

    Returns
    -------
    None
        The file is whole once it is visible.

    Examples
    --------
    >>> ni.write_normal_map("normals.png", surface.normals)  # doctest: +SKIP
    """
    if Path(path).suffix.lower() != ".png" or np.shape(normals)[2:] != (3,):
        raise InputError(f"A normal map needs (H, W, 3) normals and a name in .png, not {path}.")
    with atomic_path(path, overwrite=overwrite) as partial:
        partial.write_bytes(encode_normal_map(normals, None))


def encode_normal_map(normals: ArrayLike, record: Mapping[str, Any] | None) -> bytes:
    """Return the contents of the file that `write_normal_map` writes."""
    levels = np.asarray(normals, np.float32).clip(-1, 1)
    levels *= 32767.5
    levels += 32768
    # Sixteen noisy bits hardly repeat, and searching for repeats takes most of the time.
    quick = {"filter": imagecodecs.PNG.FILTER.SUB, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    png = imagecodecs.png_encode(levels.astype(np.uint16, order="C"), **quick)
    return png_with_record(bytes(png), record)
