"""Images whose field is known, or has a stand-in, and the methods that ours is compared with."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, optimize
from skimage import restoration

import napari_intrinsic as ni
from napari_intrinsic.synthetic.fields import microscope_field
from napari_intrinsic.synthetic.patterns import resized

Case = tuple[np.ndarray, np.ndarray]
"""A grey image or a stack of them, and the true field."""

_BASIC = """
import sys, time
import numpy as np
from basicpy import BaSiC

stacks = np.load(sys.argv[1])
BaSiC().fit(stacks["arr_0"][:3])
results = {}
for name, frames in stacks.items():
    began, basic = time.perf_counter(), BaSiC()
    basic.fit(frames)
    results |= {name: np.asarray(basic.flatfield), f"{name}_time": time.perf_counter() - began}
np.savez(sys.argv[2], **results)
"""


def reduced(plane: np.ndarray, side: int = 64) -> np.ndarray:
    """Average down to a small square."""
    return resized(plane, (side, side), Image.Resampling.BOX)


def field_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Return the standard deviation of log(estimate / truth), both reduced to 64×64."""
    return float(np.std(np.log(np.maximum(reduced(estimate), 1e-6) / reduced(truth))))


def read_greys(folder: Path) -> list[np.ndarray]:
    """Read a folder's images as grey planes."""
    images = (ni.read_image(path).data.astype(np.float32) for path in sorted(folder.iterdir()))
    return [np.atleast_3d(image)[..., :3].mean(axis=-1) for image in images]


def lit_nuclei(data: Path, fields_each: int = 3) -> list[Case]:
    """Return each validation image under several known fields."""
    rng = np.random.default_rng(0)
    images = read_greys(data / "illumination/nuclei/validation/images") * fields_each
    lights = [np.exp(microscope_field(rng, image.shape)) for image in images]
    return [(image * light, light) for image, light in zip(images, lights, strict=True)]


def single_images(data: Path) -> dict[str, list[Case]]:
    """Return the cases of each kind: nuclei, every third frame of each real stack, and pages."""
    kinds = {"nuclei": lit_nuclei(data)}
    for path in sorted((data / "illumination/stacks").glob("*.npz")):
        frames = np.load(path)["images"].astype(np.float32)
        median = np.median(frames / np.median(frames, axis=(1, 2), keepdims=True), axis=0)
        truth = ndimage.gaussian_filter(median, 2)
        kinds[path.stem] = [(frame, truth) for frame in frames[::3]]
    pages = (read_greys(data / "illumination/pages" / name) for name in ("shadowed", "unshadowed"))
    kinds["pages"] = [(a, reduced(a) / reduced(b)) for a, b in zip(*pages, strict=True)]
    return kinds


def lit_stacks(data: Path, count: int, repeats: int, *, stained: bool) -> Iterator[Case]:
    """Yield stacks of turned crops of the validation nuclei, each under one known field."""
    images = read_greys(data / "illumination/nuclei/validation/images")
    images = [image for image in images if stained or np.median(image) < 80]
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        light, frames = np.exp(microscope_field(rng, (256, 256))), []
        for index in np.resize(rng.permutation(len(images)), count):
            image = np.rot90(images[index], rng.integers(4))[:: rng.choice([-1, 1])]
            top, left = rng.integers(np.subtract(image.shape, 255))
            frames.append(image[top : top + 256, left : left + 256] * light)
        yield np.array(frames, np.float32), light


def n4(image: np.ndarray) -> np.ndarray:
    """Return N4's field for the image reduced to 64×64."""
    import SimpleITK as itk  # noqa: N813

    small = itk.GetImageFromArray(reduced(image) + 1)
    method = itk.N4BiasFieldCorrectionImageFilter()
    method.SetMaximumNumberOfIterations([50, 50])
    method.Execute(small)
    return np.exp(itk.GetArrayFromImage(method.GetLogBiasFieldAsImage(small)))


def n4_corrected(image: np.ndarray) -> np.ndarray:
    """Correct a whole image by N4 with a shrink factor of 4, and the iterations of `n4`."""
    import SimpleITK as itk  # noqa: N813

    whole = itk.GetImageFromArray(image.astype(np.float32))
    method = itk.N4BiasFieldCorrectionImageFilter()
    method.SetMaximumNumberOfIterations([50, 50])
    method.Execute(itk.Shrink(whole, [4, 4]))
    return image / np.exp(itk.GetArrayFromImage(method.GetLogBiasFieldAsImage(whole)))


def quadratic(image: np.ndarray) -> np.ndarray:
    """Fit a quadratic to the logarithm, with a Cauchy loss."""
    y, x = np.mgrid[-1:1:64j, -1:1:64j].reshape(2, -1)
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
    target = np.log(reduced(image) + 1).ravel()
    start = np.linalg.lstsq(terms, target)[0]
    fit = optimize.least_squares(
        lambda factors: terms @ factors - target, start, lambda _: terms, loss="cauchy", f_scale=0.1
    )
    return np.exp(terms @ fit.x).reshape(64, 64)


def blur(image: np.ndarray, share: float) -> np.ndarray:
    """Blur with a σ that is a share of the side."""
    return ndimage.gaussian_filter(reduced(image) + 1, 64 * share)


def rolling_ball(image: np.ndarray) -> np.ndarray:
    """Roll a ball with a radius of a fifth of the side: under the image, or over a light one."""
    small = reduced(image) * (255 / image.max())
    sign = 1 if np.median(small) < small.mean() else -1
    return sign * restoration.rolling_ball(sign * small, radius=13) + 1


PEERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "N4": n4,
    "Quadratic": quadratic,
    "Blur 5%": partial(blur, share=0.05),
    "Blur 20%": partial(blur, share=0.2),
    "Rolling ball": rolling_ball,
}


def basic(python: Path, stacks: list[np.ndarray]) -> list[tuple[np.ndarray, float]]:
    """Run BaSiCPy with its defaults in its own environment, and return each field and time."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "stacks.npz"), Path(folder, "fields.npz")
        np.savez(given, *stacks)
        subprocess.run([python, "-c", _BASIC, given, found], check=True)
        with np.load(found) as results:
            return [
                (results[f"arr_{index}"], float(results[f"arr_{index}_time"]))
                for index in range(len(stacks))
            ]
