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
