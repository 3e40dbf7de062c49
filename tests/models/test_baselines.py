import numpy as np
import pytest

import napari_intrinsic as ni
from napari_intrinsic.models.baselines import BASELINES, retinex

ROWS, COLUMNS = np.indices((64, 64))
RAMP = np.exp(0.01 * COLUMNS + 0.0037 * ROWS)


def shading(image, model, **options):
    return ni.decompose(image, model=model, noise="off", **options).shading


def test_retinex_is_the_sigmoid_of_the_thesis():
    observed = np.random.default_rng(0).normal(0, 0.3, (1, 8, 9)).astype(np.float32)
    values, _ = retinex(7, -2).predict(observed, np.ones((8, 9), bool))
    steps = np.diff(observed[0], axis=0)
    np.testing.assert_allclose(values[1, :-1], steps / (1 + np.exp(7 * abs(steps) - 2)), atol=1e-5)


def test_colour_retinex_keeps_a_grey_edge_and_drops_a_coloured_one():
    light = RAMP * np.where(ROWS < 30, 0.5, 1)
    paint = np.where((COLUMNS < 20)[..., None], [0.7, 0.5, 0.4], 0.6)
    found = shading(paint * light[..., None], "colour-retinex", channel_axis=-1)
    assert np.log(found / light).std() < 0.01


def test_colour_retinex_without_colour_is_retinex():
    image = RAMP * np.where(ROWS < 30, 0.5, 1)
    np.testing.assert_allclose(shading(image, "colour-retinex"), shading(image, "retinex"), 1e-3)


def test_homomorphic_filtering_takes_the_low_frequencies_inside_the_mask():
    mask = COLUMNS < 50
    image = np.where(mask, RAMP * (1 + (ROWS + COLUMNS) % 2), 1e3)
    assert np.log(shading(image, "homomorphic", mask=mask) / RAMP)[mask].std() < 0.015


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_survives_a_file(name, tmp_path):
    BASELINES[name]().save(tmp_path / "model.npz")
    np.testing.assert_array_equal(shading(RAMP, tmp_path / "model.npz"), shading(RAMP, name))
