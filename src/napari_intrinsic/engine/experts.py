"""The mixture-of-experts estimator.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006: Eq. 2.13 for the estimator and Eq. 4.15 for its weights.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from napari_intrinsic.engine.pyramid import as_batch
from napari_intrinsic.kernels import experts as kernel
from napari_intrinsic.kernels.lanes import PAIRS_ARE_FASTER, WIDTH
from napari_intrinsic.progress import tracked

TABLES = ("taps", "context", "targets")
PARAMETERS = ("filters", "gate", "experts", "alphas", "readout")

_RUN = 1024  # Pixels that one thread takes at a time.
_PIXELS_PER_REPORT = 2**20


def _nothing() -> np.ndarray:
    return np.zeros((0, 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture:
    """Linear experts, and a gate that shares each pixel among them.

    At each pixel of a state (channels, H, W), whose edge repeats::

        responses = filters @ state[taps]
        evidence  = log(1 + responses²) if energy else responses
        shares    = softmax(gate @ [evidence, state[context], 1])
        mixed     = experts @ shares
        terms     = [mixed[:gains] * responses, mixed[gains:]]
        state[targets] += [readout @ terms, alphas² @ shares]

    Attributes
    ----------
    taps, context, targets : (T, 3), (X, 3) and (J + A, 3) arrays of int
        Rows of (channel, dy, dx); see `window`.
    filters : (D, T) array
        Without it the responses are the taps themselves.
    gate : (K, D + X + 1) array
    experts : (M, K) array
        A column for each expert: `gains` slopes, then constants.
    alphas : (A, K) array
        The square root of each expert's weight, for the last A targets.
    readout : (J, M) array
    gains : int
        A multiple of D. The responses repeat to that length.
    energy : bool
    gates : int
        The experts fall into this many equal groups, each with a softmax of its own.
        With 0 the shares are ``exp`` of the logits, not normalised.
    level : int
        In a cascade, the mixture works on the state reduced ``2**level`` times.
    noise : int
        The channel that holds the σ of the noise, or -1. Responses are then divided by it, and
        limited to `kernels.experts.LIMIT` where they are scaled.
    linear : int
        The first so many targets are multiplied by that σ again.
    narrow : bool
        All but the filters may be evaluated in 16-bit integers, where that is faster.
    """

    taps: np.ndarray
    context: np.ndarray = field(default_factory=_nothing)
    targets: np.ndarray
    filters: np.ndarray = field(default_factory=_nothing)
    gate: np.ndarray
    experts: np.ndarray
    alphas: np.ndarray = field(default_factory=_nothing)
    readout: np.ndarray
    gains: int
    energy: bool = False
    gates: int = 1
    level: int = 0
    noise: int = -1
    linear: int = 0
    narrow: bool = False

    def __post_init__(self) -> None:
        # The kernel checks no bounds, so nothing inconsistent may get past this point.
        for name in TABLES:
            table = np.array(getattr(self, name), np.int64, order="C").reshape(-1, 3)
            object.__setattr__(self, name, table)
        for name in PARAMETERS:
            matrix = np.array(getattr(self, name), np.float32, order="C", ndmin=2)
            if not np.isfinite(matrix).all():
                raise ValueError(f"A mixture's {name} must be finite.")
            object.__setattr__(self, name, matrix if matrix.size else matrix.reshape(0, 0))
        responses, count = len(self.filters) or len(self.taps), len(self.gate)
        shapes = {
            "filters": (responses, len(self.taps)) if self.filters.size else (0, 0),
            "gate": (count, responses + len(self.context) + 1),
            "experts": (len(self.experts), count),
            "alphas": (len(self.alphas), count) if self.alphas.size else (0, 0),
            "readout": (len(self.targets) - len(self.alphas), len(self.experts)),
        }
        for name, shape in shapes.items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(f"A mixture's {name} must have the shape {shape}, not {found}.")
        if not (responses and count and len(self.experts)):
            raise ValueError("A mixture needs at least one tap and one expert.")
        if not 0 <= self.gains <= len(self.experts) or self.gains % responses:
            raise ValueError(f"{self.gains} gains do not suit {responses} responses.")
        if self.gates < 0 or count % max(self.gates, 1):
            raise ValueError(f"{count} experts cannot be shared among {self.gates} gates.")
        if not 0 <= self.linear <= len(self.readout) or (self.noise >= 0 and not self.filters.size):
            raise ValueError("A mixture that knows the noise needs filters, and linear targets.")
        if self.level < 0 or self._tables[:, 0].min() < 0:
            raise ValueError("A mixture's level and channels cannot be negative.")

    @cached_property
    def _tables(self) -> np.ndarray:
        return np.concatenate([*(getattr(self, name) for name in TABLES), self._noise_tap])

    @cached_property
    def _noise_tap(self) -> np.ndarray:
        return window([self.noise] if self.noise >= 0 else [])

    @cached_property
    def channels(self) -> int:
        """The number of channels that a state must have."""
        return int(self._tables[:, 0].max()) + 1

    @cached_property
    def written(self) -> frozenset[int]:
        """The channels that the mixture adds to."""
        return frozenset(self.targets[:, 0].tolist())

    @cached_property
    def reads_its_targets(self) -> bool:
        """Whether writing into the state would change what other pixels read."""
        read = np.concatenate([self.taps, self.context, self._noise_tap])
        shared = self.written.intersection(read[:, 0].tolist())
        return not shared.isdisjoint(self._tables[self._tables[:, 1:].any(axis=1), 0].tolist())

    @cached_property
    def layout(self) -> kernel.TapLayout:
        """What the kernel reads and writes."""
        return kernel.TapLayout(
            self.taps,
            self.context,
            self.targets,
            int(np.abs(self._tables[:, 1:], dtype=float).max()),
            bool(self.filters.size),
            bool(self.energy),
            int(self.gates),
            int(self.gains),
            self._noise_tap,
            int(self.linear),
            bool(self.narrow) and PAIRS_ARE_FASTER,
        )

    @cached_property
    def matrices(self) -> kernel.Matrices:
        """The parameters for the kernel, to which a weight is one more constant."""
        experts, readout = self.experts, self.readout
        if extra := len(self.alphas):
            experts = np.concatenate([experts, self.alphas**2])
            readout = np.pad(readout, (0, extra))
            readout[-extra:, -extra:] = np.eye(extra)
        return kernel.Matrices(self.filters, self.gate, experts, readout)

    @cached_property
    def forward(self) -> kernel.Matrices:
        """The `matrices` in the kernel's arithmetic."""
        return self.matrices.suited_to(self.layout)

    @cached_property
    def backward(self) -> kernel.Matrices:
        """Likewise, their transposes."""
        return kernel.Matrices(*(matrix.T.copy() for matrix in self.matrices)).suited_to(
            self.layout
        )

    def blind_to(self, channels: Iterable[int]) -> "Mixture":
        """Return a quicker mixture that does the same wherever these channels are zero."""
        taps, context = (~np.isin(t[:, 0], list(channels)) for t in (self.taps, self.context))
        if not self.filters.size or not taps.any():
            return self
        evidence = np.r_[np.ones(len(self.filters), bool), context, True]
        return replace(
            self,
            taps=self.taps[taps],
            context=self.context[context],
            filters=self.filters[:, taps],
            gate=self.gate[:, evidence],
        )

    def evaluate(self, state: np.ndarray, out: np.ndarray) -> None:
        """Add the outputs for `state` to `out`.

        Both are C-ordered float32 of one shape, perhaps with a first axis over several states.
        They may be the same array unless the mixture `reads_its_targets`.
        """
        count, channels, height, width = as_batch(state).shape
        if state.shape != out.shape or channels < self.channels:
            raise ValueError(f"The mixture needs {self.channels} channels, not {channels}.")
        # Neighbouring runs may add to the same pixel, so even and odd runs take turns.
        overlap = 2 * self.layout.radius * (width + 1) if self.targets[:, 1:].any() else 0
        effort = count * sum(matrix.size for matrix in self.matrices)
        for runs, pixels in tracked(_turns(height * width, overlap)):
            arguments = runs, as_batch(state), self.layout, self.forward, as_batch(out)
            kernel.evaluate(count * len(runs), *arguments, cost=pixels * effort)


