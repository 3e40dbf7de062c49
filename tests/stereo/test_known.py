import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stereo_scenes import COLUMNS, EVERYWHERE, ROWS, SHAPE, angles, bump, hills, with_mirror_sphere

import napari_intrinsic as ni
from napari_intrinsic.stereo import photographs, spool
from napari_intrinsic.synthetic.camera import encode_srgb
from napari_intrinsic.synthetic.stereo import Relief, dome, random_relief, ring

LIGHTS = dome(10, 45)
IMAGES = hills().photograph(LIGHTS, shadows=False)


def error(surface, relief=None, where=EVERYWHERE):
    return angles(surface.normals, (relief or hills()).normals)[where].mean()


@pytest.mark.parametrize("method", ["robust", "least-squares"])
@pytest.mark.parametrize("lights", [ring(3, 60), ring(4, 55), dome(12, 45)], ids=len)
def test_a_bump_comes_out_as_a_bump_in_its_place(method, lights):
    surface = ni.photometric_stereo(bump().photograph(lights), lights, method=method)
    assert error(surface, bump()) < 0.01
    assert np.unravel_index(surface.height.argmax(), SHAPE) == (22, 52)
    assert np.ptp(surface.height) == pytest.approx(8, rel=0.02)
    assert_allclose(surface.albedo, 0.7, rtol=1e-3)
    assert surface.residual.max() < 1e-3
    assert surface.assumption is None


def test_x_follows_the_columns_and_y_runs_up_the_picture():
    # Worked by hand, so that a sign cannot be wrong in both the renderer and the solver.
    lights = np.array([[0.6, 0, 0.8], [0, 0.6, 0.8], [0, 0, 1]])
    images = (lights @ [0.36, 0.48, 0.8])[:, None, None] * np.ones((5, 6))
    surface = ni.photometric_stereo(images, lights, spacing=(3, 2))
    assert_allclose(surface.normals[2, 2], [0.36, 0.48, 0.8], atol=1e-3)
    assert_allclose(np.diff(surface.height, axis=1), -2 * 0.45, atol=0.01)
    assert_allclose(np.diff(surface.height, axis=0), 3 * 0.6, atol=0.01)


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_the_default_withstands_shadows_gloss_and_clipping(seed):
    relief, lights = random_relief(seed, 64), dome(24, 20)
    images = relief.photograph(lights, gloss=0.5)
    images = np.minimum(images, np.percentile(images[:, relief.mask], 95))
    robust, plain = (
        ni.photometric_stereo(images, lights, channel_axis=-1, mask=relief.mask, method=method)
        for method in ("robust", "least-squares")
    )
    assert error(robust, relief, relief.mask) < min(2, error(plain, relief, relief.mask) / 3)


def test_the_residual_shows_a_shadow_that_the_normals_ignore():
    images = IMAGES.copy()
    images[3, 10:20, 10:20] = 0
    surface = ni.photometric_stereo(images, LIGHTS)
    assert angles(surface.normals, hills().normals)[10:20, 10:20].max() < 0.5
    assert_allclose(surface.residual, (IMAGES - images)[3] / np.sqrt(10), atol=0.003)


def test_colour_albedo_allows_for_each_lamps_strength_and_tint():
    relief, strengths = hills(colour=True), np.random.default_rng(0).uniform(0.5, 2, (10, 3))
    images = relief.photograph(LIGHTS, shadows=False) * strengths[:, None, None]
    surface = ni.photometric_stereo(images, LIGHTS, channel_axis=-1, strengths=strengths)
    assert_allclose(surface.albedo, relief.albedo, rtol=0.01)
    assert_allclose(surface.lights, LIGHTS * strengths.mean(axis=1, keepdims=True))
    first = ni.photometric_stereo(
        np.moveaxis(images, -1, 0), LIGHTS, channel_axis=0, strengths=strengths
    )
    assert_array_equal(first.albedo, surface.albedo)


@pytest.mark.parametrize(
    ("encode", "gamma", "white"),
    [
        (lambda x: np.rint(255 * encode_srgb(x)).astype(np.uint8), "srgb", 255),
        (lambda x: np.rint(65535 * x ** (1 / 2.2)).astype(">u2"), 2.2, 65535),
        (encode_srgb, "sRGB", 1),
    ],
)
def test_a_tone_curve_is_undone_before_the_dark_level(encode, gamma, white):
    dark = 0.05 + 0.05 * (COLUMNS % 2)
    surface = ni.photometric_stereo(encode(IMAGES + dark), LIGHTS, gamma=gamma, dark=encode(dark))
    assert error(surface) < 0.5
    assert np.median(surface.albedo / hills().albedo) == pytest.approx(white, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "gain"),
    [("u1", 250), ("u2", 4095), ("i2", 4095), (">u2", 4095), ("f2", 1), ("f4", 1e-6), ("f8", 1e6)],
)
def test_dtype_and_gain_change_only_the_units(dtype, gain):
    scaled = IMAGES * gain
    images = np.asfortranarray((np.rint(scaled) if gain > 1 else scaled).astype(dtype))
    images.flags.writeable = False
    surface = ni.photometric_stereo(images, LIGHTS)
    assert error(surface) < 0.5
    assert np.median(surface.albedo / hills().albedo) == pytest.approx(gain, rel=0.01)
    assert {surface.normals.dtype, surface.albedo.dtype, surface.height.dtype} == {np.dtype("f4")}


