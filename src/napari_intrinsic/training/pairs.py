"""Training pairs, and the places they come from."""

import numbers
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_intrinsic import files
from napari_intrinsic.errors import InputError
from napari_intrinsic.stacks.arrays import ArrayLike
from napari_intrinsic.stacks.axes import COLOUR, GREY, UNSET, Axes, ChannelAxis
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.synthetic.thesis import render_set

Folder = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Pair:
    """An image, and what a model should make of it.

    Attributes
    ----------
    image : array_like
        A plane or a stack. Each plane is an example.
    truth : array_like, optional
        The true shading or albedo, the image without noise, or a second exposure of it, in any
        units. It has the image's shape, but either of the two may lack the colour axis. With none,
        a noise model learns from the noisy image alone.
    mask : array_like, optional
        Non-zero where pixels count.
    channel_axis : int or None, optional
        The image's axis of RGB(A) colour.
    dark : float or array_like, optional
        The camera's offset in `image`.
    name : str, optional
        What error messages call the pair.
    axes : str or sequence of str, optional
        A name for each axis of `image`, as for `denoise`.
    """

    image: ArrayLike
    truth: ArrayLike | None = None
    mask: ArrayLike | None = None
    channel_axis: ChannelAxis = UNSET
    dark: ArrayLike = 0
    name: str = ""
    axes: Axes = None

    def stacks(self) -> tuple[Stack, Stack]:
        """Check the pair without reading it. Return its image, and its truth or that again."""
        given: dict = {
            name: getattr(self, name) for name in ("axes", "channel_axis", "mask", "dark")
        }
        image = Stack.of(self.image, **given)
        if self.truth is None:
            return image, image
        axis, shape = image.layout.channel_axis, np.shape(self.truth)
        grey = image.layout.shape(GREY)
        if shape == grey:
            return image, Stack.of(self.truth, channel_axis=None, axes=image.layout.axes_of(GREY))
        axis = len(grey) if axis is None else axis
        if shape[:axis] + shape[axis + 1 :] != grey or shape[axis] not in (1, 3, 4):
            raise InputError(
                f"The image has the shape {np.shape(self.image)}, but its truth has {shape}. "
                "They must lie on each other, pixel for pixel."
            )
        return image, Stack.of(self.truth, channel_axis=axis, axes=image.layout.axes_of(GREY))

    def planes(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each plane (C, H, W), its truth, and the pixels that are valid in both."""
        for (plane, valid), (truth, known) in zip(*self.stacks(), strict=True):
            yield plane, truth, valid & known


def pairs_from_folders(
    images: Folder, truth: Folder | None = None, *, masks: Folder | None = None
) -> list[Pair]:
    """Read the pairs of two folders, whose files have the same names.

    Parameters
    ----------
    images, truth : path-like
        Folders, with subfolders if need be. Extensions may differ. With no `truth`, a noise model
        learns from the images alone, which may then be one file too.
    masks : path-like, optional
        A third such folder, or one file for all the images.

    Returns
    -------
    list of Pair
        In natural order.

    Examples
    --------
    >>> model = ni.train(ni.pairs_from_folders("images", "shading"))  # doctest: +SKIP
    """
    lone = truth is None and not Path(images).is_dir()
    names = {Path(Path(images).stem): Path(images)} if lone else _by_name(images)
    truths = [None] * len(names) if truth is None else _partners(names, truth)
    if masks is None or Path(masks).is_file():
        regions = [None if masks is None else files.read_mask(masks)] * len(names)
    else:
        regions = [files.read_mask(path) for path in _partners(names, masks)]
    pairs = []
    for path, truth_path, mask in zip(names.values(), truths, regions, strict=True):
        image, known = (
            files.read_image(path),
            files.read_image(truth_path).data if truth_path else None,
        )
        pairs.append(Pair(image.data, known, mask, image.channel_axis, 0, str(path), image.axes))
    return pairs


def _by_name(folder: Folder) -> dict[Path, Path]:
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder.")
    found: dict[Path, Path] = {}
    for path in files.find_images(folder):
        name = path.relative_to(folder).with_suffix("")
        name = name.with_suffix("") if name.suffix.lower() == ".ome" else name
        if found.setdefault(name, path) != path:
            raise InputError(f"{found[name]} and {path} differ only in extension. Rename one.")
    if not found:
        raise InputError(f"There are no images in {folder}.")
    return found


def _partners(images: dict[Path, Path], folder: Folder) -> list[Path]:
    found = _by_name(folder)
    if missing := [path for name, path in images.items() if name not in found]:
        others = f", nor for {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(
            f"{folder} has no file for {missing[0]}{others}. "
            "Partners must have the same name, apart from the extension."
        )
    return [found[name] for name in images]


def marker_pair(
    image: ArrayLike,
    *,
    ink: int = 0,
    plain: int = 1,
    mask: ArrayLike | None = None,
    channel_axis: int = -1,
    dark: ArrayLike = 0,
) -> Pair:
    """Make a surface pair from a photograph of white material with coloured ink on it.

    Green ink is dark in the red channel and invisible in the green one. So the red channel
    is an image, and the green channel is its shading.

    Parameters
    ----------
    image : array_like
        An RGB photograph, or a stack of them.
    ink, plain : int
        The channel that shows the ink, and the one that does not: 0, 1 or 2.
    mask, channel_axis, dark
        As for `Pair`.

    Returns
    -------
    Pair
        Grey, with the shading as its truth.

    References
    ----------
    M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
    PhD thesis, MIT, 2006, section 3.1.2.

    Examples
    --------
    >>> from skimage import data
    >>> marker_pair(data.coffee()).truth.shape
    (400, 600)
    """
    if ink == plain or not {ink, plain} <= {0, 1, 2}:
        raise InputError(f"ink and plain must be two of 0, 1 and 2, not {ink!r} and {plain!r}.")
    stack = Stack.of(image, channel_axis=channel_axis, mask=mask, dark=dark)
    if stack.layout.colours != 3:
        raise InputError("The marker trick needs an RGB image, but this one is grey.")

    def split(piece: Piece) -> dict[str, np.ndarray]:
        plane, valid = piece.pixels()
        return {"image": plane[ink], "truth": plane[plain], "mask": valid}

    parts = Driver(stack, dict.fromkeys(["image", "truth", "mask"], GREY)).map(split)
    return Pair(**parts, channel_axis=None)


def noisy_pair(
    clean: ArrayLike,
    sigma: float,
    *,
    seed: int = 0,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = UNSET,
) -> Pair:
    """Make a noise pair by adding white Gaussian noise to a clean image.

    Parameters
    ----------
    clean : array_like
        A plane or a stack.
    sigma : float
        The noise's standard deviation, in the image's units.
    seed : int
        Give each image its own.
    mask, channel_axis
        As for `Pair`.

    Returns
    -------
    Pair
        With the clean image as its truth.

    Examples
    --------
    >>> from skimage import data
    >>> pair = noisy_pair(data.camera(), 10)
    >>> round(float((pair.image - pair.truth).std()))
    10
    """
    if not isinstance(sigma, numbers.Real) or not 0 < sigma < np.inf:
        raise InputError(f"sigma must be a positive number in the image's units, not {sigma!r}.")

    def blanked(piece: Piece) -> dict[str, np.ndarray]:
        plane, valid = piece.pixels()
        return {"plain": np.where(valid, plane, np.nan)}

    stack = Stack.of(clean, channel_axis=channel_axis)
    plain = Driver(stack, {"plain": COLOUR}).map(blanked)["plain"]
    noise = np.random.default_rng(seed).standard_normal(plain.shape, np.float32)
    return Pair(plain + np.float32(sigma) * noise, plain, mask, channel_axis)


def rendered_pairs(
    scene: str = "ellipsoids", count: int = 20, *, size: int = 127, seed: int = 0
) -> list[Pair]:
    """Render surface pairs, whose truth is the shading.

    Parameters
    ----------
    scene : {"ellipsoids", "bars"}
        Ellipsoids painted with polygons, or a square of albedo under two bars of shading.
    count : int
        How many.
    size : int
        The side in pixels.
    seed : int
        The same seed gives the same scenes.

    Returns
    -------
    list of Pair
        Grey and linear, with no noise.

    Examples
    --------
    >>> rendered_pairs("bars", 2, size=64)[0].image.shape
    (64, 64)
    """
    if count < 1 or size < 16:
        raise InputError(f"count must be at least 1 and size at least 16, not {count} and {size}.")
    layers = render_set(scene, count, size, np.random.default_rng(seed))
    return [Pair(shading * albedo, shading) for shading, albedo in layers]
