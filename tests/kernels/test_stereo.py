import numpy as np
from naive_stereo import glossy_model, robust_normals
from numpy.testing import assert_allclose, assert_array_equal
from stereo_scenes import angles, hills

from napari_intrinsic.kernels import stereo as kernel
from napari_intrinsic.progress import job
from napari_intrinsic.stereo.known import fit_values, lamp_table
from napari_intrinsic.stereo.lights import CAMERA, unit
from napari_intrinsic.synthetic.stereo import dome

LIGHTS = dome(14) * np.linspace(0.6, 1.5, 14)[:, None]
VALUES = np.minimum(hills().photograph(LIGHTS, gloss=0.4).reshape(14, -1)[:, :4001], 1)
LAMPS = lamp_table(LIGHTS, np.ones((14, 1)), np.ones(14))


def test_the_robust_fit_matches_numpy():
    rows = fit_values(VALUES[:, None], LAMPS, kernel.GLOSSY)
    differences = angles(rows[:3].T, robust_normals(VALUES, LIGHTS, 1))
    assert np.percentile(differences, 99) < 0.02


def test_the_plain_fit_is_least_squares():
    rows = fit_values(VALUES[:, None], LAMPS, kernel.PLAIN)
    expected = np.linalg.lstsq(LIGHTS, VALUES)[0]
    assert_allclose(rows[:3] * rows[kernel.ALBEDO], expected, atol=1e-4)
    misfit = VALUES - np.maximum(LIGHTS @ expected, 0)
    assert_allclose(rows[kernel.RESIDUAL], np.sqrt(np.mean(misfit**2, axis=0)), atol=1e-4)


def test_a_pixel_does_not_depend_on_its_block_or_thread():
    whole = fit_values(VALUES[:, None], LAMPS, kernel.GLOSSY)
    with job(workers=1):
        assert_array_equal(fit_values(VALUES[:, None, 37:], LAMPS, kernel.GLOSSY), whole[:, 37:])


def test_the_models_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    towards = dome(9, 50)
    lamps = towards, unit(towards + CAMERA)
    normals = unit(CAMERA + rng.normal(0, 0.15, (20, 3)))
    matte, extras = np.full((20, 1), 0.8), rng.uniform(0.1, 1, (20, 4))
    before, slopes = glossy_model(normals, matte, extras, *lamps)
    step = 1e-7 * rng.normal(size=(20, 7))
    growth = np.sum(step[:, :3] * normals, axis=1, keepdims=True)
    turned = unit((1 - growth) * normals + step[:, :3])
    after, _ = glossy_model(turned, matte + growth, extras + step[:, 3:], *lamps)
    assert_allclose(after - before, np.einsum("pu,pul->pl", step, slopes), atol=1e-10)
