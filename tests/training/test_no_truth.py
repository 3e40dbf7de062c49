"""Training a denoiser from noisy images alone, or from two exposures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import napari_intrinsic as ni
from napari_intrinsic.models import resolve
from napari_intrinsic.training import closed_loop
from napari_intrinsic.training.examples import lone_examples, noise_examples
from napari_intrinsic.training.exposures import differentiate
from napari_intrinsic.training.scores import Scores

SHIPPED = resolve("noise")
PHOTOGRAPH = data.camera()[60:316, 130:386] / np.float32(255)


def noisy(truth, sigma, seed=0):
    return np.float32(truth + sigma * np.random.default_rng(seed).standard_normal(truth.shape))


def crystal():
    points = np.zeros((384, 384), np.float32)
    points[::7, ::6], points[3::7, 3::6] = 7, 3.5
    return ndimage.rotate(ndimage.gaussian_filter(points, 1.1), 17, reshape=False, mode="wrap")


def error(image, truth, model):
    return np.mean(np.square(ni.denoise(image, model=model) - truth))


def weakened(model, factor):
    stages = [replace(stage, readout=factor * stage.readout) for stage in model.stages[-5:]]
    return replace(model, stages=(*model.stages[:-5], *stages))


@pytest.mark.parametrize("exposures", [1, 2])
def test_a_single_image_teaches_its_own_kind_of_scene(exposures):
    images = [noisy(truth := crystal(), 0.3, seed) for seed in range(exposures)]
    model = ni.train([ni.Pair(*images)], task="noise", steps=60)
    assert model.info["start"] == SHIPPED.digest
    assert error(images[0], truth, model) < 0.93 * error(images[0], truth, SHIPPED)


@pytest.mark.parametrize("exposures", [1, 2])
def test_the_start_is_returned_if_nothing_beats_it(exposures, caplog):
    images = [noisy(PHOTOGRAPH, 0.2, seed) for seed in range(exposures)]
    assert ni.train([ni.Pair(*images)], task="noise", steps=3).digest == SHIPPED.digest
    assert "did not improve" in caplog.text


def test_an_image_with_no_noise_gives_the_start(caplog):
    assert ni.train(ni.Pair(ndimage.gaussian_filter(PHOTOGRAPH, 2))).digest == SHIPPED.digest
    assert "No noise was found" in caplog.text


@pytest.mark.parametrize("factor", [0, 0.5, 2.5])
def test_the_score_follows_the_hidden_error_and_notices_a_collapse(factor):
    image, other = noisy(PHOTOGRAPH, 0.1), weakened(SHIPPED, factor)
    examples = [one for [one] in lone_examples(ni.Pair(image), SHIPPED, 10**6)]
    good, bad = (
        Scores.of(model, examples, closed_loop.squared_error) for model in (SHIPPED, other)
    )
    hidden = (error(image, PHOTOGRAPH, other) - error(image, PHOTOGRAPH, SHIPPED)) / 0.1**2
    assert bad.mean - good.mean == pytest.approx(hidden, rel=0.3)
    assert good.surely_below(bad)
    assert not bad.surely_below(good)


def test_the_gradient_is_that_of_the_score():
    start = replace(SHIPPED, stages=[replace(stage, narrow=False) for stage in SHIPPED.stages])
    [example], *_ = lone_examples(ni.Pair(noisy(PHOTOGRAPH[:48, :48], 0.1)), start, 10**6)
    _, gradients = differentiate(start, example, closed_loop.squared_error)
    last = start.stages[-1]

    def score(step):
        moved = replace(last, readout=last.readout * (1 + step))
        model = replace(start, stages=(*start.stages[:-1], moved))
        return differentiate(model, example, closed_loop.squared_error)[0]

    slope = np.vdot(gradients[-1]["readout"], last.readout)
    assert (score(0.5) - score(-0.5)) == pytest.approx(slope, rel=0.01, abs=1e-5)


@pytest.mark.parametrize("gain", [1, 3])
def test_a_noisy_truth_keeps_its_contrast(gain):
    image, second = noisy(PHOTOGRAPH, 0.5), gain * noisy(PHOTOGRAPH, 0.5, 1) + 5 * (gain - 1)
    [example] = noise_examples(
        image[None], second[None], np.ones(image.shape, bool), noise_map=True
    )
    truth = example.seen.restored(example.truth)[0]
    assert np.polyfit(PHOTOGRAPH.ravel(), truth.ravel(), 1)[0] == pytest.approx(1, abs=0.06)


def test_only_a_bounded_part_of_a_long_stack_is_used():
    stack = noisy(np.broadcast_to(PHOTOGRAPH[:64, :64], (200, 64, 64)), 0.1)
    parts = lone_examples(ni.Pair(stack), SHIPPED, 30_000)
    assert 15_000 < sum(one.valid.size for [one] in parts) <= 35_000


def test_colour_and_masks_are_taken():
    image = noisy(data.astronaut()[:128, 150:278], 20)
    mask = np.add.outer(np.arange(128), np.arange(128)) > 40
    model = ni.train(ni.Pair(image, mask=mask, channel_axis=-1), steps=1)
    assert 0 < model.info["initial_held_out_error"] < 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "surface"}, "no truth"),
        ({"start": "surface"}, "no truth"),
        ({"method": "thesis"}, "method"),
    ],
)
def test_what_needs_a_truth_says_so(options, cause):
    with pytest.raises(ValueError, match=cause):
        ni.train([ni.Pair(PHOTOGRAPH)], **options)
