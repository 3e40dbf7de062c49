"""Tables of patches and of the filter responses at their centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from skimage.feature import structure_tensor, structure_tensor_eigenvalues

from napari_intrinsic.engine.constraints import Constraint
from napari_intrinsic.engine.experts import window
from napari_intrinsic.engine.features import find_features
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.errors import InputError
from napari_intrinsic.training.closed_loop import Example


@dataclass(frozen=True)
class Patches:
    """How patches are cut: 3×3 pixels of three scales if `side` is None, else plain."""

    side: int | None = None

    @property
    def features(self) -> str:
        """The name of the features that patches are cut from."""
        return "patches.plain" if self.side else "patches.multiscale"

    @property
    def levels(self) -> int:
        """The number of those features, which add up to the grey image."""
        return 1 if self.side else 3

    @property
    def taps(self) -> np.ndarray:
        """The (channel, dy, dx) of a patch's entries."""
        return window(range(self.levels), (self.side or 3) // 2)

    @property
    def centring(self) -> np.ndarray:
        """The matrix that takes the mean off a patch's lowest frequencies."""
        lowest = self.taps[:, 0] == self.levels - 1
        return np.eye(len(lowest)) - np.outer(lowest, lowest) / lowest.sum()

    def cut(self, example: Example, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the patches (n, D) around some pixels. The image's edge repeats."""
        margin = (self.side or 3) // 2
        levels = find_features(self.features)(example.observed, example.valid)
        levels = np.pad(levels, [(0, 0), (margin, margin), (margin, margin)], mode="edge")
        channel, dy, dx = self.taps.T
        patches = levels[channel, rows[:, None] + margin + dy, columns[:, None] + margin + dx]
        return (patches @ self.centring).astype(np.float32)


@dataclass(frozen=True)
class Table:
    """Patches (n, D), and at each the responses (n, J) of the truth and of the image."""

    patches: np.ndarray
    truth: np.ndarray
    observed: np.ndarray


def sample_patches(
    examples: Sequence[Example],
    patches: Patches,
    filters: Sequence[Constraint],
    count: int,
    rng: np.random.Generator,
    *,
    corners: bool = False,
) -> Table:
    """Draw up to `count` of the pixels at which all the filters see only valid pixels.

    With `corners`, a third of them are drawn by edge strength and a third by corner strength.
    """
    supports = [np.all([f.support(each.valid) for f in filters], axis=0) for each in examples]
    available = sum(map(np.count_nonzero, supports))
    if not available:
        raise InputError("No constraint fits inside the valid pixels. Widen the masks.")
    parts = []
    for example, support in zip(examples, supports, strict=True):
        pixels = np.flatnonzero(support)
        pixels = rng.permutation(pixels)[: -(-len(pixels) * count // available)]
        if corners and len(pixels):
            salient = _salient(brightness(example.observed), support, len(pixels) // 3, rng)
            pixels[: len(salient)] = salient
        at = np.unravel_index(np.sort(pixels), support.shape)
        responses = (
            np.column_stack([f.respond(image)[at] for f in filters])
            for image in (example.truth, brightness(example.observed))
        )
        parts.append((patches.cut(example, *at), *responses))
    return Table(*(np.concatenate(column)[:count] for column in zip(*parts, strict=True)))


def _salient(
    grey: np.ndarray, support: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` pixels on edges and as many on corners, with repeats."""
    strengths = structure_tensor_eigenvalues(structure_tensor(grey, 1, "nearest", order="rc"))
    # Squared, the jagged rim of a straight edge hardly counts as a corner.
    chances = np.stack([np.abs(strengths[0]), strengths[1] ** 2], dtype=float)[:, support] + 1e-30
    pixels = np.flatnonzero(support)
    return np.concatenate([rng.choice(pixels, count, p=each / each.sum()) for each in chances])
