"""What the shipped model must get right."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from uneven_light import cells, error, frames, light

import napari_intrinsic as ni
from napari_intrinsic.synthetic import fields, specimens

Y, X = np.indices((256, 256))


@pytest.mark.parametrize(
    "region",
    [Y < 0, np.hypot(Y - 128, X - 128) < 70, (abs(Y - 90) < 60) & (abs(X - 150) < 80), X < 128],
    ids=["nothing", "disc", "slab", "half"],
)
@pytest.mark.parametrize("level", [0, 200, 1500])
def test_even_light_stays_even_whatever_fills_part_of_the_frame(region, level):
    noise = np.random.default_rng(1).normal(0, 4, region.shape)
    scene = np.where(region, level + noise, cells(shape=region.shape))
    assert ni.estimate_illumination(scene).std() < 0.03


@pytest.mark.parametrize(("background", "noise"), [(0, 0), (0, 3), (20, 2), (200, 0), (200, 8)])
def test_equal_cells_come_out_equal_and_a_double_one_double(background, noise):
    discs = np.hypot(Y % 51 - 25, X % 51 - 25) < 11
    labels = np.where(discs, 1 + Y // 51 * 5 + X // 51, 0)
    scene = background + 800.0 * discs
    scene[labels == 9] *= 2
    halving = np.exp(fields.vignette(scene.shape, 0.207))
    image = 100 + scene * halving + np.random.default_rng(0).normal(0, noise, scene.shape)
    corrected = ni.correct_illumination(image, dark=100)
    means = {label: corrected[labels == label].mean() for label in (1, 5, 9, 13, 21, 25)}
    for corner in (1, 5, 21, 25):
        assert means[corner] / means[13] == pytest.approx(1, rel=0.05)
    assert means[9] / means[13] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("specimen", "uneven"),
    [
        (specimens.page, fields.cast_shadow),
        (specimens.brightfield, fields.field_stop),
        (specimens.grains, fields.beam),
        (specimens.fluorescence, fields.microscope_field),
    ],
)
def test_most_of_each_kind_of_field_is_removed(specimen, uneven):
    rng = np.random.default_rng(77)
    left = there = 0
    for _ in range(4):
        field = np.exp(uneven(rng, (256, 256)))
        left += error(ni.estimate_illumination(specimen(rng, 256) * field), field)
        there += error(1, field)
    assert left < 0.4 * there


def test_pooling_sees_through_what_fools_a_single_frame():
    rng = np.random.default_rng(5)
    field = light((256, 256))
    stack = np.array([specimens.section(rng, 256) for _ in range(14)]) * field
    alone = np.mean([error(ni.estimate_illumination(frame), field) for frame in stack[:5]])
    assert error(ni.estimate_illumination(stack), field) < min(0.5 * alone, 0.03)


def test_cells_that_never_move_stay_out_of_the_field():
    assert error(ni.estimate_illumination(frames(1).repeat(14, axis=0)), light()) < 0.025


def test_the_worked_example_finds_every_nucleus_and_keeps_the_bleaching(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/correct_and_measure.py")["main"]()
    offset, before, after, bleaching = capsys.readouterr().out.splitlines()
    assert float(offset.split()[-1]) == pytest.approx(100, abs=2)
    assert "48 objects" not in before
    assert after.startswith("After: 48 objects")
    assert float(after.split()[-1].rstrip("%.")) < 3
    assert "7.0% a frame" in bleaching
