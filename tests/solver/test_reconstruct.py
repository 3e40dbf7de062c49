import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from skimage import data

from napari_intrinsic.engine.constraints import GRADIENT, constraint_filters
from napari_intrinsic.progress import job
from napari_intrinsic.solver import normal_equations
from napari_intrinsic.solver.reconstruct import LeastSquares, Tie, reconstruct

PHOTOGRAPH = data.camera()[100:, 150:] / 255


def responses(constraints, image):
    return np.stack([constraint.respond(image) for constraint in constraints])


def noisy_responses(constraints, image, noise=0.02):
    values = responses(constraints, image)
    return values + noise * np.random.default_rng(0).standard_normal(values.shape)


def filter_matrix(constraints, shape):
    index, blocks = np.arange(np.prod(shape)).reshape(shape), []
    for constraint in constraints:
        rows = index[constraint.window(shape)]
        block = sparse.csr_array((index.size, index.size))
        for pixels, factor in constraint.taps(shape):
            entries = np.broadcast_to(factor, rows.shape).ravel()
            block += sparse.csr_array((entries, (rows.ravel(), index[pixels].ravel())), block.shape)
        blocks.append(block)
    return sparse.vstack(blocks).tocsr()


def exact(constraints, values, weights, valid):
    filters = filter_matrix(constraints, valid.shape)
    weights = (weights * np.stack([c.support(valid) for c in constraints])).ravel()
    matrix = filters.T @ sparse.diags_array(weights) @ filters
    labels = connected_components(matrix != 0)[1]
    free = np.abs(matrix.sum(axis=1)).max() < 1e-9
    pins = np.zeros(valid.size)
    pins[np.unique(labels, return_index=True)[1]] = free
    image = spsolve(
        (matrix + sparse.diags_array(pins)).tocsc(), filters.T @ (weights * values.ravel())
    )
    image -= free * (np.bincount(labels, image) / np.bincount(labels))[labels]
    return image.reshape(valid.shape)


def error(image, truth):
    return np.linalg.norm(image - truth) / (np.linalg.norm(truth) or 1)


def hard_weights(kind, image):
    rng, steps = np.random.default_rng(1), responses(GRADIENT, image)
    return {
        "equal": np.ones(steps.shape),
        "edges": np.exp(-((steps / 0.05) ** 2)).clip(0.01),
        "hard edges": np.exp(-((steps / 0.03) ** 2)).clip(1e-4),
        "random": 10 ** rng.uniform(-4, 0, steps.shape),
        "extreme": 10 ** rng.uniform(-8, 0, steps.shape),
        "zeros": 1.0 * (rng.random(steps.shape) > 0.4),
    }[kind]


def hard_mask(kind, shape):
    y, x = np.indices(shape)
    return {
        "whole": y >= 0,
        "islands": (x != 40) & (y % 50 > 2) & (np.hypot(y - 70, x - 90) > 15),
        "lines": (x < 30) | (x > 100) | (y == 31) | ((y > 40) & ((x + y) % 20 < 2)),
        "ragged": np.random.default_rng(2).random(shape) < 0.62,
    }[kind]


@pytest.mark.parametrize("mask", ["whole", "islands", "lines", "ragged"])
@pytest.mark.parametrize("kind", ["equal", "edges", "hard edges", "random", "extreme", "zeros"])
def test_error_against_a_direct_solve_is_within_the_tolerance(kind, mask):
    image = PHOTOGRAPH[:121, :134]
    values, weights = noisy_responses(GRADIENT, image), hard_weights(kind, image)
    valid = hard_mask(mask, image.shape)
    found = LeastSquares(GRADIENT, weights.astype("f4"), valid).solve(values.astype("f4"))
    assert found.dtype == np.float32
    assert error(found, exact(GRADIENT, values, weights, valid)) < 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (1, 300), (400, 1), (2, 2), (3, 301), (259, 17)])
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_any_shape_and_scale_is_solved(shape, scale):
    image = np.random.default_rng(0).random(shape)
    values, weights = noisy_responses(GRADIENT, image), hard_weights("edges", image)
    found = LeastSquares(GRADIENT, (weights * scale).astype("f4")).solve(
        (values * scale).astype("f4")
    )
    truth = exact(GRADIENT, values, weights, np.ones(shape, bool))
    assert error(found.astype(float) / scale, truth) < 1e-3


def test_multigrid_needs_few_iterations_and_ignores_the_thread_count():
    values, weights = noisy_responses(GRADIENT, PHOTOGRAPH), hard_weights("edges", PHOTOGRAPH)
    images = []
    for workers in (1, 2):
        with job(workers=workers):
            problem = LeastSquares(GRADIENT, weights)
            images.append(problem.solve(values))
        assert problem.equations.method == "multigrid"
        assert problem.equations.iterations < 20
    np.testing.assert_array_equal(*images)


@pytest.mark.parametrize("size", [20, 70])
@pytest.mark.parametrize(
    "names",
    [
        ["dx", "dy", "dxx", "dyy", "dxy"],
        ["dx", "dy", "gaussian"],
        ["dx", "dy", "identity"],
        ["haar_x", "haar_y", "haar_xy", "steered"],
        ["dx", "dy", [[1, 0, -3], [0, 2, 0]]],
    ],
)
def test_any_filters_are_solved(names, size):
    image = PHOTOGRAPH[:size, : size + 1]
    constraints = constraint_filters(names, image)
    values = noisy_responses(constraints, image)
    weights = 10 ** np.random.default_rng(0).uniform(-2, 0, values.shape)
    truth = exact(constraints, values, weights, np.ones(image.shape, bool))
    assert error(LeastSquares(constraints, weights).solve(values), truth) < 1e-3


