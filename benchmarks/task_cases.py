"""The inputs of ``tasks.py``, and the peer of each task.

No model was trained or chosen on these photographs, which come with scikit-image and
scikit-learn.
"""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
import tifffile
from illumination_cases import n4
from PIL import Image
from scipy import fft
from skimage import data
from sklearn.datasets import load_sample_images

from napari_intrinsic.synthetic.fields import vignette
from napari_intrinsic.synthetic.stereo import dome, medal

LIGHTS = dome(12)
SIGMA = 7.0  # About that of the simulated noise.


def collage(shape: tuple[int, int], colour: bool, seed: int = 0) -> np.ndarray:
    """Tile photographs into a float32 image from 0 to 255."""
    sources = [data.stereo_motorcycle()[0], *load_sample_images().images, data.rocket()]
    sources += [data.retina()[300:, 300:], data.hubble_deep_field()]
    tiles = cycle(sources[seed % 6 :] + sources[: seed % 6])
    image = np.empty((*shape, 3), np.float32)
    for top in range(0, shape[0], 400):
        for left in range(0, shape[1], 600):
            part = image[top : top + 400, left : left + 600]
            part[...] = next(tiles)[: part.shape[0], : part.shape[1]]
    return image if colour else image.mean(axis=-1)


def recorded(light: np.ndarray, seed: int = 0) -> np.ndarray:
    """Add photon and read noise, and round to 8 bits."""
    noise = np.random.default_rng(seed).standard_normal(light.shape, np.float32)
    return np.rint(light + noise * np.sqrt(0.4 * light + 9)).clip(0, 255).astype(np.uint8)


def write_input(folder: Path, task: str, side: int, colour: bool, frames: int) -> None:
    """Write a task's input as ``image.tif``; for training, into ``images`` and ``truth``."""
    shape, photometric = (side, side), "rgb" if colour else "minisblack"
    if task == "train":
        for frame in range(frames):
            clean = collage(shape, colour, frame)
            for name, image in (("images", recorded(clean, frame)), ("truth", clean)):
                (folder / name).mkdir(exist_ok=True)
                tifffile.imwrite(folder / name / f"{frame}.tif", image, photometric=photometric)
        return
    if task == "stereo":
        np.savetxt(folder / "lights.txt", LIGHTS)
        tile = 280 * medal(min(side, 512)).photograph(LIGHTS, gloss=0.2)
        tile, count = tile if colour else tile.mean(axis=-1), side // tile.shape[1]
        planes = (np.tile(plane, (count, count, 1)[: plane.ndim]) for plane in tile)
    else:
        light = np.exp(vignette(shape, 0.3 * (task == "correct")), dtype=np.float32)
        planes = ((collage(shape, colour, frame).T * light.T).T for frame in range(frames))
    stack = np.squeeze([recorded(plane, seed) for seed, plane in enumerate(planes)])
    axes = "T" * (frames > 1) + "YX" + "S" * colour
    tifffile.imwrite(folder / "image.tif", stack, photometric=photometric, metadata={"axes": axes})


def non_local_means(plane: np.ndarray) -> np.ndarray:
    """Denoise with OpenCV, on all cores."""
    import cv2

    return cv2.fastNlMeansDenoising(plane, h=SIGMA)


def poisson(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Integrate unweighted differences by a cosine transform."""
    right = np.diff(np.pad(across, [(0, 0), (1, 1)]))
    right += np.diff(np.pad(down, [(1, 1), (0, 0)]), axis=0)
    rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n, dtype="f4") / n) for n in right.shape)
    spectrum = fft.dctn(right, workers=-1) / -np.maximum(rows[:, None] + columns, 1e-9)
    spectrum[0, 0] = 0
    return fft.idctn(spectrum, workers=-1)


def retinex(plane: np.ndarray) -> tuple[np.ndarray, ...]:
    """Run `non_local_means`, then a grey Retinex."""
    clean = np.atleast_3d(non_local_means(plane)).astype(np.float32)
    logarithm = np.log(clean.mean(axis=-1) + 1)
    steps = (np.diff(logarithm, axis=axis) for axis in (1, 0))
    shading = np.exp(poisson(*(step * (np.abs(step) < 0.1) for step in steps)))
    return shading, clean / shading[..., None], np.atleast_3d(plane) - clean


def n4_thumbnail(plane: np.ndarray) -> np.ndarray:
    """Divide by N4's field for a thumbnail of 64×64."""
    grey = np.atleast_3d(plane).mean(axis=-1, dtype=np.float32)
    field = Image.fromarray(n4(grey)).resize(grey.shape[::-1], Image.Resampling.BICUBIC)
    return np.atleast_3d(plane) / np.atleast_3d(field)


def woodham(images: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit normals by plain least squares, and integrate them without weights."""
    grey = images.mean(axis=-1, dtype="f4") if images.ndim == 4 else images.astype("f4")
    scaled = np.tensordot(np.linalg.pinv(LIGHTS).astype("f4"), grey, 1)
    albedo = np.linalg.norm(scaled, axis=0)
    x, y, z = normals = scaled / np.maximum(albedo, 1e-6)
    z = np.maximum(z, 0.05)
    return normals, albedo, poisson((-x / z)[:, :-1], (y / z)[:-1])


PEERS: dict[str, Callable[[np.ndarray], object]] = {
    "decompose": retinex,
    "denoise": non_local_means,
    "correct": n4_thumbnail,
    "stereo": woodham,
}
"""All but the last take one plane at a time."""
