"""Slow, obvious float64 versions of the mixture and the cascade, and random mixtures."""

import numpy as np
from scipy.special import softmax

from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.kernels.experts import LIMIT


def random_mixture(rng, *, filtered=True, energy=True, gates=2, copies=1, alphas=1, level=0):
    taps, context = window(range(2), 1), window([2], 1, step=2)
    responses, count = 7 if filtered else len(taps), 10
    rows = copies * responses + 3
    targets = np.concatenate([window([0], 1), window([2]), window(range(3, 3 + alphas))])
    return Mixture(
        taps=taps,
        context=context,
        targets=targets,
        filters=rng.normal(0, 0.3, (responses, len(taps))) if filtered else np.zeros((0, 0)),
        gate=rng.normal(0, 0.2, (count, responses + len(context) + 1)),
        experts=rng.normal(0, 0.3, (rows, count)),
        alphas=rng.uniform(0.3, 0.7, (alphas, count)),
        readout=rng.normal(0, 0.2, (len(targets) - alphas, rows)),
        gains=copies * responses,
        energy=energy,
        gates=gates,
        level=level,
    )


def _where(table, shape):
    y, x = np.indices(shape)
    channel, dy, dx = table.T[:, :, None, None]
    return channel, (y + dy).clip(0, shape[0] - 1), (x + dx).clip(0, shape[1] - 1)


def apply_mixture(mixture, state):
    state, shape = state.astype(float), state.shape[1:]
    responses = state[_where(mixture.taps, shape)]
    if mixture.filters.size:
        responses = np.tensordot(mixture.filters, responses, 1)
    sigma = state[mixture.noise].copy() if mixture.noise >= 0 else 1
    responses = responses / sigma
    evidence = np.log1p(responses**2) if mixture.energy else responses
    inputs = [evidence, state[_where(mixture.context, shape)], np.ones((1, *shape))]
    logits = np.tensordot(mixture.gate, np.concatenate(inputs), 1)
    shares = np.exp(logits)
    if mixture.gates:
        shares = np.concatenate([softmax(part, axis=0) for part in np.split(logits, mixture.gates)])
    terms = np.tensordot(mixture.experts, shares, 1)
    responses = responses.clip(-LIMIT, LIMIT) if mixture.noise >= 0 else responses
    terms[: mixture.gains] *= np.tile(responses, (mixture.gains // len(responses), 1, 1))
    outputs = [np.tensordot(mixture.readout, terms, 1)]
    outputs[0][: mixture.linear] *= sigma
    if mixture.alphas.size:
        outputs.append(np.tensordot(mixture.alphas.astype(float) ** 2, shares, 1))
    np.add.at(state, _where(mixture.targets, shape), np.concatenate(outputs))
    return state


def shrink(state):
    padded = np.pad(state, [(0, 0), *((0, size % 2) for size in state.shape[1:])], mode="edge")
    return padded.reshape(len(state), -1, 2, padded.shape[2] // 2, 2).mean(axis=(2, 4))


def enlarge(state, shape):
    for axis, size in zip((1, 2), shape, strict=True):
        centres = 2 * np.arange(state.shape[axis]) + 0.5
        state = np.apply_along_axis(_interpolate, axis, state, centres, size)
    return state


def _interpolate(line, centres, size):
    return np.interp(np.arange(size), centres, line)
