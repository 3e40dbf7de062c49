import numpy as np
import pytest
from numpy.testing import assert_array_equal

import napari_intrinsic as ni
from napari_intrinsic.stacks.axes import Layout


@pytest.mark.parametrize(
    ("names", "shape", "related", "doubtful"),
    [
        ("TZC", (9, 4, 2), (0, 1), ()),
        ("TC", (2, 3), (0,), ()),
        ("TZ", (3, 5), (0, 1), ()),
        ("C", (30,), (), ()),
        (["Channel", "time"], (20, 3), (1,), ()),
        ("QC", (3, 2), (0,), ()),
        ("Q", (8,), (), (0,)),
        ("Q", (9,), (0,), ()),
        ("QQ", (3, 50), (1,), (0,)),
        ("QQ", (2, 3), (), (0, 1)),
        ("TQ", (2, 3), (0,), (1,)),
    ],
)
def test_planes_are_related_unless_they_may_be_channels(names, shape, related, doubtful):
    layout = Layout.of((*shape, 5, 6), axes=[*names, "y", "x"])
    assert (layout.chosen_axes("auto", ""), layout.doubtful_axes) == (related, doubtful)


@pytest.mark.parametrize(
    ("given", "axes"),
    [("T", (0,)), ("tz", (0, 1)), ("time", (0,)), (["dye", 0], (0, 2)), (-3, (2,)), (None, ())],
)
def test_axes_are_chosen_by_name_or_number(given, axes):
    layout = Layout.of((2, 3, 4, 5, 6), axes=["time", "Z", "dye", "y", "x"])
    assert layout.chosen_axes(given, "pool_axes") == axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "TYX"}, "do not fit"),
        ({"axes": 3}, "letters such as"),
        ({"axes": "STYX"}, "RGB"),
        ({"axes": "TCYX", "pool_axes": "Z"}, "before the plane"),
        ({"pool_axes": 0.5}, "numbers or names"),
    ],
)
def test_axes_that_do_not_fit_are_named(options, message):
    with pytest.raises(ni.UserError, match=message):
        ni.estimate_illumination(np.ones((2, 2, 8, 9)), **options)


def test_names_place_the_plane_and_the_colour():
    image = np.random.default_rng(0).normal(50, 5, (3, 40, 44))
    last = np.moveaxis(image, 0, -1)
    assert_array_equal(ni.denoise(last, axes="YXC"), np.moveaxis(ni.denoise(image), 0, -1))
    assert_array_equal(ni.denoise(last, axes="YXS"), ni.denoise(last, channel_axis=-1))
    layers = ni.decompose(last, axes="YXC", keep_constraints=True, mask=image[0] > 45)
    again = layers.solve_again(whole_edges=True).shading
    expected = ni.decompose(image, whole_edges=True, mask=image[0] > 45).shading
    np.testing.assert_allclose(again, np.moveaxis(expected, 0, -1), rtol=1e-2)
