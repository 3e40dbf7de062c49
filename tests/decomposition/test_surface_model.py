"""What the shipped surface model achieves, on scenes that it was not trained on."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

import napari_intrinsic as ni
from napari_intrinsic.decomposition.drift import block_means, drift
from napari_intrinsic.metrics import score_surface
from napari_intrinsic.synthetic.scenes import render_scene

split = partial(ni.decompose, noise="off")


def test_it_beats_colour_retinex_on_rendered_scenes():
    errors = {"surface": 0.0, "colour-retinex": 0.0}
    for scene in map(render_scene, range(1000, 1006)):
        for model in errors:
            layers = split(scene.image, channel_axis=0, model=model)
            truth = scene.shading, scene.albedo.mean(axis=0)
            errors[model] += score_surface(*truth, layers.shading, layers.albedo.mean(axis=0)).local
    assert errors["surface"] < 0.6 * errors["colour-retinex"]


def test_discs_under_a_vignette_keep_their_ratios_once_the_offset_is_given():
    y, x = np.indices((240, 240))
    vignette = 1 / (1 + ((y - 120) ** 2 + (x - 120) ** 2) / 200**2) ** 2
    discs = np.hypot(y % 80 - 40, x % 80 - 40) < 16
    albedo = np.where(discs, 1000.0, 400)
    albedo[:80, :80][discs[:80, :80]] = 2000
    found = split(100 + vignette * albedo, dark=100).albedo[40::80, 40::80].ravel()
    np.testing.assert_allclose(found / np.median(found), [2] + [1] * 8, rtol=0.1)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_an_enlarged_image_gets_the_enlarged_shading(order):
    image = data.astronaut()[220:352, 60:200] / 255
    large = transform.rescale(image, 4, order=order, channel_axis=-1)[:-1, :-1]
    found, expected = (np.log(split(x, channel_axis=-1).shading) for x in (large, image))
    difference = transform.resize(found, expected.shape) - expected
    assert difference.std() < 0.4 * expected.std()


def test_an_evenly_lit_texture_stays_even_over_a_long_way():
    shading = split(np.tile(data.brick()[:128], 4)).shading
    profile = ndimage.uniform_filter1d(shading.mean(axis=0), 512)
    assert profile.max() / profile.min() < 1.2


def test_only_a_slope_that_the_image_lacks_counts_as_drift():
    slope = np.tile(np.linspace(-1, 1, 400, dtype=np.float32), (200, 1))
    usable = np.ones(slope.shape, bool)
    cells = block_means(slope[None], usable)
    steeper, reverse, gentler = (cells * [[[factor]], [[1]]] for factor in (2, -1, 0.5))
    assert np.abs(drift(slope, steeper, usable)).max() < 1e-4
    np.testing.assert_allclose(drift(slope, reverse, usable), slope, atol=0.08)
    np.testing.assert_allclose(drift(slope, gentler, usable), slope / 2, atol=0.04)


def test_black_regions_do_not_blow_out():
    image = data.astronaut()[256:, 256:]
    layers = split(image, channel_axis=-1)
    assert np.quantile(layers.albedo, 0.999) < 3 * 255
    assert layers.shading.max() < 10
