"""ExpertBoost: fit a mixture of experts by adding one expert at a time.

Each round picks a training sample as the next prototype, and fits its expert so that the
mixture's loss falls. A sample keeps only its running estimate and its summed similarity
to the prototypes, so memory does not grow with the number of experts.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, sections 2.5 and 2.6.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_intrinsic.engine.experts import Mixture, evaluate_samples, prototype_mixture, window
from napari_intrinsic.kernels import boost
from napari_intrinsic.kernels.boost import BLOCK
from napari_intrinsic.progress import tracked

LOSSES = {
    "squared": boost.SQUARED,
    "lorentzian": boost.LORENTZIAN,
    "exponential": boost.EXPONENTIAL,
    "logistic": boost.LOGISTIC,
}

# Samples whose share is below this part of the largest have no say in an expert's fit.
_NEGLIGIBLE_SHARE = 1e-3
# Of the random prototypes, this part comes from the worse half of the samples (2.6.4).
_FROM_WORSE_HALF = 0.65
# The sums are float32, so flatter directions of the Hessian than this are rounding.
_DAMPING = 1e-6
# Later experts mend what a few Newton steps leave; the first may be the only one.
_NEWTON_STEPS, _FIRST_NEWTON_STEPS = 4, 100
# In bandwidths, squared.
_FAR_ORIGIN = 10.0


@dataclass(frozen=True)
class Settings:
    """How experts are fitted. `bandwidth` and `ridge` are a number, or one for each input.

    `loss_scale` is the error at which the Lorentzian loss starts to flatten.
    """

    bandwidth: float | np.ndarray = 1.0
    ridge: float | np.ndarray = 0.0
    loss: str = "squared"
    loss_scale: float = 1.0
    random_share: float = 0.4
    neighbours: int | None = None
    linear: bool = True
    normalise: bool = True


@dataclass(frozen=True)
class Experts:
    """A fitted mixture: `prototypes` (K, D), and `coefficients` (K, outputs, D + 1), bias last.

    The two error curves hold the mean loss after each round.
    """

    prototypes: np.ndarray
    bandwidth: float | np.ndarray
    coefficients: np.ndarray
    normalised: bool
    training_errors: np.ndarray
    held_out_errors: np.ndarray

    def mixture(self, origin: float | np.ndarray = 0.0, **layout: Any) -> Mixture:
        """Build the engine's form of the normalised estimator, for inputs less `origin`.

        `layout` goes to `prototype_mixture`.
        """
        origin = np.broadcast_to(origin, self.prototypes.shape[1:])
        unit = np.broadcast_to(np.sqrt(self.bandwidth), origin.shape)
        slopes = self.coefficients[..., :-1]
        coefficients = np.dstack([slopes, self.coefficients[..., -1] + slopes @ origin])
        mixture = prototype_mixture(
            (self.prototypes - origin) / unit, 1.0, coefficients.swapaxes(0, 1), **layout
        )
        return replace(mixture, gate=mixture.gate / np.append(unit, 1))

    def predict(self, samples: np.ndarray) -> np.ndarray:
        """Return the estimates (N, outputs) for `samples` (N, D), as float32."""
        # The kernel expands the squared distances, in which a far origin would cost digits.
        origin = self.prototypes.mean(axis=0)
        if np.sum(origin**2 / self.bandwidth) < _FAR_ORIGIN:
            mixture = self.mixture()
        else:
            mixture, samples = self.mixture(origin), samples - origin
        if not self.normalised:
            # With no softmax to drop the term in |o|², the gate has to read it.
            mixture = replace(
                mixture,
                gates=0,
                context=window([mixture.channels]),
                gate=np.insert(mixture.gate, -1, -1.0, axis=1),
            )
            norms = np.sum(np.square(samples, dtype=np.float64) / self.bandwidth, axis=1)
            outputs = np.zeros((len(samples), len(mixture.targets)))
            samples = np.column_stack([samples, outputs, norms])
        return evaluate_samples(mixture, samples)


def fit_experts(
    samples: np.ndarray,
    targets: np.ndarray,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    *,
    held_out: int = 0,
    patience: int | None = None,
) -> Experts:
    """Fit up to `count` experts that map `samples` (N, D) to `targets` (N, outputs).

    The last `held_out` samples are only scored. With `patience`, fitting stops once that
    many experts in a row have not lowered their error, and the best mixture is returned.
    Classification takes one output, of -1 and 1.
    """
    fitted = len(samples) - held_out
    booster = _Booster(samples, targets, fitted, settings)
    picks, experts, errors = [], [], []
    best = 0
    with _one_blas_thread():
        for index in tracked(range(min(count, fitted))):
            picks.append(booster.pick(rng, greedy=index > 0))
            experts.append(booster.add(picks[-1], first=index == 0))
            errors.append(booster.errors())
            if patience is None or errors[index][1] < errors[best][1]:
                best = index
            elif index - best >= patience:
                break
    prototypes = samples[picks[: best + 1]].astype(np.float64)
    coefficients = booster.in_input_units(np.array(experts[: best + 1]), prototypes)
    curves = np.transpose(errors)
    return Experts(prototypes, settings.bandwidth, coefficients, settings.normalise, *curves)


@cache
def _thread_pools() -> ThreadpoolController:
    # numba's matrix products go to SciPy's BLAS, which must be loaded to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def _one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS from starting threads inside ours, which would also reorder its sums."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _in_blocks(table: np.ndarray, fitted: int, offset: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Lay out ``(table - offset) / unit`` in blocks; held-out rows start a block of their own."""
    pieces = [
        part[row : row + BLOCK]
        for part in (table[:fitted], table[fitted:])
        for row in range(0, len(part), BLOCK)
    ]
    blocks = np.zeros((len(pieces), table.shape[1], BLOCK), np.float32)
    for block, piece in zip(blocks, pieces, strict=True):
        block[:, : len(piece)] = ((piece - offset) / unit).T
    return blocks


