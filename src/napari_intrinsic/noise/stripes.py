"""Stripes along rows or columns, over all their length or a part of it.

A cascade reads runs of a few rows, with robust averages of their columns over several lengths, and
gives the stripes. What is left is then denoised like any other plane.
"""

from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy import ndimage

from napari_intrinsic.errors import InputError
from napari_intrinsic.models.shipped import shipped_model
from napari_intrinsic.progress import allow_cancel, span

Stripes: TypeAlias = Literal["rows", "columns", "both"]

RUN = 4
"""The number of rows that are averaged. Stripes hardly change over so few."""

_LENGTHS = (3, 9, 27)  # In runs, above and below a pixel.
_WIDEST = 31  # In pixels. Broader swells are the scene's.
_TALLEST = 12.0  # Of the usual difference. A taller one is an edge, whatever its height.
_SHORTEST_SIDE = 8


def checked_stripes(stripes: object) -> None:
    """Refuse an option that names no direction."""
    if stripes is not None and (not isinstance(stripes, str) or stripes not in get_args(Stripes)):
        raise InputError(f"stripes must be None, 'rows', 'columns' or 'both', not {stripes!r}.")


def remove_stripes(plane: np.ndarray, valid: np.ndarray, stripes: Stripes | None) -> np.ndarray:
    """Return a copy of a plane (C, H, W) without its stripes, or itself if none are asked for."""
    if stripes is None or min(valid.shape) < _SHORTEST_SIDE:
        return plane
    plane = plane.copy()
    for colour in plane:
        views = {"columns": (colour, valid), "rows": (colour.T, valid.T)}
        for view, inside in views.values() if stripes == "both" else [views[stripes]]:
            allow_cancel()
            features, unit = column_evidence(view, inside)
            with span(0, 0):
                [found], _ = shipped_model("stripes").predict(
                    features, np.ones(features.shape[1:], bool)
                )
            np.subtract(view, unit * found.repeat(RUN, axis=0)[: len(view)], out=view, where=inside)
    return plane


def in_runs(plane: np.ndarray) -> np.ndarray:
    """Sum each `RUN` rows."""
    return np.add.reduceat(plane, np.arange(0, len(plane), RUN), dtype=np.float32)


def column_evidence(plane: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Return the features (F, H / `RUN`, W) of a plane (H, W), and their unit in the image's."""
    known = valid[:, 1:] & valid[:, :-1]
    with np.errstate(invalid="ignore", over="ignore"):
        differences = np.where(known, np.diff(plane), 0).clip(-1e30, 1e30)
    counts = in_runs(known)
    differences = in_runs(differences) / np.maximum(counts, 1)
    sizes = np.abs(differences[:: 1 + differences.size // 2**16])
    unit = np.float32(np.median(sizes[sizes > 0]) if sizes.any() else 0)
    differences = differences.clip(-_TALLEST * unit, _TALLEST * unit) / (unit or np.float32(1))
    # A stripe's edge stays the same down its column, where the scene's and the noise's vary.
    change = np.square(differences - ndimage.uniform_filter1d(differences, 3, axis=0))
    change = ndimage.uniform_filter(change, 3).clip(0)
    weights = (counts > 0) / (change + np.float32(0.05))
    averages, trust = [differences], [np.log(change + np.float32(0.02)) / 2]
    sums = np.pad(
        np.cumsum([weights * differences, weights], axis=1, dtype=float), [(0, 0), (1, 0), (0, 0)]
    )
    rows = np.arange(len(weights))
    for length in _LENGTHS:
        for first, last in ((rows - length, rows + 1), (rows, rows + length + 1)):
            total, weight = sums[:, last.clip(0, len(rows))] - sums[:, first.clip(0, len(rows))]
            averages.append(total / (weight + 0.1))
        trust.append(np.log(weight + 0.1) / 2 - 2)
    whole = sums[0, -1] / (sums[1, -1] + 0.1)
    for _ in range(3):
        robust = weights / (1 + 4 * np.square(differences - whole.astype(np.float32)))
        whole = (robust * differences).sum(axis=0) / (robust.sum(axis=0) + 0.1)
    averages.append(np.broadcast_to(whole, differences.shape))
    profiles = np.pad(np.cumsum(np.array(averages, np.float32), axis=2), [(0, 0), (0, 0), (1, 0)])
    for _ in range(2):
        profiles -= ndimage.uniform_filter1d(profiles, _WIDEST, axis=2)
    trusted = np.pad(np.array(trust, np.float32), [(0, 0), (0, 0), (1, 0)], mode="edge")
    return np.concatenate([profiles / 2, trusted]), unit
