import numpy as np
import pytest
from numpy.testing import assert_allclose

import napari_intrinsic as ni
from napari_intrinsic.models import Model, resolve


@pytest.fixture
def image(model, picture):
    return model.add_image(picture(40, 48), name="a", scale=(2, 2)).data


@pytest.fixture
def widget(image, open_widget):
    return open_widget("Decompose")


def test_run_gives_three_layers_that_rebuild_the_image(image, widget, press):
    press(widget, "Run")
    shading, albedo, noise = widget.results
    assert_allclose(shading.data * albedo.data + noise.data, image, atol=1e-5 * image.max())
    assert noise.contrast_limits[0] == -noise.contrast_limits[1]
    cold, middle, warm = noise.colormap.map([0, 0.5, 1])[:, :3].sum(axis=1)
    assert middle > max(cold, warm)


def test_every_listed_model_runs(image, widget, press):
    for name in widget.model.choice.choices[:-1]:
        widget.model.choice.value = name
        press(widget, "Run")
        assert widget.results[0].metadata["napari_intrinsic"]["model_hash"] == resolve(name).digest


def test_options_and_a_model_file_reach_the_function(image, widget, press, tmp_path):
    resolve("retinex").save(path := tmp_path / "mine.npz")
    widget.model.choice.value = widget.model.choice.get_choice("From a file…")
    widget.model.file.line_edit.value = f'"{path}"'
    widget.noise.value, widget.norm.value, widget.whole_edges.value = "off", "l1", True
    widget.maps.value = True
    press(widget, "Run")
    expected = ni.decompose(
        image, model="retinex", noise="off", norm="l1", whole_edges=True, keep_constraints=True
    )
    layers = widget.viewer.layers
    assert_allclose(layers["a shading"].data, expected.shading, atol=1e-4)
    assert_allclose(layers["a dy constraint"].data, expected.constraints[1], atol=1e-4)
    assert_allclose(layers["a dx weight"].data, expected.weights[0], atol=1e-4)


def test_a_painted_hint_is_solved_again_without_the_experts(
    model, image, widget, press, monkeypatch
):
    press(widget, "Run")
    widget.paint("same_shading")
    strokes = model.layers.selection.active
    assert (strokes.mode, tuple(strokes.scale)) == ("paint", (2, 2))
    strokes.data[[5, 35], 10:20] = 1
    expected = ni.decompose(image, same_shading=strokes.data).shading
    assert not np.allclose(widget.results[0].data, expected, atol=0.01)
    monkeypatch.setattr(Model, "predict", lambda *_, **__: pytest.fail("The experts ran."))
    press(widget, "Solve again")
    assert_allclose(widget.results[0].data, expected, atol=2e-3)
    assert model.layers.selection.active is strokes


def test_solving_again_notices_that_the_image_changed(image, widget, press):
    press(widget, "Run")
    image[:20] *= 2
    press(widget, "Solve again")
    assert_allclose(widget.results[0].data, ni.decompose(image).shading, atol=1e-4)
