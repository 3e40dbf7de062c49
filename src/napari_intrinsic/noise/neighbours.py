"""Improve a denoised plane with the planes around it.

The neighbours are aligned to it, and averaged over ever longer runs. A cascade takes from those
means what the plane alone could not show.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_intrinsic.engine.bands import SHARES, band_conditions
from napari_intrinsic.engine.pyramid import enlarge, shrink, shrink_by
from napari_intrinsic.kernels.alignment import MARGIN, STRIDE, add_aligned
from napari_intrinsic.models.shipped import shipped_model
from napari_intrinsic.noise.colours import from_opponent, to_opponent
from napari_intrinsic.noise.observation import Observation, observations
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.axes import Index
from napari_intrinsic.stacks.tiling import Window

RUNS = (1, 2, 5, 12)
"""How many planes to either side each mean takes in."""

_TOLERANCE = 12.0  # Of mismatch, over one more than the distance.
_FAINT = 0.02  # Of the noise's variance. A plane with less contrast is like any other.
_HALVED = [3, 3, 3, 4, 5, 5]  # The band that becomes each band, when a plane is halved.

Padded: TypeAlias = Mapping[Index, np.ndarray]
"""`padded` planes (C, H, W), by their offset in the stack."""


class Neighbours(NamedTuple):
    """The planes around one, and the correlation of its noise with that of the next."""

    planes: Padded
    correlation: float = 0.0

    def within(self, window: Window) -> "Neighbours":
        """Cut out some rows and columns, with their margin."""
        lines = [slice(part.start, part.stop and part.stop + 2 * MARGIN) for part in window]
        planes = {at: np.ascontiguousarray(one[:, *lines]) for at, one in self.planes.items()}
        return self._replace(planes=planes)


def padded(plane: np.ndarray) -> np.ndarray:
    """Give a plane (C, H, W) the margin into which blocks may move."""
    return np.pad(plane, [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)], mode="reflect")


def unpadded(plane: np.ndarray) -> np.ndarray:
    """Undo `padded`."""
    return plane[:, MARGIN:-MARGIN, MARGIN:-MARGIN]


def improved(
    plane: np.ndarray, clean: np.ndarray, near: Neighbours, profile: NoiseProfile, strength: float
) -> np.ndarray:
    """Return a better `clean` for a plane (C, H, W)."""
    changes, model = np.zeros_like(clean), shipped_model("noise-stack")
    for at, seen in stack_observations(plane, clean, near, profile, strength):
        everywhere = np.broadcast_to(True, seen.observed.shape[1:])
        with span(at / len(clean), (at + 1) / len(clean)):
            change, _ = model.predict(seen.observed, everywhere, seen.conditions)
        change = (change - seen.observed[:1]) * (seen.sigmas * gate(seen.conditions))
        changes[at] = enlarge(change, clean.shape[1:], int(change.shape[1:] != clean.shape[1:]))[0]
    return clean + (from_opponent(changes) if profile.joint else changes)


def gate(conditions: Sequence[float]) -> float:
    """Return the factor on the cascade's correction, which falls with the planes' `likeness`.

    The cascade is trained through it. Its small errors then fade where it has nothing to add.
    """
    return float(np.interp(conditions[-1], [0.3, 0.8], [0.3, 1]))


def stack_observations(
    plane: np.ndarray, clean: np.ndarray, near: Neighbours, profile: NoiseProfile, strength: float
) -> Iterator[tuple[int, Observation]]:
    """Prepare each colour that has noise; or the brightness, and each chroma at half the size.

    What is observed is `clean`, all that is `gathered`, and the noise's two maps.
    """
    bands, found = np.array(profile.bands) * strength**2, observations(clean, profile, strength)
    for at, seen in found.items():
        if not (profile.joint and at):
            colours = np.s_[:] if profile.joint else np.s_[at : at + 1]
            # Blocks are compared by their coarser detail, where correlated noise is strongest.
            coarse = max(bands[colours, 3:].mean() / (bands[at] @ SHARES), 0.5)
            variance = shrink_by(np.square(seen.observed[-2:-1]), 3)[0] * seen.sigmas.item() ** 2
            others = {offset: one[colours] for offset, one in near.planes.items()}
            residuals, counts = gathered(plane[colours], clean[colours], others, coarse * variance)
            residuals = to_opponent(residuals, 1) if profile.joint else residuals
            alike = [near.correlation, likeness(clean[colours], others, coarse * variance.mean())]
        for part in range(len(seen.sigmas)):
            one = _observation(seen, part, residuals[:, (at + part) * profile.joint], counts)
            one = _halved(one, bands[at + part]) if profile.joint and at else one
            yield at + part, replace(one, conditions=one.conditions + alike)


def _observation(
    seen: Observation, part: int, residuals: np.ndarray, counts: np.ndarray
) -> Observation:
    estimate, sigma, count = seen.observed[part], seen.sigmas[part], len(residuals)
    observed = np.empty((1 + count + len(counts) + 2, *estimate.shape), np.float32)

    def fill(rows: slice) -> None:
        out = observed[:, rows]
        out[0], out[1 + count : -2] = estimate[rows], counts[:, rows]
        out[-2:] = seen.observed[-2:, rows]
        np.divide(residuals[:, rows], sigma, out=out[1 : 1 + count])
        out[1:count] += estimate[rows]

    in_bands(fill, estimate.shape)
    return replace(seen, observed=observed, sigmas=sigma)


def _halved(seen: Observation, bands: np.ndarray) -> Observation:
    halved, observed = bands[_HALVED] / 4, shrink(seen.observed)
    factor = np.float32(np.sqrt((halved @ SHARES) / (bands @ SHARES)))
    observed[: len(RUNS) + 3] /= factor
    conditions = band_conditions(halved / (halved @ SHARES))
    return replace(seen, observed=observed, conditions=conditions, sigmas=seen.sigmas * factor)


def likeness(clean: np.ndarray, others: Padded, variance: float) -> float:
    """Return the share of a plane's contrast that the best of the next planes has too.

    Blocks of unrelated pictures often match by chance, where whole pictures do not.
    """
    lattice = np.s_[:, :: 2 + clean.shape[1] // 128, :: 2 + clean.shape[2] // 128]
    own = clean[lattice] - clean[lattice].mean(axis=(1, 2), keepdims=True, dtype=float)
    beside = (unpadded(one)[lattice] for at, one in others.items() if abs(sum(at)) == 1)
    shared = max((np.mean(own * one) for one in beside), default=0.0)
    return float(np.clip((shared + _FAINT * variance) / (own.var() + _FAINT * variance), 0, 1))


def gathered(
    plane: np.ndarray, clean: np.ndarray, others: Padded, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Align the neighbours to `clean` and average them, given the noise's variance in 8×8 pixels.

    Returns
    -------
    residuals : (6, C, H, W) ndarray
        Less `clean`: the plane, and its mean over each of the `RUNS`. Then the next plane less the
        last.
    counts : (5, H, W) ndarray
        The log of the weight in each mean. Then that of the next plane less that of the last.
    """
    residuals = np.empty((len(RUNS) + 2, *plane.shape), np.float32)
    counts = np.empty((len(RUNS) + 1, *plane.shape[1:]), np.float32)
    corners = sliding_window_view(np.pad(variance, 1, mode="edge"), (2, 2))
    guide, blocks = padded(clean), corners.mean(axis=(2, 3), dtype=np.float32)
    outwards = sorted(others, key=lambda offset: (abs(sum(offset)), sum(offset), offset))

    def band(rows: slice) -> None:
        first = rows.start // STRIDE
        variances = blocks[first : -(-rows.stop // STRIDE) + 1]
        sums = np.zeros((len(plane) + 1, *(STRIDE * (n + 1) for n in variances.shape)), np.float32)
        own = sums[:, STRIDE : STRIDE + rows.stop - rows.start, STRIDE : STRIDE + plane.shape[2]]
        tracks: dict[Index, np.ndarray] = {}

        def add(*steps: int) -> None:
            for offset in (offset for offset in outwards if sum(offset) in steps):
                if (direction := tuple(np.sign(offset))) not in tracks:
                    tracks[direction] = np.full((*variances.shape, 5), [0, 0, 0, 0, 1], np.float32)
                tolerance = _TOLERANCE / (abs(sum(offset)) + 1)
                add_aligned(
                    guide, others[offset], first, variances, tolerance, tracks[direction], sums
                )

        add(-1)
        before = own.copy()
        add(1)
        rise = own - 2 * before
        own[:-1] += np.subtract(plane[:, rows], clean[:, rows], out=residuals[0, :, rows])
        own[-1] += 1
        rise /= own[-1]
        residuals[-1, :, rows], counts[-1, rows] = rise[:-1], rise[-1]
        for at, (near, far) in enumerate(zip((1, *RUNS), RUNS, strict=False)):
            add(*range(-far, -near), *range(near + 1, far + 1))
            np.divide(own[:-1], own[-1], out=residuals[at + 1, :, rows])
            np.log(own[-1], out=counts[at, rows])

    in_bands(band, plane.shape)
    return residuals, counts
