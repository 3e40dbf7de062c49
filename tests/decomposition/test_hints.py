from functools import partial

import dask.array as da
import numpy as np
import pytest
from skimage import data

import napari_intrinsic as ni
from napari_intrinsic.decomposition import hints

IMAGE = np.maximum(data.coffee()[::5, ::6], 1)
split = partial(ni.decompose, channel_axis=-1, noise="off")


@pytest.fixture
def strokes():
    labels = np.zeros(IMAGE.shape[:2], np.uint8)
    labels[70:72, 5:30] = labels[5:7, 80:90] = 1
    labels[30:50, 60] = 7
    return labels


def test_each_label_gets_one_albedo_or_one_shading(strokes):
    albedo = split(IMAGE, same_albedo=strokes).albedo.mean(axis=2)
    shading = split(IMAGE, same_shading=strokes).shading
    for layer in (albedo, shading):
        first, second = layer[strokes == 1], layer[strokes == 7]
        np.testing.assert_allclose(first, first[0], rtol=1e-4)
        np.testing.assert_allclose(second, second[0], rtol=1e-4)
        assert first[0] != pytest.approx(second[0], rel=1e-3)


def test_one_short_stroke_across_an_edge_moves_the_whole_region_most_of_the_way():
    y, x = np.indices((128, 128))
    patch = (abs(y - 64) < 30) & (abs(x - 64) < 30)
    image = np.where(patch, 60, 150) + np.random.default_rng(0).normal(0, 0.3, patch.shape)
    stroke = (abs(y - 64) < 2) & (x > 15) & (x < 55)
    as_shadow = split(image, channel_axis=None, same_albedo=stroke).albedo
    as_paint = split(image, channel_axis=None, same_shading=stroke).albedo
    assert as_shadow[patch].mean() / as_shadow[~patch].mean() > 0.75
    assert as_paint[patch].mean() / as_paint[~patch].mean() == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("gain", [1, 1000])
def test_two_labels_on_a_large_image_give_nearly_the_exact_correction(gain, monkeypatch):
    labels = np.zeros((512, 512), np.uint8)
    labels[150:154, 50:200], labels[350:450, 300:303] = 1, 2
    first = ni.decompose(gain * (data.camera() + 1.0), noise="off", keep_constraints=True)
    quick = first.solve_again(same_albedo=labels).shading
    monkeypatch.setattr(hints, "_TOLERANCE", 1e-3)
    exact = first.solve_again(same_albedo=labels).shading
    assert np.log(quick / exact).std() < 0.05


@pytest.mark.parametrize("options", [{}, {"whole_edges": True}])
def test_solving_again_equals_a_fresh_run_without_the_experts(strokes, options, monkeypatch):
    image = IMAGE.astype(float)
    image[3, 3], image[9, 9] = np.nan, 0
    run = partial(split, image, mask=np.indices(strokes.shape).sum(axis=0) < 160, dark=0.5, noise=2)
    first, expected = run(keep_constraints=True), run(same_albedo=strokes, **options)
    monkeypatch.delattr(ni.Model, "evaluate")
    again = first.solve_again(same_albedo=strokes, **options)
    np.testing.assert_allclose(again.shading, expected.shading, rtol=0.01)
    np.testing.assert_allclose(again.albedo, expected.albedo, rtol=0.01)
    undone = again.solve_again(whole_edges=False)
    np.testing.assert_allclose(undone.shading, first.shading, rtol=0.01)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_stack_takes_hints_plane_by_plane(strokes, wrap):
    first = split(wrap(np.stack([IMAGE, IMAGE])), keep_constraints=True)
    assert first.constraints.shape == first.weights.shape == (2, 2, *strokes.shape)
    again = np.asarray(first.solve_again(same_shading=np.stack([0 * strokes, strokes])).shading)
    assert np.ptp(again[1][strokes == 1]) < 1e-4 < np.ptp(again[0][strokes == 1])


def test_solving_again_needs_the_constraints():
    with pytest.raises(ValueError, match="keep_constraints=True"):
        split(IMAGE).solve_again()
