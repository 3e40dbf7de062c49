import numpy as np
import pytest
from numpy.testing import assert_allclose
from uneven_light import SHAPE, frames, light

import napari_intrinsic as ni


@pytest.fixture
def stack():
    return np.stack([frames(3), frames(3, light(centre=(-0.4, 0.4)))])


def test_the_axis_labels_choose_the_fields_and_the_user_can_change_that(
    model, open_widget, press, stack
):
    model.add_image(stack, axis_labels=("channel", "time", "y", "x"), scale=(1, 1, 0.5, 0.5))
    widget = open_widget("Correct illumination")
    assert widget.pooling.current_choice == "One for each channel"
    press(widget, "Run")
    field, corrected = widget.results
    assert_allclose(corrected.data, ni.correct_illumination(stack, pool_axes=1), rtol=1e-5)
    assert_allclose(field.data[:, 2], ni.estimate_illumination(stack, pool_axes=1), rtol=1e-5)
    assert corrected.metadata["napari_intrinsic"]["settings"]["pool_axes"] == [1]
    assert "One field for each channel, pooled over time." in widget.status.value
    before, after = (np.ptp(widget.plot.curves[f"x {when}"][:, 1]) for when in ("before", "after"))
    assert after < 0.2 * before
    widget.pooling.value = (0, 1)
    press(widget, "Run")
    assert widget.results[0].data.shape == SHAPE
    assert tuple(widget.results[0].scale) == (0.5, 0.5)


def test_opening_reads_nothing_and_a_preview_reads_one_plane(model, open_widget, press, counting):
    lazy, reads = counting(frames(4))
    model.add_image(lazy, contrast_limits=(0, 1000))
    reads.clear()
    widget = open_widget("Correct illumination")
    assert reads == []
    press(widget, "Preview")
    [plane] = set(reads)
    corrected = np.squeeze(widget.results[1].data)
    assert_allclose(corrected, ni.correct_illumination(frames(4)[plane]), rtol=1e-5)
    assert widget.planes.value == "stack"


def test_flat_and_dark_layers_are_matched_pixel_for_pixel(model, open_widget, press):
    flat, dark = model.add_image(50 + 3000 * light()), model.add_image(np.full(SHAPE, 50))
    model.add_image(50 + frames(2), scale=(1, 0.3, 0.3))
    widget = open_widget("Correct illumination")
    widget.field.value, widget.dark_frame.value = flat, dark
    press(widget, "Run")
    [corrected] = widget.results
    assert_allclose(corrected.data, frames(2, 1), rtol=1e-4)


@pytest.mark.parametrize("shape", [(200, 200), (100, 100)])
def test_a_field_of_another_shape_is_named(model, open_widget, press, notices, shape):
    flat = model.add_image(np.ones(shape))
    model.add_image(frames(1)[0])
    widget = open_widget("Correct illumination")
    widget.field.value = flat
    press(widget, "Run")
    assert str(shape) in notices[0].message
    assert str(SHAPE) in notices[0].message


def test_a_script_follows_the_labels_too_and_takes_arrays(model, stack):
    from napari_intrinsic.gui import process_layer

    layer = model.add_image(stack, axis_labels=("c", "z", "y", "x"))
    field, corrected = process_layer(layer, "correct_illumination")
    [again] = process_layer(layer, "correct_illumination", field=field.data[:, 0])
    [once_more] = process_layer(layer, "correct_illumination", field=field)
    assert_allclose(again.data, corrected.data, rtol=1e-5)
    assert_allclose(once_more.data, corrected.data, rtol=1e-5)


def test_decompose_offers_uneven_lighting(model, open_widget, press):
    source = model.add_image(frames(1)[0])
    widget = open_widget("Decompose")
    widget.model.choice.value, widget.noise.value = "illumination", "off"
    press(widget, "Run")
    assert_allclose(widget.results[0].data, ni.estimate_illumination(source.data), rtol=1e-5)