@pytest.mark.parametrize("bad", [0, -5, np.nan, np.inf, -np.inf])
def test_a_bad_value_does_not_spread(bad):
    images = IMAGES.copy()
    images[2, 30, 40] = images[:, 12, 15] = bad
    surface, clean = (ni.photometric_stereo(stack, LIGHTS) for stack in (images, IMAGES))
    assert np.argwhere(~surface.valid).tolist() == [[12, 15]]
    assert angles(surface.normals, clean.normals)[surface.valid].max() < 0.5
    assert_allclose(surface.height, clean.height, atol=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_mask_and_noise_give_a_finite_result(seed):
    rng = np.random.default_rng(seed)
    shape = [(1, 1), (1, 9), (7, 1), (33, 70)][seed % 4]
    count, colours = rng.integers(3, 9), [(), (1,), (3,)][seed % 3]
    images = rng.uniform(0.1, 1, (count, *shape, *colours)) * 10.0 ** rng.integers(-6, 7)
    mask = rng.random(shape) < 0.7
    mask[0, 0] = True
    images[:, ~mask] = np.nan
    before = images.copy()
    surface = ni.photometric_stereo(
        images, ring(count), channel_axis=-1 if colours else None, mask=mask
    )
    assert_array_equal(images, before)
    assert surface.albedo.shape == images.shape[1:]
    assert_allclose(np.linalg.norm(surface.normals, axis=-1), 1, atol=1e-4)
    assert np.isfinite([surface.height, surface.residual]).all()
    assert (surface.albedo >= 0).all()
    assert not surface.valid[~mask].any()


def test_alpha_masked_arrays_and_masks_for_each_light_all_hide_pixels():
    hidden = np.zeros(IMAGES.shape, bool)
    hidden[:, :5] = hidden[4, 20:30] = True
    spoilt = np.where(hidden, 9, IMAGES)
    rgba = np.stack([spoilt] * 3 + [~hidden], axis=-1)
    for images, options in [
        (rgba, {"channel_axis": -1}),
        (np.ma.masked_array(spoilt, hidden), {}),
        (spoilt, {"mask": ~hidden}),
    ]:
        surface = ni.photometric_stereo(images, LIGHTS, **options)
        assert_array_equal(surface.valid, ROWS >= 5)
        assert surface.residual.max() < 0.01


def test_each_island_of_a_mask_gets_its_height():
    left, right = COLUMNS < 30, COLUMNS > 45
    height = ni.photometric_stereo(IMAGES, LIGHTS, mask=left | right).height
    assert max(np.std((height - hills().height)[island]) for island in (left, right)) < 0.05
    assert not height[~(left | right)].any()


def test_a_depth_edge_does_not_bend_the_surface():
    # A ramp rises out of the floor, and ends in cliffs on three sides.
    ramp = (abs(ROWS - 30) < 12) & (COLUMNS >= 15) & (COLUMNS < 60)
    slope = 0.4 * (COLUMNS - 14.5)
    floor, raised = (Relief(h, 1.0 * EVERYWHERE, EVERYWHERE) for h in (0 * slope, slope))
    images = np.where(ramp, raised.photograph(LIGHTS), floor.photograph(LIGHTS))
    edges = (abs(abs(ROWS - 30) - 12) < 1) & (COLUMNS > 16) & (COLUMNS <= 60)
    edges |= (COLUMNS == 60) & (abs(ROWS - 30) <= 12)
    marked = ni.photometric_stereo(images, LIGHTS, depth_edges=edges).height
    assert np.std((marked - ramp * slope)[~edges]) < 0.3


def test_a_mirror_sphere_gives_the_lights_and_is_left_out():
    images, disc = with_mirror_sphere(IMAGES, LIGHTS)
    images[:, 8, 12] = 5
    assert angles(ni.lights_from_sphere(images, (14.3, 15.6, 12)), LIGHTS).max() < 1
    surface = ni.photometric_stereo(images, sphere=disc, mask=COLUMNS > 20)
    assert angles(surface.lights, LIGHTS).max() < 2
    assert not surface.valid[12:17, :26].any()
    assert error(surface, where=surface.valid) < 2


def test_relighting_gives_back_a_photograph():
    surface = ni.photometric_stereo(IMAGES, LIGHTS)
    assert_allclose(surface.relight(2 * LIGHTS[1]), 2 * IMAGES[1], atol=0.01)
    assert_allclose(surface.relight(LIGHTS[1], colour=False), IMAGES[1] / hills().albedo, atol=0.01)
    shine = surface.relight([0, 0, 1], gloss=1) - surface.relight([0, 0, 1])
    assert surface.normals[np.unravel_index(shine.argmax(), SHAPE)][2] > 0.999
    assert_allclose(surface.flipped().relight(surface.flipped().lights[1]), IMAGES[1], atol=0.01)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("chunks", [(1, -1, -1), (4, 25, 33)])
def test_a_dask_stack_is_lazy_and_read_once(chunks, on_disk, monkeypatch):
    expected, reads = ni.photometric_stereo(IMAGES, LIGHTS), []
    if on_disk:
        monkeypatch.setattr(spool, "MOST_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr(photographs, "_BAND_VALUES", 5000)
    lazy = da.from_array(IMAGES, chunks).map_blocks(lambda x: reads.append(1) or x, meta=IMAGES[:0])
    surface = ni.photometric_stereo(lazy, LIGHTS)
    assert isinstance(surface.normals, da.Array)
    assert not reads
    surface = surface.compute()
    assert len(reads) == lazy.npartitions
    for name in ("normals", "albedo", "height", "residual", "valid", "lights"):
        assert_array_equal(getattr(surface, name), getattr(expected, name))


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_memory_map_keeps_changes_that_are_not_saved(mode, tmp_path):
    np.save(tmp_path / "stack.npy", 0 * IMAGES)
    mapped = np.load(tmp_path / "stack.npy", mmap_mode=mode)
    mapped[...] = IMAGES
    assert error(ni.photometric_stereo(mapped, LIGHTS)) < 0.1
    assert_array_equal(mapped, IMAGES)


def test_progress_rises_to_one_and_can_cancel():
    seen = []
    ni.photometric_stereo(IMAGES, LIGHTS, progress=seen.append)
    assert (seen[0], seen[-1]) == (0, 1)
    with pytest.raises(ZeroDivisionError):
        ni.photometric_stereo(IMAGES, LIGHTS, progress=lambda done: 1 / (done < 0.5))


def _arc(wobble):
    turn = np.linspace(-0.6, 0.6, 10)
    return np.column_stack(
        [np.sin(turn), wobble * np.cos(9 * turn) - 0.4 * np.cos(turn), np.cos(turn)]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lights": _arc(0)}, "coplanar"),
        ({"lights": _arc(0.01)}, "coplanar, or nearly"),
        ({"images": IMAGES[:2], "lights": LIGHTS[:2]}, "at least three"),
        ({"images": IMAGES[0]}, "one image for each light"),
        ({"lights": LIGHTS[:9]}, "9 lights for 10 images"),
        ({"lights": LIGHTS.T}, "a row of x, y and z"),
        ({"lights": -LIGHTS}, "behind the surface"),
        ({"lights": LIGHTS * (np.arange(10) != 4)[:, None]}, "Light 5 of 10"),
        ({"strengths": np.zeros(10)}, "positive"),
        ({"strengths": np.ones(9)}, "each of the 10"),
        ({"images": IMAGES[..., None] * np.ones(3)}, "channel_axis=-1"),
        ({"images": [IMAGES[0], IMAGES[1, 1:]]}, "one shape"),
        ({"images": 0 * IMAGES}, "No pixel is lit"),
        ({"images": IMAGES.astype(complex)}, "real numbers"),
        ({"images": np.broadcast_to(1, (10, 10**6, 10**6))}, "too big"),
        ({"images": 255 * IMAGES, "gamma": "srgb"}, "from 0 to 1"),
        ({"mask": ~EVERYWHERE}, "empty"),
        ({"mask": EVERYWHERE[1:]}, r"\(59, 80\).*\(60, 80\)"),
        ({"gamma": 0}, "gamma"),
        ({"method": "best"}, "least-squares"),
        ({"spacing": (1, -1)}, "spacing"),
        ({"flip": True}, "for unknown lights"),
        ({"sphere": (20, 20, 9)}, "not both"),
        ({"lights": None, "sphere": COLUMNS < 9}, "not one whole disc"),
        ({"lights": None, "sphere": (20, 200, 9)}, "lie in the image"),
        (
            {"images": 0 * IMAGES + 1, "lights": None, "sphere": (20, 20, 9)},
            "no highlight in image 1",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ni.photometric_stereo(**{"images": IMAGES, "lights": LIGHTS} | arguments)
