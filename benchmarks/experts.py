"""How fast and how well ExpertBoost fits and predicts.

python benchmarks/experts.py [predict] [friedman] [svr] [boosting] [tuning] [afresh]
"""

import argparse
import time
import tracemalloc

import numpy as np
from scipy.special import softmax
from sklearn.datasets import make_friedman1
from sklearn.svm import SVR
from timing import best_time, print_table

import napari_intrinsic as ni
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.synthetic.scenes import render_scene
from napari_intrinsic.training.examples import surface_examples
from napari_intrinsic.training.expertboost import Settings, fit_experts
from napari_intrinsic.training.patches import Patches, sample_patches


def timed(call, *arguments, **options):
    """Return a call's result and its wall time."""
    began = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - began


def predict() -> None:
    """Set the rate of `predict` beside that of a float32 matrix product."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 27), np.float32)
    y = np.sin(X[:20_000, 0]) * X[:20_000, 1] + X[:20_000, 2]
    model = ni.ExpertBoostRegressor(800, random_state=0).fit(X[:20_000], y)
    square = rng.standard_normal((3072, 3072), np.float32)
    product = 2 * len(square) ** 3 / best_time(lambda: square @ square) / 1e9
    time.sleep(0.3)  # BLAS's threads keep spinning for a while.
    ours = 4 * model.n_experts_ * X.size / best_time(lambda: model.predict(X)) / 1e9
    some = X[-1000:].astype(np.float64)
    distances = np.sum((some[:, None] - model.prototypes_) ** 2 / model.bandwidth_, axis=2)
    exact = np.sum(softmax(-distances, axis=1) * (some @ model.coef_.T + model.intercept_), axis=1)
    print_table(
        ["predict, GFLOP/s", "matrix product, GFLOP/s", "share", "largest error"],
        [[ours, product, f"{ours / product:.0%}", np.abs(model.predict(X[-1000:]) - exact).max()]],
    )


def friedman_row(model, draw: int) -> list:
    """Fit to 30,000 samples of Friedman's function, and score on 10,000."""
    X, y = make_friedman1(40_000, noise=1.0, random_state=draw)
    _, seconds = timed(model.fit, X[:30_000], y[:30_000])
    return [
        type(model).__name__,
        draw,
        np.mean((model.predict(X[30_000:]) - y[30_000:]) ** 2),
        seconds,
    ]


def friedman(*, svr: bool = False) -> None:
    """Run three draws with the defaults, and if asked SVR with its own on the first."""
    ni.ExpertBoostRegressor(2).fit(*make_friedman1(100))
    rows = [friedman_row(ni.ExpertBoostRegressor(1000, random_state=n), n) for n in range(3)]
    rows.append(["mean of the three", "", *np.mean([row[2:] for row in rows], axis=0)])
    rows += [friedman_row(SVR(), 0)] if svr else []
    print_table(["model", "draw", "test MSE", "fit, s"], rows)


def plain_boost(X: np.ndarray, y: np.ndarray, count: int, bandwidth: float, ridge: float) -> float:
    """Fit ExpertBoost in vectorised float32 NumPy, and return the training error."""
    rng = np.random.default_rng(0)
    design = np.column_stack([X, np.ones(len(X), np.float32)])
    norms = np.einsum("nd,nd->n", X, X)
    penalty = np.diag([ridge] * X.shape[1] + [0])
    estimates, log_mass = np.zeros_like(y), np.full_like(y, -np.inf)
    for index in range(count):
        greedy = index and rng.random() > 0.4
        at = np.abs(estimates - y).argmax() if greedy else rng.integers(len(X))
        logits = (2 * (X @ X[at]) - norms - norms[at]) / bandwidth
        log_mass = np.logaddexp(log_mass, logits)
        shares = np.exp(logits - log_mass)
        near = np.flatnonzero(shares > 1e-3 * shares.max())
        rows = design[near] * shares[near, None]
        wanted = y[near] - (1 - shares[near]) * estimates[near]
        expert = np.linalg.solve(rows.T @ rows + penalty, rows.T @ wanted).astype(np.float32)
        estimates += shares * (design @ expert - estimates)
    return float(np.mean((estimates - y) ** 2))


def scene_pairs(count: int, size: int) -> list[ni.Pair]:
    """Render scenes with relief, texture and shadows."""
    scenes = [render_scene(seed, (size, size)) for seed in range(count)]
    return [ni.Pair(scene.image, scene.shading, channel_axis=0) for scene in scenes]


def boosting() -> None:
    """Time the thesis's set-up whole, and 200 of its experts beside plain NumPy."""
    pairs = scene_pairs(32, 127)
    options = {"held_out": 0, "augment": False, "denoise": False}
    ni.train(pairs[:1], method=ni.Thesis(n_experts=2), steps=1, **options)
    rows = []
    for name, learn in [("800 experts for each derivative", ()), ("with weights", ["weights"])]:
        model, seconds = timed(ni.train, pairs, method=ni.Thesis(learn=learn), **options)
        rows.append([name, seconds, model.info["training_error"]])
    print_table(["train on 500,000 patches", "s", "error of the log shading"], rows)

    layers = {"truth": "shading", "target": "shading", "denoise": False}
    examples = [surface_examples(*next(pair.planes()), **layers)[0] for pair in pairs]
    table = sample_patches(examples, Patches(), GRADIENT, 500_000, np.random.default_rng(0))
    X, y, settings = table.patches, table.truth[:, :1].copy(), Settings(bandwidth=0.05, ridge=0.01)
    experts, seconds = timed(fit_experts, X, y, 200, settings, np.random.default_rng(0))
    error, plain = timed(plain_boost, X, y[:, 0], 200, 0.05, 0.01)
    print_table(
        ["200 experts", "s", "error of dx", "times slower"],
        [
            ["kernels", seconds, experts.training_errors[-1], 1],
            ["NumPy", plain, error, plain / seconds],
        ],
    )
    rows = []
    for count in (10, 200):
        tracemalloc.start()
        fit_experts(X, y, count, settings, np.random.default_rng(0))
        rows.append([count, tracemalloc.get_traced_memory()[1] / 1e6])
        tracemalloc.stop()
    print_table(["experts", "peak memory, MB"], rows)


def five_pairs(start: str | None) -> None:
    """Train on five 512² pairs with the defaults."""
    pairs = ni.rendered_pairs("ellipsoids", 5, size=512)
    ni.train(ni.rendered_pairs(count=2), start=start, steps=1)
    model, seconds = timed(ni.train, pairs, start=start)
    errors = [model.info[key] for key in ("initial_held_out_error", "held_out_error")]
    print_table(["held-out error before", "after", "s"], [[*errors, seconds]])


PARTS = {
    "predict": predict,
    "friedman": friedman,
    "svr": lambda: friedman(svr=True),
    "boosting": boosting,
    "tuning": lambda: five_pairs("surface"),
    "afresh": lambda: five_pairs(None),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    parts = parser.parse_args().parts or [part for part in PARTS if part != "friedman"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}.")
    for part in parts:
        PARTS[part]()
