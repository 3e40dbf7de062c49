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
