import tracemalloc

import numpy as np
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist
from scipy.special import softmax

from napari_intrinsic.progress import job
from napari_intrinsic.training.expertboost import Settings, fit_experts

PENALTIES = {
    "squared": lambda estimate, target: 0.5 * (estimate - target) ** 2,
    "lorentzian": lambda estimate, target: np.log1p(0.5 * (estimate - target) ** 2),
    "exponential": lambda estimate, target: np.exp(-estimate * target),
    "logistic": lambda estimate, target: np.logaddexp(0, -estimate * target),
}


def wave(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (count, 3))
    return X, np.sin(3 * X[:, :1]) + X[:, 1:2] * X[:, 2:] + 0.2 * rng.normal(size=(count, 1))


def naive_predict(experts, X, coefficients=None):
    coefficients = experts.coefficients[:, 0] if coefficients is None else coefficients
    logits = -cdist(X, experts.prototypes, "sqeuclidean") / experts.bandwidth
    shares = softmax(logits, axis=1) if experts.normalised else np.exp(logits)
    return np.sum(shares * (X @ coefficients[:, :-1].T + coefficients[:, -1]), axis=1)


def fit(X, y, count, seed=0, **settings):
    return fit_experts(X, y, count, Settings(**settings), np.random.default_rng(seed))


@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize("loss", PENALTIES)
def test_the_newest_expert_minimises_the_penalised_loss(loss, normalise):
    X, y = wave(700)
    y = np.sign(y) if loss in ("exponential", "logistic") else y
    experts = fit(X, y, 5, bandwidth=1.0, ridge=0.5, loss=loss, normalise=normalise)

    def objective(newest):
        estimates = naive_predict(experts, X, np.vstack([experts.coefficients[:-1, 0], newest]))
        return PENALTIES[loss](estimates, y[:, 0]).sum() + 0.25 * newest[:-1] @ newest[:-1]

    found = experts.coefficients[-1, 0]
    assert objective(found) <= optimize.minimize(objective, found).fun * 1.002


@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_predictions_and_running_error_match_the_formula(normalise, linear, offset):
    X, y = wave(600)
    X += offset
    experts = fit(X, y, 30, bandwidth=0.3, ridge=0.01, normalise=normalise, linear=linear)
    exact = naive_predict(experts, X)
    np.testing.assert_allclose(experts.predict(X)[:, 0], exact, atol=1e-4)
    assert experts.training_errors[-1] == pytest.approx(np.mean((exact - y[:, 0]) ** 2), rel=1e-4)
    assert experts.coefficients[..., :-1].any() == linear


def test_the_ridge_spares_the_bias():
    X, y = wave(300)
    experts = fit(X, y + 100, 1, ridge=1e12)
    np.testing.assert_allclose(experts.coefficients[0, 0], [0, 0, 0, 100 + y.mean()], atol=1e-4)


def test_a_greedy_prototype_is_the_worst_sample_and_a_random_one_is_not():
    X, y = wave(400)
    y[123] += 50
    assert np.array_equal(fit(X, y, 2, random_share=0).prototypes[1], X[123])
    assert not np.array_equal(fit(X, y, 2, random_share=1).prototypes[1], X[123])


def test_a_local_fit_ignores_samples_beyond_its_neighbours():
    X, y = wave(400)
    experts = fit(X, y, 2, bandwidth=50.0, neighbours=40)
    distances = cdist(X, experts.prototypes, "sqeuclidean")
    near = np.argsort(distances[:, 1])[:40]
    design = np.column_stack([X, np.ones(len(X))])[near]
    share = softmax(-distances[near] / 50, axis=1)[:, 1]
    wanted = y[near, 0] - (1 - share) * (design @ experts.coefficients[0, 0])
    expected = np.linalg.lstsq(share[:, None] * design, wanted)[0]
    np.testing.assert_allclose(experts.coefficients[1, 0], expected, atol=1e-3)


def test_similarities_that_underflow_still_choose_the_nearest_expert():
    X, y = wave(300)
    experts = fit(X, y, 40, bandwidth=1e-4, ridge=0.01)
    assert experts.training_errors[-1] < 0.3 * experts.training_errors[0]


def test_one_seed_gives_one_mixture_on_one_thread_and_on_two():
    X, y = wave(40_000)
    found = []
    for workers in (1, 2):
        with job(workers=workers):
            found.append(fit(X, y, 10, bandwidth=0.3).coefficients)
    np.testing.assert_array_equal(*found)


def test_memory_does_not_grow_with_samples_times_experts():
    X, y = wave(20_000)
    fit(X[:50], y[:50], 2)
    peaks = []
    for count in (5, 100):
        tracemalloc.start()
        fit(X, y, count, bandwidth=0.3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
