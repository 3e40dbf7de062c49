import pytest
from numpy.testing import assert_allclose

import napari_intrinsic as ni


def test_the_clean_layer_looks_like_its_source_and_reports_the_noise(
    model, open_widget, press, picture
):
    source = model.add_image(picture(64, 64), colormap="green", contrast_limits=(10, 300))
    widget = open_widget("Denoise")
    widget.strength.value = 0.5
    press(widget, "Run")
    [clean] = widget.results
    assert_allclose(clean.data, ni.denoise(source.data, strength=0.5), atol=0.01)
    assert (clean.colormap.name, clean.contrast_limits) == ("green", source.contrast_limits)
    profile = clean.metadata["napari_intrinsic"]["noise_profile"]
    assert profile["sigma"] == pytest.approx(ni.estimate_noise(source.data).sigma)
    assert "Noise σ = " in widget.status.value


def test_a_saved_profile_denoises_a_plane_that_cannot_be_measured(
    model, open_widget, press, picture, tmp_path
):
    model.add_image(picture(128, 128))
    small = model.add_image(picture(12, 12))
    press(widget := open_widget("Denoise"), "Run")
    assert "could not be measured" in widget.status.value
    widget.image.value = model.layers[0]
    press(widget, "Run")
    widget.save_profile(path := tmp_path / "a.json")
    widget.image.value, widget.noise.profile.value, widget.noise.stripes.value = small, path, "rows"
    press(widget, "Run")
    assert_allclose(widget.results[0].data, ni.denoise(small.data, sigma=path, stripes="rows"))


@pytest.mark.parametrize(("labels", "along"), [(("z", "y", "x"), 0), (("channel", "y", "x"), None)])
def test_the_labels_choose_the_neighbours_and_one_plane_has_them_too(
    model, open_widget, press, picture, labels, along
):
    source = model.add_image(picture(4, 48, 48), axis_labels=labels)
    press(widget := open_widget("Denoise"), "Run")
    assert_allclose(widget.results[0].data, expected := ni.denoise(source.data, along=along))
    model.dims.set_current_step(0, 2)
    widget.planes.value = "plane"
    press(widget, "Run")
    assert_allclose(widget.results[0].data.squeeze(), expected[2])
    widget.noise.along.value = ()
    press(widget, "Run")
    assert_allclose(widget.results[0].data.squeeze(), ni.denoise(source.data[2]))


def test_decompose_takes_the_neighbours_that_are_chosen(model, open_widget, press, picture):
    source = model.add_image(picture(3, 48, 48))
    widget = open_widget("Decompose")
    widget.known.along.value = (0,)
    press(widget, "Run")
    assert_allclose(widget.results[2].data, ni.decompose(source.data, along=0).noise)
