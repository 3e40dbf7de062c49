"""What every widget that makes layers does, tried on Decompose."""

import logging
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_intrinsic as ni
from napari_intrinsic.gui.layers.shown import grid_of
from napari_intrinsic.progress import report


@pytest.fixture
def source(model, picture):
    return model.add_image(picture(40, 48), name="a")


@pytest.fixture
def widget(source, open_widget):
    return open_widget("Decompose")


@pytest.fixture
def endless(monkeypatch):
    """Make the next decomposition spin until it is cancelled; the events say how far it is."""
    from napari_intrinsic.gui.actions import decompose as action

    started, stopped = threading.Event(), threading.Event()

    def spin(*_, **__):
        monkeypatch.setattr(action, "decompose", ni.decompose)
        logging.getLogger("napari_intrinsic").info("Compiling.")
        try:
            while True:
                report(0.5)
                started.set()
                time.sleep(0.005)
        finally:
            stopped.set()

    monkeypatch.setattr(action, "decompose", spin)
    return started, stopped


def names(model):
    return [layer.name for layer in model.layers]


def test_running_again_replaces_only_the_same_sources_layers(model, widget, press, picture):
    press(widget, "Run")
    before = model.layers["a shading"].data
    other = model.add_image(picture(32, 32), name="b")
    model.add_image(before, name="mine", metadata=model.layers["a shading"].metadata)
    widget.dark.value = "30"
    press(widget, "Run")
    assert not np.allclose(model.layers["a shading"].data, before)
    widget.image.value = other
    press(widget, "Run")
    results = [f"{name} {role}" for name in "ab" for role in ("shading", "albedo", "noise")]
    assert sorted(names(model)) == sorted(["a", "b", "mine", *results])


def test_a_renamed_result_is_kept(model, widget, press):
    press(widget, "Run")
    model.layers["a shading"].name = "best"
    press(widget, "Run")
    assert sorted(names(model)) == ["a", "a albedo", "a noise", "a shading", "best"]


def test_a_renamed_source_stays_chosen(model, open_widget, picture):
    model.add_image(picture(8, 8))
    second = model.add_image(picture(8, 8))
    widget = open_widget("Denoise")
    second.name = "renamed"
    assert (widget.image.value, widget.image.current_choice) == (second, "renamed")


def test_a_preview_covers_the_view_and_gives_way_to_a_run(model, source, widget, press):
    press(widget, "Run")
    source.corner_pixels = np.array([[8, 16], [39, 47]])
    press(widget, "Preview")
    preview = model.layers["a shading (preview)"]
    assert_allclose(preview.data, ni.decompose(source.data[8:, 16:]).shading, atol=1e-4)
    assert_array_equal(preview.translate, (8, 16))
    assert len(model.layers) == 7
    press(widget, "Run")
    assert names(model) == ["a", "a shading", "a albedo", "a noise"]


def test_a_run_after_a_preview_lies_on_the_moved_source(model, source, widget, press):
    source.corner_pixels = np.array([[8, 16], [39, 47]])
    press(widget, "Preview")
    source.scale, source.rotate, source.shear = (2, 3), 30, [0.5]
    source.affine, source.units = np.diag([1, -1, 1]), ("um", "um")
    press(widget, "Run")
    assert names(model) == ["a", "a shading", "a albedo", "a noise"]
    for layer in widget.results:
        assert_allclose(layer.data_to_world((5, 7)), source.data_to_world((5, 7)))
        assert (layer.data.shape, layer.units) == (source.data.shape, source.units)


def test_a_lazy_stack_is_read_only_as_far_as_asked(model, open_widget, press, picture, counting):
    stack = picture(4, 32, 32)
    lazy, reads = counting(stack)
    model.add_image(lazy, name="a", cache=False)
    model.dims.set_point(0, 2)
    reads.clear()
    widget = open_widget("Decompose")
    assert reads == []
    widget.planes.value = "plane"
    press(widget, "Run")
    assert reads == [2]
    assert_allclose(widget.results[0].data, ni.decompose(stack[2]).shading, atol=1e-4)
    widget.planes.value = "stack"
    press(widget, "Run")
    assert reads == [2, 0, 1, 2, 3]
    assert names(model) == ["a", "a shading", "a albedo", "a noise"]


