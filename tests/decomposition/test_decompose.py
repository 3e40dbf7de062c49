"""What `decompose` promises for any array, whatever the model has learned."""

import tracemalloc
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import pytest
from skimage import data

import napari_intrinsic as ni
from napari_intrinsic import parallel
from napari_intrinsic.decomposition import prediction
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.models import resolve
from napari_intrinsic.models.baselines import retinex
from napari_intrinsic.noise import removal
from napari_intrinsic.solver import normal_equations
from napari_intrinsic.stacks.tiling import Tiling

split = partial(ni.decompose, noise="off")
GREY = np.maximum(data.camera()[100:180, 200:290], 1)
COLOUR = np.maximum(data.coffee()[::5, ::6], 1)


def change(first, second):
    return np.abs(np.log(first / second))


@pytest.mark.parametrize("noise", ["auto", "off", 4.0])
@pytest.mark.parametrize(("image", "axis"), [(GREY, None), (COLOUR, -1), (COLOUR.T, 0)])
def test_the_layers_add_up_to_the_image(image, axis, noise):
    image = image + np.random.default_rng(0).normal(20, 4, image.shape)
    layers = ni.decompose(image, channel_axis=axis, dark=20, noise=noise)
    shading = layers.shading if axis is None else np.expand_dims(layers.shading, axis)
    np.testing.assert_allclose(20 + shading * layers.albedo + layers.noise, image, atol=2.5e-3)
    assert layers.shading.mean() == pytest.approx(1, abs=1e-5)
    assert {layers.shading.dtype, layers.albedo.dtype, layers.noise.dtype} == {np.dtype("float32")}
    assert layers.noise.any() == (noise != "off") == (layers.noise_profile is not None)


@pytest.mark.parametrize("noise", ["auto", "off"])
@pytest.mark.parametrize(
    ("gain", "dtype"), [(16, "u2"), (100, "i2"), (1, ">u2"), (1, "f2"), (1e-6, "f4"), (1e6, "f8")]
)
def test_the_shading_depends_on_neither_gain_nor_dtype(gain, dtype, noise):
    image = np.asfortranarray((COLOUR * float(gain)).astype(dtype))
    image.flags.writeable = False
    found, expected = (split(x, channel_axis=-1, noise=noise) for x in (image, COLOUR))
    np.testing.assert_allclose(found.shading, expected.shading, rtol=1e-3)
    np.testing.assert_allclose(found.albedo, gain * expected.albedo, rtol=1e-3, atol=gain * 1e-3)


def test_grey_saved_as_colour_gives_the_same_shading():
    found = split(np.dstack([GREY] * 3), channel_axis=-1)
    np.testing.assert_allclose(found.shading, split(GREY).shading, rtol=1e-3)


@pytest.mark.parametrize("noise", ["auto", 1.5, "off"])
@pytest.mark.parametrize("value", [0, -5, np.nan, np.inf, -np.inf])
def test_one_bad_pixel_does_not_spread(value, noise):
    image = COLOUR.astype(float)
    image[60, 20] = value
    found, expected = (ni.decompose(x, channel_axis=-1, noise=noise) for x in (image, COLOUR))
    moved = change(found.shading, expected.shading)
    assert np.median(moved) < 0.003
    assert moved.max() < 0.05
    moved[55:66, 15:26] = 0
    assert moved.max() < 0.015
    assert np.isfinite(found.noise).all()
    np.testing.assert_array_equal(np.isfinite(found.albedo), np.isfinite(image))
    np.testing.assert_array_equal(np.isnan(found.albedo), np.isnan(image))


@pytest.mark.parametrize("value", [0, np.nan])
def test_one_bad_pixel_does_not_sway_the_noise_estimate(value):
    clean = data.astronaut()[256:384, 300:428, 1]
    image = np.random.default_rng(0).normal(clean, 10).clip(1)
    expected = ni.decompose(image).noise_profile
    image[5:-5, 5:-5][np.unravel_index(clean[5:-5, 5:-5].argmax(), (118, 118))] = value
    found = ni.decompose(image).noise_profile
    assert found.limits == expected.limits == (1, None)
    assert found.sigma == pytest.approx(expected.sigma, rel=0.01)


def test_a_saturated_patch_counts_like_a_masked_one():
    image = COLOUR * np.uint16(16)
    image[55:70, 10:25] = 65535
    masked = split(image, channel_axis=-1, mask=image[..., 0] < 65535).shading
    ratio = split(image, channel_axis=-1).shading / masked
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=1e-4)


@pytest.mark.parametrize(
    "image",
    [np.zeros((9, 9)), np.full((40, 40), 7), np.full((9, 9), -1), [[3]], [[1, 5, 2, 9, 4, 4]]],
)
def test_images_with_nothing_to_split_have_shading_one(image):
    layers = ni.decompose(image)
    np.testing.assert_array_equal(layers.shading, 1)
    np.testing.assert_array_equal(layers.noise, 0)
    np.testing.assert_array_equal(layers.albedo, image)


def test_any_small_image_gives_finite_layers():
    rng = np.random.default_rng(0)
    for _ in range(25):
        image = rng.lognormal(0, rng.choice([0.1, 8]), (*rng.integers(1, 70, 2), 3))
        image[rng.random(image.shape[:2]) < rng.choice([0, 0.5, 0.95])] = 0
        layers = split(image, channel_axis=-1)
        assert layers.shading.min() > 0
        np.testing.assert_allclose(layers.shading[..., None] * layers.albedo, image, rtol=1e-5)


