import numpy as np
import pytest

import napari_intrinsic as ni

IMAGE = np.random.default_rng(0).random((41, 58))
DX, DY = np.diff(IMAGE, axis=1), np.diff(IMAGE, axis=0)


@pytest.mark.parametrize("weights", [None, (1, 3), (0.1 + DX**2, 0.1 + DY**2)])
def test_exact_differences_give_the_image_back(weights):
    np.testing.assert_allclose(ni.integrate(DX, DY, weights), IMAGE - IMAGE.mean(), atol=1e-3)


def test_a_single_pixel_and_a_single_row_work():
    assert ni.integrate(np.zeros((1, 0)), np.zeros((0, 1))).tolist() == [[0]]
    np.testing.assert_allclose(ni.integrate([[1, 1]], np.zeros((0, 3))), [[-1, 0, 1]], atol=1e-6)


def test_what_lies_outside_the_mask_is_ignored():
    mask = np.ones(IMAGE.shape, bool)
    mask[10:20, 10:30] = False
    holed = np.where(mask, IMAGE, np.nan)
    found = ni.integrate(np.diff(holed, axis=1), np.diff(holed, axis=0), mask=mask)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[mask], IMAGE[mask] - IMAGE[mask].mean(), atol=1e-3)


def test_progress_runs_to_one_and_can_cancel():
    seen = []
    ni.integrate(DX, DY, (0.1 + DX**2, 1), progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1

    def cancel(fraction):
        if 0 < fraction < 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ni.integrate(DX, DY, (0.1 + DX**2, 1), progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dx": DY, "dy": DX}, "dx must have shape"),
        ({"dx": DX * np.nan}, "not finite"),
        ({"dx": DX * 1j}, "real numbers"),
        ({"weights": IMAGE}, "a pair"),
        ({"weights": (DY**2, DX**2)}, "weights have shapes"),
        ({"weights": (DX, DY)}, "not negative"),
        ({"mask": IMAGE.T}, "mask has shape"),
        ({"mask": IMAGE < 0}, "mask is empty"),
        ({"norm": "l3"}, "norm must be"),
        ({"tolerance": 0}, "tolerance must"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ni.integrate(**{"dx": DX, "dy": DY, **options})
