import numpy as np
import pytest

from napari_intrinsic.metrics import local_error, score_surface, whole_error


def naive_local_error(truth, estimate, mask):
    error = total = 0.0
    for top in range(0, truth.shape[0] - 19, 10):
        for left in range(0, truth.shape[1] - 19, 10):
            box = np.s_[top : top + 20, left : left + 20]
            wanted, found = truth[box][mask[box]], estimate[box][mask[box]]
            if found.size:
                error += np.sum((wanted - found * (wanted @ found) / (found @ found)) ** 2)
                total += wanted @ wanted
    return error / total


@pytest.mark.parametrize("shape", [(20, 20), (47, 63)])
def test_local_error_agrees_with_a_loop_over_windows(shape):
    truth, estimate, chance = np.random.default_rng(0).random((3, *shape))
    mask = chance > 0.3
    mask[25:, 25:] = False
    expected = naive_local_error(truth, estimate, mask)
    assert local_error(truth, np.where(mask, estimate, np.nan), mask=mask) == pytest.approx(
        expected
    )


def test_only_the_whole_score_sees_a_slow_drift():
    truth = np.random.default_rng(0).uniform(1, 2, (40, 400))
    drifting = 7 * truth * np.linspace(1, 3, 400)
    assert local_error(truth, drifting) < 0.001
    assert whole_error(truth, drifting) > 0.05
    assert whole_error(truth, 7 * truth) == pytest.approx(0, abs=1e-12)


def test_a_decomposition_scores_the_mean_of_its_layers():
    rng = np.random.default_rng(0)
    shading, albedo = rng.random((30, 30)), rng.random((30, 30, 3))
    score = score_surface(shading, albedo, np.zeros((30, 30)), albedo.mean(axis=2))
    assert (score.local, score.whole) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(
    ("shapes", "message"), [([(30, 30), (30, 31)], "one shape"), ([(9, 30), (9, 30)], "window")]
)
def test_unscorable_shapes_are_refused(shapes, message):
    with pytest.raises(ValueError, match=message):
        local_error(*map(np.ones, shapes))
