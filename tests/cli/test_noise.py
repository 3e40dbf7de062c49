import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from uneven_light import frames

import napari_intrinsic as ni
from napari_intrinsic.models import resolve


@pytest.fixture
def stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", stack := np.random.default_rng(0).poisson(frames(2)).astype("u2"))
    return stack


def test_a_measured_profile_and_stripes_reach_both_commands(command, stack):
    assert command("measure", "a.tif", "-o", "camera.json")[0] == 0
    assert ni.NoiseProfile.load("camera.json") in list(ni.estimate_noise(stack))
    assert (
        command("denoise", "a.tif", "-o", "o", "--sigma", "camera.json", "--stripes", "rows")[0]
        == 0
    )
    expected = ni.denoise(stack, sigma="camera.json", stripes="rows")
    assert_array_equal(tifffile.imread("o/a_denoised.tif"), expected)
    assert (
        command("decompose", "a.tif", "-o", "o", "--noise", "camera.json", "--stripes", "rows")[0]
        == 0
    )
    np.testing.assert_allclose(stack - tifffile.imread("o/a_noise.tif"), expected, atol=1e-3)


def test_the_line_of_a_file_says_why_planes_are_left(command, stack):
    tifffile.imwrite("b.tif", stack[0, :10, :10])
    tifffile.imwrite("c.tif", stack * [[[0]], [[1]]])
    small, half, _ = command("denoise", "b.tif", "c.tif", "-o", "o")[1].splitlines()
    assert "could not be measured" in small
    assert "In 1 of 2 planes: No noise was found." in half
    assert "could not be measured" in command("measure", "b.tif", "-o", "b.json")[2]


@pytest.mark.parametrize("task", ["denoise", "decompose"])
def test_results_of_other_noise_models_are_not_skipped(command, stack, monkeypatch, tmp_path, task):
    assert command(task, "a.tif", "-o", "o")[0] == 0
    monkeypatch.setattr("napari_intrinsic.cli.task.FOLDER", tmp_path)
    status, _, errors = command(task, "a.tif", "-o", "o", "--skip-existing")
    assert status == 1
    assert "another release of the noise models" in errors


@pytest.mark.parametrize(
    ("options", "along"), [([], None), (["--along", "q"], 0), (["--axes", "TYX"], 0)]
)
def test_along_reaches_both_commands(command, stack, options, along):
    assert command("denoise", "a.tif", "-o", "o", *options)[0] == 0
    assert command("decompose", "a.tif", "-o", "o", *options)[0] == 0
    assert_array_equal(tifffile.imread("o/a_denoised.tif"), clean := ni.denoise(stack, along=along))
    np.testing.assert_allclose(stack - tifffile.imread("o/a_noise.tif"), clean, atol=1e-3)
    assert (
        "another along"
        in command("denoise", "a.tif", "-o", "o", *options, "--along", "none", "--skip-existing")[2]
    )


def test_an_axis_that_the_file_lacks_is_named(command, stack):
    status, _, errors = command("denoise", "a.tif", "-o", "o", "--along", "Z")
    assert status == 1
    assert "--along Z must be auto, none, or some of Q" in errors


@pytest.mark.parametrize("images", ["a.tif", "."])
def test_a_noise_model_is_trained_with_no_truth(command, stack, images):
    assert command("train", images, "--task", "noise", "--steps", 1, "-o", "mine.npz")[0] == 0
    info = ni.load_model("mine.npz").info
    assert info["start"] == resolve("noise").digest
    assert info["held_out_error"] <= info["initial_held_out_error"]
