import numpy as np
import pytest
from skimage import data

import napari_intrinsic as ni

SMALL = {"n_experts": 12, "n_patches": 3000, "bandwidth": 0.05, "ridge": 0.01}


@pytest.fixture(scope="module")
def pairs():
    return ni.rendered_pairs(count=4, size=40)


def shading_error(model, pairs):
    found = [ni.decompose(pair.image, model=model, noise="off").shading for pair in pairs]
    return np.mean([np.log(s / pair.truth).var() for s, pair in zip(found, pairs, strict=True)])


@pytest.mark.parametrize("start", [None, "surface"])
def test_training_lowers_the_error_that_decompose_then_has(pairs, start, tmp_path):
    model = ni.train(pairs[:3], start=start, held_out=pairs[3:], steps=20, denoise=False)
    assert model.info["held_out_error"] < model.info["initial_held_out_error"]
    model.save(tmp_path / "model.npz")
    error = shading_error(tmp_path / "model.npz", pairs[3:])
    # decompose lowers the floor under a cascade's weights, which may gain a little more.
    assert 0.95 < error / model.info["held_out_error"] < 1.02


@pytest.mark.parametrize("options", [{"steps": 40}, {"method": ni.Thesis(n_experts=8, learn=())}])
def test_a_fresh_denoiser_works_in_denoise_though_its_truth_has_other_units(options):
    clean = data.camera()[100:292:2, 200:392:2].astype(float)
    noisy = [ni.noisy_pair(clean, 20, seed=seed).image for seed in range(3)]
    model = ni.train([ni.Pair(each, clean / 255) for each in noisy[:2]], task="noise", **options)
    assert (ni.denoise(noisy[2], sigma=20, model=model) - clean).std() < 14


@pytest.mark.parametrize(
    "options",
    [
        {"patch": 5},
        {"target": "albedo"},
        {"loss": "lorentzian"},
        {"constraints": ("dx", "dy", "dxx", "steered", [[1, 0], [0, -1]])},
        {"learn": ("weights", "coefficients")},
    ],
    ids=str,
)
def test_the_thesis_variants_beat_taking_the_image_for_shading(pairs, options):
    method = ni.Thesis(**SMALL | {"n_experts": 40} | options)
    model = ni.train(pairs, method=method, held_out=0, steps=3, augment=False, denoise=False)
    assert shading_error(model, pairs) < np.mean([np.log(p.image / p.truth).var() for p in pairs])


def test_a_classifier_keeps_or_drops_each_derivative_whole(pairs):
    method = ni.Thesis(**SMALL, loss="exponential", learn=())
    model = ni.train(pairs, method=method, denoise=False)
    found = ni.decompose(pairs[0].image, model=model, noise="off", keep_constraints=True)
    steps = np.diff(np.log(pairs[0].image))
    edges = np.abs(steps) > 0.05
    kept = found.constraints[0, :, :-1][edges] / steps[edges]
    assert np.mean(np.abs(kept - kept.round()) < 0.01) > 0.97
    assert 0.1 < kept.mean() < 0.95


def test_weights_take_the_bars_out_of_the_albedo():
    bars = ni.rendered_pairs("bars", 20, size=64)
    options = {
        "n_experts": 600,
        "n_patches": 20000,
        "patch": 7,
        "corners": True,
        "target": "albedo",
    }
    options |= {"bandwidth": 0.08, "ridge": 0.01, "random_share": 1}
    equal, weighted = (
        ni.train(bars, method=method, held_out=0, steps=0, augment=False, denoise=False)
        for method in (
            ni.Thesis(**options, learn=()),
            ni.Thesis(**options, constraints=("dx", "dy", "steered")),
        )
    )
    assert shading_error(weighted, bars) < shading_error(equal, bars) / 3


