"""ExpertBoost as scikit-learn estimators."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from scipy.stats import median_abs_deviation
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import Progress, job, span
from napari_intrinsic.training.expertboost import Settings, fit_experts
from napari_intrinsic.training.selection import choose_settings

_FLOATS = [np.float64, np.float32]

_SHARED_DOCS = """n_experts : int
        The number of experts, at most one for each sample.
    bandwidth : float or (n_features,) array, optional
        The scale h of the similarity ``exp(-‖x - prototype‖² / h)``. By default small
        pilot fits choose one for each feature, so features need no scaling.
    ridge : float, optional
        The penalty on each expert's squared slopes; the bias is free. It is ``alpha`` of
        ``Ridge``, and ``1 / C`` of ``LogisticRegression``. Chosen by the pilots by default.
    experts : {"linear", "constant"}
        What each expert is.
    normalise : bool
        Whether similarities are divided by their sum. If not, the model is additive.
    random_share : float
        The chance that a prototype is drawn at random. Otherwise it is the sample with
        the largest loss.
    neighbours : int, optional
        Fit each expert only to this many samples nearest its prototype. By default it is
        fitted to all that it affects.
    early_stopping : bool
        Hold out `validation_fraction` of the samples, stop when `n_iter_no_change`
        experts in a row have not lowered their loss, and keep the best mixture.
    validation_fraction : float
    n_iter_no_change : int
    random_state : int or RandomState, optional
        One seed gives one model, whatever the number of threads.
    workers : int, optional
        The number of threads. All cores by default.

    Attributes
    ----------
    n_experts_ : int
    prototypes_ : (n_experts_, n_features) array
    coef_ : (n_experts_, n_features) array
    intercept_ : (n_experts_,) array
    bandwidth_, ridge_ : float or (n_features,) array
    train_loss_, validation_loss_ : arrays
        The mean loss after each expert. The second is NaN without `early_stopping`.

    References
    ----------
    M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
    PhD thesis, MIT, 2006, chapter 2."""


def _documented(estimator: Any) -> Any:
    estimator.__doc__ = (estimator.__doc__ or "").replace("{shared}", _SHARED_DOCS)
    return estimator


class _ExpertBoost(BaseEstimator):
    _losses: tuple[str, ...]

    def __init__(
        self,
        n_experts: int = 200,
        *,
        loss: str | None = None,
        bandwidth: ArrayLike | None = None,
        ridge: float | None = None,
        experts: str = "linear",
        normalise: bool = True,
        random_share: float = 0.4,
        neighbours: int | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 50,
        random_state: int | np.random.RandomState | None = None,
        workers: int | None = None,
    ) -> None:
        self.n_experts = n_experts
        self.loss = loss
        self.bandwidth = bandwidth
        self.ridge = ridge
        self.experts = experts
        self.normalise = normalise
        self.random_share = random_share
        self.neighbours = neighbours
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.random_state = random_state
        self.workers = workers

    def _checked_settings(self, loss_scale: float) -> Settings:
        loss = self.loss or self._losses[0]
        if loss not in self._losses:
            raise InputError(f"loss must be one of {self._losses}, not {loss!r}.")
        if self.experts not in ("linear", "constant"):
            raise InputError(f"experts must be 'linear' or 'constant', not {self.experts!r}.")
        check_scalar(self.n_experts, "n_experts", Integral, min_val=1)
        check_scalar(self.n_iter_no_change, "n_iter_no_change", Integral, min_val=1)
        check_scalar(self.random_share, "random_share", Real, min_val=0, max_val=1)
        if self.neighbours is not None:
            check_scalar(self.neighbours, "neighbours", Integral, min_val=1)
        if self.ridge is not None and not 0 <= check_scalar(self.ridge, "ridge", Real) < np.inf:
            raise InputError(f"ridge must be finite and at least 0, not {self.ridge}.")
        return Settings(
            loss=loss,
            loss_scale=loss_scale,
            random_share=self.random_share,
            neighbours=self.neighbours,
            linear=self.experts == "linear",
            normalise=bool(self.normalise),
        )

    def _checked_bandwidth(self) -> float | np.ndarray | None:
        if self.bandwidth is None:
            return None
        value = np.array(self.bandwidth, np.float64)
        if value.shape not in [(), (self.n_features_in_,)] or not np.all(
            np.isfinite(value) & (value > 0)
        ):
            raise InputError(
                f"bandwidth must be a positive number, or {self.n_features_in_} of them, "
                f"not {self.bandwidth!r}. Leave it out to have it chosen."
            )
        return value if value.ndim else float(value)

    def _fit(
        self, X: np.ndarray, y: np.ndarray, progress: Progress | None, loss_scale: float = 1.0
    ) -> Self:
        settings, bandwidth = self._checked_settings(loss_scale), self._checked_bandwidth()
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        held_out, patience = 0, None
        if self.early_stopping:
            kept, validation = train_test_split(
                np.arange(len(y)),
                test_size=self.validation_fraction,
                stratify=y if isinstance(self, ClassifierMixin) else None,
                random_state=rng.integers(2**31),
            )
            order = np.concatenate([kept, validation])
            X, y, held_out, patience = X[order], y[order], len(validation), self.n_iter_no_change
        problem = X, y[:, None], self.n_experts
        with job(workers=self.workers, progress=progress):
            with span(0, 0.2):
                settings = choose_settings(
                    *problem, settings, rng, bandwidth=bandwidth, ridge=self.ridge
                )
            with span(0.2, 1):
                fitted = fit_experts(*problem, settings, rng, held_out=held_out, patience=patience)
        self._fitted = fitted
        self.n_experts_, self.prototypes_ = len(fitted.prototypes), fitted.prototypes
        self.coef_, self.intercept_ = fitted.coefficients[:, 0, :-1], fitted.coefficients[:, 0, -1]
        self.bandwidth_, self.ridge_ = settings.bandwidth, settings.ridge
        self.train_loss_, self.validation_loss_ = fitted.training_errors, fitted.held_out_errors
        return self

    def _estimate(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=_FLOATS, reset=False)
        with job(workers=self.workers):
            return self._fitted.predict(samples)[:, 0].astype(samples.dtype, copy=False)


@_documented
class ExpertBoostRegressor(RegressorMixin, _ExpertBoost):
    """Regression by a mixture of linear experts, added one at a time.

    The estimate is the experts' mean, weighted by the similarity of x to their prototypes.

    Parameters
    ----------
    loss : {"squared", "lorentzian"}, optional
        Squared by default. The Lorentzian ``log(1 + (error / s)² / 2)`` resists outliers.
        Its scale s is the robust standard deviation of the targets.
    {shared}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = ExpertBoostRegressor(n_experts=100, random_state=0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.99
    True
    """

    _losses = ("squared", "lorentzian")

    def fit(self, X: ArrayLike, y: ArrayLike, *, progress: Progress | None = None) -> Self:
        """Fit to samples (n_samples, n_features) and targets (n_samples,).

        `progress` receives the finished share of the work, and cancels by raising.
        """
        samples, targets = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True)
        targets = targets.astype(np.float64)
        spread = median_abs_deviation(targets, scale="normal") or targets.std() or 1.0
        return self._fit(samples, targets, progress, spread)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the estimate for each row of X."""
        return self._estimate(X)


@_documented
class ExpertBoostClassifier(ClassifierMixin, _ExpertBoost):
    """Binary classification by a mixture of linear experts, added one at a time.

    With one expert and the logistic loss this is logistic regression. For several classes
    or labels, wrap it in ``OneVsRestClassifier``.

    Parameters
    ----------
    loss : {"logistic", "exponential"}, optional
        Logistic by default.
    {shared}
    """

    _losses = ("logistic", "exponential")

    def fit(self, X: ArrayLike, y: ArrayLike, *, progress: Progress | None = None) -> Self:
        """Fit to samples (n_samples, n_features) and labels of two classes.

        `progress` receives the finished share of the work, and cancels by raising.
        """
        samples, labels = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(labels)
        if type_of_target(labels) != "binary":
            raise InputError(
                "Only binary classification is supported. For more classes, wrap this "
                "estimator in sklearn.multiclass.OneVsRestClassifier."
            )
        classes, index = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class. Give samples of two.")
        self.classes_ = classes
        return self._fit(samples, 2.0 * index - 1, progress)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return a score for each row of X, which is positive for ``classes_[1]``."""
        return self._estimate(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of each row of X."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, as (n_samples, 2)."""
        # The exponential loss is least at half the log odds.
        log_odds = self.decision_function(X) * (2 if self.loss == "exponential" else 1)
        return expit(np.column_stack([-log_odds, log_odds]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
