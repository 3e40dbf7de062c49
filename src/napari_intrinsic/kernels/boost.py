"""The three sweeps over the training samples that adding one expert takes.

Samples lie in blocks, as (blocks, inputs, BLOCK), so that every inner loop runs over
neighbouring samples. A task is a fixed run of blocks with its own partial sums, which
keeps the result independent of the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from napari_intrinsic.kernels.driver import helper, parallel

BLOCK = 256
SQUARED, LORENTZIAN, EXPONENTIAL, LOGISTIC = range(4)

# A similarity of exp(-20) is lost when added to 1 in float32.
_FAR = 20.0
# Keeps the exponential loss of a wild trial step finite.
_WORST_MARGIN = 40.0


@helper
def _loss_terms(loss: int, misfit: float) -> tuple[float, float, float]:
    """Return a sample's loss, the factor of its slope, and its curvature.

    `misfit` is the squared error for regression, and minus the margin for classification.
    The slope is the factor times the error, or times minus the label.
    """
    if loss == SQUARED:
        return 0.5 * misfit, 1.0, 1.0
    if loss == LORENTZIAN:
        # The true curvature turns negative; this bound on it makes every step go down.
        weight = 1.0 / (1.0 + 0.5 * misfit)
        return math.log1p(0.5 * misfit), weight, weight
    odds = math.exp(min(max(misfit, -_WORST_MARGIN), _WORST_MARGIN))
    if loss == EXPONENTIAL:
        return odds, odds, odds
    wrong = odds / (1.0 + odds)
    return math.log1p(odds) + max(misfit - _WORST_MARGIN, 0.0), wrong, wrong / (1.0 + odds)


@parallel
def admit_prototype(
    start: int,
    stop: int,
    bounds: np.ndarray,
    samples: np.ndarray,
    prototype: np.ndarray,
    normalise: bool,
    closest: np.ndarray,
    mass: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Find each sample's squared distance to a new prototype, and the new expert's share.

    The summed similarity to all prototypes is ``mass * exp(-closest)``. Kept as these two
    factors, which are updated here, it never underflows.
    """
    for task in prange(start, stop):
        for block in range(bounds[task], bounds[task + 1]):
            distance = distances[block]
            for i in range(BLOCK):
                distance[i] = 0
            for d in range(len(prototype)):
                row, centre = samples[block, d], prototype[d]
                for i in range(BLOCK):
                    distance[i] += (row[i] - centre) * (row[i] - centre)
            for i in range(BLOCK):
                gap = distance[i] - closest[block, i]
                if gap > _FAR:
                    shares[block, i] = 0
                    continue
                similarity = math.exp(-abs(gap))
                if not normalise:
                    shares[block, i] = similarity
                elif gap < 0:
                    closest[block, i] = distance[i]
                    mass[block, i] = mass[block, i] * similarity + 1
                    shares[block, i] = 1 / mass[block, i]
                else:
                    mass[block, i] += similarity
                    shares[block, i] = similarity / mass[block, i]


class Trial(NamedTuple):
    """A new expert at its prototype, and the samples' state before it joins."""

    prototype: np.ndarray
    expert: np.ndarray
    shares: np.ndarray
    normalise: bool
    estimates: np.ndarray
    targets: np.ndarray
    loss: int


@helper
def _blend(samples: np.ndarray, trial: Trial, block: int, out: np.ndarray) -> None:
    """Write the estimates (outputs, BLOCK) that a block has once the expert has joined."""
    prototype, expert, fading = trial.prototype, trial.expert, np.float32(trial.normalise)
    shares, estimates = trial.shares[block], trial.estimates[block]
    for j in range(len(expert)):
        row, bias = out[j], expert[j, -1]
        for i in range(BLOCK):
            row[i] = bias
        for d in range(expert.shape[1] - 1):
            inputs, centre, slope = samples[d], prototype[d], expert[j, d]
            for i in range(BLOCK):
                row[i] += slope * (inputs[i] - centre)
        for i in range(BLOCK):
            row[i] = estimates[j, i] + shares[i] * (row[i] - fading * estimates[j, i])


