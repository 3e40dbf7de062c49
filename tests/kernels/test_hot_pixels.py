import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from napari_intrinsic.kernels.hot_pixels import OVER_RANGE, find_spikes


def test_spikes_match_a_numpy_reference():
    rng = np.random.default_rng(0)
    padded = (rng.normal(size=(44, 41)) + 20 * rng.random((44, 41)) ** 30).astype(np.float32)
    find_spikes(padded, found := np.empty((40, 37), np.float32))
    windows = sliding_window_view(padded[1:-1, 1:-1], (3, 3)).reshape(40, 37, 9)
    eight = np.sort(np.delete(windows, 4, axis=-1))
    excess = windows[..., 4] - eight[..., -2]
    spikes = excess > OVER_RANGE * (eight[..., -2] - eight[..., 0])
    assert spikes.sum() > 20
    assert_allclose(found, excess * spikes, atol=1e-5)
