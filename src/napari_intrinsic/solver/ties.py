"""Hard constraints between pixels that may lie far apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from napari_intrinsic.errors import InputError


@dataclass(frozen=True, eq=False)
class Tie:
    """Make ``image - offset`` equal on all valid pixels that share a non-zero label.

    Attributes
    ----------
    labels : (H, W) ndarray of int or bool
        0 leaves a pixel free.
    offset : (H, W) ndarray or float
        With the observed log image here, it is the other layer that comes out equal.
    """

    labels: np.ndarray
    offset: np.ndarray | float = 0.0


@dataclass(frozen=True, eq=False)
class TiedGroups:
    """Ties merged into disjoint groups, each of which has one unknown.

    Attributes
    ----------
    pixels : ndarray of int
        The flat index of every tied pixel.
    groups : ndarray of int
        The group of each, from 0.
    offsets : ndarray of float
        How far each lies above its group's unknown.
    sizes : ndarray of int
        The number of pixels in each group.
    """

    pixels: np.ndarray
    groups: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray

    def average(self, flat: np.ndarray) -> np.ndarray:
        """Replace each group's pixels by their mean, in place."""
        means = np.bincount(self.groups, flat[self.pixels]) / self.sizes
        flat[self.pixels] = means[self.groups]
        return flat

    def leaders(self) -> np.ndarray:
        """Give, for every tied pixel, the first pixel of its group."""
        return self.pixels[np.unique(self.groups, return_index=True)[1]][self.groups]


def merge_ties(ties: Sequence[Tie], valid: np.ndarray) -> TiedGroups | None:
    """Join ties that overlap. Where they contradict each other, they meet halfway."""
    marked, strokes, offsets = [], [], []
    stroke_count = 0
    for tie in ties:
        if np.shape(tie.labels) != valid.shape:
            raise InputError(
                f"The labels of a tie have shape {np.shape(tie.labels)}, "
                f"but the image has shape {valid.shape}."
            )
        where = np.divmod(np.flatnonzero((tie.labels != 0) & valid), valid.shape[1])
        labels, numbers = np.unique(tie.labels[where], return_inverse=True)
        marked.append(np.ravel_multi_index(where, valid.shape))
        strokes.append(stroke_count + numbers)
        offsets.append(np.broadcast_to(tie.offset, valid.shape)[where].astype(float))
        stroke_count += len(labels)
    if stroke_count == 0:
        return None

    pixels, members = np.unique(np.concatenate(marked), return_inverse=True)
    stroke, offset = np.concatenate(strokes), np.concatenate(offsets)
    if not np.isfinite(offset).all():
        raise InputError("The offset of a tie must be finite on its valid, labelled pixels.")
    if len(pixels) == len(members):
        order = np.argsort(members)
        return _centred(pixels, stroke[order], offset[order])

    # One equation a mark: the pixel less its stroke's level is the offset.
    nodes = sparse.eye_array(len(pixels) + stroke_count, format="csr")
    equations = nodes[members] - nodes[len(pixels) + stroke]
    groups = connected_components(equations.T @ equations, directed=False)[1][: len(pixels)]
    fitted = lsqr(equations, offset, atol=1e-12, btol=1e-12)[0][: len(pixels)]
    return _centred(pixels, groups, fitted)


def _centred(pixels: np.ndarray, groups: np.ndarray, offsets: np.ndarray) -> TiedGroups:
    """Take off each group's mean offset, which would only give the solve more to cancel."""
    sizes = np.bincount(groups)
    return TiedGroups(
        pixels, groups, offsets - (np.bincount(groups, offsets) / sizes)[groups], sizes
    )