@helper
def _measure(loss: int, estimates: np.ndarray, targets: np.ndarray, misfits: np.ndarray) -> None:
    """Write a block's misfits, as `_loss_terms` defines them."""
    for i in range(BLOCK):
        misfits[i] = 0 if loss < EXPONENTIAL else -estimates[0, i] * targets[0, i]
    if loss < EXPONENTIAL:
        for j in range(len(targets)):
            for i in range(BLOCK):
                misfits[i] += (estimates[j, i] - targets[j, i]) * (estimates[j, i] - targets[j, i])


@parallel
def newton_terms(
    start: int,
    stop: int,
    bounds: np.ndarray,
    samples: np.ndarray,
    trial: Trial,
    chosen: np.ndarray,
    moments: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Sum the loss of the `chosen` samples, and its derivatives in the new expert.

    The expert is (outputs, terms): slopes about the prototype, then the bias. The first
    `terms` rows of a task's `moments` receive the Hessian, and beside it the gradient.
    """
    (outputs, terms), loss = trial.expert.shape, trial.loss
    for task in prange(start, stop):
        after = np.empty((outputs, BLOCK), np.float32)
        misfits = np.empty(BLOCK, np.float32)
        picked = np.empty(BLOCK, np.uint32)
        scratch = np.empty((terms + outputs) * BLOCK, np.float32)
        product = np.empty((terms, terms + outputs), np.float32)
        total = 0.0
        for block in range(bounds[task], bounds[task + 1]):
            count = 0
            for i in range(BLOCK):
                picked[count] = i
                count += chosen[block, i]
            if count == 0:
                continue
            # Past this, picking the samples out costs more than multiplying the rest by 0.
            whole = count > BLOCK // 2
            if whole:
                count = BLOCK
            share, target = trial.shares[block], trial.targets[block]
            _blend(samples[block], trial, block, after)
            _measure(loss, after, target, misfits)
            rows = scratch[: (terms + outputs) * count].reshape(terms + outputs, count)
            scales = rows[terms - 1]
            for n in range(count):
                at = np.uint32(n) if whole else picked[n]
                value, factor, curvature = _loss_terms(loss, misfits[at])
                root = 1.0 if loss == SQUARED else math.sqrt(curvature)
                total += value * chosen[block, at]
                scales[n] = root * share[at] * chosen[block, at]
                for j in range(outputs):
                    error = after[j, at] - target[j, at] if loss < EXPONENTIAL else -target[j, at]
                    rows[terms + j, n] = error * factor / root
            for d in range(terms - 1):
                row, inputs, centre = rows[d], samples[block, d], trial.prototype[d]
                if whole:
                    for n in range(BLOCK):
                        row[n] = scales[n] * (inputs[n] - centre)
                else:
                    for n in range(count):
                        row[n] = scales[n] * (inputs[picked[n]] - centre)
            np.dot(rows[:terms], rows.T, product)
            for d in range(terms):
                for e in range(terms + outputs):
                    moments[task, d, e] += product[d, e]
        totals[task] = total


@parallel
def admit_expert(
    start: int,
    stop: int,
    bounds: np.ndarray,
    samples: np.ndarray,
    trial: Trial,
    present: np.ndarray,
    updated: np.ndarray,
    misfits: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Write the estimates with the new expert, their misfits, and each block's loss.

    Only the first ``present[block]`` samples of a block are real.
    """
    for task in prange(start, stop):
        for block in range(bounds[task], bounds[task + 1]):
            after, misfit = updated[block], misfits[block]
            _blend(samples[block], trial, block, after)
            _measure(trial.loss, after, trial.targets[block], misfit)
            total = 0.0
            for i in range(present[block]):
                total += _loss_terms(trial.loss, misfit[i])[0]
            totals[block] = total
