import numpy as np
import pytest

from napari_intrinsic.synthetic.camera import decode_srgb, encode_srgb, photograph
from napari_intrinsic.synthetic.light import horizon
from napari_intrinsic.synthetic.scenes import Material, render_scene


def test_a_seed_fixes_the_scene():
    first, again, other = (render_scene(seed, (40, 40)).image for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_every_scene_has_positive_layers_whose_logarithms_can_be_learned():
    rng = np.random.default_rng(0)
    material = Material(rng.random((3, 30, 30), np.float32), rng.random((30, 30), np.float32))
    for seed in range(40):
        scene = render_scene(seed, (48, 65), materials=[material])
        assert scene.image.shape == (3, 48, 65)
        assert scene.image.dtype == np.float32
        assert 0 < scene.albedo.min() <= scene.albedo.max() < 1
        assert 0 < scene.shading.min() <= scene.shading.max() < 20
        assert scene.mask.any()


def test_a_tiny_scene_is_refused():
    with pytest.raises(ValueError, match="32"):
        render_scene(0, (8, 64))


def test_a_wall_rises_over_the_ground_by_its_angle():
    height = np.zeros((8, 100), np.float32)
    height[:, 60:] = 20
    towards, away = horizon(height, 0.0, 1.01), horizon(height, np.pi, 1.01)
    np.testing.assert_allclose(towards[4, [20, 40]], np.arctan([0.5, 1]), atol=0.04)
    np.testing.assert_allclose(away, 0, atol=1e-5)


def test_the_tone_curve_is_srgb_and_can_be_undone():
    linear = np.linspace(0, 1, 1000)
    np.testing.assert_allclose(decode_srgb(encode_srgb(linear)), linear, atol=1e-7)
    assert encode_srgb(np.array(0.214)) == pytest.approx(0.5, abs=1e-3)


def test_a_photograph_to_its_gamma_is_about_linear():
    ramp = np.broadcast_to(np.linspace(0.2, 0.8, 64, dtype=np.float32), (3, 64, 64))
    for seed in range(20):
        image, gamma = photograph(np.random.default_rng(seed), ramp)
        profile = image.mean(axis=(0, 1)) ** gamma
        assert profile[-1] / profile[0] == pytest.approx(4, rel=0.25)
