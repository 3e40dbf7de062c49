import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from napari_intrinsic.kernels.hot_pixels import OVER_RANGE, OVER_SHOULDER, find_spikes


def test_spikes_match_a_numpy_reference():
    rng = np.random.default_rng(0)
    plane = (rng.normal(size=(40, 37)) + 20 * rng.random((40, 37)) ** 30).astype(np.float32)
    found = np.zeros((2, *plane.shape), np.float32)
    find_spikes(np.pad(plane, 2, mode="reflect"), *found)
    windows = sliding_window_view(np.pad(plane, 2, mode="reflect"), (5, 5))
    eight = np.sort(np.delete(windows[..., 1:4, 1:4].reshape(*plane.shape, 9), 4, axis=-1))
    near, far = (
        np.median(windows[..., [2 - n, 2 + n, 2, 2], [2, 2, 2 - n, 2 + n]], -1) for n in (1, 2)
    )
    excess = plane - eight[..., -2]
    limits = [
        OVER_RANGE * (eight[..., -2] - eight[..., 0]),
        OVER_SHOULDER * (near - far),
    ]
    spikes = excess > np.max(limits, axis=0)
    assert spikes.sum() > 20
    assert_allclose(found, [excess * spikes, near], atol=1e-5)
