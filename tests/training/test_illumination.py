from dataclasses import replace

import numpy as np
import pytest

from napari_intrinsic.training.closed_loop import Example, fit
from napari_intrinsic.training.illumination import (
    field_error,
    illumination_model,
    pooled_gradients,
)


def draw(rng):
    ramp = np.tensordot(rng.normal(0, 0.01, 2), np.indices((64, 64)), 1)
    frames = ramp + rng.normal(0, [[[0.02]], [[0.3]]], (2, 64, 64))
    return Example(frames.astype(np.float32), ramp[4::8, 4::8], np.ones(frames.shape, bool))


@pytest.fixture
def model():
    return illumination_model(np.random.default_rng(0), levels=(0, 1, 0))


@pytest.mark.parametrize(("index", "name"), [(0, "filters"), (2, "experts"), (2, "alphas")])
def test_gradients_through_the_pooling_match_finite_differences(model, index, name):
    example, stage = draw(np.random.default_rng(1)), model.stages[index]
    gradient = pooled_gradients(model, example, field_error)[1][index][name]
    step = 0.01 * gradient / np.linalg.norm(gradient)

    def score(change):
        stages = list(model.stages)
        stages[index] = replace(stage, **{name: getattr(stage, name) + change})
        return pooled_gradients(replace(model, stages=stages), example, field_error)[0]

    assert (score(step) - score(-step)) / 2 == pytest.approx(np.vdot(gradient, step), rel=0.05)


def test_a_fresh_cascade_learns_a_tilt(model):
    run = fit(model, draw, steps=60, batch=2, loss=field_error, differentiate=pooled_gradients)
    losses = [step.loss for step in run]
    assert np.mean(losses[-10:]) < 0.5 * np.mean(losses[:10])
