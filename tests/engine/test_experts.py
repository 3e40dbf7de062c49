from dataclasses import replace

import numpy as np
import pytest
from naive_experts import apply_mixture, random_mixture
from scipy.spatial.distance import cdist
from scipy.special import softmax

from napari_intrinsic.engine.experts import evaluate_samples, prototype_mixture, window
from napari_intrinsic.kernels import driver
from napari_intrinsic.kernels.experts import narrowed
from napari_intrinsic.progress import job


def run(mixture, state):
    out = state.copy()
    mixture.evaluate(state, out)
    return out


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (5, 7), (33, 64), (41, 203)])
@pytest.mark.parametrize(
    "options",
    [{}, {"filtered": False, "energy": False, "copies": 2}, {"gates": 0, "copies": 0, "alphas": 0}],
)
def test_kernel_matches_numpy(shape, options):
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, **options)
    state = rng.standard_normal((4, *shape), np.float32)
    np.testing.assert_allclose(run(mixture, state), apply_mixture(mixture, state), 1e-4, 1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (41, 203)])
def test_with_a_noise_map_too(shape):
    rng = np.random.default_rng(0)
    mixture = replace(random_mixture(rng), noise=4, linear=9)
    state = rng.standard_normal((5, *shape), np.float32)
    state[4] = np.exp(rng.uniform(-4, 1, shape))  # Low enough for many responses to be limited.
    np.testing.assert_allclose(run(mixture, state), apply_mixture(mixture, state), 1e-3, 1e-3)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("options", [{}, {"filtered": False, "energy": False, "copies": 2}])
def test_narrow_arithmetic_keeps_three_digits_at_any_scale(options, scale):
    rng = np.random.default_rng(0)
    mixture = replace(random_mixture(rng, **options), narrow=True)
    mixture = replace(mixture, gate=mixture.gate / max(scale, 1))
    state = scale * rng.standard_normal((4, 41, 203), np.float32)
    expected = apply_mixture(mixture, state)
    np.testing.assert_allclose(run(mixture, state), expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("length", [1, 2, 5, 198, 2001])
def test_no_sum_with_a_narrowed_row_can_overflow(length):
    matrix = np.random.default_rng(0).normal(size=(3, length)) * [[1e-8], [1e8], [0]]
    packed = narrowed(matrix.astype(np.float32))
    whole = packed[:, :-1].copy().view(np.int16).astype(int)
    assert (np.abs(whole).sum(axis=1) * 2**14 < 2**31).all()
    assert (np.abs(whole[:, :length] * packed[:, -1:] - matrix) <= 0.51 * packed[:, -1:]).all()


def test_threads_do_not_change_a_single_bit(monkeypatch):
    monkeypatch.setattr(driver, "_WORTH_A_THREAD", 1)
    rng = np.random.default_rng(1)
    mixture, state = random_mixture(rng), rng.standard_normal((4, 257, 301), np.float32)
    with job(workers=1):
        alone = run(mixture, state)
    with job(workers=2):
        np.testing.assert_array_equal(run(mixture, state), alone)
        monkeypatch.setattr(driver, "_prange_is_safe", lambda: False)
        np.testing.assert_array_equal(run(mixture, state), alone)


@pytest.mark.parametrize("distance", [1, 30])
def test_prototypes_give_the_estimator_of_the_thesis_even_far_from_them_all(distance):
    rng = np.random.default_rng(2)
    prototypes, coefficients = rng.normal(size=(800, 27)), rng.normal(size=(800, 28))
    alphas, samples = rng.random(800), distance * rng.normal(size=(300, 27))
    shares = softmax(-cdist(samples, prototypes, "sqeuclidean") / 8, axis=1)
    expected = np.sum(shares * (samples @ coefficients[:, :-1].T + coefficients[:, -1]), axis=1)
    found = evaluate_samples(prototype_mixture(prototypes, 8, coefficients, alphas=alphas), samples)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4 * np.abs(expected).max())
    np.testing.assert_allclose(found[:, 1], shares @ alphas**2, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gate": np.ones((10, 3))}, "gate must have the shape"),
        ({"readout": np.full((10, 10), np.nan)}, "finite"),
        ({"gains": 5}, "gains"),
        ({"gates": 3}, "gates"),
        ({"context": window([-1], 1)}, "negative"),
    ],
)
def test_a_mixture_that_would_read_out_of_bounds_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        replace(random_mixture(np.random.default_rng(0)), **change)


def test_a_state_with_too_few_channels_is_refused():
    with pytest.raises(ValueError, match="needs 4 channels"):
        run(random_mixture(np.random.default_rng(0)), np.zeros((3, 4, 4), np.float32))
