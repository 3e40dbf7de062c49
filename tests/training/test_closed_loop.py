from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from naive_experts import random_mixture

from napari_intrinsic.engine.experts import PARAMETERS
from napari_intrinsic.models.model import Model
from napari_intrinsic.progress import job
from napari_intrinsic.training import closed_loop
from napari_intrinsic.training.closed_loop import (
    Example,
    centred_error,
    estimate,
    fit,
    loss_and_gradients,
    squared_error,
)
from napari_intrinsic.training.denoisers import grey_denoiser


def solved_model(rng, **options):
    return Model(
        task="surface",
        features="table.unchanged",
        stages=tuple(random_mixture(rng, alphas=2, level=n, **options) for n in (0, 2, 1, 0)),
        constraints=("dx", "dy"),
        values=(0, 2),
        weights=(3, 4),
    )


def noisy_steps(rng):
    truth = np.kron(rng.uniform(0, 10, (1, 3, 3)), np.ones((9, 11))).astype(np.float32)
    noise = rng.standard_normal(truth.shape, np.float32)
    sigma = np.broadcast_to(np.linspace(0.2, 1.5, 33, dtype=np.float32), truth.shape)
    return Example(
        np.concatenate([truth + sigma * noise, sigma, 0 * sigma + 0.3]),
        truth,
        np.ones(truth.shape[1:], bool),
    )


def assert_gradients_match(model, example, loss):
    rng = np.random.default_rng(0)
    _, gradients = loss_and_gradients(model, example, loss)
    for index, (stage, found) in enumerate(zip(model.stages, gradients, strict=True)):
        for name in (name for name in PARAMETERS if found[name].size):
            length = np.linalg.norm(found[name])
            direction = found[name] / length * rng.uniform(0, 2, found[name].shape)
            scores = []
            for step in (5e-3, -5e-3):
                stages = list(model.stages)
                stages[index] = replace(stage, **{name: getattr(stage, name) + step * direction})
                scores.append(loss(estimate(replace(model, stages=stages), example), example)[0])
            slope = (scores[0] - scores[1]) / 1e-2
            assert slope == pytest.approx(np.sum(found[name] * direction), rel=0.02), (index, name)


@pytest.mark.parametrize(
    "options", [{}, {"filtered": False, "energy": False, "copies": 2}, {"gates": 0}]
)
def test_gradients_through_the_solve_match_finite_differences(options):
    rng = np.random.default_rng(0)
    valid = np.ones((19, 26), bool)
    valid[4:7, 5:11] = False
    observed = 0.2 * rng.standard_normal((3, *valid.shape), np.float32)
    example = Example(observed, rng.standard_normal(valid.shape, np.float32), valid)
    model = solved_model(rng, **options)
    if options.get("gates") == 0:  # Unnormalised shares grow too fast for a cascade.
        model = replace(model, stages=model.stages[:1])
    assert_gradients_match(model, example, centred_error)


def test_gradients_after_a_pixel_unshuffle_match_finite_differences():
    rng = np.random.default_rng(1)
    assert_gradients_match(grey_denoiser(rng, (0, 1, 0), hidden=3), noisy_steps(rng), squared_error)


@pytest.fixture(scope="module")
def untrained():
    return grey_denoiser(np.random.default_rng(0), (0, 0), hidden=2)


def trained(model, **options):
    *_, last = fit(model, noisy_steps, **{"steps": 12, "batch": 2} | options)
    return last.model


def test_training_lowers_the_error_and_keeps_offsets_and_means(untrained):
    model, example = trained(untrained, steps=60), noisy_steps(np.random.default_rng(9))
    before, after = (squared_error(estimate(m, example), example)[0] for m in (untrained, model))
    assert after < 0.5 * before
    even = Example(example.observed[:, :26, :32], example.truth, example.valid[:26, :32])
    lifted = replace(even, observed=even.observed + np.float32([[[100]], [[0]], [[0]]]))
    np.testing.assert_allclose(estimate(model, lifted) - 100, estimate(model, even), atol=2e-3)
    assert estimate(model, even).mean() == pytest.approx(even.observed[0].mean(), abs=1e-4)


def test_only_the_named_parameters_change(untrained):
    stage, before = trained(untrained, learn=["experts"]).stages[0], untrained.stages[0]
    assert not np.array_equal(stage.experts, before.experts)
    np.testing.assert_array_equal(stage.gate, before.gate)


def test_threads_and_interruptions_do_not_change_the_model(untrained, tmp_path, monkeypatch):
    with job(workers=1):
        expected = trained(untrained).digest
    monkeypatch.setattr(closed_loop, "_CHECKPOINT_EVERY", 5)
    options = {"steps": 12, "batch": 2, "checkpoint": tmp_path / "state.npz"}
    with job(workers=2):
        list(islice(fit(untrained, noisy_steps, **options), 7))
        resumed = list(fit(untrained, noisy_steps, **options))
    assert resumed[0].index == 6
    assert resumed[-1].model.digest == expected
    with pytest.raises(ValueError, match="another model"):
        trained(resumed[-1].model, **options)


def test_unknown_parameters_are_named(untrained):
    with pytest.raises(ValueError, match="bias"):
        trained(untrained, learn=["bias"])