def test_each_island_of_a_mask_is_solved_and_the_rest_has_no_say():
    ramp = np.tile(np.geomspace(50, 150, 60)[:, None], 90)
    mask = np.abs(np.arange(90) - 45) + np.zeros((60, 1)) > 8
    layers = split(np.where(mask, ramp, 1e9), mask=mask)
    for island in (layers.albedo[:, :37], layers.albedo[:, 54:]):
        assert island.std() < 0.25 * ramp.std()
    np.testing.assert_array_equal(layers.shading, split(ramp, mask=mask).shading)
    assert layers.shading[mask].mean() == pytest.approx(1, abs=1e-5)


def test_planes_of_a_stack_are_treated_alone_and_dask_stays_lazy():
    stack = np.stack([GREY, GREY[::-1] // 2])
    eager, lazy = split(stack), split(da.from_array(stack))
    np.testing.assert_array_equal(eager.shading[1], split(stack[1]).shading)
    assert isinstance(lazy.albedo, da.Array)
    np.testing.assert_array_equal(lazy.albedo.compute(), eager.albedo)


def test_the_number_of_threads_makes_no_difference():
    image = data.astronaut()[:257, :301]
    image = np.random.default_rng(0).normal(image, 8)
    one, two = (ni.decompose(image, channel_axis=-1, workers=count) for count in (1, 2))
    np.testing.assert_array_equal(one.albedo, two.albedo)


@pytest.mark.parametrize("zoom", [1, 2])
def test_bands_and_tiles_leave_no_seams(monkeypatch, zoom):
    image = data.astronaut()[:257, :301].astype(float)
    image[:, 150:] = image[:, 150:, :1]  # A tile with no colour is still part of a colour image.
    image = image.repeat(zoom, axis=0).repeat(zoom, axis=1)[:-zoom]
    whole = split(image, channel_axis=-1).shading
    monkeypatch.setattr(parallel, "_BAND_PIXELS", 1)
    np.testing.assert_allclose(split(image, channel_axis=-1).shading, whole, rtol=1e-4)
    monkeypatch.setattr(prediction, "_TILE_VALUES", 26 * 80**2)
    np.testing.assert_allclose(split(image, channel_axis=-1).shading, whole, rtol=1e-3)


def test_ragged_black_noise_needs_no_slow_solver(monkeypatch):
    monkeypatch.delattr(normal_equations, "Elimination")
    half_black = data.camera()[:256, :256] * (np.arange(256) < 128)
    shading = ni.decompose(np.random.default_rng(0).normal(half_black, 15)).shading
    assert np.abs(np.diff(np.log(shading[:, 150:]))).mean() < 0.01


def test_memory_stays_under_a_hundred_bytes_a_pixel(monkeypatch):
    image = np.random.default_rng(0).normal(np.tile(data.camera(), (2, 2)), 5).astype("f4")
    ni.decompose(image[:200, :200])
    # A sixteenth of the size at which the bound holds gets tiles to match.
    monkeypatch.setattr(prediction, "_TILE_VALUES", prediction._TILE_VALUES // 24)
    monkeypatch.setattr(removal, "TILING", {1: Tiling(removal.TILING[1].most_pixels // 16, 64, 32)})
    tracemalloc.start()
    ni.decompose(image, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 90 * image.size


def test_progress_rises_to_one_and_can_cancel():
    seen = []
    ni.decompose(GREY, noise=3, same_shading=np.eye(*GREY.shape, dtype=int), progress=seen.append)
    assert (np.diff(seen) > -1e-9).all()
    assert seen[-1] == 1

    def cancel(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        split(GREY, progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "on"}, "noise must"),
        ({"noise": -1}, "noise must"),
        ({"noise": np.nan}, "noise must"),
        ({"norm": "L3"}, "norm must"),
        ({"model": "noise"}, "surface or illumination"),
        ({"mask": np.zeros(GREY.shape)}, "mask is empty"),
        ({"mask": np.ones((4, 5))}, r"\(4, 5\).*\(80, 90\)"),
        ({"same_albedo": np.ones((4, 5), int)}, "same_albedo"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ni.decompose(GREY, **options)


def test_a_truth_value_is_no_noise_level():
    with pytest.raises(TypeError, match="noise must be a number"):
        ni.decompose(GREY, noise=False)


def sharing(share, target="shading"):
    """Return a model that gives its target this share of every step."""
    stage = Mixture(
        taps=window([0, 3]),
        targets=window([7, 8]),
        gate=np.zeros((1, 3)),
        experts=np.full((2, 1), share),
        readout=np.eye(2),
        gains=2,
    )
    return replace(resolve("retinex"), stages=(stage,), target=target)


@pytest.mark.parametrize(
    ("share", "target", "whole_edges", "power"),
    [
        (0.3, "shading", False, 0.3),
        (0.3, "albedo", False, 0.7),
        (0.75, "shading", True, 0),
        (0.85, "shading", True, 1),
        (0.15, "albedo", True, 1),
    ],
)
def test_targets_and_whole_edges_share_out_the_steps(share, target, whole_edges, power):
    image = np.random.default_rng(0).uniform(1, 3, (20, 30))
    found = split(image, model=sharing(share, target), whole_edges=whole_edges).shading
    np.testing.assert_allclose(found, image**power / np.mean(image**power), rtol=2e-3)


def test_l1_overrules_a_gap_in_an_edge_where_l2_leaks():
    image = np.full((40, 40), 100.0) + np.random.default_rng(0).random((40, 40)) * 0.01
    image[:, 20:] /= 3
    image[19:21, 10:30] = np.geomspace(100, 100 / 3, 20)
    l2, l1 = (
        split(image, model=retinex(100, -30), norm=norm).shading[:15] for norm in ("l2", "l1")
    )
    assert l1.std() < l2.std() / 3