@pytest.mark.parametrize("size", [20, 70])
def test_a_pattern_that_the_filters_cannot_see_stays_out(size):
    y, x = np.indices((size, size))
    image, haar = np.sin(x / 9) + y / 20, constraint_filters(["haar_x", "haar_y"])
    found = reconstruct(haar, responses(haar, image), np.ones((2, size, size)))
    assert error(found, image - image.mean()) < 2e-3


@pytest.mark.parametrize(("size", "groups"), [(12, 2), (90, 3), (90, 20)])
def test_ties_hold_exactly_and_the_rest_is_optimal(size, groups):
    image = PHOTOGRAPH[:size, :size]
    values, weights = noisy_responses(GRADIENT, image), hard_weights("edges", image)
    labels = np.zeros(image.shape, int)
    labels[::4, 2:6] = labels[::4, -5:] = (np.arange(0, size, 4) % groups + 1)[:, None]
    offset = np.where(labels, 0.5 * image, 0)
    node = np.where(labels, -labels, np.arange(image.size).reshape(image.shape)).ravel()
    node = np.unique(node, return_inverse=True)[1]
    merge = sparse.eye_array(node.max() + 1, format="csr")[node][:, 1:]
    filters = filter_matrix(GRADIENT, image.shape) @ merge
    weighted = filters.T @ sparse.diags_array(weights.ravel())
    right = weighted @ (values - responses(GRADIENT, offset)).ravel()
    truth = (merge @ spsolve((weighted @ filters).tocsc(), right)).reshape(image.shape) + offset
    found = reconstruct(GRADIENT, values, weights, ties=[Tie(labels, offset)], start=image)
    assert error(found, truth - truth.mean()) < 1e-3
    assert np.ptp((found - offset)[labels == 1]) < 1e-5


def test_overlapping_ties_both_hold():
    image = PHOTOGRAPH[:30, :30]
    row, column = np.zeros((2, 30, 30), bool)
    row[5] = column[:, 7] = True
    values = noisy_responses(GRADIENT, image)
    found = reconstruct(GRADIENT, values, np.ones_like(values), ties=[Tie(row), Tie(column, image)])
    assert np.ptp(found[row]) < 1e-5
    assert np.ptp((found - image)[column]) < 1e-5


@pytest.mark.parametrize("names", [["dx", "dy"], ["dx", "dy", "steered"], ["dx", "dy", "gaussian"]])
@pytest.mark.parametrize("tied", [False, True])
def test_backward_matches_finite_differences(names, tied):
    rng, image = np.random.default_rng(0), PHOTOGRAPH[:24, :50]
    constraints, valid = constraint_filters(names, image), hard_mask("islands", image.shape)
    values = noisy_responses(constraints, image)
    weights, gradient = rng.uniform(0.5, 5, values.shape), rng.standard_normal(image.shape)
    ties = [Tie(rng.random(image.shape) < 0.01, image)] if tied else []

    def loss(values, weights):
        problem = LeastSquares(constraints, weights, valid, ties)
        return np.sum(gradient * problem.solve(values, tolerance=1e-10))

    problem = LeastSquares(constraints, weights, valid, ties)
    solution = problem.solve(values, tolerance=1e-10)
    d_values, d_weights = problem.backward(gradient, solution, values, 1e-10)
    step = 1e-4 * rng.standard_normal(values.shape)
    change = loss(values + step, weights) - loss(values - step, weights)
    assert change == pytest.approx(2 * np.sum(d_values * step), rel=1e-4)
    change = loss(values, weights + step) - loss(values, weights - step)
    assert change == pytest.approx(2 * np.sum(d_weights * step), rel=1e-3)


def test_l1_reaches_the_cost_of_a_linear_program():
    rng, image = np.random.default_rng(0), PHOTOGRAPH[:18, :20]
    values = noisy_responses(GRADIENT, image) + (rng.random((2, 18, 20)) < 0.05)
    weights = rng.uniform(0.2, 1, values.shape) * [c.support(image >= 0) for c in GRADIENT]
    filters, slack = filter_matrix(GRADIENT, image.shape), sparse.eye_array(values.size)
    best = linprog(
        np.r_[np.zeros(image.size), weights.ravel(), weights.ravel()],
        A_eq=sparse.hstack([filters, slack, -slack]),
        b_eq=values.ravel(),
        bounds=[(None, None)] * image.size + [(0, None)] * 2 * values.size,
    ).fun
    found = reconstruct(GRADIENT, values, weights, norm="l1")
    assert np.sum(weights * np.abs(responses(GRADIENT, found) - values)) < 1.01 * best


def test_invalid_pixels_are_filled_and_islands_meet():
    y, x = np.indices((121, 134))
    ramp, valid = (x + 2.0 * y) / 300, hard_mask("islands", y.shape)
    values = responses(GRADIENT, np.where(valid, ramp, np.nan))
    found = reconstruct(GRADIENT, values, np.ones_like(values), valid)
    assert np.abs(responses(GRADIENT, found)).max() < 0.05
    assert np.ptp((found - ramp)[3:50, :40]) < 1e-3


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(normal_equations, "_ITERATIONS", {"multigrid": 1, "elimination": 1})
    monkeypatch.setattr(normal_equations, "_DIRECT_AT_MOST", 0)
    image = PHOTOGRAPH[:60, :60]
    with pytest.raises(RuntimeError, match="did not converge"):
        reconstruct(GRADIENT, noisy_responses(GRADIENT, image), hard_weights("edges", image))
