"""Untrained stages, from which closed-loop training builds a cascade."""

from collections.abc import Sequence

import numpy as np

from napari_intrinsic.engine.experts import Mixture, window


def fresh_stage(
    rng: np.random.Generator,
    *,
    taps: np.ndarray,
    targets: np.ndarray,
    context: np.ndarray = window([]),  # noqa: B008 - empty
    hidden: Sequence[int] = (),
    weights: Sequence[int] = (),
    filters: int | np.ndarray,
    experts: int,
    gates: int = 1,
    level: int = 0,
) -> Mixture:
    """Make a stage with an energy gate that at first hardly changes its targets.

    Parameters
    ----------
    rng : numpy.random.Generator
    taps, context : arrays of (channel, dy, dx)
        What the filters read, and what the gate reads besides their energies.
    targets : array of (channel, dy, dx)
        Where the responses go, each scaled by the experts' gain for it.
    hidden : sequence of int
        Hidden channels, in which the experts leave context for later stages.
    weights : sequence of int
        Channels that receive the experts' weights.
    filters : int or (D, T) array
        The filters, or how many random ones of unit length to draw.
    experts, gates, level : int
        See `Mixture`.
    """
    if isinstance(filters, int):
        filters = rng.normal(size=(filters, len(taps))) / np.sqrt(len(taps))
    gains, inputs = len(filters), len(filters) + len(context)
    readout = np.zeros((len(targets) + len(hidden), gains + len(hidden)))
    readout[: len(targets), :gains] = rng.normal(size=(len(targets), gains)) / np.sqrt(gains)
    readout[len(targets) :, gains:] = np.eye(len(hidden))
    spread = np.repeat([0.02, 0.5], [gains, len(hidden)])[:, None]
    return Mixture(
        taps=taps,
        context=context,
        targets=np.concatenate([targets, window(hidden), window(weights)]),
        filters=filters,
        gate=np.pad(rng.normal(size=(experts, inputs)) / np.sqrt(inputs), [(0, 0), (0, 1)]),
        experts=spread * rng.normal(size=(len(spread), experts)) / np.sqrt(gates),
        alphas=np.full((len(weights), experts), 0.5 / np.sqrt(gates)),
        readout=readout,
        gains=gains,
        energy=True,
        gates=gates,
        level=level,
    )
