import numpy as np
from numpy.testing import assert_allclose

from napari_intrinsic.engine.constraints import constraint_filters
from napari_intrinsic.solver.banded import BandedLeastSquares
from napari_intrinsic.solver.reconstruct import LeastSquares


def test_the_solve_and_its_gradients_are_those_of_the_general_solver():
    rng = np.random.default_rng(0)
    filters = constraint_filters(["dx", "dy", "dxx", "dyy", "dxy"])
    weights, values = rng.uniform(0.01, 1, (5, 9, 13)), rng.normal(size=(5, 9, 13))
    gradient = rng.normal(size=(9, 13))
    banded, general = BandedLeastSquares(filters, weights), LeastSquares(filters, weights)
    image = general.solve(values, tolerance=1e-9)
    assert_allclose(banded.solve(values), image, atol=1e-5)
    expected = general.backward(gradient, image, values, tolerance=1e-9)
    assert_allclose(banded.backward(gradient, image, values), expected, atol=1e-4)
