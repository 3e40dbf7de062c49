"""The manifest, and the plugin in a real napari window."""

from pathlib import Path

import numpy as np
import pytest
from npe2 import PluginManifest
from numpy.testing import assert_allclose

MANIFEST = PluginManifest.from_distribution("napari-intrinsic")
WIDGETS = [widget.display_name for widget in MANIFEST.contributions.widgets]


def test_the_top_level_manifest_is_the_packages():
    top_level = PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml")
    assert top_level.contributions == MANIFEST.contributions


@pytest.mark.parametrize("sample", MANIFEST.contributions.sample_data, ids=lambda s: s.key)
def test_samples_open(model, sample):
    [layer] = model.open_sample("napari-intrinsic", sample.key)
    assert np.std(layer.data) > 0


@pytest.mark.parametrize("name", WIDGETS)
def test_every_control_has_a_tooltip(open_widget, name):
    from qtpy.QtWidgets import QCheckBox, QComboBox, QPushButton

    widget = open_widget(name)
    buttons = widget.native.findChildren(QPushButton)
    assert [button.text() for button in buttons].count("Run") == 1
    controls = widget.native.findChildren(QComboBox) + widget.native.findChildren(QCheckBox)
    assert all(control.toolTip() for control in controls)


@pytest.mark.filterwarnings("error:Private attribute access")
def test_decompose_opens_through_the_manifest_and_runs(viewer, press, picture):
    source = viewer.add_image(picture(96, 128), name="a", scale=(2, 3), translate=(5, 5))
    dock, widget = viewer.window.add_plugin_dock_widget("napari-intrinsic", "Decompose")
    viewer.screenshot(flash=False)  # Drawing tells the layer what is in view.
    press(widget, "Preview")
    assert viewer.layers["a shading (preview)"].data.size > 0
    press(widget, "Run")
    _, shading, albedo, noise = viewer.layers
    assert [shading.name, albedo.name, noise.name] == ["a shading", "a albedo", "a noise"]
    assert_allclose(shading.data * albedo.data + noise.data, source.data, atol=0.01)
    assert_allclose(noise.extent.world, source.extent.world)

    press(widget, "Run", finish=False)
    viewer.window.remove_dock_widget(dock)
    assert not widget.runner.busy
    widget.runner.join()


def test_the_demo_shows_a_decomposed_sample_and_no_widget_is_clipped(viewer, qt, wait):
    from qtpy.QtWidgets import QScrollArea

    from napari_intrinsic.gui.demo import open_demo

    open_demo(viewer)
    wait(lambda: len(viewer.layers) == 4)
    assert all(layer.visible for layer in viewer.layers)

    for name in WIDGETS:
        _, widget = viewer.window.add_plugin_dock_widget("napari-intrinsic", name)
        for fold in widget.folds.values():
            fold.heading.click()
        qt.processEvents()
        folds = widget.native.findChild(QScrollArea).widget()
        widest = max(part.minimumSizeHint().width() for part in (widget.native, folds))
        assert widest <= widget.min_width, name
