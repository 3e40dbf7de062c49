"""Choose ExpertBoost's bandwidth and ridge from the data, by small pilot fits."""

from dataclasses import dataclass, replace

import numpy as np

from napari_intrinsic.progress import report, span
from napari_intrinsic.training.expertboost import Experts, Settings, fit_experts

# The most that samples times experts may come to in a pilot.
_PILOT_WORK = 3_000_000
# Fewer samples than this cannot tell one setting from another.
_FEWEST = 20
# Both are for inputs of unit variance. The bandwidth is per input that the gate reads.
_FIRST_BANDWIDTH, _FIRST_RIDGE = 0.2, 1.0
# No input's say in the gate falls below this part of the average.
_LEAST_RELEVANCE = 0.03
_LONGEST_CLIMB = 6
_REAL_GAIN = 0.005


@dataclass(frozen=True)
class _Trial:
    error: float
    experts: Experts
    settings: Settings


class _Pilot:
    """Fits a small mixture to some of the samples, and scores it on others."""

    def __init__(
        self, samples: np.ndarray, targets: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        # With fewer samples for each expert, a pilot would favour too smooth a mixture.
        self.share = share = min(1.0, np.sqrt(_PILOT_WORK / (len(samples) * count)))
        drawn = rng.permutation(len(samples))[: max(round(share * len(samples)), _FEWEST)]
        self.samples, self.targets = samples[drawn], targets[drawn]
        self.count = max(round(share * count), min(count, _FEWEST))
        self.seed = rng.integers(2**32)

    def run(self, settings: Settings) -> _Trial:
        """Score the settings. All trials share their random numbers, to differ less by luck."""
        rng, held_out = np.random.default_rng(self.seed), len(self.samples) // 3
        with span(0, 0):
            experts = fit_experts(
                self.samples, self.targets, self.count, settings, rng, held_out=held_out
            )
        errors = experts.held_out_errors
        return _Trial(errors[-max(1, len(errors) // 10) :].mean(), experts, settings)

    def climb(self, best: _Trial, name: str, factor: float) -> _Trial:
        """Multiply or divide one setting by `factor` until that has twice failed to help."""
        start = best
        for step in (factor, 1 / factor):
            value, failures = getattr(start.settings, name), 0
            for _ in range(_LONGEST_CLIMB):
                value = value * step
                trial = self.run(replace(start.settings, **{name: value}))
                if trial.error < best.error * (1 - _REAL_GAIN):
                    best = trial
                elif (failures := failures + 1) == 2 or not trial.error < best.error * 1.1:
                    break
            if best is not start:
                break
        return best

    def reshape_gate(self, best: _Trial, variances: np.ndarray) -> _Trial:
        """Narrow the gate along the inputs whose effect varies, and widen it along the rest.

        Where the target is linear in an input, or ignores it, every expert can serve
        that input's whole range. So the gate reads an input as far as its slope varies.
        """
        points = self.samples[:1000].astype(np.float64)
        relevance = np.empty(len(variances))
        for index, step in enumerate(np.diag(0.25 * np.sqrt(variances))):
            before, after = (best.experts.predict(points + sign * step) for sign in (-1, 1))
            relevance[index] = np.sqrt(np.var(after - before, axis=0).sum())
        if not relevance.any():
            return best
        relevance = np.maximum(relevance, _LEAST_RELEVANCE * relevance.mean())
        sharpness = np.sum(variances / best.settings.bandwidth)
        bandwidth = variances * relevance.sum() / (relevance * sharpness)
        trial = self.run(replace(best.settings, bandwidth=bandwidth))
        return trial if trial.error < best.error else best


def choose_settings(
    samples: np.ndarray,
    targets: np.ndarray,
    count: int,
    settings: Settings,
    rng: np.random.Generator,
    *,
    bandwidth: float | np.ndarray | None = None,
    ridge: float | None = None,
) -> Settings:
    """Complete `settings` with this bandwidth and ridge, choosing those that are None.

    A chosen value has one entry for each input, so that the inputs' units do not matter.
    """
    if bandwidth is not None and ridge is not None:
        return replace(settings, bandwidth=bandwidth, ridge=ridge)
    variances = _variances(samples)
    settings = replace(
        settings,
        bandwidth=_FIRST_BANDWIDTH * len(variances) * variances if bandwidth is None else bandwidth,
        ridge=_FIRST_RIDGE * variances if ridge is None else ridge,
    )
    if len(samples) < _FEWEST:
        return settings
    pilot = _Pilot(samples, targets, count, rng)
    best = pilot.run(settings)
    has_gate = count > 1 or not settings.normalise
    if bandwidth is None and has_gate:
        best = pilot.climb(best, "bandwidth", 1 / 3)
        report(0.3)
        for _ in range(3):
            best, before = pilot.reshape_gate(best, variances), best
            if best is before:
                break
        best = pilot.climb(best, "bandwidth", 1 / 2)
        report(0.7)
    if ridge is None and settings.linear:
        best = pilot.climb(best, "ridge", 10)
    if bandwidth is None:
        # The full mixture has more experts to share the same space.
        return replace(best.settings, bandwidth=best.settings.bandwidth * pilot.share**0.25)
    return best.settings


def _variances(samples: np.ndarray) -> np.ndarray:
    """Return each input's variance, raised for inputs that are almost always one value.

    Measured by its own tiny variance, a rare value would be far from everything.
    """
    variances = np.array([column.var(dtype=np.float64) for column in samples.T])
    spread = np.ptp(samples, axis=0).astype(np.float64)
    return np.where(spread > 0, np.maximum(variances, (spread / 8) ** 2), 1.0)
