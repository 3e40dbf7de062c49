"""Selections and the layers made from them lie where their pixels lie in the source."""

import numpy as np
import pytest
import zarr
from napari.layers import Image
from numpy.testing import assert_allclose, assert_array_equal

from napari_intrinsic.gui.layers.outputs import LayerSpec, as_layer, diverging, stretched
from napari_intrinsic.gui.layers.selection import plane_on_screen, region_on_screen, select

STACK = np.arange(4 * 20 * 30, dtype=np.float32).reshape(4, 20, 30)


def copy_of(layer, **selecting):
    source = select(layer, **selecting)
    return as_layer(
        LayerSpec("copy", np.asarray(source.data), {}, rgb=source.rgb), source, "copy", {}
    )


def assert_lies_on(copy, source):
    """Each pixel of the copy shows the value that the source shows at that place."""
    for index in np.random.default_rng(0).integers(copy.data.shape, size=(10, copy.ndim)):
        at = np.unravel_index(int(copy.data[tuple(index)]), STACK.shape)
        assert_allclose(
            copy.data_to_world(index), source.data_to_world(at)[-copy.ndim :], atol=1e-6
        )


@pytest.mark.parametrize(
    "region", [(), 2, np.s_[1:3, 5:, 4:20:2], np.s_[-1, 3:9], np.s_[:, 7], np.s_[..., 3]]
)
@pytest.mark.parametrize(
    "transforms",
    [
        {"scale": (2, -0.5, 3), "translate": (1, 10, -4), "rotate": 30, "shear": (0, 0, 0.4)},
        {"affine": [[1, 0, 0, 2], [0, 0.8, 0.3, 5], [0, -0.2, 1.1, 7], [0, 0, 0, 1]]},
        {"shear": [[1, 0, 0], [0, 1, 0], [0.5, 0, 1]], "scale": (3, 1, 1)},
        {"rotate": (10, 20, 30)},
    ],
)
@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing", "ignore:.*upper triangular")
def test_any_region_lies_on_the_source(region, transforms):
    source = Image(STACK, **transforms)
    assert_lies_on(copy_of(source, region=region), source)


def test_a_dropped_axis_is_dropped_from_everything():
    source = Image(
        STACK,
        scale=(5, 2, 3),
        translate=(1, 2, 3),
        rotate=20,
        units=("s", "um", "um"),
        axis_labels=("t", "y", "x"),
    )
    plane = copy_of(source, region=2)
    assert plane.data.shape == (20, 30)
    assert_allclose([plane.scale, plane.translate], [[2, 3], [2, 3]])
    assert_allclose(plane.rotate, source.rotate[1:, 1:])
    assert (plane.units, plane.axis_labels) == (source.units[1:], ("y", "x"))


def test_planes_across_other_axes_return_to_the_layers_order():
    source = Image(STACK)
    assert select(source, plane_axes=(0, 1)).data.shape == (30, 4, 20)
    assert_array_equal(copy_of(source, plane_axes=(0, 1)).data, STACK)


def test_a_result_pooled_over_an_inner_axis_shows_along_all_of_it():
    source = select(Image(np.zeros((2, 5, 8, 9))))
    fields = np.random.default_rng(0).random((2, 8, 9))
    layer = as_layer(LayerSpec("field", fields, {}, axes=(0, 2, 3)), source, "field", {})
    assert_array_equal(layer.data[:, 4], fields)


def test_a_level_is_indexed_and_covers_the_same_area():
    levels = [np.full((64 // f, 96 // f), f, np.float32) for f in (1, 2, 4)]
    source = Image(levels, multiscale=True, scale=(3, 3), translate=(10, 0))
    assert_array_equal(copy_of(source).data, levels[0])
    half = copy_of(source, level=1)
    assert_array_equal(half.data, levels[1])
    assert_allclose(half.data_to_world((-0.5, -0.5)), source.data_to_world((-0.5, -0.5)))
    assert_allclose(half.data_to_world((31.5, 47.5)), source.data_to_world((63.5, 95.5)))


def test_selecting_from_zarr_reads_nothing_yet():
    stored = zarr.array(STACK, chunks=(1, 20, 30))
    source = select(Image(stored), region=np.s_[1:, :10])
    stored[1] = -1
    assert (np.asarray(source.data[0]) == -1).all()


@pytest.mark.parametrize(
    ("selecting", "message"),
    [
        ({"region": 4}, "does not fit"),
        ({"region": np.s_[0, 50:]}, "non-empty"),
        ({"region": (0, 0, 0, 0)}, "too many axes"),
        ({"region": (0, 0)}, "two of the axes"),
        ({"level": 1}, "from 0 to 0"),
    ],
)
def test_a_selection_that_does_not_fit_is_refused(selecting, message):
    with pytest.raises(ValueError, match=message):
        select(Image(STACK), **selecting)


def test_the_plane_on_screen_follows_sliders_and_rolled_axes(model):
    layer = model.add_image(STACK, scale=(5, 1, 1), translate=(100, 0, 0))
    model.dims.set_point(0, 110)
    assert plane_on_screen(layer, model.dims) == np.s_[2, :, :]
    model.dims.order = (1, 0, 2)
    model.dims.set_point(1, 7)
    assert plane_on_screen(layer, model.dims) == np.s_[:, 7, :]


def test_a_layer_in_smaller_units_does_not_move_the_plane_on_screen(model):
    stack = np.arange(5.0)[:, None, None] + np.zeros((8, 8))
    layer = model.add_image(stack, units="um")
    model.add_image(stack, units="nm", scale=(1000,) * 3)
    model.dims.set_current_step(0, 2)
    assert plane_on_screen(layer, model.dims)[0] == layer.get_value((0, 0, 0))


def test_the_region_on_screen_is_scaled_to_the_level_and_limited(model):
    layer = model.add_image([np.zeros((400, 400)), np.zeros((100, 100))], multiscale=True)
    layer.data_level = 1
    layer.corner_pixels = np.array([[10, 0], [19, 99]])
    assert region_on_screen(layer, model.dims, 0, 200) == np.s_[40:80, 100:300]


@pytest.mark.parametrize("value", [0, 1, -3, 1e-9, np.nan])
@pytest.mark.parametrize("look", [stretched, diverging])
def test_a_constant_gets_contrast_limits_that_differ(look, value):
    low, high = look(np.full((8, 8), value, np.float32))["contrast_limits"]
    assert low < high
    assert np.isnan(value) or low <= np.float32(value) <= high


def test_a_hot_pixel_does_not_set_the_contrast():
    data = np.random.default_rng(0).random((600, 600))
    data[0, :2] = 1e6, np.inf
    assert_allclose(stretched(data)["contrast_limits"], (0, 1), atol=0.01)
