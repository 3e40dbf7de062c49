"""Rerun the comparisons of Tappen's thesis.

python benchmarks/thesis.py DATA [surface] [estimators] [norms] [bars] [noise] [--picture FILE]
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from skimage.transform import downscale_local_mean
from sklearn.svm import NuSVR
from timing import print_table

import napari_intrinsic as ni
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.experts import evaluate_samples, prototype_mixture
from napari_intrinsic.files import find_images
from napari_intrinsic.models import resolve
from napari_intrinsic.solver.reconstruct import reconstruct
from napari_intrinsic.training.closed_loop import centred_error
from napari_intrinsic.training.examples import surface_examples
from napari_intrinsic.training.mit import read_objects
from napari_intrinsic.training.patches import Patches, sample_patches

# Smaller than the thesis's 800 experts and 500,000 patches, so that all runs in minutes.
BASE = ni.Thesis(n_experts=300, n_patches=150_000, learn=())
PLAIN = {"held_out": 0, "denoise": False}


@cache
def surface_pairs(data: Path, part: str) -> list[ni.Pair]:
    """Return the MIT objects of a part in grey at a third of their size, and rendered scenes."""
    pairs = []
    for found in read_objects(data / "surface/mit" / part):
        layers = found.image.mean(axis=2), found.shading, 1.0 * found.mask
        image, shading, inside = (downscale_local_mean(layer, 3) for layer in layers)
        pairs.append(ni.Pair(image, shading, inside == 1))
    count, seed = (10, 0) if part == "train" else (4, 1)
    return pairs + ni.rendered_pairs("ellipsoids", count, seed=seed)


def as_examples(pairs: list[ni.Pair]) -> list:
    """Take the logarithms of pairs."""
    layers = {"truth": "shading", "target": "shading", "denoise": False}
    return [surface_examples(*next(pair.planes()), **layers)[0] for pair in pairs]


def total_errors(pairs: list[ni.Pair], log_shadings: list[np.ndarray]) -> np.ndarray:
    """Return each pair's summed squared error of the log shading, less its mean."""
    both = zip(log_shadings, as_examples(pairs), strict=True)
    return np.array([centred_error(found, each)[0] * each.valid.sum() for found, each in both])


def model_errors(model: ni.Model, pairs: list[ni.Pair], **options) -> np.ndarray:
    """Decompose the pairs' images, and return `total_errors`."""
    found = [ni.decompose(p.image, mask=p.mask, model=model, noise="off", **options) for p in pairs]
    return total_errors(pairs, [np.log(layers.shading) for layers in found])


@cache
def trained(data: Path, *, augment: bool = False, **changes) -> ni.Model:
    """Train the base set-up with some changes."""
    method = replace(BASE, **changes)
    return ni.train(surface_pairs(data, "train"), method=method, augment=augment, **PLAIN)


def print_ratios(data: Path, errors: dict[str, np.ndarray]) -> None:
    """Print errors over those of the base set-up: for all test images, and for each kind."""
    base = model_errors(trained(data), surface_pairs(data, "validation"))
    parts = slice(None), slice(-4), slice(-4, None)
    print_table(
        ["set-up", "error", "ratio", "on photographs", "on rendered scenes"],
        [
            [name, found.sum(), *(f"{found[at].sum() / base[at].sum():.2f}" for at in parts)]
            for name, found in {"multi-scale, squared loss, L2": base, **errors}.items()
        ],
    )


def surface(data: Path) -> None:
    """Change one thing at a time, as chapters 3 and 4 do."""
    test = surface_pairs(data, "validation")
    models = {
        "5×5 patches": trained(data, patch=5),
        "Retinex": ni.train(surface_pairs(data, "train"), method="retinex", **PLAIN),
        "classification": trained(data, loss="exponential"),
        "Lorentzian loss": trained(data, loss="lorentzian"),
        "albedo as the target": trained(data, target="albedo"),
        "light direction randomised": trained(data, augment=True),
        "second derivatives": trained(data, constraints=("dx", "dy", "dxx", "dyy", "dxy")),
        "closed-loop coefficients": trained(data, learn=("coefficients",)),
        "weights": trained(data, learn=("weights",)),
        "weights, steered": trained(data, learn=("weights",), constraints=("dx", "dy", "steered")),
        "weights, then both": trained(data, learn=("weights", "coefficients")),
    }
    errors = {name: model_errors(model, test) for name, model in models.items()}
    errors["whole edges"] = model_errors(trained(data), test, whole_edges=True)
    print_ratios(data, errors)


class NadarayaWatson:
    """The similarity-weighted mean of the training targets: each sample is a constant expert."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "NadarayaWatson":
        """Keep the samples, with the bandwidth that does best on a fifth of them."""
        experts, validation = np.column_stack([0 * X, y]), len(X) // 5

        def error(bandwidth: float) -> float:
            mixture = prototype_mixture(X[validation:], bandwidth, experts[validation:])
            return np.mean((evaluate_samples(mixture, X[:validation])[:, 0] - y[:validation]) ** 2)

        best = min(X.var(axis=0).sum() * 3.0 ** np.arange(-4, 2), key=error)
        self.mixture = prototype_mixture(X, best, experts)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the estimate for each row."""
        return evaluate_samples(self.mixture, X)[:, 0]


