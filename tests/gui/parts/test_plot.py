import numpy as np
import pytest


def columns_in_first_colour(plot):
    image = plot.grab().toImage()
    middle = range(image.height() // 5, image.height())
    return [
        x
        for x in range(0, image.width(), 2)
        if any(_is_sky_blue(image.pixelColor(x, y)) for y in middle)
    ]


def _is_sky_blue(colour):
    return abs(colour.hue() - 202) < 5 and colour.saturation() > 80


@pytest.fixture
def plot(qt):
    from napari_intrinsic.gui.parts.plot import LinePlot

    plot = LinePlot("step")
    plot.resize(200, 170)
    yield plot
    plot.close()


def test_a_curve_spans_the_plot_and_skips_what_is_not_finite(plot):
    plot.set_curves({"error": ([0, 1, 2, 3], [2e-7, np.nan, 2e-7, 2e-7])})
    assert len(plot.curves["error"]) == 3
    assert np.ptp(columns_in_first_colour(plot)) > plot.width() / 2


def test_one_point_is_a_dot_and_none_hides_the_plot(plot):
    plot.set_curves({"error": ([0], [0])})
    assert 0 < len(columns_in_first_colour(plot)) < 10
    plot.set_curves({"error": ([], [])})
    assert plot.isHidden()
