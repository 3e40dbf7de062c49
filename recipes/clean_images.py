"""Clean training images for the noise recipes: photographs, microscopy and drawn scenes."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import draw, io, transform

SOURCES = {
    "data": [
        "Berkeley Segmentation Dataset (Martin and others 2001; Arbeláez and others 2011)",
        "FMD (Zhang and others 2019)",
        "W2S (Zhou and others 2020)",
        "drawn scenes",
    ],
    "terms": "Trained on research data sets that state no licence for other uses.",
}


def _read(folder: Path) -> list[np.ndarray]:
    return [io.imread(path).astype(np.float32) for path in sorted(folder.iterdir())]


def _reduced(image: np.ndarray, scale: float) -> np.ndarray:
    channel_axis = -1 if image.ndim == 3 else None
    return transform.rescale(image, scale, order=3, channel_axis=channel_axis, anti_aliasing=False)


class CleanImages:
    """Random crops, on a scale of 0 to 255, of the training folders under `data`."""

    def __init__(self, data: Path) -> None:
        train = data / "noise" / "train"
        colour = _read(train / "colour")
        self.colour = colour + [_reduced(image, 0.7) for image in colour]
        self.grey = _read(train / "grey") + [image.mean(axis=-1) for image in self.colour]
        cells = _read(train / "confocal" / "clean") * 3 + _read(train / "widefield" / "clean")
        self.cells = [image * (255 / image.max()) for image in cells]
        materials = sorted((data / "surface" / "materials").glob("*/albedo.jpg"))
        self.materials = [255 * io.imread(path, as_gray=True).astype("f4") for path in materials]

    def photograph(self, rng: np.random.Generator, size: int, colour: bool = False) -> np.ndarray:
        """Crop a photograph."""
        return _crop(rng, self.colour if colour else self.grey, size)

    def micrograph(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Crop a fluorescence image."""
        return _crop(rng, self.cells, size)

    def material(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Crop an even texture, the kind of picture that is most like noise."""
        return _crop(rng, self.materials, size)


def _crop(rng: np.random.Generator, images: list[np.ndarray], size: int) -> np.ndarray:
    image = images[rng.integers(len(images))]
    top, left = (rng.integers(max(side - size, 0) + 1) for side in image.shape[:2])
    crop = np.rot90(image[top : top + size, left : left + size], rng.integers(4))
    return crop[:: rng.choice([-1, 1])]


def spots_and_shapes(rng: np.random.Generator, size: int) -> np.ndarray:
    """Draw flat shapes, thin lines and diffraction-limited spots on a dim slope."""
    y, x = np.indices((size, size), np.float32)
    image = rng.uniform(5, 40) * (
        1 + 0.4 * (rng.uniform(-1, 1) * x + rng.uniform(-1, 1) * y) / size
    )
    for _ in range(rng.integers(6) * rng.integers(2)):
        corners = rng.uniform(0, size, (4, 2))
        shape = rng.choice(3)
        if shape == 0:
            where = draw.disk(corners[0], rng.uniform(3, size / 4), shape=image.shape)
        elif shape == 1:
            where = draw.polygon(*corners.T, shape=image.shape)
        else:
            where = draw.line(*corners[:2].astype(int).ravel())
        image[where] = rng.uniform(5, 255)
    image = ndimage.gaussian_filter(image, rng.uniform(0, 1.5))
    width = rng.uniform(0.7, 3)
    for row, column in rng.uniform(0, size, (rng.integers(size * size // 400), 2)):
        down, across = (
            np.exp(-0.5 * ((np.arange(size) - at) / width) ** 2) for at in (row, column)
        )
        image += np.outer(down * rng.uniform(10, 250), across)
    return image.astype(np.float32)