class _Booster:
    """The samples' running state, in units where the bandwidth and the targets' scale are 1."""

    def __init__(
        self, samples: np.ndarray, targets: np.ndarray, fitted: int, settings: Settings
    ) -> None:
        self.settings, self.fitted, self.loss = settings, fitted, LOSSES[settings.loss]
        self.unit = np.broadcast_to(np.sqrt(settings.bandwidth), samples.shape[1:])
        self.ridge = np.append(settings.ridge / self.unit**2 if settings.linear else [], 0.0)
        self.offset, self.scale = np.zeros(targets.shape[1]), np.ones(1)
        if self.loss < boost.EXPONENTIAL and settings.normalise:
            self.offset = np.median(targets, axis=0).astype(np.float64)
        if self.loss == boost.SQUARED:
            self.scale *= np.abs(targets - self.offset).max() or 1.0
        elif self.loss == boost.LORENTZIAN:
            self.scale *= settings.loss_scale

        self.samples = _in_blocks(samples, fitted, samples.mean(0, dtype=np.float64), self.unit)
        self.targets = _in_blocks(targets, fitted, self.offset, self.scale)
        ones = np.ones((len(samples), 1), np.float32)
        real = _in_blocks(ones, fitted, np.zeros(1), np.ones(1))[:, 0] > 0
        self.present = real.sum(axis=1)
        blocks = len(self.samples)
        self.bounds = np.linspace(0, blocks, np.clip(blocks // 32, 1, 32) + 1).astype(np.int64)

        self.estimates, self.spare = np.zeros((2, *self.targets.shape), np.float32)
        self.mass, self.distances, self.shares, self.misfits = np.zeros((4, blocks, BLOCK), "f4")
        self.closest = np.full_like(self.mass, np.finfo("f4").max if settings.normalise else 0)
        self.chosen = np.zeros((blocks, BLOCK), bool)
        self.totals = np.zeros(blocks)
        self.taken: list[int] = []

    def pick(self, rng: np.random.Generator, *, greedy: bool) -> int:
        """Choose the next prototype: the worst sample not yet taken, or a random one."""
        misfits = self.misfits.ravel()[: self.fitted]
        misfits[self.taken] = -np.inf
        if greedy and rng.random() >= self.settings.random_share:
            index = misfits.argmax()
        else:
            # The better of a few samples stand in for the better half of all.
            candidates = rng.integers(self.fitted, size=32)
            ranked = candidates[np.argsort(misfits[candidates], kind="stable")]
            index = rng.choice(ranked[16:] if rng.random() < _FROM_WORSE_HALF else candidates)
        self.taken.append(int(index))
        return int(index)

    def add(self, index: int, *, first: bool) -> np.ndarray:
        """Add an expert at a sample, and return its slopes about that sample and its bias."""
        block, place = divmod(index, BLOCK)
        prototype = self.samples[block, :, place].copy()
        normalise = self.settings.normalise
        state = self.closest, self.mass, self.distances, self.shares
        self._sweep(boost.admit_prototype, prototype, normalise, *state)
        self._choose_samples(local=not (first and normalise))

        expert = np.zeros((self.targets.shape[1], len(self.ridge)))
        expert[:, -1] = self.estimates[block, :, place] * normalise
        expert = self._minimise(prototype, expert, _FIRST_NEWTON_STEPS if first else _NEWTON_STEPS)

        outputs = self.spare, self.misfits, self.totals
        self._sweep(boost.admit_expert, self._trial(prototype, expert), self.present, *outputs)
        self.estimates, self.spare = self.spare, self.estimates
        return expert

    def errors(self) -> tuple[float, float]:
        """Return the mean loss of the fitted and of the held-out samples."""
        split = -(-self.fitted // BLOCK)
        held_out = self.present[split:].sum()
        # Doubled, the kernels' half squares become the familiar mean squared error.
        factor = 2 * self.scale[0] ** 2 if self.loss == boost.SQUARED else 1.0
        return (
            factor * self.totals[:split].sum() / self.fitted,
            factor * self.totals[split:].sum() / held_out if held_out else np.nan,
        )

    def in_input_units(self, experts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        """Turn what `add` returned into coefficients of the caller's inputs."""
        slopes = np.zeros((*experts.shape[:2], len(self.unit)))
        if self.settings.linear:
            slopes = experts[..., :-1] * self.scale / self.unit
        at_prototype = experts[..., -1] * self.scale + self.offset
        return np.dstack([slopes, at_prototype - np.einsum("kjd,kd->kj", slopes, prototypes)])

    def _sweep(self, kernel: boost.parallel, *arguments: object) -> None:
        kernel(len(self.bounds) - 1, self.bounds, self.samples, *arguments)

    def _trial(self, prototype: np.ndarray, expert: np.ndarray) -> boost.Trial:
        state = self.shares, self.settings.normalise, self.estimates, self.targets, self.loss
        return boost.Trial(prototype, expert.astype("f4"), *state)

    def _choose_samples(self, *, local: bool) -> None:
        """Mark the samples that the new expert is fitted to (2.6.2)."""
        shares, chosen = self.shares.ravel()[: self.fitted], self.chosen.ravel()[: self.fitted]
        np.greater(shares, _NEGLIGIBLE_SHARE * shares.max(), out=chosen)
        neighbours = self.settings.neighbours
        if local and neighbours is not None and neighbours < self.fitted:
            distances = self.distances.ravel()[: self.fitted]
            chosen &= distances <= np.partition(distances, neighbours - 1)[neighbours - 1]

    def _minimise(self, prototype: np.ndarray, expert: np.ndarray, limit: int) -> np.ndarray:
        """Minimise the loss over the new expert by Newton's method, halving steps that fail."""
        value, step = self._newton(prototype, expert)
        if self.loss == boost.SQUARED:
            return expert + step
        for _ in range(limit):
            trial_value, next_step = self._newton(prototype, expert + step)
            if not trial_value <= value:
                step = step / 4
                continue
            expert, step, gain, value = expert + step, next_step, value - trial_value, trial_value
            if gain <= 1e-8 * value:
                break
        return expert

    def _newton(self, prototype: np.ndarray, expert: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised loss at `expert`, and the Newton step from there."""
        outputs, terms = expert.shape
        totals = np.zeros(len(self.bounds) - 1)
        partial = np.zeros((len(totals), terms, terms + outputs))
        trial = self._trial(prototype, expert)
        self._sweep(boost.newton_terms, trial, self.chosen, partial, totals)
        moments = partial.sum(axis=0)
        hessian, gradient = moments[:, :terms], moments[:, terms:] + (self.ridge * expert).T
        hessian += np.diag(self.ridge + _DAMPING * hessian.diagonal() + 1e-30)
        value = totals.sum() + 0.5 * np.sum(self.ridge * expert**2)
        return value, -np.linalg.solve(hessian, gradient).T