def test_the_chosen_level_and_mask_are_used(model, open_widget, press, picture):
    levels = [picture(64, 64), picture(32, 32), picture(16, 16)]
    model.add_image(levels, multiscale=True)
    widget = open_widget("Decompose")
    widget.level.value = 1
    widget.mask.value = model.add_shapes([[(0, 0), (0, 63), (31, 63), (31, 0)]])
    press(widget, "Run")
    mask = np.indices((32, 32))[0] < 16
    assert_allclose(widget.results[0].data, ni.decompose(levels[1], mask=mask).shading, atol=1e-4)
    assert_array_equal(widget.results[0].scale, (2, 2))


@pytest.mark.parametrize("how", ["cancel", "delete the source", "close the dock", "run again"])
def test_an_interrupted_run_stops_and_leaves_nothing(
    model, source, widget, press, wait, endless, notices, how
):
    from qtpy.QtWidgets import QWidget

    started, stopped = endless
    dock = QWidget()
    widget.native.setParent(dock)
    press(widget, "Run", finish=False)
    wait(lambda: started.is_set() and widget.progress_bar.value > 0)
    assert widget.status.value == "Compiling."
    if how == "cancel":
        press(widget, "Cancel")
    elif how == "delete the source":
        model.layers.remove(source)
        model.layers.append(source)
    elif how == "close the dock":
        widget.native.setParent(None)
    if how != "run again":
        assert not widget.runner.busy
        wait(stopped.is_set)
        assert names(model) == ["a"]
    press(widget, "Run")
    widget.native.setParent(None)
    assert stopped.is_set()
    assert names(model) == ["a", "a shading", "a albedo", "a noise"]
    assert notices == []


def test_an_error_in_the_worker_is_a_notification(model, widget, press, notices):
    widget.mask.value = model.add_labels(np.zeros((40, 48), int), name="mask")
    press(widget, "Run")
    [notice] = notices
    assert (notice.severity, "mask is empty" in notice.message) == ("error", True)
    assert names(model) == ["a", "mask"]
    widget.mask.value = None
    press(widget, "Run")
    assert len(widget.results) == 3


@pytest.mark.parametrize("text", ["1,000", "nan", "<b>ten"])
def test_a_field_that_is_no_number_is_named(widget, press, notices, text):
    widget.dark.value = text
    press(widget, "Run")
    assert "Dark level must be a number" in notices[0].message
    assert "<" not in notices[0].message
    assert text in widget.status.value


def test_run_without_a_layer_says_what_to_do(open_widget, press, notices):
    press(open_widget("Denoise"), "Run")
    assert "Open an image" in notices[0].message


def test_side_by_side_shows_every_result_for_as_long_as_it_is_on(model, widget, press):
    press(widget, "Run")
    widget.grid.value = True
    assert grid_of(model).enabled
    assert all(layer.visible for layer in model.layers)
    grid_of(model).enabled = False
    assert not widget.grid.value
    assert not model.layers["a noise"].visible


def test_the_copied_code_repeats_the_run(qt, model, widget, press):
    widget.sigma.value = " 2.5 "
    press(widget, "Run")
    press(widget, "Copy code")
    namespace = {"viewer": model}
    exec(qt.clipboard().text(), namespace)
    assert_array_equal(namespace["layers"][1].data, widget.results[1].data)


def test_results_are_saved_with_their_record(widget, press, wait, tmp_path):
    press(widget, "Run")
    widget.save(tmp_path)
    wait(lambda: not widget.runner.busy)
    assert ni.read_image(tmp_path / "a_noise.tif").provenance["layer"] == "noise"
