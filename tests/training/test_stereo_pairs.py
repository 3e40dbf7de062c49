import numpy as np
from numpy.testing import assert_allclose
from stereo_scenes import hills

import napari_intrinsic as ni
from napari_intrinsic.synthetic.stereo import dome

LIGHTS = dome(12, 45)


def test_the_truth_is_the_shading_with_its_shadows_and_without_highlights():
    relief = hills(colour=True)
    images = relief.photograph(LIGHTS, shadows=False)
    images[0, 10:20] *= 0.1
    images[0, 40:44, 40:44] += 1
    surface = ni.photometric_stereo(images**0.5, LIGHTS, channel_axis=-1, gamma=2)
    pairs = ni.stereo_pairs(surface, count=5)
    assert len(pairs) == 5
    first = pairs[0]
    assert_allclose(first.image, images[0], atol=1e-5)
    assert not first.mask[40:44, 40:44].any()
    assert first.mask[10:20].mean() > 0.9
    expected = images[0].mean(axis=-1) / relief.albedo.mean(axis=-1)
    assert_allclose(first.truth[first.mask], expected[first.mask], rtol=0.05)


def test_train_takes_the_pairs():
    pairs = ni.stereo_pairs(ni.photometric_stereo(hills().photograph(LIGHTS), LIGHTS), count=4)
    assert np.isfinite(ni.train(pairs, method="retinex").info["held_out_error"])