def estimators(data: Path) -> None:
    """Put other regressions in ExpertBoost's place. Two of them can afford only few samples."""
    rng, test = np.random.default_rng(0), surface_pairs(data, "validation")
    train = as_examples(surface_pairs(data, "train"))
    table = sample_patches(train, Patches(), GRADIENT, BASE.n_patches, rng)
    order = rng.permutation(len(table.patches))
    additive = ni.ExpertBoostRegressor(300, normalise=False, experts="constant", random_state=0)
    rivals = {
        "SVR, 8,000 patches": (NuSVR(nu=0.2), 8000),
        "ExpertBoost, 8,000 patches": (ni.ExpertBoostRegressor(300, random_state=0), 8000),
        "Nadaraya-Watson, 20,000 patches": (NadarayaWatson(), 20_000),
        "unnormalised (Eq. 3.5)": (additive, None),
    }
    errors, examples = {}, as_examples(test)
    for name, (estimator, count) in rivals.items():
        values = [np.zeros((2, *each.valid.shape), np.float32) for each in examples]
        for index in range(2):
            estimator.fit(table.patches[order[:count]], table.truth[order[:count], index])
            for each, maps in zip(examples, values, strict=True):
                patches = Patches().cut(each, *np.nonzero(each.valid))
                maps[index, each.valid] = estimator.predict(patches)
        both = zip(examples, values, strict=True)
        images = [
            reconstruct(GRADIENT, maps, np.ones_like(maps), each.valid) for each, maps in both
        ]
        errors[name] = total_errors(test, images)
    print_ratios(data, errors)


def norms(data: Path) -> None:
    """Use weights that were learned under L2, their square roots and none, under both norms."""
    test, errors = surface_pairs(data, "validation"), {}
    for name, model in [
        ("shipped", resolve("surface")),
        ("thesis", trained(data, learn=("weights",))),
    ]:
        found = [(*model.predict(e.observed, e.valid), e.valid) for e in as_examples(test)]
        for norm in ("l2", "l1"):
            for power in (0, 0.5, 1):
                images = [reconstruct(GRADIENT, v, w**power, ok, norm=norm) for v, w, ok in found]
                errors[f"{name}, {norm}, weights to the power {power}"] = total_errors(test, images)
    print_ratios(data, errors)


def bars(picture: Path | None) -> None:
    """Learn weights on the square and bars, whose edges are all ambiguous."""
    # Thirteen is prime to forty, so the held-out scenes lie between the others' angles.
    sets = [ni.rendered_pairs("bars", n, size=64, seed=seed) for n, seed in [(40, 0), (13, 4)]]
    haar = ("haar_x", "haar_y", "haar_xy")
    method = ni.Thesis(
        n_experts=1000,
        constraints=(*haar, "steered"),
        patch=7,
        target="albedo",
        n_patches=60_000,
        corners=True,
        bandwidth=0.08,
        ridge=0.01,
        random_share=1,
    )
    weighted = ni.train(sets[0], method=method, augment=False, **PLAIN)
    equal = replace(weighted, constraints=haar, values=weighted.values[:3], weights=())
    errors = np.array([[model_errors(m, s).mean() for s in sets] for m in (equal, weighted)])
    print_table(
        ["square and bars", "training error", "held-out error"],
        [["equal weights", *errors[0]], ["learned", *errors[1]], ["ratio", *errors[0] / errors[1]]],
    )
    if picture:
        rows = []
        for pair in sets[1][1::5]:
            layers = [ni.decompose(pair.image, model=m, noise="off") for m in (equal, weighted)]
            panels = [pair.image, *(each.albedo for each in layers), layers[1].shading]
            rows.append(np.hstack([np.pad(p / p.mean(), 1, constant_values=2) for p in panels]))
        sheet = Image.fromarray((128 * np.vstack(rows)).clip(0, 255).astype(np.uint8))
        sheet.resize((3 * sheet.width, 3 * sheet.height), Image.Resampling.NEAREST).save(picture)


def noise(data: Path) -> None:
    """Train the six-filter denoiser on halved Berkeley photographs at σ = 10."""

    def pairs(folder: str, count: int, seed: int) -> list[ni.Pair]:
        made = []
        for index, path in enumerate(find_images(data / "noise" / folder)[:count]):
            grey = np.asarray(Image.open(path).convert("F").reduce(2))
            top, left = ((side - 128) // 2 for side in grey.shape)
            made.append(ni.noisy_pair(grey[top:, left:][:128, :128], 10, seed=seed + index))
        return made

    train, test = pairs("train/colour", 80, 0), pairs("validation/bsd68", 40, 1000)
    method = ni.Thesis(n_patches=200_000, learn=())
    six = ni.train(train, task="noise", method=method, held_out=0)
    rows = []
    for name, model in [("noisy", None), ("six filters", six), ("shipped cascade", "noise")]:
        images = (ni.denoise(p.image, sigma=10, model=model) if model else p.image for p in test)
        scores = [
            peak_signal_noise_ratio(pair.truth, image.clip(0, 255), data_range=255)
            for pair, image in zip(test, images, strict=True)
        ]
        rows.append([name, np.mean(scores)])
    print_table(["σ = 10", "PSNR, dB"], rows)


PARTS = {part.__name__: part for part in (surface, estimators, norms, bars, noise)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds surface/ and noise/")
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parser.add_argument("--picture", type=Path, help="where to draw the square and bars")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}.")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.picture if name == "bars" else arguments.data)
