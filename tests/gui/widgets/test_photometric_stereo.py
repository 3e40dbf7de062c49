import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from stereo_scenes import COLUMNS, angles, bump, hills, with_mirror_sphere

import napari_intrinsic as ni
from napari_intrinsic.synthetic.camera import encode_srgb
from napari_intrinsic.synthetic.stereo import dome

LIGHTS = dome(8, 45)
IMAGES = hills().photograph(LIGHTS)


@pytest.fixture
def light_file(tmp_path):
    ni.write_lights(tmp_path / "lights.lp", LIGHTS)
    return tmp_path / "lights.lp"


@pytest.fixture
def with_file(open_widget, light_file):
    def with_file():
        widget = open_widget("Photometric stereo")
        widget.origin.value, widget.light_file.value = "file", light_file
        return widget

    return with_file


def test_run_gives_the_functions_arrays_in_the_layers_units(model, with_file, press):
    source = model.add_image(IMAGES, name="a", scale=(1, 0.5, 0.5), translate=(0, 7, 9))
    widget = with_file()
    widget.mask.value = model.add_labels(
        (COLUMNS > 9).astype(int), scale=(0.5, 0.5), translate=(7, 9)
    )
    press(widget, "Run")
    press(widget, "Run")
    expected = ni.photometric_stereo(IMAGES, LIGHTS, mask=COLUMNS > 9, spacing=0.5)
    assert len(model.layers) == 7
    for name in ("normals", "albedo", "height", "residual"):
        layer = model.layers[f"a {name}"]
        assert_allclose(layer.data, getattr(expected, name), atol=1e-3)
        assert_allclose(layer.extent.world, source.extent.world[:, 1:])
        assert layer.rgb == (name == "normals")
    assert_allclose(widget.dial.lights, LIGHTS, atol=1e-6)
    vertices = model.layers["a surface"].vertices
    assert_allclose(vertices[0, 1:], [7, 14])
    assert np.ptp(vertices[:, 0]) == pytest.approx(np.ptp(expected.height), rel=1e-3)

    widget.in_3d.value = True
    assert [layer.name for layer in model.layers if layer.visible] == ["a surface"]
    widget.in_3d.value = False
    assert (model.dims.ndisplay, source.visible, model.layers["a surface"].visible) == (
        2,
        True,
        False,
    )


def test_the_light_axis_can_be_any_axis_and_the_others_follow_the_sliders(model, with_file, press):
    stack = np.stack([bump().photograph(LIGHTS), IMAGES], axis=1)
    model.add_image(stack, name="a")
    model.add_image(np.moveaxis(IMAGES, 0, -1), name="b", rgb=False)
    widget = with_file()
    for name, axis in (("a", 0), ("b", 2)):
        widget.image.value = model.layers[name]
        widget.light_axis.value = axis
        model.dims.set_point(1, 1)
        press(widget, "Run")
        assert angles(widget.surface.normals, hills().normals).mean() < 0.1


def test_unknown_lights_take_points_and_say_what_was_assumed(model, open_widget, press):
    model.add_image(bump().photograph(LIGHTS), name="a")
    widget = open_widget("Photometric stereo")
    widget.assumption.value = "albedo"
    widget.points.value = model.add_points(
        [[22, 44], [14, 52], [28, 58], [24, 50], [50, 10], [17, 46]]
    )
    widget.flip.value = True
    press(widget, "Run")
    assert "settled by equal albedo" in widget.status.value
    assert model.layers["a height"].metadata["napari_intrinsic"]["assumption"] == "equal albedo"
    assert np.ptp(height := model.layers["a height"].data) == pytest.approx(8, rel=0.02)
    assert height[22, 52] == height.min()


def test_lights_from_a_drawn_circle_serve_another_stack(model, open_widget, press, tmp_path):
    model.add_image(with_mirror_sphere(IMAGES, LIGHTS)[0], name="chrome")
    widget = open_widget("Photometric stereo")
    widget.origin.value = "sphere"
    widget.sphere.value = model.add_shapes([[[14.3, 15.6], [12, 12]]], shape_type="ellipse")
    press(widget, "Run")
    assert angles(widget.surface.lights, LIGHTS).max() < 1
    widget.image.value, widget.origin.value = model.add_image(IMAGES, name="coin"), "last"
    press(widget, "Run")
    assert angles(model.layers["coin normals"].data, hills().normals).mean() < 1
    widget.save_lights(tmp_path / "kept.txt")
    assert_allclose(ni.read_lights(tmp_path / "kept.txt"), widget.surface.lights, atol=1e-6)


@pytest.mark.parametrize("multiscale", [False, True])
def test_dragging_the_lamp_relights_one_layer(model, with_file, press, multiscale, monkeypatch):
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest

    if multiscale:
        monkeypatch.setattr("napari_intrinsic.gui.layers.relit._MOST_PIXELS_AT_ONCE", 5000)
    model.add_image(hills(colour=True).photograph(LIGHTS), name="a", rgb=True)
    widget = with_file()
    press(widget, "Run")
    widget.dial.resize(190, 190)
    QTest.mouseClick(widget.dial, Qt.MouseButton.LeftButton, pos=QPoint(146, 44))
    assert_allclose(widget.dial.lamp[:2], [0.6, 0.6], atol=0.01)
    for change in (
        lambda: None,
        lambda: press(widget, "Run"),
        lambda: widget.dial.move_lamp(-2, 0),
    ):
        change()
        [relit] = [layer for layer in model.layers if "relit" in layer.name]
        shown = relit.data[0][:, :] if multiscale else relit.data
        assert_allclose(shown, widget.surface.relight(widget.dial.lamp), atol=1e-5)
    assert relit.multiscale == multiscale


def test_jpeg_layers_are_srgb_in_a_script_too(model, light_file, tmp_path):
    from napari_intrinsic.gui import process_layer

    paths = [str(tmp_path / f"{number}.jpg") for number in range(8)]
    for path, image in zip(paths, IMAGES, strict=True):
        Image.fromarray(np.rint(255 * encode_srgb(image)).astype(np.uint8)).save(path, quality=98)
    [layer] = model.open(paths, stack=True, plugin="napari")
    normals = process_layer(layer, "photometric_stereo", lights=light_file, mesh=False)[-1]
    assert_allclose(normals.data, ni.photometric_stereo(tmp_path, light_file).normals, atol=1e-4)
    assert normals.metadata["napari_intrinsic"]["gamma"] == "srgb"


def test_save_adds_the_normal_map_the_mesh_and_the_lights(model, with_file, press, wait, tmp_path):
    model.add_image(IMAGES, name="a")
    press(widget := with_file(), "Run")
    widget.save(tmp_path)
    wait(lambda: not widget.runner.busy)
    assert {"a_normals.tif", "a_normals.png", "a_mesh.ply", "a_lights.txt"} < {
        path.name for path in tmp_path.iterdir()
    }


def test_a_lone_plane_is_refused_with_the_mend(model, open_widget, press):
    model.add_image(IMAGES[0])
    press(widget := open_widget("Photometric stereo"), "Run")
    assert "Open Files as Stack" in widget.status.value
