import numpy as np
import pytest

import napari_intrinsic as ni


@pytest.fixture
def scene():
    albedo = np.random.default_rng(0).uniform(20, 200, (24, 30))
    rows, columns = np.indices(albedo.shape)
    shading = np.stack([np.where(rows + columns < 8 * n + 6, 0.3, 1.0) * (n + 1) for n in range(5)])
    return shading, albedo


def test_moving_shadows_leave_the_albedo(scene):
    shading, albedo = scene
    found = ni.weiss_decompose(shading * albedo + 10, dark=10)
    assert np.log(found.albedo / albedo).std(axis=(1, 2)).max() < 2e-3
    np.testing.assert_allclose(found.shading * found.albedo, shading * albedo, rtol=1e-5)
    np.testing.assert_allclose(found.shading.mean(axis=(1, 2)), 1, rtol=1e-5)


def test_other_stack_axes_are_separate_scenes_and_colour_stays_in_the_albedo(scene):
    shading, albedo = scene
    albedos = np.stack([albedo, albedo[::-1]])[:, None, :, :, None] * [1, 0.5, 0.2]
    found = ni.weiss_decompose(albedos * shading[..., None], light_axis=1, channel_axis=-1)
    assert found.shading.shape == (2, 5, 24, 30)
    assert np.log(found.albedo / albedos).std(axis=(2, 3, 4)).max() < 2e-3


def test_bad_pixels_and_a_black_frame_do_not_spread(scene):
    shading, albedo = scene
    images = np.concatenate([shading * albedo, np.zeros((1, 24, 30))])
    images[0, 20, 25], images[1, 2, 28] = np.nan, -5
    found = ni.weiss_decompose(images)
    assert np.isfinite(found.shading).all()
    assert np.isnan(found.albedo[0, 20, 25])
    assert np.log(found.albedo[2] / albedo).std() < 2e-3


@pytest.mark.parametrize(
    ("shape", "message"), [((9, 9), "Stack the frames"), ((2, 9, 9), "3 frames")]
)
def test_too_few_frames_are_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        ni.weiss_decompose(np.ones(shape))