@lru_cache(maxsize=64)
def _turns(pixels: int, overlap: int) -> list[tuple[np.ndarray, int]]:
    """Group runs of flat indices that can be evaluated together, and count their pixels."""
    length = -(-max(_RUN, overlap) // WIDTH) * WIDTH
    starts = np.arange(0, pixels, length)
    runs = np.stack([starts, np.append(starts[1:], pixels)], axis=1)
    turns = [runs[::2], runs[1::2]] if overlap and len(runs) > 1 else [runs]
    parts = (np.array_split(turn, -(-len(turn) * length // _PIXELS_PER_REPORT)) for turn in turns)
    return [(batch.copy(), int(np.diff(batch).sum())) for part in parts for batch in part]


def window(channels: Iterable[int], radius: int = 0, step: int = 1) -> np.ndarray:
    """List the (channel, dy, dx) of a square around a pixel, `step` pixels apart.

    The order is that of an array (dy, dx, channel).
    """
    offsets = range(-radius * step, radius * step + 1, step)
    taps = [(channel, dy, dx) for dy, dx, channel in product(offsets, offsets, channels)]
    return np.array(taps, np.int64).reshape(-1, 3)


def prototype_mixture(
    prototypes: np.ndarray,
    bandwidth: float,
    coefficients: np.ndarray,
    *,
    taps: ArrayLike | None = None,
    targets: ArrayLike | None = None,
    alphas: ArrayLike | None = None,
) -> Mixture:
    """Build the estimator whose gate is the similarity ``exp(-‖o - p‖² / h)``.

    That is a linear gate, because the softmax drops the term in ``‖o‖²``.

    Parameters
    ----------
    prototypes : (K, D) array
    bandwidth : float
        The scale h.
    coefficients : (K, D + 1) or (J, K, D + 1) array
        Each expert's slopes and then its constant, for one output or for J.
    taps, targets : (D, 3) and (J + A, 3) arrays, optional
        By default the first D channels and those that follow, as `evaluate_samples` needs.
    alphas : (K,) or (A, K) array, optional
    """
    prototypes = np.asarray(prototypes, np.float64)
    count, inputs = prototypes.shape
    coefficients = np.reshape(coefficients, (-1, count, inputs + 1))
    alphas = _nothing() if alphas is None else np.reshape(alphas, (-1, count))
    outputs = np.eye(len(coefficients))
    if targets is None:
        targets = window(range(inputs, inputs + len(outputs) + len(alphas)))
    return Mixture(
        taps=window(range(inputs)) if taps is None else np.asarray(taps),
        targets=np.asarray(targets),
        gate=np.column_stack([2 * prototypes, -np.sum(prototypes**2, axis=1)]) / bandwidth,
        experts=np.concatenate([*coefficients[..., :-1].swapaxes(1, 2), coefficients[..., -1]]),
        alphas=alphas,
        readout=np.hstack([outputs.repeat(inputs, axis=1), outputs]),
        gains=inputs * len(outputs),
    )


def evaluate_samples(mixture: Mixture, samples: np.ndarray) -> np.ndarray:
    """Run a mixture on a table (n, channels), and return its targets as (n, J + A)."""
    out = np.empty((len(samples), len(mixture.targets)), np.float32)
    batch = 32 * _RUN + 16  # No power of two, or the channels would evict each other.
    for first in tracked(range(0, len(samples), batch)):
        rows = samples[first : first + batch]
        state = np.zeros((max(mixture.channels, rows.shape[1]), 1, len(rows)), np.float32)
        state[: rows.shape[1], 0] = rows.T
        mixture.evaluate(state, state)
        out[first : first + batch] = state[mixture.targets[:, 0], 0].T
    return out
