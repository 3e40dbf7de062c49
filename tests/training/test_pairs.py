import numpy as np
import pytest
from PIL import Image

import napari_intrinsic as ni


def save(folder, name, value):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((9, 10), value, np.uint8)).save(folder / name)


def test_folders_are_matched_by_name_in_natural_order(tmp_path):
    for name, value in [("img10", 10), ("img2", 2), ("sub/zelle ä.1", 30)]:
        save(tmp_path, f"images/{name}.png", value)
        save(tmp_path, f"truth/{name}.TIF", value + 100)
        save(tmp_path, f"masks/{name}.png", 255)
    pairs = ni.pairs_from_folders(tmp_path / "images", tmp_path / "truth", masks=tmp_path / "masks")
    assert [(p.image[0, 0], p.truth[0, 0]) for p in pairs] == [(2, 102), (10, 110), (30, 130)]
    assert all(pair.mask.all() for pair in pairs)


@pytest.mark.parametrize(
    ("extra", "message"), [("images/b.png", r"no file for .*b\.png"), ("truth/a.tif", "extension")]
)
def test_a_missing_or_ambiguous_partner_is_named(tmp_path, extra, message):
    for name in ("images/a.png", "truth/a.png", extra):
        save(tmp_path, name, 1)
    with pytest.raises(ValueError, match=message):
        ni.pairs_from_folders(tmp_path / "images", tmp_path / "truth")


@pytest.mark.parametrize(
    ("image", "truth", "axis", "colours"),
    [
        ((9, 10, 3), (9, 10), -1, (3, 1)),
        ((9, 10, 4), (9, 10, 3), -1, (3, 3)),
        ((9, 10), (9, 10, 3), None, (1, 3)),
        ((2, 3, 9, 10), (2, 9, 10), 1, (3, 1)),
    ],
)
def test_either_side_may_have_the_colour(image, truth, axis, colours):
    plane, known, valid = next(ni.Pair(np.ones(image), np.ones(truth), channel_axis=axis).planes())
    assert (len(plane), len(known), valid.shape) == (*colours, (9, 10))


def test_the_marker_trick_leaves_only_the_ink_in_the_albedo():
    rng = np.random.default_rng(0)
    shading, ink = rng.uniform(50, 200, (12, 12)), rng.choice([0.4, 1], (12, 12))
    pair = ni.marker_pair(np.dstack([shading * ink, shading, shading]) + 7, dark=7)
    np.testing.assert_allclose(pair.image / pair.truth, ink, rtol=1e-5)
    with pytest.raises(ValueError, match="ink and plain"):
        ni.marker_pair(np.ones((12, 12, 3)), ink=1)


def test_added_noise_is_seeded_and_not_clipped():
    clean = np.zeros((100, 100), np.uint8)
    pair = ni.noisy_pair(clean, 10, seed=1)
    assert (pair.image - pair.truth).std() == pytest.approx(10, rel=0.03)
    np.testing.assert_array_equal(pair.image, ni.noisy_pair(clean, 10, seed=1).image)


def test_the_square_and_the_bars_have_one_contrast():
    (pair,) = ni.rendered_pairs("bars", 1, size=48)
    for layer in (pair.truth, pair.image / pair.truth):
        assert layer.max() / layer.min() == pytest.approx(2, rel=0.01)


def test_ellipsoids_are_lit_from_the_right():
    steps = np.concatenate([np.diff(pair.truth) for pair in ni.rendered_pairs(count=4, size=64)])
    assert np.median(steps[np.abs(steps) > 1e-3]) > 0
