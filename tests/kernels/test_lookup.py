import numpy as np
from scipy.interpolate import make_interp_spline

from napari_intrinsic.kernels.lookup import look_up


def test_matches_a_linear_spline_inside_and_outside_uneven_knots():
    rng = np.random.default_rng(0)
    knots, heights = np.geomspace(1e-3, 1e3, 80), np.cumsum(rng.random(80))
    values = np.r_[-1, knots, np.exp(rng.uniform(-9, 9, 3000)), np.nan].astype(np.float32)
    out = np.empty_like(values)
    look_up(values, knots, heights, out)
    np.testing.assert_allclose(out, make_interp_spline(knots, heights, k=1)(values), rtol=1e-6)