def test_retinex_is_fitted_to_the_size_of_the_albedos_steps():
    rng = np.random.default_rng(0)
    shading = np.exp(0.03 * rng.normal(size=(2, 32, 32)))
    albedo = np.kron(rng.choice([0.5, 1], (2, 4, 4)), np.ones((8, 8)))
    info = ni.train(ni.Pair(shading * albedo, shading), method="retinex", denoise=False).info
    assert 0.1 < -info["offset"] / info["slope"] < 0.6


def test_the_albedo_serves_as_truth_too(pairs):
    others = [ni.Pair(pair.image, pair.image / pair.truth) for pair in pairs]
    first = ni.train(pairs, start="retinex", steps=0)
    second = ni.train(others, start="retinex", steps=0, truth="albedo")
    assert second.info["held_out_error"] == pytest.approx(first.info["held_out_error"], rel=0.02)


def test_masked_pixels_have_no_effect(pairs):
    mask = np.indices((40, 40)).sum(axis=0) < 55
    digests = {
        ni.train(
            [ni.Pair(*np.where(mask, [p.image, p.truth], fill), mask) for p in pairs], steps=3
        ).digest
        for fill in (np.nan, 1e6)
    }
    assert len(digests) == 1


@pytest.mark.parametrize("method", ["cascade", ni.Thesis(**SMALL)], ids=["cascade", "thesis"])
def test_one_seed_gives_one_model_on_one_thread_and_on_two(pairs, method):
    one, two, other = (
        ni.train(pairs, method=method, steps=3, seed=seed, workers=workers, denoise=False).digest
        for seed, workers in [(0, 1), (0, 2), (1, 2)]
    )
    assert one == two != other


def test_the_monitor_stops_training_and_the_best_model_is_kept(pairs):
    states, shares = [], []

    def monitor(state):
        states.append(state)
        return len(states) == 5

    model = ni.train(pairs, steps=30, monitor=monitor, progress=shares.append, denoise=False)
    assert [state.step for state in states] == [0, 2, 4, 6, 8]
    assert model is states[-1].best_model
    assert model.info["held_out_error"] == min(state.held_out_error for state in states)
    assert np.diff(shares).min() > -1e-9


def test_a_tuned_model_inherits_the_terms_of_its_start():
    noisy = [ni.noisy_pair(data.camera()[:48, :48], 9, seed=seed) for seed in range(2)]
    model = ni.train(noisy, start="noise", steps=1)
    assert model.task == "noise"
    assert "research" in model.info["terms"]


GOOD = ni.Pair(*np.random.default_rng(0).uniform(1, 2, (2, 16, 16)))


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([], {}, "Too few pairs: 0"),
        ([GOOD], {}, "Too few pairs: 1"),
        ([GOOD, ni.Pair(GOOD.image, np.ones((16, 15)))], {}, r"Pair 2.*\(16, 16\).*\(16, 15\)"),
        ([GOOD, ni.Pair(np.ones((4, 30)), np.ones((4, 30)))], {}, "4×30"),
        ([GOOD, ni.Pair(GOOD.image, np.zeros((16, 16)), name="b.png")], {}, "b.png has under"),
        ([ni.Pair(GOOD.image, GOOD.image)] * 2, {"task": "noise"}, "no noise"),
        ([GOOD] * 2, {"task": "noise", "start": "surface"}, "needs a noise model"),
        ([GOOD] * 2, {"start": "surface", "method": "thesis"}, "keeps its kind"),
        ([GOOD] * 2, {"held_out": 1}, "held_out"),
        ([GOOD] * 2, {"steps": -1}, "steps"),
    ],
)
def test_bad_input_is_refused_before_training(given, options, message):
    with pytest.raises(ValueError, match=message):
        ni.train(given, monitor=pytest.fail, **options)


@pytest.mark.parametrize(
    "options", [{"patch": 4}, {"constraints": ["steered"]}, {"learn": "weights"}, {"n_experts": 0}]
)
def test_a_bad_thesis_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ni.Thesis(**options)
