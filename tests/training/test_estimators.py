import numpy as np
import pytest
from sklearn.datasets import load_digits, make_friedman1, make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from napari_intrinsic import ExpertBoostClassifier, ExpertBoostRegressor


@parametrize_with_checks([ExpertBoostRegressor(4), ExpertBoostClassifier(2)])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:600], y[:600], X[600:900], y[600:900]


def lecture_pair():
    exact = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10)
    return ExpertBoostClassifier(1, ridge=2.0), exact


def test_one_logistic_expert_is_logistic_regression(digits):
    X, y, unseen, _ = digits
    ours, exact = (model.fit(X, y % 2) for model in lecture_pair())
    np.testing.assert_allclose(ours.coef_, exact.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(unseen), exact.predict_proba(unseen), atol=1e-3)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
def test_wrappers_give_it_many_classes_or_labels(digits, wrapper):
    X, y, unseen, _ = digits
    y = y if wrapper is OneVsRestClassifier else np.column_stack([y % 2, y > 4, y == 8])
    ours, exact = (wrapper(model).fit(X, y).predict(unseen) for model in lecture_pair())
    assert np.mean(ours == exact) > 0.995


def test_one_squared_expert_is_ridge_regression():
    X, y = make_friedman1(300, random_state=0)
    ours, exact = ExpertBoostRegressor(1, ridge=3.0).fit(X, y), Ridge(3.0).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), exact.predict(X), atol=1e-3)


@pytest.mark.parametrize("units", [1.0, np.logspace(-4, 5, 10)])
def test_defaults_near_the_noise_floor_of_friedmans_function_in_any_units(units):
    X, y = make_friedman1(5000, noise=1.0, random_state=0)
    X = (X + 3) * units
    model = ExpertBoostRegressor(100, random_state=0).fit(X[:3000], y[:3000])
    assert np.mean((model.predict(X[3000:]) - y[3000:]) ** 2) < 1.35
    widths = model.bandwidth_ / X.var(axis=0)
    assert widths[:3].max() < widths[3:].min()


def test_the_lorentzian_loss_resists_outliers():
    X = np.linspace(-1, 1, 500)[:, None]
    clean = np.sin(3 * X[:, 0])
    y = clean + 30 * (np.random.default_rng(0).random(500) < 0.05)
    squared, robust = (
        ExpertBoostRegressor(15, loss=loss, bandwidth=0.1, ridge=0.01, random_state=0).fit(X, y)
        for loss in ("squared", "lorentzian")
    )
    assert (
        np.abs(robust.predict(X) - clean).mean() < 0.1 < np.abs(squared.predict(X) - clean).mean()
    )


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
def test_many_experts_bend_the_boundary_and_give_honest_odds(loss):
    X, y = make_moons(2000, noise=0.25, random_state=0)
    model = ExpertBoostClassifier(25, loss=loss, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.92
    confidence = model.predict_proba(X[1000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.06)


def test_stopping_is_off_until_asked_for_and_then_keeps_the_best():
    X, y = make_friedman1(400, noise=3.0, random_state=0)
    model = ExpertBoostRegressor(150, bandwidth=0.2, ridge=1e-3, random_state=0)
    assert model.fit(X, y).n_experts_ == 150
    model.set_params(early_stopping=True, n_iter_no_change=10).fit(X, y)
    assert model.n_experts_ == model.validation_loss_.argmin() + 1 == len(model.train_loss_) - 10


def test_progress_rises_and_cancels():
    X, y = make_friedman1(200, random_state=0)
    seen = []
    ExpertBoostRegressor(5).fit(X, y, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1
    with pytest.raises(ZeroDivisionError):
        ExpertBoostRegressor(5).fit(X, y, progress=lambda share: 1 / (share < 0.5))


@pytest.mark.parametrize(
    "options",
    [{"n_experts": 0}, {"bandwidth": -1}, {"bandwidth": [1, 2]}, {"ridge": np.nan}, {"loss": "l1"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ExpertBoostRegressor(**options).fit(*make_friedman1(30))
