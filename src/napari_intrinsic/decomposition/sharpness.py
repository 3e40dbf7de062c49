"""Show the experts a soft image at the size at which it is sharp.

Experts tell paint from shadow partly by how sharp an edge is. In an enlarged or soft
image every edge is wide, so it is halved until that would lose detail. The constraints
found there are carried back to the full size.
"""

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.engine.pyramid import shrink
from napari_intrinsic.models import Model
from napari_intrinsic.parallel import in_bands

# Second differences over first ones: 1.1 to 2.4 in photographs, and half that for each doubling.
_SOFT = 0.85
_SMALLEST = 100  # No side is halved to below this, for the experts need surroundings.
_LINES = 60  # Rows, and columns, on which softness is judged.
_FLAT = 1e-5  # A squared difference that is too small to say which layer has it.


def wants_halving(model: Model, observed: np.ndarray, usable: np.ndarray) -> bool:
    """Say whether the model is one for sharp images, and this image is soft or pixel-doubled."""
    if not model.sharp_input or min(usable.shape) < 2 * _SMALLEST:
        return False
    second_differences = slopes = within_pairs = 0.0
    for planes, inside in ((observed, usable), (observed.swapaxes(1, 2), usable.T)):
        lines = np.flatnonzero(inside.any(axis=1))
        lines = lines[:: len(lines) // _LINES + 1]
        # The square root is fair to shadows, without the logarithm's noise near black.
        root, inside = np.exp(brightness(planes[:, lines]) / 2), inside[lines]
        difference, known = np.diff(root), inside[:, 1:] & inside[:, :-1]
        within_pairs += np.square(difference[:, ::2]).sum(where=known[:, ::2])
        known = known[:, 1:] & known[:, :-1]
        second_differences += np.square(difference[:, 1:] - difference[:, :-1]).sum(where=known)
        slopes += np.square(difference[:, 1:] + difference[:, :-1]).sum(where=known) / 4
    return bool(slopes > 0 and (second_differences < _SOFT**2 * slopes or within_pairs == 0))


def halve(logarithms: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average log planes (C, H, W) over the usable ones of 2×2 pixels, as a sensor would."""
    shape = [-(-size // 2) for size in usable.shape]
    means, seen = np.empty((len(logarithms), *shape), np.float32), np.empty(shape, bool)

    def band(rows: slice) -> None:
        inside, halved = usable[rows], slice(rows.start // 2, -(-rows.stop // 2))
        sums = shrink(
            np.concatenate([np.exp(logarithms[:, rows]) * inside, inside[None]], dtype="f4")
        )
        seen[halved] = sums[-1] > 0
        empty = ~seen[halved]
        np.log((sums[:-1] + empty) / (sums[-1] + empty), out=means[:, halved])

    in_bands(band, usable.shape)
    return means, seen


def doubled(
    values: np.ndarray,
    weights: np.ndarray,
    coarse: np.ndarray,
    usable: np.ndarray,
    fine: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry the constraints of the `coarse` log image and its `usable` pixels to the `fine` one."""
    fine_values, fine_weights = (np.empty((2, *fine.shape[1:]), np.float32) for _ in range(2))

    def band(rows: slice) -> None:
        # Interpolating needs one coarse row before the band, and its differences two after it.
        near = slice(max(rows.start // 2 - 1, 0), rows.stop // 2 + 3)
        own = np.s_[rows.start - 2 * near.start : rows.stop - 2 * near.start, : fine.shape[2]]
        fine_grey = brightness(fine[:, rows.start : rows.stop + 1])
        coarse_grey = brightness(coarse[:, near])
        for index, derivative in enumerate(GRADIENT):
            known = derivative.support(usable[near])
            difference, value = derivative.respond(coarse_grey) * known, values[index, near] * known
            # The shading's share of a difference carries over to finer ones. The rest is blurred.
            share = np.clip(
                (value * difference + _FLAT / 2) / (difference * difference + _FLAT), 0, 1
            )
            share, rest, resistance = (
                _double_differences(part, 1 - index)[own]
                for part in (share, (value - share * difference) / 2, 1 / weights[index, near])
            )
            differences = derivative.respond(fine_grey)[: len(share)]
            np.add(share * differences, rest, out=fine_values[index, rows])
            np.reciprocal(resistance, out=fine_weights[index, rows])

    in_bands(band, fine.shape)
    return fine_values, fine_weights


def _double_differences(coarse: np.ndarray, axis: int) -> np.ndarray:
    """Interpolate a map of the differences along `axis`. Every other one lies on a coarse one."""
    wide = np.empty((len(coarse), 2 * coarse.shape[1]), np.float32)
    wide[:, ::2] = wide[:, 1::2] = coarse
    fine = wide.repeat(2, axis=0) if axis == 0 else wide
    lines = np.moveaxis(fine, axis, 0)
    lines[2:-2:2] = (lines[1:-3:2] + lines[3:-1:2]) / 2
    lines[-2:] = lines[-3]  # The last coarse difference leaves the image.
    return fine if axis == 0 else fine.repeat(2, axis=0)
